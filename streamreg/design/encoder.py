"""From a batch of data to a block: computing the terms, dropping missing rows, coding the levels."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.data.base import POSITION_BITS, Batch
from streamreg.design import values
from streamreg.design.block import NONE, Block, Columns
from streamreg.design.census import Cell, Census
from streamreg.design.design import Design
from streamreg.design.expressions import evaluate, kind_of
from streamreg.design.formula import Term, Variable, plain
from streamreg.design.layout import UNSEEN, Layout, check_dotted, level_label, too_wide
from streamreg.design.texts import MANY, Texts
from streamreg.design.values import Coded
from streamreg.errors import DataError, LimitError
from streamreg.kernels import codes as kernels


class Target(Protocol):
    """What the encoder needs to know of a family."""

    @property
    def labelled(self) -> bool: ...

    def objection(self, y: Floats) -> tuple[int, str] | None: ...


@dataclass
class Encoder:
    """Encodes the batches of one task, and keeps their census.

    Without a `layout`, codes are the census's own cell numbers. With one, they are the layout's codes, and
    `unseen` says what becomes of a row with a level that it lacks: "raise", "nan" (the row is left out) or
    "reference". Without a `target`, only the inputs of a prediction are read.
    """

    design: Design
    target: Target | None
    layout: Layout | None = None
    unseen: str = "raise"
    sample_seed: int | None = None  # Give each row, or each stratum, a uniform draw.
    most_terms: int | None = None  # As in `make_layout`: a term with more levels is refused at once.
    finite: bool = False  # An earlier pass over these rows found every number finite.

    def __post_init__(self) -> None:
        self.census = Census.empty(self.design)

    def encode(self, batch: Batch) -> Block:
        rows = _Rows(batch, self.design, self.census)
        block, factors = self._read(rows)
        if rows.dropped is not None:
            self.census.n_dropped += int(np.count_nonzero(rows.dropped))
        left_out = rows.dropped
        if block.weights is not None and not block.weights.all():
            left_out = (block.weights == 0) | (False if left_out is None else left_out)
        if left_out is not None:
            kept = np.flatnonzero(~left_out)
            block = replace(block[kept], rows=kept)
            factors = {f: coded._replace(indices=coded.indices[kept]) for f, coded in factors.items()}
        block = self._coded(block, factors, batch)
        self._count(block, rows)
        return block

    def _read(self, rows: "_Rows") -> tuple[Block, dict[Variable, Coded]]:
        """Every row, missing ones too; the codes are still to come."""
        design, n = self.design, rows.batch.n_rows
        numbers = rows.dense(design.dense, check=not self.finite)
        factors = {factor: rows.levels(factor) for factor in design.factors}
        parts: dict[str, Any] = {"offset": design.offset and rows.number(design.offset)}
        if any(term.numbers for term in design.slots):
            parts["values"] = np.column_stack(
                [rows.product(t) if t.numbers else np.ones(n) for t in design.slots]
            )
        if design.strata is not None and design.strata in rows.batch.columns:
            parts["groups"] = rows.keys(design.strata)
        if self.target is not None:
            parts |= {"y": rows.target(self.target), "weights": rows.weights()}
            if design.cluster is not None:
                parts.setdefault("groups", rows.keys(design.cluster))
            parts["folds"] = rows.folds(parts.get("groups") if design.strata is not None else None)
            if self.sample_seed is not None:
                keys = rows.batch.row_ids() if design.strata is None else parts["groups"]
                parts["draws"] = values.draws(keys, self.sample_seed)
        return Block(numbers, np.empty((n, 0), np.int32), **parts), factors

    def _coded(self, block: Block, factors: dict[Variable, Coded], batch: Batch) -> Block:
        if not factors:
            return block
        codes, unseen = np.empty((block.n, len(self.design.slots)), np.int32), None
        weights = block.weights if self.design.frequency and block.weights is not None else NONE
        for slot, term in enumerate(self.design.slots):
            indices, size, cells_at = _cells([factors[factor] for factor in term.factors])
            counts, lookup = np.zeros(size), np.zeros(size, np.int32)
            kernels.tally(indices, weights, counts)
            used = np.flatnonzero(counts > 0)
            cells = cells_at(used)
            if self.layout is None:
                lookup[used] = self._number(slot, term, cells, counts[used])
            else:
                lookup[used] = self.layout.codes(slot, cells)
                if (lookup == UNSEEN).any():
                    here = lookup[indices] == UNSEEN
                    if self.unseen == "raise":
                        row = int(np.argmax(here))
                        origin = batch.origin(row if block.rows is None else int(block.rows[row]))
                        raise _unseen(self.layout, term, cells[np.searchsorted(used, indices[row])], origin)
                    unseen = here if unseen is None else unseen | here
                    lookup[used] = self.layout.codes(slot, cells, as_reference=True)
            kernels.renumber(indices, lookup, codes, slot)
        block = replace(block, codes=codes)
        if unseen is None:
            return block
        self.census.n_unseen += int(np.count_nonzero(unseen))
        if self.unseen == "reference":
            return block
        return (replace(block, rows=np.arange(block.n)) if block.rows is None else block)[
            np.flatnonzero(~unseen)
        ]

    def _number(self, slot: int, term: Term, cells: Sequence[Cell], counts: Floats) -> Ints:
        numbers = self.census.count(slot, cells, counts)
        size = len(self.census.cells[slot])
        if len(term.factors) == 1:
            check_dotted(self.design, term.factors[0], size)
        most = limits.TERMS if self.most_terms is None else self.most_terms
        if size > 2 * most and not any(factor.min_count for factor in term.factors):
            raise too_wide(f"{term.name!r} alone has over {size - 1:,} levels", most)
        if size > limits.LEVELS:
            raise LimitError(f"{term.name!r} has over {limits.LEVELS:,} levels. Leave it out, or coarsen it.")
        return numbers

    def _count(self, block: Block, rows: "_Rows") -> None:
        census = self.census
        census.n_rows += block.n
        census.weight += block.n if block.weights is None else float(block.weights.sum())
        if self.layout is not None or not block.n:
            return
        if block.weights is not None:
            census.log_weight += float(np.log(block.weights).sum())
        first, reach = rows.extent if block.rows is None else block.numbers.extent()
        census.low, census.high = (
            np.minimum(census.low, first - reach),
            np.maximum(census.high, first + reach),
        )
        self._check_magnitudes(block, np.maximum(np.abs(first), reach))
        if self.target is not None and self.target.labelled:
            self._count_labels(block, rows.label)

    def _check_magnitudes(self, block: Block, sizes: Floats) -> None:
        design = self.design
        names = [design.dense[j].name for j in np.flatnonzero(sizes > limits.MAGNITUDE)]
        others = [(design.formula.target, block.y), (design.offset, block.offset)]
        for source, numbers in (*others, *zip(design.slots, block.slot_values.T)):
            if source and numbers is not None and max(numbers.max(), -numbers.min()) > limits.MAGNITUDE:
                names.append(source.name)
        if names:
            raise LimitError(
                f"{names[0]!r} has values beyond {limits.MAGNITUDE:g}, whose squares overflow. Rescale it "
                "or, if they stand for missing values, leave those rows out with `where`."
            )

    def _count_labels(self, block: Block, label: Callable[[float], Any]) -> None:
        assert block.y is not None
        census, numbered = (
            self.census,
            values.number_keys((block.y + 0.0).view(np.uint64), limits.CLASSES + 1),
        )
        if numbered is None or census.many_labels or len(census.labels) > limits.CLASSES:
            census.many_labels = True
            found = {label(float(block.y.min())): 0.0, label(float(block.y.max())): 0.0}
            everything = [*census.labels, *found]
            census.labels = {min(everything): 1.0, max(everything): 1.0}
            return
        weights = np.zeros(len(numbered[0]))
        kernels.tally(numbered[1], NONE if block.weights is None else block.weights, weights)
        for number, weight in zip(numbered[0].view(np.float64).tolist(), weights.tolist()):
            census.labels[label(number)] = census.labels.get(label(number), 0.0) + weight


def _cells(factors: list[Coded]) -> tuple[Ints, int, Callable[[Ints], Sequence[Cell]]]:
    """Each row's place among the combinations of levels, their number, and a way to look them up."""
    if len(factors) == 1:
        return factors[0].indices, len(factors[0].dictionary) + 1, functools.partial(_levels_at, factors[0])
    indices, size = factors[0].indices, 0
    for coded in factors[1:]:
        joint = pa.array(
            indices.astype(np.int64) * (len(coded.dictionary) + 1) + coded.indices
        ).dictionary_encode()
        indices, size = joint.indices.to_numpy(), len(joint.dictionary)
    example = np.empty(size, np.int64)
    example[indices] = np.arange(len(indices))

    def levels(coded: Coded, used: Ints) -> Iterator[Any]:
        places, inverse = np.unique(coded.indices[example[used]], return_inverse=True)
        return map(coded.levels(places).__getitem__, inverse.tolist())

    return indices, size, lambda used: list(zip(*(levels(coded, used) for coded in factors)))


