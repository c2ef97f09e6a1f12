"""Writing the columns of one layout in those of another: other centres, shifts or reference levels."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamreg.design.design import constant_term, spans_constant, subsets
from streamreg.design.formula import Term, Variable
from streamreg.design.layout import Layout

_Sum = Iterator[tuple[int, float]]
_Shifts = Mapping[Variable, float]
_Ranks = Mapping[Variable, int]


class NotSpanned(Exception):
    """The target's columns cannot make one of the source's."""


def to_data_units(layout: Layout) -> Any:
    """The sparse matrix that turns working coefficients into those of the columns as the user wrote them."""
    from scipy import sparse

    design = layout.design
    if not any(any(term.shifts) for term in design.terms) and design.intercept:
        every, dense = np.arange(layout.size), layout.dense_columns
        places = (np.concatenate([every, np.zeros_like(dense)]), np.concatenate([every, dense]))
        return sparse.csr_array((np.concatenate([np.ones(layout.size), -layout.centre]), places))
    return translate(layout, layout.as_written())


def translate(source: Layout, target: Layout) -> Any:
    """The sparse E with X_source = X_target E on the rows that `target` was made from.

    So E b gives the same linear predictor in the target as b does in the source. A level that the target
    never saw has no rows there. Raises `NotSpanned`.
    """
    from scipy import sparse

    entries: dict[tuple[int, int], float] = defaultdict(float)
    centres = dict(zip(source.design.dense, source.centre))

    def add(column: int, parts: _Sum, scale: float = 1.0) -> None:
        for row, value in parts:
            entries[row, column] += scale * value

    if source.design.intercept:
        add(0, _express(target, {}, {}))
    shared = dict(target.spans) if source.levels is target.levels else {}
    for term, span in source.spans:
        if term.factors and term in shared:  # There may be millions of levels.
            entries.update(zip(zip(shared[term], span), itertools.repeat(1.0)))
            continue
        if not term.factors and centres[term]:
            add(span.start, _express(target, {}, {}), -centres[term])
        shifts = dict(zip(term.numbers, term.shifts))
        for column, cells in zip(span, _cells(source, target, term)):
            for ranks in cells:
                add(column, _express(target, shifts, dict(zip(term.factors, ranks))))
    places = np.array(list(entries), np.int64).reshape(-1, 2).T
    return sparse.csr_array((list(entries.values()), tuple(places)), shape=(target.size, source.size))


def _cells(source: Layout, target: Layout, term: Term) -> Iterator[Iterator[tuple[int, ...]]]:
    """For each of a term's columns, the target's cells that make it up."""
    parts = [_matches(source, target, factor)[not full :] for factor, full in zip(term.factors, term.full)]
    for matches in itertools.product(*reversed(parts)):
        yield itertools.product(*reversed(matches))


def _matches(source: Layout, target: Layout, factor: Variable) -> list[list[int]]:
    """For each of a factor's levels in the source, its levels in the target."""
    if factor.name not in target.levels:
        raise NotSpanned
    ours, theirs = source.levels[factor.name], target.levels[factor.name]
    homes: dict[int, set[int | None]] = defaultdict(set)
    for level, rank in theirs.ranks.items():
        homes[rank].add(ours.ranks.get(level))
    matches: list[list[int]] = [[] for _ in range(len(ours))]
    for rank, home in homes.items():
        if len(home) > 1:
            raise NotSpanned
        if (found := home.pop()) is not None:
            matches[found].append(rank)
    return matches


def _express(layout: Layout, shifts: _Shifts, ranks: _Ranks) -> _Sum:
    """The product of the numbers less their `shifts`, within one cell, as a sum of the layout's columns."""
    design = layout.design
    if not shifts and not ranks:
        yield from _constant(layout)
        return
    number = design.term_numbers.get(frozenset([*shifts, *ranks]))
    if number is None:
        raise NotSpanned
    term = design.terms[number]
    own = dict(zip(term.numbers, term.shifts))
    for moved in subsets([variable for variable in own if own[variable] != shifts[variable]]):
        scale = math.prod(own[variable] - shifts[variable] for variable in moved)
        rest = {variable: shift for variable, shift in own.items() if variable not in moved}
        parts = _express(layout, rest, ranks) if moved else _cell(layout, number, own, ranks)
        yield from ((column, scale * value) for column, value in parts)


def _cell(layout: Layout, number: int, shifts: _Shifts, ranks: _Ranks) -> _Sum:
    term, column, stride = layout.design.terms[number], layout.starts[number], 1
    for factor, full, width in zip(term.factors, term.full, layout.shape(term)):
        if not full and ranks[factor] == 0:  # The reference is the whole less the other levels.
            yield from _express(layout, shifts, {f: rank for f, rank in ranks.items() if f != factor})
            for other in range(1, width + 1):
                yield from (
                    (j, -value) for j, value in _cell(layout, number, shifts, {**ranks, factor: other})
                )
            return
        column, stride = column + stride * (ranks[factor] - (not full)), stride * width
    yield column, 1.0
    if not term.factors and (centre := layout.centre[np.searchsorted(layout.dense_columns, column)]):
        yield from ((j, centre * value) for j, value in _constant(layout))


def _constant(layout: Layout) -> _Sum:
    if not spans_constant(layout.design):
        raise NotSpanned
    return ((column, 1.0) for column in constant_columns(layout))


def constant_columns(layout: Layout) -> range:
    """The columns that add up to one. Strata absorb a constant, so they need none."""
    design = layout.design
    term = None if design.formula.intercept or design.strata is not None else constant_term(design)
    return range(design.intercept) if term is None else layout.spans[design.term_numbers[term.key]][1]
