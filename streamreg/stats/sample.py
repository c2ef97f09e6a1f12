"""A bounded sample from all over the data, in which no class and no level is missing.

A row is kept when its uniform draw is below its rate, the larger of two. Its share of the plan spreads `size`
rows evenly over the batches, and within a batch over the kinds of row and over the cells. Its guarantee is
the lowest threshold that leaves each of its groups a quota, which only falls as rows are seen. Dividing a
row's weight by its rate makes sums over the sample unbiased (Horvitz and Thompson, 1952).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.design.block import Block
from streamreg.design.values import number_keys
from streamreg.families.base import Family
from streamreg.kernels import sampling as kernels

_CELL_QUOTA = 12
_GROUPS = 60_000  # Slots with more cells than this, over all kinds, are not topped up.
_PIECES = 24


@dataclass(frozen=True)
class Plan:
    family: Family
    size: int
    n_rows: int | None  # Of the data, at most.
    whole: bool = False  # Keep every row.
    every_level: bool = True
    spare: int = 0  # If the data may turn out small, each chunk keeps so many rows before it samples.


class Piece(NamedTuple):
    block: Block
    shares: Floats


@dataclass(frozen=True)
class Sample:
    plan: Plan
    pieces: tuple[Piece, ...] = ()
    chunks: int = 1

    @property
    def n_rows(self) -> int:
        return sum(piece.block.n for piece in self.pieces)

    def added(self, block: Block, n_read: int, sizes: Sequence[int]) -> "Sample":
        """With the usable rows of a batch of `n_read`. `sizes` counts the cells of each slot."""
        if self.plan.whole or not block.n:
            return replace(self, pieces=self.pieces + (Piece(block, np.ones(0)),) * (block.n > 0))
        groups = _Groups(self.plan, [*(piece.block for piece in self.pieces), block], sizes)
        new = groups.counts(-1)
        shares = groups.shares(new.sum(axis=1), n_read)
        guarantees = groups.guarantees(new + sum(map(groups.counts, range(len(self.pieces)))))
        if self.n_rows + block.n <= self.plan.spare:
            piece = Piece(replace(block, rows=None), groups.per_row(shares, -1))
        else:
            rows = np.flatnonzero(_drawn(block, groups.per_row(np.maximum(shares, guarantees), -1)))
            piece = Piece(replace(block, rows=None)[rows], groups.per_row(shares, -1, rows))
        return replace(self, pieces=(*self.pieces, piece))._thinned(sizes)

    def merge(self, other: "Sample", cells: Sequence[Ints], sizes: Sequence[int]) -> "Sample":
        """`cells` gives our numbers for the other's cells."""
        theirs = (Piece(block.renumbered(cells), shares) for block, shares in other.pieces)
        return Sample(self.plan, (*self.pieces, *theirs), self.chunks + other.chunks)._thinned(sizes)

    def _thinned(self, sizes: Sequence[int]) -> "Sample":
        """Rows above their rate linger until there are enough to be worth a copy."""
        plan, held = self.plan, self.n_rows
        if (
            plan.whole
            or held <= plan.spare * self.chunks
            or (len(self.pieces) <= _PIECES and held <= plan.size * 5 // 4)
        ):
            return self
        kept = [np.flatnonzero(_drawn(p.block, rates)) for p, rates in zip(self.pieces, self._rates(sizes))]
        pieces = [
            piece if len(rows) > 0.8 * piece.block.n else Piece(piece.block[rows], piece.shares[rows])
            for piece, rows in zip(self.pieces, kept)
        ]
        if len(pieces) > _PIECES:
            pieces.sort(key=lambda piece: piece.block.n)
            blocks, shares = zip(*pieces[: -_PIECES // 3])
            pieces[: -_PIECES // 3] = [Piece(Block.join(blocks), np.concatenate(shares))]
        return replace(self, pieces=tuple(pieces))

    def _rates(self, sizes: Sequence[int]) -> list[Floats]:
        groups = _Groups(self.plan, [piece.block for piece in self.pieces], sizes)
        guarantees = groups.guarantees(sum(map(groups.counts, range(len(self.pieces)))))
        return [
            np.maximum(piece.shares, groups.per_row(guarantees, n)) for n, piece in enumerate(self.pieces)
        ]

    def weighted(self, sizes: Sequence[int], n_rows: int) -> tuple[list[Block], bool]:
        """The rows, with weights that stand for all `n_rows`; and whether they are all."""
        blocks = [replace(piece.block, draws=None, rows=None) for piece in self.pieces]
        if sum(block.n for block in blocks) == n_rows:
            return blocks, True
        for number, (piece, rates) in enumerate(zip(self.pieces, self._rates(sizes))):
            block, kept = blocks[number], _drawn(piece.block, rates)
            block = replace(block, weights=kept / rates * (1.0 if block.weights is None else block.weights))
            blocks[number] = block if kept.sum() > 0.9 * block.n else block[np.flatnonzero(kept)]
        return blocks, False


def _drawn(block: Block, rates: Floats) -> Bools:
    assert block.draws is not None
    return block.draws < rates


def topped_up(family: Family, size: int, n_kinds: int) -> bool:
    """Whether a slot of this size has a row of each cell and kind in the sample, if the data has one."""
    return not family.grouped and size * n_kinds <= _GROUPS


class _Groups:
    def __init__(self, plan: Plan, blocks: Sequence[Block], sizes: Sequence[int]) -> None:
        self.plan, self.blocks = plan, blocks
        known: dict[int, int] = {}
        self.kinds = [self._kinds(block, known) for block in blocks]
        self.n_kinds = max(len(known), 1)
        tracked = np.array([topped_up(plan.family, size, self.n_kinds) for size in sizes], bool)
        tracked &= plan.every_level
        bounds = np.cumsum([1, *(tracked * np.array(sizes, np.int64))])
        self.starts, self.size = np.where(tracked, bounds[:-1], -1), int(bounds[-1]) * self.n_kinds

    def _kinds(self, block: Block, known: dict[int, int]) -> Ints:
        assert block.y is not None
        kinds = self.plan.family.kinds(block.y)
        numbered = None if kinds is None else number_keys(kinds.view(np.uint64), limits.CLASSES)
        if numbered is None or len(known) > limits.CLASSES:
            return np.zeros(block.n, np.int32)
        numbers = np.array([known.setdefault(key, len(known)) for key in numbered[0].tolist()], np.int32)
        return numbered[1] if (numbers == np.arange(len(numbers))).all() else numbers.take(numbered[1])

    def counts(self, number: int) -> Ints:
        block, counts = self.blocks[number], np.zeros((self.size, kernels.DEPTHS), np.int32)
        assert block.draws is not None
        kernels.count_depths(block.draws, self.kinds[number], self.n_kinds, block.codes, self.starts, counts)
        return counts

    def shares(self, counts: Ints, n_read: int) -> Floats:
        plan, n_kinds = self.plan, self.n_kinds
        if plan.n_rows is None:
            return np.zeros(self.size)
        cells = max(int(np.count_nonzero(counts[n_kinds:])), 1)
        quotas = np.where(np.arange(self.size) < n_kinds, 1 / np.count_nonzero(counts[:n_kinds]), 1 / cells)
        return np.asarray(np.minimum(plan.size * n_read / plan.n_rows * quotas / np.maximum(counts, 1), 1.0))

    def guarantees(self, counts: Ints | int) -> Floats:
        plan, n_kinds = self.plan, self.n_kinds
        of_kind = plan.size // n_kinds // (2 if plan.n_rows is None else 48)
        quotas = np.where(np.arange(self.size) < n_kinds, max(of_kind, _CELL_QUOTA), _CELL_QUOTA)
        at_least = np.cumsum(np.asarray(counts)[:, ::-1], axis=1)
        return np.asarray(kernels.THRESHOLDS[np.maximum((at_least >= quotas[:, None]).sum(axis=1) - 1, 0)])

    def per_row(self, rates: Floats, number: int, rows: Ints | None = None) -> Floats:
        kinds, codes = self.kinds[number], self.blocks[number].codes
        if rows is not None:
            kinds, codes = kinds[rows], codes.take(rows, axis=0)
        out = np.empty(len(kinds))
        kernels.largest_rate(rates, kinds, self.n_kinds, codes, self.starts, out)
        return out
