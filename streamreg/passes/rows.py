"""The usable rows of a job as blocks with a layout's codes, whether they are in memory or read again."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from streamreg.arrays import Ints
from streamreg.data.base import Batch, Scan
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.encoder import Encoder
from streamreg.design.layout import UNSEEN, Layout
from streamreg.design.texts import listed
from streamreg.design.values import as_levels
from streamreg.errors import DataError
from streamreg.families.base import Family, Outcome
from streamreg.passes.runner import Runner

S = TypeVar("S")
Reduce = Callable[[Iterator[Block]], S]

_SHARES = 4  # Rows in memory are cut the same way for any number of threads, so that sums round the same.
_SHARE_CELLS = 200_000


class Rows(Protocol):
    @property
    def in_memory(self) -> bool: ...

    def run(
        self, reduce: Reduce[S], merge: Callable[[S, S], S], label: str = "", statistic_bytes: int = 0
    ) -> S:
        """As `Runner.run`, over blocks."""


@dataclass(frozen=True)
class Reader:
    """Turns batches into blocks whose y is the family's."""

    layout: Layout
    family: Family
    outcome: Outcome
    unseen: str = "raise"
    finite: bool = False  # See `Encoder`.

    def encoder(self) -> Encoder:
        return Encoder(self.layout.design, self.family, self.layout, self.unseen, finite=self.finite)

    def block(self, encoder: Encoder, batch: Batch) -> Block:
        block = encoder.encode(batch)
        assert block.y is not None
        y = self.family.response(block.y, self.outcome)
        if y is not block.y and np.isnan(y).any():
            raise self._unknown_label(batch, block, int(np.argmax(np.isnan(y))))
        require_whole_strata(block, self.layout.design)
        return replace(block, y=y)

    def recoded(self, block: Block, lookups: Sequence[Ints]) -> Block:
        """From a block that was encoded without a layout."""
        assert block.y is not None
        return replace(block.renumbered(lookups), y=self.family.response(block.y, self.outcome))

    def recoded_if_known(self, block: Block, lookups: Sequence[Ints]) -> Block | None:
        """None if there is a level or a label that this reader never saw."""
        if any((lookup == UNSEEN).any() for lookup in lookups):
            return None
        block = self.recoded(block, lookups)
        return None if block.y is None or np.isnan(block.y).any() else block

    def _unknown_label(self, batch: Batch, block: Block, row: int) -> DataError:
        assert block.y is not None
        target, place = self.layout.design.formula.target, row if block.rows is None else int(block.rows[row])
        label = block.y[row]
        if target.node.op == "column":
            coded = as_levels(batch.columns[target.node.columns[0]])
            label = coded.levels(coded.indices[place : place + 1])[0]
        return DataError(
            f"The target {target.name!r} has the label {label!r} in {batch.origin(place)}, which is not one "
            "of the model's classes. Leave those rows out with `where`, or make a fresh fit on all the data."
        )

    def reduce(self, reduce: Reduce[S], batches: Iterator[Batch]) -> S:
        return reduce(map(functools.partial(self.block, self.encoder()), batches))


@dataclass(frozen=True)
class StreamedRows:
    scan: Scan
    reader: Reader
    runner: Runner

    in_memory = False

    def run(
        self, reduce: Reduce[S], merge: Callable[[S, S], S], label: str = "", statistic_bytes: int = 0
    ) -> S:
        return self.runner.run(
            self.scan, functools.partial(self.reader.reduce, reduce), merge, label, statistic_bytes
        )


class KeptRows:
    in_memory = True

    def __init__(self, blocks: Sequence[Block], runner: Runner, whole_groups: bool = False) -> None:
        self.blocks, self.runner = [block for block in blocks if block.n], runner
        self.n = sum(block.n for block in self.blocks)
        width = max((len(block.numbers) + 4 * block.codes.shape[1] + 8 for block in self.blocks), default=0)
        count = int(np.clip(self.n * width // _SHARE_CELLS, 1, _SHARES))
        self._shares: list[list[Block]] = [[] for _ in range(count)]
        done = 0
        for block in self.blocks:
            for piece in block.pieces(-(-self.n // count), whole_groups):
                self._shares[(done + piece.n // 2) * count // self.n].append(piece)
                done += piece.n

    def run(
        self, reduce: Reduce[S], merge: Callable[[S, S], S], label: str = "", statistic_bytes: int = 0
    ) -> S:
        if len(self._shares) == 1:
            return reduce(iter(self._shares[0]))
        return functools.reduce(merge, self.runner.map(self._shares, lambda share: reduce(iter(share))))


def require_whole_strata(block: Block, design: Design) -> None:
    """Raise if the user's folds split a stratum. The rows of each are consecutive."""
    column = design.cv and (design.cv.column or design.cv.by)
    if not column or design.strata is None or block.groups is None or block.folds is None:
        return
    if ((block.groups[1:] == block.groups[:-1]) & (block.folds[1:] != block.folds[:-1])).any():
        raise DataError(
            f"Column {column!r} varies within a stratum of {design.strata!r}, but strata stay whole. "
            "Take the folds from a column that is constant within strata, or use plain sr.CV()."
        )


def lookups_for(census: Census, layout: Layout, as_reference: bool = False) -> list[Ints]:
    """For each slot, the layout's codes of the census's cells."""
    return [layout.codes(slot, listed(cells), as_reference) for slot, cells in enumerate(census.cells)]


def recoded(blocks: Sequence[Block], census: Census, reader: Reader) -> list[Block]:
    """Blocks that were encoded for this census, as the reader would have made them."""
    lookups = lookups_for(census, reader.layout)
    return [reader.recoded(block, lookups) for block in blocks]
