"""Usable rows as numbers and level codes, never as dummy columns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.design.values import number_keys
from streamreg.errors import LimitError
from streamreg.kernels import codes as code_kernels
from streamreg.kernels import columns as kernels
from streamreg.kernels import cores

NONE = np.empty(0)  # What kernels take for "all ones".
NO_VALUES = np.empty((0, 0))
_RUN_BYTES = 16 * limits.MB  # Of rows that are sorted by fold at a time.
_RUN_ROWS = 10240
_PART_VALUES = 2**22


def addresses(arrays: Sequence[Any]) -> Ints:
    return np.array([array.ctypes.data for array in arrays], np.int64)


class Columns:
    """Float64 columns of one length, left wherever they were decoded. `owner` keeps that memory alive."""

    def __init__(self, addresses: Ints, n: int, owner: object) -> None:
        self.addresses, self.n, self.owner = addresses, n, owner

    @staticmethod
    def of(arrays: Sequence[Floats], n: int) -> "Columns":
        held = [np.ascontiguousarray(array, np.float64) for array in arrays]
        assert all(len(array) == n for array in held)
        return Columns(addresses(held), n, held)

    @staticmethod
    def of_matrix(matrix: Floats) -> "Columns":
        """One column per row of the matrix."""
        held = np.ascontiguousarray(matrix, np.float64)
        width, n = held.shape
        return Columns(held.ctypes.data + 8 * n * np.arange(width), n, held)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.owner, list) and all(len(array) == self.n for array in self.owner):
            return Columns.of, (self.owner, self.n)
        whole = isinstance(self.owner, np.ndarray) and self.owner.shape == (len(self), self.n)
        return Columns.of_matrix, (self.owner if whole else self.matrix(np.arange(self.n)),)

    def __len__(self) -> int:
        return len(self.addresses)

    def __getitem__(self, rows: slice | Ints) -> "Columns":
        if not isinstance(rows, slice):
            return Columns.of_matrix(self.matrix(rows))
        start, stop, _ = rows.indices(self.n)
        return Columns(self.addresses + 8 * start, stop - start, self.owner)

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(np.concatenate([self.addresses, other.addresses]), self.n, (self.owner, other.owner))

    def select(self, columns: Ints) -> "Columns":
        return Columns(self.addresses[columns], self.n, (self.owner,))

    def matrix(self, rows: Ints) -> Floats:
        out = np.empty((len(self), len(rows)))
        kernels.gather(self.addresses, rows, out)
        return out

    def scattered(self, places: Ints, space: Floats) -> "Columns":
        out = space[: len(self) * self.n].reshape(len(self), self.n)
        self._by_parts(lambda part: kernels.scatter(self.addresses[part], places, out[part]))
        return Columns.of_matrix(out)

    def centred(self, anchor: Floats, scale: Floats = NONE) -> Floats:
        """Ones, and below them each column less its anchor; all times `scale`."""
        out = np.empty((len(self) + 1, self.n))
        kernels.centre_into(self.addresses, anchor, scale, out)
        return out

    def extent(self) -> tuple[Floats, Floats]:
        """Each column's first value and the largest distance from it, which is finite if all values are."""
        first, reach = np.zeros(len(self)), np.zeros(len(self))
        bits = reach.view(np.int64)
        self._by_parts(lambda part: kernels.measure(self.addresses[part], self.n, first[part], bits[part]))
        return first, reach

    def _by_parts(self, work: Callable[[slice], None]) -> None:
        """On some columns at a time, so that idle cores can help. There is no call without values."""
        if self.n:
            step = max(_PART_VALUES // self.n, 1)
            list(cores.shared(work, [slice(start, start + step) for start in range(0, len(self), step)]))


@dataclass(frozen=True)
class Block:
    """A term without factors is one of `numbers`. Any other is a slot: a column of `codes`."""

    numbers: Columns
    codes: Ints  # (rows, slots), int32.
    values: Floats | None = None  # (rows, slots): the numbers that multiply the levels, if any do.
    y: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Ints | None = None
    groups: Ints | None = None  # Keys of strata or clusters.
    rows: Ints | None = None  # Places in the batch, if some were left out.
    draws: Floats | None = None  # Uniform numbers, for sampling.

    @property
    def n(self) -> int:
        return self.numbers.n

    @property
    def slot_values(self) -> Floats:
        return NO_VALUES if self.values is None else self.values

    def _parts(self) -> tuple[Any, ...]:
        """All but the numbers."""
        return (
            self.codes,
            self.values,
            self.y,
            self.weights,
            self.offset,
            self.folds,
            self.groups,
            self.rows,
            self.draws,
        )

    def __getitem__(self, rows: slice | Ints) -> "Block":
        if isinstance(rows, slice):
            parts: list[Any] = [None if part is None else part[rows] for part in self._parts()]
            return Block(self.numbers[rows], *parts)
        return self._taken(self.numbers[rows], rows)

    def _taken(self, numbers: Columns, rows: Ints) -> "Block":
        parts: list[Any] = [None if part is None else part.take(rows, axis=0) for part in self._parts()]
        return Block(numbers, *parts)

    @staticmethod
    def join(blocks: Sequence["Block"], places: Ints | None = None) -> "Block":
        """The rows in order or, if given, at these `places`."""
        if len(blocks) == 1 and places is None:
            return blocks[0]
        bounds = np.cumsum([0, *(block.n for block in blocks)])
        order, numbers = np.arange(bounds[-1]), np.empty((len(blocks[0].numbers), bounds[-1]))
        for block, rows in zip(blocks, np.split(order if places is None else places, bounds[1:-1])):
            kernels.scatter(block.numbers.addresses, rows, numbers)
        others = zip(*(block._parts() for block in blocks))
        joined: list[Any] = [
            None if any(p is None for p in parts) else np.concatenate(parts) for parts in others
        ]
        whole = Block(Columns.of_matrix(numbers), *joined)
        if places is None:
            return whole
        order[places] = order.copy()
        return whole._taken(whole.numbers, order)

    def renumbered(self, lookups: Sequence[Ints]) -> "Block":
        """With each slot's codes looked up."""
        if all((lookup == np.arange(len(lookup))).all() for lookup in lookups):
            return self
        codes = np.empty_like(self.codes)
        for slot, lookup in enumerate(lookups):
            code_kernels.renumber(
                np.ascontiguousarray(self.codes[:, slot]), lookup.astype(np.int32), codes, slot
            )
        return replace(self, codes=codes)

    def group_starts(self) -> Ints:
        """Where each run of one group begins, and where the last ends."""
        assert self.groups is not None
        return np.concatenate([[0], np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1, [self.n]])

    def pieces(self, size: int, whole_groups: bool = False) -> Iterator["Block"]:
        """Consecutive pieces of even length, about `size` rows at most."""
        if self.n <= size:
            yield from [self] * (self.n > 0)
            return
        count = -(-self.n // size)
        cuts = np.arange(count + 1) * self.n // count
        if whole_groups:
            starts = self.group_starts()
            cuts = np.unique(starts[np.searchsorted(starts, cuts)])
        for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist()):
            yield self[start:stop]

    def by_fold(self, whole_groups: bool = False) -> Iterator[tuple[int, "Block"]]:
        """Pieces that each lie in one fold. A piece lasts only until the next is taken."""
        return itertools.chain.from_iterable(self.runs_by_fold(whole_groups))

    def runs_by_fold(self, whole_groups: bool = False) -> Iterator[list[tuple[int, "Block"]]]:
        """Rows are sorted a cache's worth at a time, always in the same space, since fresh memory costs as
        much as the sort. So a run lasts only until the next is taken."""
        if self.folds is None:
            yield [(0, self)] * (self.n > 0)
            return
        size = max(_RUN_BYTES // (8 * len(self.numbers) + 4 * self.codes.shape[1] + 96), _RUN_ROWS)
        space = np.empty(0)
        for run in self.pieces(size, whole_groups):
            if len(space) < len(run.numbers) * run.n:
                space = np.empty(len(run.numbers) * (run.n + 1))
            numbered = number_keys(run.folds, limits.FOLDS)
            if numbered is None:
                raise too_many_folds()
            folds, places = numbered
            ends, (order, inverse) = np.zeros(len(folds), np.int64), np.empty((2, run.n), np.int64)
            code_kernels.sort_codes(places, ends, order, inverse)
            ordered = run._taken(run.numbers.scattered(inverse, space), order) if len(folds) > 1 else run
            bounds = itertools.pairwise([0, *ends.tolist()])
            yield [(fold, ordered[start:stop]) for fold, (start, stop) in zip(folds.tolist(), bounds)]


def too_many_folds() -> LimitError:
    return LimitError(
        f"The fold column has over {limits.FOLDS:,} values. To keep groups whole, use CV(by=...)."
    )
