"""Tables in memory as a source."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamreg.data import batches, frames, where
from streamreg.data.base import GLIMPSE_SHARE, Batch, Column, Glimpse, Reading, Scan, Source
from streamreg.data.batches import Segment, Selection
from streamreg.data.columns import require_known, require_unique, width_of
from streamreg.data.frames import Frame

# Dealt into folds, a table is cut into at least this many blocks for each fold.
BLOCKS_PER_FOLD = 8


class Block(Protocol):
    """Consecutive rows that become one batch."""

    @property
    def start(self) -> int: ...

    @property
    def n_rows(self) -> int: ...

    def load(self) -> Mapping[str, Column]: ...

    def part(self, offset: int, n_rows: int) -> "Block": ...


@dataclass(frozen=True)
class Slice:
    """Rows of whole columns. It pickles as a copy of those rows alone."""

    arrays: Mapping[str, Any]
    start: int
    n_rows: int
    offset: int  # Where its rows begin in the arrays.

    def load(self) -> Mapping[str, Column]:
        return frames.cut(self.arrays, self.offset, self.offset + self.n_rows)

    def part(self, offset: int, n_rows: int) -> "Slice":
        return Slice(self.arrays, self.start + offset, n_rows, self.offset + offset)

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: _copy(column) for name, column in self.load().items()}
        return Slice, (arrays, self.start, self.n_rows, 0)


def _copy(column: Column) -> Any:
    return (
        column if isinstance(column, np.ndarray) else batches.copy_table(pa.table([column], [""])).column(0)
    )


def slices(arrays: Mapping[str, Any], n_rows: int, size: int) -> list[Slice]:
    return [Slice(arrays, start, min(size, n_rows - start), start) for start in range(0, n_rows, size)]


@dataclass(frozen=True)
class BlockChunk:
    selection: Selection
    first_id: int
    blocks: Sequence[Block]
    memory: int
    fold: int = -1

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        for block in self.blocks:
            segment = Segment(frames.ORIGIN, self.first_id + block.start, block.n_rows)
            if (batch := self.selection.batch(block.load(), [segment], fold=self.fold)) is not None:
                yield batch
            del batch


class BlockScan(Scan):
    chunks: list[BlockChunk]

    def __init__(self, selection: Selection, blocks: Sequence[Block], width: int, salt: int) -> None:
        self._selection, self._blocks, self._width = selection, blocks, width
        self._first_id = batches.first_id(salt)
        self.columns = selection.columns
        self.n_rows = sum(block.n_rows for block in blocks)
        self.chunks = self._cut(blocks, -1) or [BlockChunk(selection, 0, (), 0)]

    def _cut(self, blocks: Sequence[Block], fold: int) -> list[BlockChunk]:
        target = batches.chunk_rows(self.n_rows or 0, len(self.columns))
        return [
            BlockChunk(self._selection, self._first_id, run, run[0].n_rows * self._width, fold)
            for run in batches.group(blocks, lambda block: block.n_rows, target)
        ]

    def deal(self, folds: int, seed: int) -> "BlockScan":
        size = max(1, (self.n_rows or 0) // (folds * BLOCKS_PER_FOLD))
        blocks = [part for block in self._blocks for part in _split(block, -(-block.n_rows // size))]
        dealt = copy.copy(self)
        hands = batches.deal(blocks, folds, seed, "rows")
        dealt.chunks = [chunk for fold, hand in enumerate(hands) for chunk in self._cut(hand, fold)]
        return dealt

    def peek(self) -> Batch | None:
        first = [block.part(0, min(block.n_rows, batches.PEEK_ROWS)) for block in self._blocks[:1]]
        batch = next(BlockChunk(self._selection, self._first_id, [*first, *self._blocks], 0).read(), None)
        return batch and batches.head(batch)

    def glimpse(self, n_rows: int) -> Glimpse | None:
        if n_rows > GLIMPSE_SHARE * (self.n_rows or 0):
            return None
        run = next(batches.group(self._blocks[len(self._blocks) // 2 :], lambda block: block.n_rows, n_rows))
        return Glimpse(self, BlockChunk(self._selection, self._first_id, run, n_rows * self._width))


def _split(block: Block, count: int) -> list[Block]:
    edges = [block.n_rows * number // count for number in range(count + 1)]
    return [block.part(start, stop - start) for start, stop in itertools.pairwise(edges)]


class FrameSource(Source):
    """A source whose columns are those of a frame: the data itself, or an empty one of its form."""

    def __init__(self, frame: Frame, filters: Any, salt: int) -> None:
        self._frame, self._salt = frame, salt
        self.kinds, self.index_columns = frame.kinds, frame.index_columns
        self.categorical = frame.categorical
        self._filter = None
        if (expression := where.to_expression(filters)) is not None:
            types = frame.types(where.mentioned(expression, self.kinds))
            self._filter = where.bind(expression, types, self.kinds)

    def _select(self, names: Sequence[str]) -> tuple[Selection, int]:
        """The selection, and the bytes in one of its rows."""
        require_known(names, self.kinds)
        selection = Selection(tuple(dict.fromkeys(names)), self._filter)
        require_unique(selection.needed, self._frame.repeated, frames.ORIGIN)
        return selection, width_of(self.kinds[name] for name in selection.needed)

    def scan(self, columns: Sequence[str], *, by_partition: bool = False) -> Scan:
        selection, width = self._select(columns)
        n_rows = self._frame.n_rows
        size = min(batches.batch_rows(width), max(batches.chunk_rows(n_rows, len(columns)), 2**13))
        return BlockScan(
            selection, slices(self._frame.arrays(selection.needed), n_rows, size), width, self._salt
        )
