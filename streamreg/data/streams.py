"""Arrow streams, which may give their rows only once: kept in memory up to a budget, then on disk."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from streamreg.data import batches, frames
from streamreg.data.base import Column, Scan
from streamreg.data.columns import normalise
from streamreg.data.filesystem import redact
from streamreg.data.frames import ORIGIN, Frame
from streamreg.data.memory import BlockScan, FrameSource
from streamreg.data.spool import Spool
from streamreg.errors import DataError, StreamregError

# Given the names of the columns, yields Arrow tables that hold at least those.
Opener = Callable[[Sequence[str]], Iterable[Any]]


@dataclass(frozen=True)
class _Spooled:
    fetch: Callable[[], Any]
    start: int
    n_rows: int
    offset: int = 0

    def load(self) -> Mapping[str, Column]:
        table = batches.deserialise(self.fetch())
        return frames.cut(
            dict(zip(table.schema.names, table.columns)), self.offset, self.offset + self.n_rows
        )

    def part(self, offset: int, n_rows: int) -> "_Spooled":
        return replace(self, start=self.start + offset, n_rows=n_rows, offset=self.offset + offset)


class StreamSource(FrameSource):
    def __init__(self, form: Frame, opener: Opener, filters: Any, salt: int) -> None:
        super().__init__(form, filters, salt)
        self._opener, self._spool = opener, Spool("the stream", "write the data to Parquet first")
        self._kept: Sequence[str] | None = None
        self._blocks: list[_Spooled] = []

    def scan(self, columns: Sequence[str], *, by_partition: bool = False) -> Scan:
        selection, width = self._select(columns)
        if self._kept is None:
            try:
                self._blocks = list(self._drain(selection.needed, width))
            except BaseException:
                self.close()
                raise
            self._kept = selection.needed
        if lost := [name for name in selection.needed if name not in self._kept]:
            raise DataError(f"The stream was read without column {lost[0]!r}. Write it to Parquet first.")
        scan = BlockScan(selection, self._blocks, width, self._salt)
        scan.local = True
        return scan

    def _drain(self, names: Sequence[str], width: int) -> Iterator[_Spooled]:
        start = 0
        for table, counts in batches.join_small(self._parts(names, width), batches.few_rows(width)):
            plain = pa.table(
                [normalise(column, name, ORIGIN) for name, column in zip(names, table.columns)], names
            )
            yield _Spooled(self._spool.add(batches.serialise(plain)), start, sum(counts))
            start += sum(counts)

    def _parts(self, names: Sequence[str], width: int) -> Iterator[tuple[Any, int, None, int]]:
        size = batches.batch_rows(width)
        try:
            for table in self._opener(names):
                for start in range(0, table.num_rows, size):
                    n_rows = min(size, table.num_rows - start)
                    yield table.slice(start, n_rows).select(names), n_rows, None, n_rows
        except StreamregError:
            raise
        except Exception as error:  # Each producer has exceptions of its own.
            raise failed(error) from error

    def close(self) -> None:
        self._spool.close()


def failed(error: Exception) -> DataError:
    reason = redact(" ".join(str(error).split())[:300])
    return DataError(f"Reading the data failed ({type(error).__name__}: {reason}). Check what produces it.")


def tables_of(record_batches: Iterable[Any]) -> Iterator[Any]:
    return (pa.Table.from_batches([batch]) for batch in record_batches)
