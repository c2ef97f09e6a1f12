"""What every source of rows provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from streamreg.data.space import Space
from streamreg.errors import DataError

Kind = Literal["number", "boolean", "text", "temporal", "nested", "null"]
Column = Any  # A pyarrow Array, or a contiguous float64 NumPy array in which NaN is missing.

POSITION_BITS = 36
GLIMPSE_SHARE = 1 / 7  # Of the rows, at most.


@dataclass(frozen=True)
class Batch:
    """Consecutive rows that passed the filter; never empty.

    Text arrives as a dictionary of strings, or as plain strings; never as views, large strings or binary.
    Other dictionaries are decoded, unless ordered. Other columns keep the type that their file gave them,
    which may be null.
    """

    columns: Mapping[str, Column]
    n_rows: int
    # A number per row: a hash of its file's footer and keys, above POSITION_BITS bits of its position in
    # that file before filtering. It does not depend on chunks, batches or where the file lies.
    row_ids: Callable[[], NDArray[np.uint64]]
    # Where a row of this batch came from, for messages: a path, or "the data".
    origin: Callable[[int], str]
    # The Hive folders below the root, as written on disk. Set when the scan is `by_partition`.
    partition: str = ""
    # Set when the scan was dealt into folds.
    fold: int = -1


@dataclass(frozen=True)
class FileRecord:
    """What a model remembers of a file, to know it again. It holds no credentials."""

    path: str  # Absolute, or a URL.
    keys: tuple[tuple[str, str | None], ...]  # Hive keys, decoded.
    size: int
    stamp: str  # Modification time or ETag.
    footer: int  # 64-bit hash of the footer.
    checksum: int  # 64-bit hash of the column chunks that the scan reads.
    empty: bool = False  # It has no rows, or the filter ruled them all out unread.
    # What it was read with, where that is not the model's own columns, or its own filter.
    columns: tuple[str, ...] = ()
    where: Any = field(default=None, compare=False)


@dataclass
class Reading:
    """What a task lends to its chunk, and what the chunk leaves there."""

    threads: int = 1  # Cores that decoding may use. The batches do not depend on it.
    needed: Any = None  # The value of the chunk's entry in `Scan.dependencies`.
    checksums: dict[int, int] | None = None  # By file number. None when they are not wanted.
    space: Space = field(default_factory=Space)


@dataclass(frozen=True)
class Receipt:
    """What was read by some tasks of a pass."""

    n_rows: int = 0
    checksums: Mapping[int, int] = field(default_factory=dict)
    whole: bool = True  # False when a task stopped before its last batch.

    def __add__(self, other: "Receipt") -> "Receipt":
        checksums = dict(self.checksums)
        for number, checksum in other.checksums.items():
            checksums[number] = checksums.get(number, 0) + checksum
        return Receipt(self.n_rows + other.n_rows, checksums, self.whole and other.whole)


class Chunk(Protocol):
    """One task's share of the rows. It pickles, and can be read any number of times."""

    @property
    def memory(self) -> int:
        """About how many bytes reading it holds at once."""

    def read(self, reading: Reading | None = None) -> Iterator[Any]:
        """Batches, or anything else with `n_rows`."""


class Scan(ABC):
    """Chosen columns of a source, cut into chunks, in file order and then row order.

    A subclass must set `columns`, `n_rows` and `chunks`. The rest has defaults.
    """

    columns: tuple[str, ...]
    n_rows: int | None  # At most this many rows, where that is known before reading.
    chunks: Sequence[Chunk]  # At least one. They never depend on the number of threads.
    local = False  # True when only this process can read the chunks, so that a cluster is not used.
    wants_checksums = False
    rows_read: int | None = None  # After the filter. Known once a pass has run.

    def deal(self, folds: int, seed: int) -> "Scan":
        """The same rows, with whole row groups dealt evenly into folds. A chunk lies in one fold."""
        raise DataError("These rows cannot be dealt into folds by chunk. Use CV(unit='row').")

    def only(self, column: str) -> "Scan":
        """The same rows in the same chunks, for a pass that needs only this column (it may get more)."""
        return self

    def peek(self) -> Batch | None:
        """A few of the first rows, read as cheaply as possible."""
        return next((batch for chunk in self.chunks for batch in chunk.read()), None)

    def glimpse(self, n_rows: int) -> "Glimpse | None":
        """About so many rows from the middle, if they can be read for a small part of the cost of a pass."""
        return None

    def files(self) -> tuple[FileRecord, ...]:
        """The files behind the scan. Their checksums are known once a pass has run over it."""
        return ()

    def dependencies(self) -> tuple[Mapping[Any, Any], Sequence[Any]]:
        """A Dask graph, and for each chunk the key in it whose value the chunk needs. Or neither."""
        return {}, ()

    def finish(self, receipt: Receipt) -> None:
        """Called after each pass that read every row."""
        if self.rows_read not in (None, receipt.n_rows):
            raise DataError(
                f"The data changed between passes: {self.rows_read:,} rows, then {receipt.n_rows:,}. "
                "Write it to Parquet first, or persist it."
            )
        self.rows_read = receipt.n_rows


class Glimpse(Scan):
    """A few rows of a scan. Reading them does not count as a pass."""

    def __init__(self, scan: Scan, chunk: Chunk) -> None:
        self.columns, self.n_rows, self.chunks, self.local = scan.columns, None, [chunk], scan.local


class Source(ABC):
    """Rows under a filter. A context manager: leaving it removes whatever it spooled to disk."""

    # Every column of any file, Hive keys last. "null" only where no file gives it another type.
    kinds: Mapping[str, Kind]
    # The columns that hold a pandas index.
    index_columns: frozenset[str]
    # The columns that are dictionaries, or were before pandas wrote them.
    categorical: frozenset[str] = frozenset()

    @abstractmethod
    def scan(self, columns: Sequence[str], *, by_partition: bool = False) -> Scan:
        """Raises where a file lacks one of the columns, or holds another kind of value in it.

        A one-shot stream keeps only the columns of its first scan, so that one must name them all.
        With `by_partition`, no batch mixes Hive partitions.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the source holds."""

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
