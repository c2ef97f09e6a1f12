"""Decoding row groups, each in the way that needs the least memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from streamreg import limits
from streamreg.data import batches
from streamreg.data.base import Reading
from streamreg.data.footers import FAILURES, File, damaged, open_reader
from streamreg.data.handles import LOCAL_BUFFER, Handle
from streamreg.data.ranges import changed, fetch, require_unchanged
from streamreg.data.space import Space, moved

PAGE_BYTES = 3 * limits.MB  # What pyarrow holds for each column that it streams.
REMOTE_BUFFERS = 32 * limits.MB  # For all the columns together.
# Decoded in one call, which holds all its compressed chunks at once. Small calls stay in the cache.
CALL_BYTES = limits.MB
REMOTE_CALL_BYTES = 16 * limits.MB  # For all the threads together.
DICTIONARY_ROWS = 2048  # In smaller pieces, joining dictionaries costs more than it saves.
MOST_THREADS = 8  # For one row group. More would wait for the GIL.


def large_bytes() -> int:
    """Past this, two row groups do not fit in memory together."""
    return limits.READ_BYTES // 2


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

    def shares(self, n_columns: int) -> list[list[int]]:
        """The leaves of so many columns at a time."""
        starts = range(0, len(self.leaves), n_columns)
        return [[leaf for leaves in self.leaves[n : n + n_columns] for leaf in leaves] for n in starts]

    def streams(self, n_rows: int) -> bool:
        return self._stream_bytes() < n_rows * self.width

    def is_large(self, n_rows: int) -> bool:
        return n_rows * self.width > large_bytes()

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
Read = Callable[[list[int], list[int]], Any]  # From the numbers of row groups and of leaves to a table.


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
                yield from _whole(
                    piece, run, [partial(reader.read_row_groups, use_threads=False)], reading.space
                )
        except FAILURES as error:
            raise damaged(entry, error) from None
        return
    if entry.store is None:
        require_unchanged(entry)
    with ExitStack() as stack:
        piece = piece._replace(file=replace(piece.file, parsed=piece.file.metadata()))
        threads = min(reading.threads, MOST_THREADS)
        handles = [
            stack.enter_context(closing(Handle(piece.file, reading.checksums is not None)))
            for _ in range(threads)
        ]
        try:
            yield from _decode_in_ranges(piece, handles, reading.space, peek)
        except FAILURES as error:
            failure = next(filter(None, (handle.source.failure for handle in handles)), None)
            raise failure or damaged(entry, error) from None
    if (sums := reading.checksums) is not None:
        sums[piece.file.number] = sums.get(piece.file.number, 0) + sum(one.checksum for one in handles)
    require_unchanged(entry)


def checksum(piece: Piece) -> int:
    """What decoding the piece would add to its file's checksum."""
    with closing(Handle(piece.file, hashes=True)) as handle:
        for run in _runs(piece):
            with handle.hashing(_numbers(run), piece.projection.flat):
                pass
    require_unchanged(piece.file.entry)
    return handle.checksum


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


def _numbers(run: list[RowGroup]) -> list[int]:
    return [group.number for group in run]


def _decode_in_ranges(piece: Piece, handles: list[Handle], space: Space, peek: bool) -> Iterator[Decoded]:
    """A `peek` first gets a few rows by columns, in little memory. It gets them again if it goes on."""
    for run in _runs(piece):
        coded, single = _dictionaries(piece, run), len(run) == 1 and bool(piece.projection.leaves)
        if single and peek:
            first = run[0]._replace(n_rows=min(run[0].n_rows, batches.PEEK_ROWS))
            yield from _whole(piece, [first], [partial(handles[0].head, coded)], space)
        if single and (peek or piece.projection.streams(run[0].n_rows)):
            yield from _stream(piece, run[0], handles, coded, peek)
        elif len(handles) > 1:
            yield from _whole(piece, run, [partial(one.read_hashed, coded) for one in handles], space)
        else:  # Planning the hashes once is quicker.
            with handles[0].hashing(_numbers(run), piece.projection.flat):
                yield from _whole(piece, run, [partial(handles[0].read, coded)], space)


