"""Groups that already lie in consecutive rows. One that crosses a chunk's end stays where it began."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from streamreg import limits
from streamreg.data.base import Batch, Chunk, Reading, Receipt, Scan
from streamreg.data.batches import PEEK_ROWS, copy_table, deserialise, serialise
from streamreg.passes.regroup.groups import DerivedScan, GroupedScan, Grouping, run_starts
from streamreg.passes.regroup.survey import Runs, Survey
from streamreg.passes.regroup.tables import joined, rows_of, to_batch, to_table
from streamreg.passes.runner import Runner


def suits(found: Survey) -> bool:
    whole = Runs()
    for runs in found.chunks:
        whole.extend(runs, math.inf)
    handed = sum(found.chunks[number].head for number in _takers(found.chunks))
    return handed * found.row_bytes <= limits.BUCKET_BYTES and whole.all_differ()


def _takers(chunks: Sequence[Runs]) -> dict[int, int]:
    """For each chunk that begins within a group, the chunk in which that group began."""
    takers: dict[int, int] = {}
    filled = [number for number, runs in enumerate(chunks) if runs.n_rows]
    for before, number in itertools.pairwise(filled):
        if chunks[number].continues(chunks[before]):
            passed_on = before in takers and chunks[before].count == 1
            takers[number] = takers[before] if passed_on else before
    return takers


def in_place(scan: Scan, grouping: Grouping, found: Survey, runner: Runner) -> GroupedScan:
    takers, needs = _takers(found.chunks), scan.dependencies()[1]
    taken: list[list[Any]] = [[] for _ in scan.chunks]
    if takers:
        chunks = [_Head(scan.chunks[number], found.chunks[number].head) for number in takers]
        heads = DerivedScan(scan, chunks, needs and [needs[number] for number in takers])
        for taker, buffers in zip(takers.values(), runner.each(heads, _serialised, "joining groups")):
            taken[taker] += buffers
    whole = [
        _WholeGroups(chunk, grouping, runs.head * (number in takers), taken[number])
        for number, (chunk, runs) in enumerate(zip(scan.chunks, found.chunks))
    ]
    grouped = _InPlace(scan, whole, needs)
    grouped.grouping, grouped.rows_read = grouping, found.n_rows
    return grouped


def _serialised(number: int, batches: Iterator[Batch]) -> list[Any]:
    return [serialise(to_table(batch)) for batch in batches]


class _InPlace(GroupedScan):
    @property
    def wants_checksums(self) -> bool:  # type: ignore[override]
        return self.base.wants_checksums

    def finish(self, receipt: Receipt) -> None:
        super().finish(receipt)
        self.base.finish(receipt)


@dataclass(frozen=True)
class _Head:
    """The first rows of a chunk."""

    chunk: Chunk
    n_rows: int

    @property
    def memory(self) -> int:
        return self.chunk.memory

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        peek, left = getattr(self.chunk, "peek", None), self.n_rows
        first = peek() if peek and left <= PEEK_ROWS else None
        for batch in [first] if first and first.n_rows >= left else self.chunk.read(reading):
            yield rows_of(batch, 0, min(left, batch.n_rows))
            if (left := left - batch.n_rows) <= 0:
                return


@dataclass(frozen=True)
class _WholeGroups:
    chunk: Chunk
    grouping: Grouping
    given: int  # Its first rows, which an earlier chunk took.
    taken: Sequence[Any]  # The rest of its last group, serialised.

    @property
    def memory(self) -> int:
        return self.chunk.memory

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        """Only the groups at the ends of batches are copied."""
        unfinished: list[Any] = []
        given, key = self.given, None
        for batch in self.chunk.read(reading):
            start, given = min(given, batch.n_rows), max(given - batch.n_rows, 0)
            if start == batch.n_rows:
                continue
            batch = rows_of(batch, start, batch.n_rows)
            keys = self.grouping.keys(batch)
            starts = run_starts(keys)[int(int(keys[0]) == key) :]  # Of the groups that begin here.
            first, last = (int(starts[0]), int(starts[-1])) if len(starts) else (batch.n_rows, batch.n_rows)
            if first:
                unfinished.append(copy_table(to_table(rows_of(batch, 0, first))))
            if len(starts):
                yield from self._finished(unfinished)
                if last > first:
                    yield rows_of(batch, first, last)
                unfinished, key = [copy_table(to_table(rows_of(batch, last, batch.n_rows)))], int(keys[-1])
            del batch
        yield from self._finished([*unfinished, *map(deserialise, self.taken)])

    def _finished(self, tables: list[Any]) -> Iterator[Batch]:
        if tables:
            yield to_batch(joined(tables), self.grouping.origins)