def _levels_at(coded: Coded, used: Ints) -> Sequence[Cell]:
    if len(used) < MANY or used[-1] == len(coded.dictionary) or not values.is_text(coded.dictionary):
        return coded.levels(used)
    return Texts.of(coded.dictionary if len(used) == len(coded.dictionary) else coded.dictionary.take(used))


def _unseen(layout: Layout, term: Term, cell: Cell, origin: str) -> DataError:
    pairs = zip(term.factors, cell if len(term.factors) > 1 else [cell])
    factor, level = next((f, level) for f, level in pairs if layout.ranks(f, [level])[0] == UNSEEN)
    return DataError(
        f"{factor.name!r} has the level {level_label(factor, level)!r} in {origin}, which the model never "
        "saw. "
        'Use unseen="nan" or unseen="reference", or update the model.'
    )


class _Rows:
    """One batch being read: each variable is computed and checked once, and missing rows are noted."""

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
            what = (
                "an infinite value"
                if name in self.batch.columns
                else "an infinite or undefined value, such as log(0),"
            )
            raise DataError(
                f"{name!r} has {what} in {self.batch.origin(int(np.argmax(infinite)))}. "
                "Correct those rows, or leave them out with `where`."
            )
        for column in columns:
            self._drop(
                column,
                np.isnan(numbers) if len(columns) == 1 else values.as_keys(self.batch.columns[column])[1],
            )

    def _drop(self, column: str, missing: Bools) -> None:
        if column in self._counted or not missing.any():
            return
        if self.design.missing == "raise":
            origin = self.batch.origin(int(np.argmax(missing)))
            raise DataError(
                f'Column {column!r} has a missing value in {origin}. Fill it, or use missing="drop".'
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
        if (negative := weights < 0).any():
            row = int(np.argmax(negative))
            raise DataError(
                f"The weight {self.design.weights!r} is {weights[row]:g} in {self.batch.origin(row)}. "
                "Weights cannot be negative: correct those rows, or leave them out with `where`."
            )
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