def _buffer_size(piece: Piece) -> int:
    if piece.file.entry.store is None:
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
    most = 3 * chunk.num_values + min(3 * chunk.num_values + 2**16, limits.MB)
    repeats: bool = chunk.total_uncompressed_size <= most
    return "DICTIONARY" in encodings and "DELTA" not in encodings and repeats


def _stream(
    piece: Piece, group: RowGroup, handles: list[Handle], coded: list[int], peek: bool
) -> Iterator[Decoded]:
    """Each handle streams a share of the columns. Arrow's own threads would queue for the one file."""
    projection, stop = piece.projection, group.start + group.n_rows
    size = batches.PEEK_ROWS if peek else batches.batch_rows(projection.width)
    # Arrow's own allocator is quicker, but adds a fifth to what it holds and is slow to give it back.
    memory = pa.system_memory_pool() if projection.memory(group.n_rows) > 2 * limits.READ_BYTES else None
    buffer_size = LOCAL_BUFFER if peek else _buffer_size(piece)
    streams = [
        handle.stream(size, group.number, leaves, pool=memory, buffer_size=buffer_size, read_dictionary=coded)
        for handle, leaves in zip(handles, projection.shares(-(-len(projection.leaves) // len(handles))))
    ]
    with ThreadPoolExecutor(len(streams)) as pool:

        def taken(n_rows: int) -> list[Any]:
            others = pool.map(next, streams[1:], itertools.repeat(()))
            return [_checked(table, n_rows) for table in (next(streams[0], ()), *others)]

        for start in range(group.start, stop, size):
            yield _side_by_side(taken(min(size, stop - start))), start, min(size, stop - start)
        taken(0)  # This completes the checksums.


def _side_by_side(tables: Sequence[Any]) -> Any:
    if len(tables) == 1:
        return tables[0]
    names = [name for table in tables for name in table.schema.names]
    return pa.Table.from_arrays([column for table in tables for column in table.columns], names)


def _checked(table: Any, n_rows: int) -> Any:
    if len(table) != n_rows:
        raise OSError("a row group has more or fewer rows than its footer says")
    return table


def _whole(piece: Piece, run: list[RowGroup], reads: list[Read], space: Space) -> Iterator[Decoded]:
    start, n_rows = run[0].start, sum(group.n_rows for group in run)
    if not piece.projection.leaves:
        for first in range(0, n_rows, batches.MOST_BATCH_ROWS):
            yield pa.table({}), start + first, min(batches.MOST_BATCH_ROWS, n_rows - first)
        return
    yield _read_columns(piece, run, n_rows, reads, space), start, n_rows


def _read_columns(piece: Piece, run: list[RowGroup], n_rows: int, reads: list[Read], space: Space) -> Any:
    """A few columns at a time, on a thread for each of `reads`. Arrow's own threads are often idle."""
    projection, longest = piece.projection, max(n_rows, piece.groups[0].n_rows)  # A peek decodes whole pages.
    size = REMOTE_CALL_BYTES // len(reads) if piece.file.entry.store else CALL_BYTES
    calls = projection.shares(max(1, size // (8 * longest)))
    waiting, tables = iter(range(len(calls))), [None] * len(calls)
    room = space.columns(len(projection.leaves), n_rows) if projection.is_large(n_rows) else None

    def work(read: Read) -> None:
        try:
            for number in waiting:
                table = _checked(read(_numbers(run), calls[number]), n_rows)
                tables[number] = table if room is None else moved(table, room)
        finally:
            list(waiting)  # After an error or an interrupt, this stops the others.

    if len(reads) == 1 or len(calls) == 1:
        work(reads[0])
    else:
        with ThreadPoolExecutor(len(reads)) as pool:
            others = pool.map(work, reads[1:])
            work(reads[0])
            list(others)
    return _side_by_side(tables)
