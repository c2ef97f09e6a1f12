"""From decoded pieces to batches: joining small ones, filtering, and numbering rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from streamreg import limits
from streamreg.arrays import Ints
from streamreg.data.base import POSITION_BITS, Batch, Column
from streamreg.data.where import Filter
from streamreg.errors import DataError

T = TypeVar("T")

BATCH_BYTES = 16 * limits.MB
MOST_BATCH_ROWS = 2**17
FEW_ROWS = 2**15  # Smaller pieces are joined, since each batch has a fixed cost for its reader.
PEEK_ROWS = 1024
CHUNKS = 16
CHUNK_CELLS = (500_000, 32_000_000)


class Segment(NamedTuple):
    """Consecutive rows of one file or table."""

    origin: str
    first_id: int
    n_rows: int


def first_id(*identity: object) -> int:
    """The id of the first row of whatever has this identity."""
    return xxhash.xxh3_64_intdigest(ascii(identity).encode()) >> POSITION_BITS << POSITION_BITS


def batch_rows(width: int) -> int:
    """Rows of `width` bytes in a full batch: a power of two."""
    return min(MOST_BATCH_ROWS, 1 << max(10, (BATCH_BYTES // width).bit_length() - 1))


def few_rows(width: int) -> int:
    return min(FEW_ROWS, batch_rows(width))


def chunk_rows(n_rows: int, n_columns: int) -> int:
    n_columns = max(1, n_columns)
    return max(1, min(max(n_rows * n_columns // CHUNKS, CHUNK_CELLS[0]), CHUNK_CELLS[1]) // n_columns)


def group(items: Iterable[T], size: Callable[[T], int], target: int) -> Iterator[list[T]]:
    """Consecutive items, in runs whose sizes add up to about `target`."""
    run: list[T] = []
    total = 0
    for item in items:
        n = size(item)
        if run and total + n // 2 > target:
            yield run
            run, total = [], 0
        run.append(item)
        total += n
    if run:
        yield run


def deal(items: Sequence[T], folds: int, seed: int, what: str) -> list[list[T]]:
    """Each run of `folds` items gives one to every fold, so sorted data does no harm."""
    if len(items) < folds:
        raise DataError(
            f"The data has {len(items)} {what}, too few for {folds} folds by chunk. "
            "Use CV(unit='row'), or fewer folds."
        )
    runs = np.tile(np.arange(folds), (-(-len(items) // folds), 1))
    hands: list[list[T]] = [[] for _ in range(folds)]
    for item, fold in zip(items, np.random.default_rng(seed % 2**64).permuted(runs, axis=1).ravel()):
        hands[fold].append(item)
    return hands


def join_small(parts: Iterable[tuple[Any, int, Any, T]], few: int) -> Iterator[tuple[Any, list[T]]]:
    """Join consecutive (table, rows, family, label) until they have `few` rows; yield tables and labels.

    Only tables of one family, the same types and the same order of ordered levels are joined.
    """
    tables: list[Any] = []
    labels: list[T] = []
    total, first_family, schema, ordered = 0, None, None, list[int]()

    def flush() -> tuple[Any, list[T]]:
        joined = tables[0] if len(tables) == 1 else pa.concat_tables(tables), labels.copy()
        tables.clear()
        labels.clear()
        return joined

    for table, n_rows, family, label in parts:
        if tables and not (
            n_rows < few
            and family == first_family
            and table.schema.equals(schema)
            and all(_levels(table, number).equals(_levels(tables[0], number)) for number in ordered)
        ):
            yield flush()
        if not tables:
            total, first_family, schema = 0, family, table.schema
            ordered = _ordered_columns(schema) if n_rows < few else []
        tables.append(table)
        labels.append(label)
        total += n_rows
        del table
        if total >= few:
            yield flush()
    if tables:
        yield flush()


def _levels(table: Any, number: int) -> Any:
    return table.column(number).chunk(0).dictionary


def _ordered_columns(schema: Any) -> list[int]:
    return [n for n, kind in enumerate(schema.types) if isinstance(kind, pa.DictionaryType) and kind.ordered]


@dataclass(frozen=True)
class _Rows:
    """Where the rows of a batch came from. It holds none of their values."""

    segments: Sequence[Segment]
    kept: Ints | None

    def ids(self) -> NDArray[np.uint64]:
        runs = [np.arange(one.n_rows, dtype=np.uint64) + np.uint64(one.first_id) for one in self.segments]
        ids = runs[0] if len(runs) == 1 else np.concatenate(runs)
        return ids if self.kept is None else ids[self.kept]

    def origin(self, row: int) -> str:
        ends = np.cumsum([segment.n_rows for segment in self.segments])
        row = row if self.kept is None else self.kept[row]
        return self.segments[int(np.searchsorted(ends, row, side="right"))].origin


@dataclass(frozen=True)
class Selection:
    """The columns and rows that a scan wants."""

    columns: tuple[str, ...]
    filter: Filter | None

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns to read: the filter's too."""
        return tuple(dict.fromkeys((*self.columns, *(self.filter.types if self.filter else ()))))

    def batch(
        self, values: Mapping[str, Column], segments: Sequence[Segment], partition: str = "", fold: int = -1
    ) -> Batch | None:
        n_rows, kept = sum(segment.n_rows for segment in segments), None
        chosen = {name: values[name] for name in self.columns}
        if self.filter is not None and n_rows:
            mask = self.filter.mask(values, n_rows, segments[0].origin)
            if mask.true_count < n_rows:
                kept = np.flatnonzero(mask.to_numpy(zero_copy_only=False))
                chosen = {name: _filter(column, mask, kept) for name, column in chosen.items()}
                n_rows = len(kept)
        rows = _Rows(segments, kept)
        return Batch(chosen, n_rows, rows.ids, rows.origin, partition, fold) if n_rows else None


def _filter(column: Column, mask: Any, kept: Ints) -> Column:
    return column[kept] if isinstance(column, np.ndarray) else column.filter(mask)


def head(batch: Batch, n_rows: int = PEEK_ROWS) -> Batch:
    if batch.n_rows <= n_rows:
        return batch
    columns, ids = {name: column[:n_rows] for name, column in batch.columns.items()}, batch.row_ids
    return Batch(columns, n_rows, lambda: ids()[:n_rows], batch.origin, batch.partition, batch.fold)


def serialise(table: Any) -> Any:
    """A buffer with the rows of a table, and none of the memory that they were sliced from."""

    def write(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink

    buffer = pa.allocate_buffer(write(pa.MockOutputStream()).size())  # One that grew would be copied often.
    write(pa.FixedSizeBufferWriter(buffer))
    return buffer


def deserialise(buffer: Any) -> Any:
    return pa.ipc.open_stream(buffer).read_all()


def copy_table(table: Any) -> Any:
    return deserialise(serialise(table))
