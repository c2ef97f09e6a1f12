"""Reading one batch: each variable is computed and checked once, and missing rows are noted."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamreg.arrays import Bools, Floats, Ints
from streamreg.data.base import POSITION_BITS, Batch
from streamreg.design import values
from streamreg.design.block import Columns
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.expressions import evaluate, kind_of
from streamreg.design.formula import Term, Variable, plain
from streamreg.design.values import Coded
from streamreg.errors import DataError
from streamreg.kernels import codes as kernels


class Target(Protocol):
    """What the encoder needs to know of a family."""

    @property
    def labelled(self) -> bool: ...

    def objection(self, y: Floats) -> tuple[int, str] | None: ...


class Variables:
    """Every row's values, missing ones too: those rows are marked in `dropped`, and counted in the census."""

    def __init__(self, batch: Batch, design: Design, census: Census) -> None:
        self.batch, self.design, self.census = batch, design, census
        self.dropped: Bools | None = None
        self.label: Callable[[float], Any] = float
        self._numbers: dict[Variable, Floats] = {}
        self._counted: set[str] = set()

    def dense(self, terms: tuple[Term, ...], check: bool) -> Columns:
        arrays = [
            evaluate(t.variables[0].node, self.batch) if len(t.variables) == 1 else self.product(t)
            for t in terms
        ]
        columns = Columns.of(arrays, self.batch.n_rows)
        if check:
            self.extent = columns.extent()
            for j in np.flatnonzero(~np.isfinite(self.extent[1])):
                self._check(arrays[j], terms[j].name, terms[j].columns)
        return columns

    def product(self, term: Term) -> Floats:
        factors = (
            self.number(v) - shift if shift else self.number(v) for v, shift in zip(term.numbers, term.shifts)
        )
        with np.errstate(over="ignore"):
            product: Floats = functools.reduce(np.multiply, factors)
        if term.factors and len(term.numbers) > 1:
            self._check(product, term.name, term.columns)
        return product

    def number(self, variable: Variable) -> Floats:
        if variable not in self._numbers:
            numbers = self._numbers[variable] = evaluate(variable.node, self.batch)
            self._check(numbers, variable.name, () if variable.missing else variable.node.columns)
        return self._numbers[variable]

    def _check(self, numbers: Floats, name: str, columns: tuple[str, ...]) -> None:
        if np.isfinite(numbers).all():
            return
        if (infinite := np.isinf(numbers)).any():
            what = "value" if name in self.batch.columns else "or undefined value, such as log(0),"
            raise DataError(
                f"{name!r} has an infinite {what} in {self.batch.origin(int(np.argmax(infinite)))}. "
                "Correct those rows, or leave them out with `where`."
            )
        for column in columns:
            gaps = np.isnan(numbers) if len(columns) == 1 else values.as_keys(self.batch.columns[column])[1]
            self._drop(column, gaps)

    def _drop(self, column: str, missing: Bools) -> None:
        if column in self._counted or not missing.any():
            return
        if self.design.missing == "raise":
            origin = self.batch.origin(int(np.argmax(missing)))
            raise DataError(
                f'Column {column!r} has a missing value in {origin}. Fill it, or fit with missing="drop".'
            )
        self._counted.add(column)
        self.census.missing[column] = self.census.missing.get(column, 0) + int(np.count_nonzero(missing))
        self.dropped = missing if self.dropped is None else self.dropped | missing

    def levels(self, factor: Variable) -> Coded:
        if factor.edges is not None:
            numbers = self.number(factor)
            places = np.where(
                np.isnan(numbers), len(factor.edges) + 1, np.searchsorted(factor.edges, numbers)
            )
            return Coded(places.astype(np.int32), pa.array(range(len(factor.edges) + 1)))
        if factor.node.op != "column":
            return values.as_levels(self.number(factor))
        name = factor.node.columns[0]
        crossed = any(len(term.factors) > 1 for term in self.design.slots)
        coded = (values.as_levels if crossed else values.as_scattered_levels)(self.batch.columns[name])
        if pa.types.is_floating(coded.dictionary.type):
            self.number(factor)
        if coded.has_nulls and not factor.missing:
            self._drop(name, coded.nulls())
        if coded.ordered:
            self.census.note_order(factor.name, coded.levels(np.arange(len(coded.dictionary))))
        return coded

    def keys(self, name: str) -> Ints:
        keys, missing = values.as_keys(self.batch.columns[name])
        self._drop(name, missing)
        return np.asarray(keys)

    def target(self, target: Target) -> Floats:
        """Text labels become the numbers of `values.label_numbers`; `label` turns them back."""
        variable = self.design.formula.target
        column = self.batch.columns[variable.node.columns[0]] if variable.node.op == "column" else None
        if column is not None and values.is_text(column):
            coded = self.levels(replace(variable, name=f"~{variable.name}"))
            numbers = values.label_numbers(coded.dictionary)
            self.label = lambda number: coded.dictionary[int(np.argmax(numbers == number))].as_py()
            return np.append(numbers, np.nan)[coded.indices]
        y = self.number(variable)
        if target.labelled and kind_of(variable.node, self.design.kinds) == "boolean":
            self.label = bool
        elif column is not None and not isinstance(column, np.ndarray) and pa.types.is_integer(column.type):
            self.label = int
        if objection := target.objection(y):
            row, rule = objection
            raise DataError(
                f"The target {variable.name!r} is {y[row]:g} in {self.batch.origin(row)}, but {rule}."
            )
        return y

    def weights(self) -> Floats | None:
        if self.design.weights is None:
            return None
        weights = self.number(plain(self.design.weights))
        refuse_negative(weights, self.design.weights, self.batch)
        return weights

    def folds(self, strata: Ints | None) -> Ints | None:
        cv, n = self.design.cv, self.batch.n_rows
        if cv is None:
            return None
        if cv.column is not None:
            return self.keys(cv.column)
        groups = strata if cv.by is None else self.keys(cv.by)
        if groups is not None:
            return (values.draws(groups, cv.seed) * cv.folds).astype(np.uint64)
        if self.batch.fold >= 0:
            return np.full(n, self.batch.fold, np.uint64)
        folds = np.empty(n, np.uint64)
        kernels.deal(self.batch.row_ids(), POSITION_BITS, cv.seed, cv.folds, folds)
        return folds


def refuse_negative(weights: Floats, column: str, batch: Batch) -> None:
    if (negative := weights < 0).any():
        row = int(np.argmax(negative))
        raise DataError(
            f"The weight {column!r} is {weights[row]:g} in {batch.origin(row)}. "
            "Weights cannot be negative: correct those rows, or leave them out with `where`."
        )
