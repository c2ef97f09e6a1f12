"""What every source of rows provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "boolean", "text", "temporal", "nested", "null"]
Column = Any  # A pyarrow Array, or a contiguous float64 NumPy array in which NaN is missing.

POSITION_BITS = 36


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


class Chunk(Protocol):
    """One task's share of the rows. It pickles, and can be read any number of times."""

    def read(self) -> Iterator[Any]: ...


class Scan(ABC):
    """Chosen columns of a source, cut into chunks, in file order and then row order."""

    columns: tuple[str, ...]
    n_rows: int | None  # At most this many rows, where that is known before reading.

    @abstractmethod
    def deal(self, folds: int, seed: int) -> "Scan":
        """The same rows, with whole row groups dealt evenly into folds. A chunk lies in one fold."""

    @abstractmethod
    def peek(self) -> Batch | None:
        """A few of the first rows, read as cheaply as possible."""

    @abstractmethod
    def files(self) -> tuple[FileRecord, ...]:
        """The files behind the scan. Their checksums are known once a pass has run over it."""


class Source(ABC):
    """Rows under a filter. A context manager: leaving it removes whatever it spooled to disk."""

    # Every column of any file, Hive keys last. "null" only where no file gives it another type.
    kinds: Mapping[str, Kind]
    # The columns that hold a pandas index.
    index_columns: frozenset[str]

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
