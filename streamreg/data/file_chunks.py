"""One task's share of some Parquet files."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from streamreg.data import batches, columns, hive, row_groups
from streamreg.data.base import Batch, Reading
from streamreg.data.batches import Segment, Selection
from streamreg.data.entries import Entry
from streamreg.data.filesystem import concurrently
from streamreg.data.row_groups import Piece

_Label = tuple[Entry, Segment]
_FEW_COLUMNS = 0.1  # As a share.


@dataclass(frozen=True)
class Plan:
    """What all the chunks of a scan share."""

    selection: Selection
    key_types: Mapping[str, Any]
    width: int
    by_partition: bool


@dataclass(frozen=True)
class FileChunk:
    plan: Plan
    pieces: Sequence[Piece]
    memory: int
    fold: int = -1

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        reading = reading or Reading()
        full = batches.batch_rows(self.plan.width) * self.plan.width
        has_room = self.memory <= row_groups.large_bytes() or all(map(_streams, self.pieces))
        if reading.threads > 1 and has_room and self.memory > full and self._has_many_batches():
            return _prefetch(self._batches(reading))
        return self._batches(reading)

    def peek(self) -> Batch | None:
        with closing(self._batches(Reading(), peek=True)) as found:
            batch = next(found, None)
        return batch and batches.head(batch)

    def parts(self, n_rows: int) -> list["FileChunk"]:
        """The same rows in chunks of about this many, as far as row groups allow."""
        singles = [piece._replace(groups=[group]) for piece in self.pieces for group in piece.groups]
        runs = batches.group(singles, lambda piece: piece.groups[0].n_rows, n_rows)
        return [replace(self, pieces=run) for run in runs] or [self]

    def _has_many_batches(self) -> bool:
        return len(self.pieces) > 1 or any(len(one.groups) > 1 or _streams(one) for one in self.pieces)

    def _batches(self, reading: Reading, peek: bool = False) -> Generator[Batch, None, None]:
        few = 1 if peek else batches.few_rows(self.plan.width)
        with closing(self._parts(reading, peek)) as parts:
            for table, labels in batches.join_small(parts, few):
                batch = self._batch(table, labels)
                del table
                if batch is not None:
                    yield batch
                del batch

    def _parts(self, reading: Reading, peek: bool) -> Generator[tuple[Any, int, str, _Label], None, None]:
        files = [piece.file for piece in self.pieces]
        ahead = not peek and any(file.entry.store for file in files)
        contents = (
            concurrently(row_groups.small_content, files) if ahead else map(row_groups.small_content, files)
        )
        for piece, content in zip(self.pieces, contents):
            entry = piece.file.entry
            first = batches.first_id(piece.file.digest, entry.keys)
            partition = entry.partition if self.plan.by_partition else ""
            for table, start, n_rows in row_groups.decode(piece, content, reading, peek):
                size = self._batch_rows(table, n_rows)
                for at in range(0, n_rows, size):
                    segment = Segment(entry.path, first + start + at, min(size, n_rows - at))
                    yield (
                        table[at : at + size] if size < n_rows else table,
                        segment.n_rows,
                        partition,
                        (entry, segment),
                    )
                del table

    def _batch_rows(self, table: Any, n_rows: int) -> int:
        """A large row group is cut up if its rows will be copied, to be converted or filtered."""
        parts = -(-n_rows * self.plan.width // row_groups.large_bytes())
        if parts > 1 and (self.plan.selection.filter or _share_converted(table) > _FEW_COLUMNS):
            return -(-n_rows // parts)
        return n_rows

    def _batch(self, table: Any, labels: list[_Label]) -> Batch | None:
        plan, entry, segments = self.plan, labels[0][0], [segment for _, segment in labels]
        origin = entry.path if labels[-1][0] is entry else f"{entry.path} or a file after it"
        named = zip(table.schema.names, table.columns)
        values = {name: columns.normalise(column, name, origin) for name, column in named}
        for name, arrow_type in plan.key_types.items():
            if name not in values:
                texts = [dict(entry.keys)[name] for entry, _ in labels]
                values[name] = hive.key_column(texts, [segment.n_rows for segment in segments], arrow_type)
        return plan.selection.batch(values, segments, entry.partition if plan.by_partition else "", self.fold)


def _share_converted(table: Any) -> float:
    converted = [column.type != pa.float64() or column.null_count > 0 for column in table.columns]
    return sum(converted) / max(len(converted), 1)


def _streams(piece: Piece) -> bool:
    return piece.projection.streams(max(group.n_rows for group in piece.groups))


def _prefetch(source: Generator[Batch, None, None]) -> Iterator[Batch]:
    """Decode the next batch while this one is in use."""
    with closing(source), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield batch
            del batch
