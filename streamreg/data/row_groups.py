"""Decoding row groups, each in the way that needs the least memory."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from streamreg import limits
from streamreg.data import batches
from streamreg.data.base import Reading
from streamreg.data.footers import FAILURES, File, column_spans, damaged, open_reader
from streamreg.data.ranges import RangeFile, Span, changed, fetch, require_unchanged

PAGE_BYTES = 3 * limits.MB  # What pyarrow holds for each column that it streams.
LOCAL_BUFFER = 64 * 1024
REMOTE_BUFFERS = 32 * limits.MB  # For all the columns together.
# Decoded in one call, which holds all its compressed chunks at once. Small calls stay in the cache.
CALL_BYTES = limits.MB
WIDE_CALL_BYTES = 16 * limits.MB  # For calls that share out columns to threads or requests.
DICTIONARY_ROWS = 2048  # In smaller pieces, joining dictionaries costs more than it saves.


class RowGroup(NamedTuple):
    number: int
    start: int  # The position of its first row in the file.
    n_rows: int


@dataclass(frozen=True)
class Projection:
    """Where the needed columns are in the files of one layout."""

    leaves: tuple[tuple[int, ...], ...]  # For each column, in file order.
    text: tuple[int, ...]  # Leaves that hold text, and are not dictionaries in Arrow's schema.
    width: int

    @property
    def flat(self) -> list[int]:
        return [leaf for leaves in self.leaves for leaf in leaves]

    def streams(self, n_rows: int) -> bool:
        return self._stream_bytes() < n_rows * self.width

    def memory(self, n_rows: int) -> int:
        return min(self._stream_bytes(), max(n_rows, 3 * batches.few_rows(self.width)) * self.width)

    def _stream_bytes(self) -> int:
        return PAGE_BYTES * len(self.leaves) + 2 * batches.batch_rows(self.width) * self.width


class Piece(NamedTuple):
    """Row groups of one file."""

    file: File
    projection: Projection
    groups: Sequence[RowGroup]


Decoded = tuple[Any, int, int]  # A table, the position of its first row, and its number of rows.


def small_content(file: File) -> bytes | None:
    """All of a small file."""
    if file.checksum is None:
        return None
    content = fetch(file.entry, 0, file.entry.size)
    if xxhash.xxh3_64_intdigest(content) != file.checksum:
        raise changed(file.entry)
    return content


def decode(piece: Piece, content: bytes | None, reading: Reading, peek: bool = False) -> Iterator[Decoded]:
    entry = piece.file.entry
    if content is not None:
        try:
            reader = open_reader(pa.BufferReader(content))
            for run in _runs(piece):
                yield from _whole(piece, run, reader, None, 1)
        except FAILURES as error:
            raise damaged(entry, error) from None
        return
    if entry.store is None:
        require_unchanged(entry)
    with closing(RangeFile(entry)) as source:
        try:
            yield from _decode_large(piece, source, reading, peek)
        except FAILURES as error:
            raise source.failure or damaged(entry, error) from None
    require_unchanged(entry)


def checksum(piece: Piece) -> int:
    """What decoding the piece would add to its file's checksum."""
    total = 0
    with closing(RangeFile(piece.file.entry)) as source:
        for run in _runs(piece):
            source.watch(_spans(piece, run, piece.projection.flat))
            total += source.checksum()
    require_unchanged(piece.file.entry)
    return total


def _runs(piece: Piece) -> Iterator[list[RowGroup]]:
    """Row groups that are decoded together: one, or several small ones that follow each other."""
    few, run = batches.few_rows(piece.projection.width), list[RowGroup]()
    for group in piece.groups:
        if run and (
            group.number != run[-1].number + 1 or group.start - run[0].start >= few or group.n_rows >= few
        ):
            yield run
            run = []
        run.append(group)
    if run:
        yield run


def _spans(piece: Piece, run: list[RowGroup], leaves: Sequence[int]) -> Iterator[Span]:
    file = piece.file
    return column_spans(file.metadata(), [group.number for group in run], leaves, file.entry.size)


