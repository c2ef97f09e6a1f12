"""The sums of one design as those of another, with fewer terms or other shifts, without the rows."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.basis import NotSpanned
from streamreg.design.census import Cell, Census
from streamreg.design.design import Design, subsets
from streamreg.design.formula import Term, Variable
from streamreg.stats.moments import Moments
from streamreg.stats.squares import Squares

_Key = frozenset[Variable]
# An old slot, its weight in a new one, and its numbers for the new one's cells.
_Part = tuple[int, float, Ints]


def uncoded(variable: Variable) -> Variable:
    """Sums hold every level, so they serve any reference and any pooling."""
    return replace(variable, ref=None, min_count=0) if variable.factor else variable


def key_of(term: Term) -> _Key:
    return frozenset(map(uncoded, term.variables))


class Rebasing:
    """Each new term as a weighted sum of the old ones. Raises `NotSpanned`."""

    def __init__(self, old: Design, new: Design, census: Census) -> None:
        self._terms = {key_of(term): term for term in old.terms}
        self._numbers = self._number_map(old, new)
        slots = {key_of(term): slot for slot, term in enumerate(old.slots)}
        self._slots: list[list[_Part]] = []
        cells, counts = [], []
        for term in new.slots:
            parts = [(slots[key], weight) for key, weight in self._expansion(term).items()]
            found = [_cells_as(term, old.slots[slot], census.cells[slot]) for slot, _ in parts]
            places = [np.array([one[cell] for cell in found[0]], np.int64) for one in found]
            self._slots.append([(slot, weight, rows) for (slot, weight), rows in zip(parts, places)])
            cells.append(found[0])
            counts.append(census.counts[parts[0][0]])
        low, high = self._bounds(census)
        self.census = replace(census, cells=cells, counts=counts, low=low, high=high)
        self._old_sizes = census.sizes

    def _number_map(self, old: Design, new: Design) -> Floats:
        """From the one, the numbers and y to the same in the new design."""
        columns = {_Key(): 0} | {key_of(term): j for j, term in enumerate(old.dense, 1)}
        matrix = np.zeros((len(new.dense) + 2, len(old.dense) + 2))
        matrix[0, 0] = matrix[-1, -1] = 1.0
        for row, term in enumerate(new.dense, 1):
            for key, weight in self._expansion(term).items():
                matrix[row, columns[key]] = weight
        return matrix

    def _expansion(self, term: Term) -> dict[_Key, float]:
        """The term itself comes first."""
        weights: dict[_Key, float] = defaultdict(float)
        for key, weight in self._expand(key_of(term), dict(zip(term.numbers, term.shifts))):
            weights[key] += weight
        return weights

    def _expand(self, key: _Key, shifts: Mapping[Variable, float]) -> Iterator[tuple[_Key, float]]:
        """(a - s)(b - t) is (a - s')(b - t) + (s' - s)(b - t), and so on for each shift that differs."""
        if key and key not in self._terms:
            raise NotSpanned
        yield key, 1.0
        own = dict(zip(self._terms[key].numbers, self._terms[key].shifts)) if key else {}
        for moved in filter(None, subsets([v for v in own if own[v] != shifts[v]])):
            scale = math.prod(own[variable] - shifts[variable] for variable in moved)
            lower = self._expand(key - set(moved), {v: own[v] for v in own if v not in moved})
            yield from ((part, scale * weight) for part, weight in lower)

    def _bounds(self, census: Census) -> tuple[Floats, Floats]:
        weights, constant = self._numbers[1:-1, 1:-1], self._numbers[1:-1, 0]
        up, down = np.maximum(weights, 0), np.minimum(weights, 0)
        return (
            constant + up @ census.low + down @ census.high,
            constant + up @ census.high + down @ census.low,
        )

    def squares(self, folds: Mapping[int, Moments]) -> Squares:
        return Squares(self.census, {fold: self.moments(moments) for fold, moments in folds.items()})

    def peaks(self, peaks: Sequence[Floats]) -> list[Floats]:
        """Bounds on the new sums of squares, given the old: of the one, the numbers and y, then of each
        slot."""
        if not peaks:
            return []
        linear = np.abs(self._numbers)
        linear[1:, 0] = 0.0
        dense, *slots = map(np.sqrt, peaks)
        lengths = [np.sum([abs(w) * slots[k][rows] for k, w, rows in parts], axis=0) for parts in self._slots]
        return [length**2 for length in (linear @ dense, *lengths)]

    def moments(self, old: Moments) -> Moments:
        old = replace(old)
        old.grow(self._old_sizes)
        linear, p = self._numbers.copy(), len(self._numbers)
        new = Moments.empty((linear @ np.append(1.0, old.anchor))[1:], self.census.sizes)
        linear[1:, 0] = 0.0  # The constants went into the anchor.
        new.dense[:] = linear @ old.dense @ linear.T
        for table, parts in zip(new.crossed, self._slots):
            for slot, weight, rows in parts:
                table[:, :p] += weight * old.crossed[slot][rows, : len(old.dense)] @ linear.T
            for (a, u, rows), (b, v, columns) in itertools.product(parts, repeat=2):
                table[:, p] += u * v * _between(old, a, b, rows, columns)
        for table, (first, second) in zip(new.pairs, itertools.combinations(self._slots, 2)):
            for (a, u, rows), (b, v, columns) in itertools.product(first, second):
                table += u * v * _between(old, a, b, rows[:, None], columns)
        return new


def _cells_as(term: Term, old: Term, cells: dict[Cell, int]) -> dict[Cell, int]:
    """An old term's cells, with their levels in the order of this term's factors."""
    factors = list(map(uncoded, old.factors))
    order = [factors.index(uncoded(factor)) for factor in term.factors]
    return cells if len(order) == 1 else {tuple(cell[k] for k in order): n for cell, n in cells.items()}


def _between(moments: Moments, a: int, b: int, rows: Ints, columns: Ints) -> Floats:
    """The sums for cells of slot a times cells of slot b."""
    if a == b:
        return np.asarray(moments.crossed[a][rows, len(moments.dense)] * (rows == columns))
    if a > b:
        a, b, rows, columns = b, a, columns, rows
    return moments.pairs[a * (2 * len(moments.crossed) - a - 1) // 2 + b - a - 1][rows, columns]
