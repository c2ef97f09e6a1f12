"""Everything that decides how a row of data becomes a row of the model."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamreg.data.base import Batch, Kind
from streamreg.design.expressions import evaluate, kind_of
from streamreg.design.formula import Formula, Term, Variable, column_hint, unknown_column
from streamreg.errors import DataError, FormulaError
from streamreg.options import CV


@dataclass(frozen=True)
class Design:
    formula: Formula  # Its terms are coded; see `code_terms`.
    kinds: Mapping[str, Kind]  # Of the columns that it uses, as first seen.
    weights: str | None = None
    frequency: bool = False  # A weight counts as that many rows.
    offset: Variable | None = None
    strata: str | None = None
    cluster: str | None = None
    cv: CV | None = None
    missing: str = "drop"

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.formula.terms

    @property
    def intercept(self) -> bool:
        """Strata absorb the intercept, though factors are coded as if it were there."""
        return self.formula.intercept and self.strata is None

    @cached_property
    def dense(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if not term.factors)

    @cached_property
    def slots(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.factors)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @cached_property
    def factors(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.factor)

    @cached_property
    def term_numbers(self) -> dict[frozenset[Variable], int]:
        return {term.key: number for number, term in enumerate(self.terms)}

    @property
    def key_columns(self) -> list[str]:
        names = (self.strata, self.cluster, *((self.cv.by, self.cv.column) if self.cv else ()))
        return [name for name in names if name is not None]

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """What a prediction needs."""
        variables = (*self.variables, *([self.offset] if self.offset else []))
        return tuple(dict.fromkeys(name for variable in variables for name in variable.node.columns))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """What a fit needs."""
        weights = [] if self.weights is None else [self.weights]
        names = [*self.formula.target.node.columns, *self.input_columns, *weights, *self.key_columns]
        return tuple(dict.fromkeys(names))

    def with_terms(self, terms: Sequence[Term]) -> "Design":
        return replace(self, formula=replace(self.formula, terms=tuple(terms)))

    def with_edges(self, edges: Mapping[Variable, tuple[float, ...]]) -> "Design":
        def settled(variable: Variable) -> Variable:
            return replace(variable, edges=edges[variable]) if variable in edges else variable

        return self.with_terms([replace(t, variables=tuple(map(settled, t.variables))) for t in self.terms])

    def unshifted(self) -> "Design":
        return self.with_terms([replace(term, shifts=(0.0,) * len(term.numbers)) for term in self.terms])

    def check(self, kinds: Mapping[str, Kind], columns: Sequence[str]) -> None:
        """Raise unless other data has these columns, with the kinds of value that the model was made for."""
        for name in columns:
            if name not in kinds:
                raise DataError(
                    f"The data has no column {name!r}, which the model needs {self._role(name)}. "
                    + column_hint(name, kinds)
                )
            was, now = self.kinds[name], kinds[name]
            if was != now and "null" not in (was, now) and {was, now} != {"number", "boolean"}:
                raise DataError(f"Column {name!r} is {now} here, but was {was} in the fit. Convert it.")

    def _role(self, name: str) -> str:
        roles = {
            "as its target": self.formula.target.node.columns,
            "for its offset": self.offset.node.columns if self.offset else (),
            "as its weights": [self.weights],
            "to group the rows": self.key_columns,
        }
        return next((role for role, columns in roles.items() if name in columns), "for its terms")


def require_plain(names: Iterable[str], kinds: Mapping[str, Kind]) -> None:
    """Of the columns that group rows."""
    for name in names:
        if kinds[name] == "nested":
            raise DataError(f"Column {name!r} holds lists, structs or raw bytes. Groups need plain values.")


def checked(design: Design, kinds: Mapping[str, Kind]) -> Design:
    """The design, once every expression in it suits these columns."""
    numbers = [v for v in design.variables if not v.factor or v.bins or v.edges]
    for variable in (design.formula.target, *design.variables, *([design.offset] if design.offset else [])):
        if kind_of(variable.node, kinds) == "text" and (
            variable.node.op != "column" or variable in (*numbers, design.offset)
        ):
            raise FormulaError(f"{variable.name!r} is text, but numbers are needed there. Convert it.")
    for name in design.columns:
        if name not in kinds:
            raise unknown_column(name, kinds)
    if design.weights is not None and kinds[design.weights] not in ("number", "boolean", "null"):
        raise DataError(f"The weights in {design.weights!r} are not numbers. Convert them.")
    require_plain(design.key_columns, kinds)
    if len({factor.name for factor in design.factors}) < len(design.factors):
        names = [factor.name for factor in design.factors]
        twice = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"{twice!r} is coded in two ways. Write the same C(...) or bin(...) each time.")
    return replace(design, kinds={name: kinds[name] for name in design.columns})


def code_terms(formula: Formula, absorbed: bool) -> Formula:
    """Decide, as R does, which factors lose their reference level. Strata count as an `absorbed` intercept.

    A factor loses it where the rest of its term lies within an earlier term.
    """
    needs_full, coded = not formula.intercept and not absorbed, []
    earlier: dict[Variable, list[frozenset[Variable]]] = {}
    for term in formula.terms:
        full = []
        for factor in term.factors:
            rest = term.key - {factor}
            reduced = not rest or any(rest <= key for key in earlier.get(next(iter(rest)), ()))
            full.append(not reduced or needs_full)
            needs_full = needs_full and not reduced
        coded.append(replace(term, full=tuple(full), shifts=(0.0,) * len(term.numbers)))
        for variable in term.variables:
            earlier.setdefault(variable, []).append(term.key)
    return replace(formula, terms=tuple(coded))


def with_shifts(design: Design, peek: Callable[[], Batch | None], far: float) -> Design:
    """Subtract a typical value from numbers far from zero before multiplying them, wherever the terms that
    this moves into are in the model too. The answer is the same, but keeps its digits.

    `far` is in interquartile ranges.
    """
    wanted = {v for term in design.terms if len(term.variables) > 1 for v in term.numbers}
    if not wanted or (batch := peek()) is None:
        return design
    typical = {variable: _far_value(variable, batch, far) for variable in wanted}
    return with_typical_values(design, typical)


def with_typical_values(design: Design, typical: Mapping[Variable, float]) -> Design:
    def shifted(term: Term) -> Term:
        chosen: list[Variable] = []
        for variable in term.numbers if len(term.variables) > 1 else ():
            lower = (term.key - {variable, *others} for others in subsets(chosen))
            if typical.get(variable) and all(spans_cells(design, key) for key in lower):
                chosen.append(variable)
        return replace(term, shifts=tuple(typical[v] if v in chosen else 0.0 for v in term.numbers))

    return design.with_terms([shifted(term) for term in design.terms])


def subsets(items: Sequence[Variable]) -> Iterator[tuple[Variable, ...]]:
    return itertools.chain.from_iterable(itertools.combinations(items, k) for k in range(len(items) + 1))


def _far_value(variable: Variable, batch: Batch, far: float) -> float:
    numbers = evaluate(variable.node, batch)[:1024]
    numbers = np.sort(numbers[np.isfinite(numbers)])
    if not len(numbers):
        return 0.0
    low, middle, high = (float(numbers[(len(numbers) - 1) * k // 4]) for k in (1, 2, 3))
    return middle if abs(middle) > far * (high - low) and abs(middle) != 1 else 0.0


def spans_cells(design: Design, key: frozenset[Variable]) -> bool:
    """Whether the model's columns span this product, at every level of its factors."""
    if not key:
        return spans_constant(design)
    if key not in design.term_numbers:
        return False
    term = design.terms[design.term_numbers[key]]
    return all(full or spans_cells(design, key - {factor}) for factor, full in zip(term.factors, term.full))


def spans_constant(design: Design) -> bool:
    return design.formula.intercept or design.strata is not None or constant_term(design) is not None


def constant_term(design: Design) -> Term | None:
    """A term whose columns add up to one."""
    return next((term for term in design.slots if not term.numbers and all(term.full)), None)