def _decode_large(piece: Piece, source: RangeFile, reading: Reading, peek: bool) -> Iterator[Decoded]:
    file, projection, sums = piece.file, piece.projection, reading.checksums
    piece = piece._replace(file=File(file.number, file.entry, file.digest, None, file.metadata()))
    handle = source if sums is not None or source.native is None else source.native
    # Arrow's own allocator is quicker, but adds a fifth to what it holds and is slow to give it back.
    most = max(group.n_rows for group in piece.groups)
    is_large = projection.memory(most) > (2 if projection.streams(most) else 0.5) * limits.READ_BYTES
    pool = pa.system_memory_pool() if is_large else None
    reader, settings = None, None
    for run in _runs(piece):
        streams = len(run) == 1 and bool(projection.leaves) and (peek or projection.streams(run[0].n_rows))
        wanted = (_buffer_size(piece, peek) if streams else 0, _dictionaries(piece, run))
        if wanted != settings:
            settings = size, leaves = wanted
            reader = open_reader(
                handle, pool, metadata=piece.file.parsed, buffer_size=size, read_dictionary=leaves
            )
        if sums is not None:
            source.watch(_spans(piece, run, projection.flat))
        if streams:
            yield from _stream(piece, run[0], reader, reading.threads, peek)
        else:
            yield from _whole(piece, run, reader, source, reading.threads)
        if sums is not None:
            sums[file.number] = sums.get(file.number, 0) + source.checksum()


def _buffer_size(piece: Piece, peek: bool) -> int:
    if peek or piece.file.entry.store is None:
        return LOCAL_BUFFER
    return min(8 * limits.MB, max(LOCAL_BUFFER, REMOTE_BUFFERS // len(piece.projection.leaves)))


def _dictionaries(piece: Piece, run: list[RowGroup]) -> list[int]:
    """The text columns to read as dictionaries: those that were written as one, and repeat.

    Others would grow a dictionary without bound, and pyarrow cannot make one from delta encodings.
    """
    if not piece.projection.text or run[0].n_rows < DICTIONARY_ROWS:
        return []
    groups = [piece.file.parsed.row_group(group.number) for group in run]
    return [leaf for leaf in piece.projection.text if all(_is_coded(group.column(leaf)) for group in groups)]


def _is_coded(chunk: Any) -> bool:
    encodings = " ".join(chunk.encodings)
    small = chunk.total_uncompressed_size <= 3 * chunk.num_values + min(
        3 * chunk.num_values + 2**16, limits.MB
    )
    return bool("DICTIONARY" in encodings and "DELTA" not in encodings and small)


def _stream(piece: Piece, group: RowGroup, reader: Any, threads: int, peek: bool) -> Iterator[Decoded]:
    size = batches.PEEK_ROWS if peek else batches.batch_rows(piece.projection.width)
    start = group.start
    for batch in reader.iter_batches(size, [group.number], piece.projection.flat, use_threads=threads > 1):
        yield pa.Table.from_batches([batch]), start, batch.num_rows
        start += batch.num_rows
        del batch
    _require_rows(start - group.start, group.n_rows)


def _require_rows(found: int, promised: int) -> None:
    if found != promised:
        raise OSError(f"a row group has {found} rows where its footer says {promised}")


def _whole(
    piece: Piece, run: list[RowGroup], reader: Any, source: RangeFile | None, threads: int
) -> Iterator[Decoded]:
    start, n_rows = run[0].start, sum(group.n_rows for group in run)
    if not piece.projection.leaves:
        for first in range(0, n_rows, batches.MOST_BATCH_ROWS):
            yield pa.table({}), start + first, min(batches.MOST_BATCH_ROWS, n_rows - first)
        return
    table = _read_columns(piece, run, n_rows, reader, source, threads)
    _require_rows(table.num_rows, n_rows)
    if n_rows * piece.projection.width > limits.READ_BYTES // 2 and n_rows > 1:
        # Whoever still holds the last batch must not keep the whole group alive while the next is decoded.
        body = max(n_rows - batches.PEEK_ROWS, n_rows // 2)
        yield table.slice(0, body), start, body
        table, start, n_rows = batches.copy_table(table.slice(body)), start + body, n_rows - body
    yield table, start, n_rows


def _read_columns(
    piece: Piece, run: list[RowGroup], n_rows: int, reader: Any, source: RangeFile | None, threads: int
) -> Any:
    numbers, leaves = [group.number for group in run], piece.projection.leaves
    remote = source is not None and source.native is None
    step = max(threads, (WIDE_CALL_BYTES if remote or threads > 1 else CALL_BYTES) // (8 * n_rows))
    tables = []
    for first in range(0, len(leaves), step):
        flat = [leaf for column in leaves[first : first + step] for leaf in column]
        if source is not None and remote:
            source.hold(_spans(piece, run, flat))
        tables.append(reader.read_row_groups(numbers, flat, use_threads=threads > 1))
    if len(tables) == 1:
        return tables[0]
    names = [name for table in tables for name in table.schema.names]
    return pa.Table.from_arrays([column for table in tables for column in table.columns], names)
