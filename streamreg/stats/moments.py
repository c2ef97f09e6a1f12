"""Weighted cross-products of a block's numbers and levels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.block import NONE, Block, Columns, addresses
from streamreg.kernels import cores
from streamreg.kernels import gram as kernels
from streamreg.kernels.pointers import LANES

# Many columns are summed in shares of the rows. They, and so the rounding, are the same on any machine.
_SHARED_FROM = 256
_SHARES = 8
_SHARE_ROWS = 3000
_SHARES_BYTES = 2**25


@dataclass
class Moments:
    """Sums of w z z', where z holds a one, the numbers less `anchor`, and the cells of each slot.

    The anchor starts as a value from the data and follows the mean, so no digits are lost far from zero, and
    a constant column stays exactly zero. Merging moves both sides to their joint mean, which is the pairwise
    update of Chan, Golub and LeVeque (1979). Levels are never expanded: their sums are scatter-added.
    """

    anchor: Floats
    dense: Floats  # Among the one and the numbers.
    crossed: list[Floats]  # For each slot and cell: with the one, the numbers and itself; then padding.
    pairs: list[Floats]  # For each pair of slots.

    @staticmethod
    def empty(anchor: Floats, sizes: Sequence[int]) -> "Moments":
        p = len(anchor) + 1
        crossed = [np.zeros((size, _width(p))) for size in sizes]
        return Moments(
            anchor, np.zeros((p, p)), crossed, [np.zeros(s) for s in itertools.combinations(sizes, 2)]
        )

    @staticmethod
    def bytes_for(numbers: int, sizes: Sequence[int]) -> int:
        pairs = (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
        return 8 * ((numbers + 1) ** 2 + sum(sizes) * _width(numbers + 1) + pairs)

    @property
    def weight(self) -> float:
        return float(self.dense[0, 0])

    @property
    def sizes(self) -> list[int]:
        return [len(table) for table in self.crossed]

    @property
    def mean(self) -> Floats:
        return self.anchor + self.dense[0, 1:] / self.weight

    def add(self, numbers: Columns, block: Block, weights: Floats | None) -> None:
        """Add rows, whose codes must lie within `sizes`."""
        add_weighted([self], numbers, block, (NONE if weights is None else weights)[None])

    def add_levels(self, numbers: Columns, block: Block, weights: Floats) -> None:
        codes, values = block.codes, block.slot_values
        if self.crossed:
            width = self.crossed[0].shape[1]
            kernels.add_crossed(
                numbers.addresses, self.anchor, weights, codes, values, addresses(self.crossed), width
            )
        if self.pairs:
            kernels.add_pairs(weights, codes, values, addresses(self.pairs), np.array(self.sizes, np.int64))

    def grow(self, sizes: Sequence[int]) -> None:
        """Make room for more cells."""
        if list(sizes) != self.sizes:
            self.crossed = [_grown(table, size, table.shape[1]) for table, size in zip(self.crossed, sizes)]
            self.pairs = [_grown(table, *s) for table, s in zip(self.pairs, itertools.combinations(sizes, 2))]

    def moved(self, anchor: Floats) -> "Moments":
        """The same rows about another anchor. It shares `pairs` with this one."""
        step = np.concatenate([[0.0], self.anchor - anchor])
        half = np.outer(step, self.dense[0] + self.weight / 2 * step)
        crossed = [table.copy() for table in self.crossed]
        for table in crossed:
            table[:, : len(step)] += table[:, :1] * step
        return Moments(anchor, self.dense + (half + half.T), crossed, self.pairs)

    def merge(self, other: "Moments", cells: Sequence[Ints] | None = None, sign: int = 1) -> "Moments":
        """The moments of both or, with `sign` -1, of this less the other.

        `cells` gives, for each slot, this one's numbers for the other's cells; they may lie past its end.
        """
        cells = (
            [np.arange(n) for n in other.sizes]
            if cells is None
            else [c[:n].astype(np.int64) for c, n in zip(cells, other.sizes)]
        )
        anchor, weight = self.anchor, self.weight + sign * other.weight
        if sign > 0 and weight > 0 and not np.array_equal(anchor, other.anchor):
            about_ours = self.dense[0, 1:] + other.dense[0, 1:] + other.weight * (other.anchor - anchor)
            anchor = anchor + about_ours / weight
        total, other = (
            replace(one) if np.array_equal(anchor, one.anchor) else one.moved(anchor) for one in (self, other)
        )
        total.crossed, total.pairs = ([table.copy() for table in t] for t in (total.crossed, total.pairs))
        total.grow([max(size, int(found.max(initial=-1)) + 1) for size, found in zip(self.sizes, cells)])
        total.dense = total.dense + other.dense if sign > 0 else total.dense - other.dense
        for table, added, rows in zip(total.crossed, other.crossed, cells):
            table[rows] += sign * added
        for table, added, (rows, columns) in zip(total.pairs, other.pairs, itertools.combinations(cells, 2)):
            kernels.add_placed(table, added, rows, columns, sign)
        return total

    def matrix(self, places: Sequence[Ints], size: int, compiled: bool = True) -> Floats:
        """The sums as a square matrix, each row put where `places` says; see `Layout.places`."""
        add_placed = kernels.add_placed if compiled else _add_placed
        p, out = len(self.dense), np.zeros((size, size))
        slots = [found[: len(table)] for found, table in zip(places[1:], self.crossed)]
        for table, rows in zip(self.crossed, slots):
            add_placed(out, table, rows, places[0], 1.0)
            np.add.at(out, (rows[rows >= 0],) * 2, table[rows >= 0, p] / 2)
        for table, (rows, columns) in zip(self.pairs, itertools.combinations(slots, 2)):
            add_placed(out, table, rows, columns, 1.0)
        if slots:
            out = np.add(out, out.T, order="C")
        add_placed(out, self.dense, places[0], places[0], 1.0)
        return out


def add_weighted(
    parts: Sequence[Moments], numbers: Columns, block: Block, weights: Floats, rough: bool = False
) -> None:
    """Add the rows to each of `parts`, which share an anchor, under its row of `weights`.

    `rough` sums have seven digits.
    """
    first = parts[0]

    def dense_sums(rows: slice, sums: Floats | None = None) -> Floats:
        sums, some = np.zeros((len(parts), *first.dense.shape)) if sums is None else sums, numbers[rows]
        kernels.add_dense(
            some.addresses, some.n, first.anchor, np.ascontiguousarray(weights[:, rows]), sums, rough
        )
        return sums

    most = min(_SHARES, max(_SHARES_BYTES // (len(parts) * first.dense.nbytes), 2))
    shares = max(min(numbers.n // _SHARE_ROWS, most), 1) if len(numbers) >= _SHARED_FROM else 1
    cuts = [numbers.n * share // shares for share in range(shares + 1)]
    if shares == len(parts) == 1:
        dense_sums(slice(None), first.dense[None])
    else:
        for sums in cores.shared(dense_sums, list(map(slice, cuts, cuts[1:]))):
            for part, added in zip(parts, sums):
                part.dense += added
    for part, scale in zip(parts, weights) if first.crossed else ():
        part.add_levels(numbers, block, np.ascontiguousarray(scale))


def add_by_fold(parts: Sequence[Moments], numbers: Columns, folds: Ints, weights: Floats | None) -> None:
    """Add each row to `parts[fold]`. They must have no slots."""
    sums, anchors = np.zeros((len(parts), *parts[0].dense.shape)), np.array([part.anchor for part in parts])
    scale = NONE if weights is None else np.ascontiguousarray(weights)
    kernels.add_dense_by_fold(numbers.addresses, folds, anchors, scale, sums)
    for part, added in zip(parts, sums):
        part.dense += added


def typical(numbers: Columns) -> Floats:
    """For each column, one of its values that is no outlier."""
    rows = (numbers.n - 1) * np.arange(9) // 8
    return np.ascontiguousarray(np.sort(numbers.matrix(rows))[:, 4])


def _add_placed(out: Floats, table: Floats, rows: Ints, columns: Ints, scale: float) -> None:
    """As the kernel, for reports, which should not wait for Numba to start."""
    places = np.add.outer(rows[rows >= 0] * len(out), columns[columns >= 0])
    values = table[np.ix_(np.flatnonzero(rows >= 0), np.flatnonzero(columns >= 0))]
    np.add.at(out.reshape(-1), places.ravel(), scale * values.ravel())


def _width(p: int) -> int:
    return -(-(p + 1) // LANES) * LANES


def _grown(table: Floats, rows: int, columns: int) -> Floats:
    if table.shape == (rows, columns):
        return table
    grown = np.zeros((rows, columns))
    grown[: table.shape[0], : table.shape[1]] = table
    return grown
