"""Parquet footers: reading them, and the little that is kept of each."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from streamreg import limits
from streamreg.data import columns
from streamreg.data.base import Kind
from streamreg.data.entries import Entry
from streamreg.data.filesystem import concurrently
from streamreg.data.ranges import Span, changed, fetch, require_unchanged
from streamreg.errors import DataError

SMALL_FILE = 64 * 1024  # Read and hashed whole.
TAIL = 4096
# Footers are kept parsed up to this many bytes as written. Parsed, they take about eight times as much.
KEPT_BYTES = 2 * limits.MB
FAILURES = (pa.ArrowException, OSError, UnicodeDecodeError)

_TEXT_FILES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".json", ".jsonl", ".ndjson")


class Footer(NamedTuple):
    reader: Any  # Open on the whole file when that is small, and otherwise on the footer alone.
    length: int
    digest: int
    checksum: int | None  # Of the whole file, when that is small.


class Layout:
    """A schema that many files may share."""

    def __init__(self, reader: Any) -> None:
        self.schema = reader.schema_arrow
        self.types = dict(zip(self.schema.names, self.schema.types))
        self.repeated = columns.repeated(self.schema.names)
        self.kinds: dict[str, Kind] = {name: columns.kind_of(kind) for name, kind in self.types.items()}
        self.leaves: dict[str, list[int]] = {name: [] for name in self.types}
        for leaf, path in enumerate(reader.column_paths):
            self.leaves[path[0]].append(leaf)


@dataclass(slots=True, eq=False)
class File:
    """What a task needs to know of a file."""

    number: int
    entry: Entry
    digest: int
    checksum: int | None
    parsed: Any = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.number, self.entry, self.digest, self.checksum)

    def metadata(self) -> Any:
        return self.parsed if self.parsed is not None else _recent_metadata(self.entry, self.digest)


@lru_cache(maxsize=2)
def _recent_metadata(entry: Entry, digest: int) -> Any:
    footer = read_footer(entry)
    if footer.digest != digest:
        raise changed(entry)
    return footer.reader.metadata


def open_reader(source: Any, pool: Any = None, **options: Any) -> Any:
    reader = pq.ParquetReader(pool)
    # As nanoseconds, Spark's timestamps would wrap outside the years 1677 to 2262.
    reader.open(
        source, pre_buffer=False, page_checksum_verification=True, coerce_int96_timestamp_unit="us", **options
    )
    return reader


def read_footer(entry: Entry) -> Footer:
    size, small = entry.size, entry.size <= SMALL_FILE
    tail = fetch(entry, 0 if small else size - TAIL, size) if size else b""
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if not tail.endswith(b"PAR1") or length + 4 > size:
        require_unchanged(entry)
        raise _not_parquet(entry, tail)
    if length > len(tail):
        tail = fetch(entry, size - length, size - len(tail)) + tail
    try:
        reader = open_reader(pa.BufferReader(tail))
    except FAILURES as error:
        raise damaged(entry, error) from None
    digest = xxhash.xxh3_64_intdigest(memoryview(tail)[-length:])
    return Footer(reader, length, digest, xxhash.xxh3_64_intdigest(tail) if small else None)


def read_footers(entries: Sequence[Entry]) -> Iterator[Footer]:
    remote = any(entry.store for entry in entries)
    return concurrently(read_footer, entries) if remote else map(read_footer, entries)


class _Unread(io.RawIOBase):
    """A file of a given size that stops whoever reads from it."""

    class Reached(Exception):
        pass

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        raise self.Reached


def check_chunks(metadata: Any, size: int) -> None:
    """Raise if the footer's description of any column chunk is invalid.

    Asking pyarrow for such a description aborts the process. Planning a buffered read looks at all of
    them too, before it reads anything, and raises instead.
    """
    reader = pq.ParquetReader()
    reader.open(pa.PythonFile(_Unread(size), "r"), metadata=metadata, pre_buffer=True)
    groups = [group for group in range(metadata.num_row_groups) if metadata.row_group(group).num_rows]
    try:
        next(reader.iter_batches(1, groups, use_threads=False), None)
    except FAILURES as error:
        if "Reached" not in str(error):
            raise
    except _Unread.Reached:
        pass


def damaged(entry: Entry, error: Exception) -> DataError:
    require_unchanged(entry)
    reason = " ".join(str(error).split())[:200]
    return DataError(
        f"Cannot decode {entry.path} ({reason!a}). If it is damaged, write it again or remove it."
    )


def _not_parquet(entry: Entry, tail: bytes) -> DataError:
    path = entry.path
    if tail.endswith(b"PARE"):
        return DataError(
            f"{path} is encrypted. Open it as a pyarrow Dataset with its keys, and pass its scanner."
        )
    if not tail or b"PAR1".startswith(fetch(entry, 0, min(4, entry.size))):
        return DataError(f"{path} is cut short: it has no Parquet footer. Write it again or remove it.")
    if path.lower().endswith(_TEXT_FILES):
        reader = "read_json" if "json" in path[-6:].lower() else "read_csv"
        return DataError(
            f"{path} is not Parquet. Convert it: duckdb.{reader}({path!r}).write_parquet('data.parquet')."
        )
    return DataError(
        f"{path} is not Parquet. Convert it (pandas has to_parquet), or leave it out with a glob."
    )


def statistics(metadata: Any, group: int, leaf: int) -> Any:
    """Those of a column chunk; None where its type is not the schema's, on which pyarrow would abort."""
    chunk = metadata.row_group(group).column(leaf)
    agrees = chunk.physical_type == pq.ParquetSchema(metadata).column(leaf).physical_type
    return chunk.statistics if agrees else None


def column_spans(metadata: Any, groups: Iterable[int], leaves: Sequence[int], size: int) -> Iterator[Span]:
    """Where the column chunks lie in a file of `size` bytes."""
    for group in groups:
        column = metadata.row_group(group).column
        for leaf in leaves:
            chunk = column(leaf)
            start = chunk.data_page_offset
            if 0 < (chunk.dictionary_page_offset or 0) < start:
                start = chunk.dictionary_page_offset
            start = min(max(start, 0), size)
            yield start, min(start + max(chunk.total_compressed_size, 0), size)
