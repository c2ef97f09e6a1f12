"""One thread's way into a large Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from streamreg.data import batches
from streamreg.data.footers import File, column_spans, open_reader
from streamreg.data.ranges import RangeFile, Span

LOCAL_BUFFER = 64 * 1024


class Handle:
    """`checksum` covers what it has decoded, if it `hashes`. The `coded` leaves are read as dictionaries."""

    def __init__(self, file: File, hashes: bool) -> None:
        self._file, self._hashes = file, hashes
        self.source, self.checksum = RangeFile(file.entry), 0
        self._reader: Any = None
        self._settings: dict[str, Any] = {}

    def _spans(self, groups: list[int], leaves: list[int]) -> Iterator[Span]:
        return column_spans(self._file.metadata(), groups, leaves, self._file.entry.size)

    def _open(self, **settings: Any) -> Any:
        if self._reader is None or settings != self._settings:
            source = self.source if self._hashes or self.source.native is None else self.source.native
            self._reader = open_reader(source, metadata=self._file.parsed, **settings)
            self._settings = settings
        return self._reader

    @contextmanager
    def hashing(self, groups: list[int], leaves: list[int]) -> Iterator[None]:
        """Whatever is not read meanwhile is read at the end."""
        self.source.watch(self._spans(groups, leaves) if self._hashes else ())
        yield
        self.checksum += self.source.checksum()

    def read(self, coded: list[int], groups: list[int], leaves: list[int]) -> Any:
        if self.source.native is None:
            self.source.hold(self._spans(groups, leaves))
        return self._open(read_dictionary=coded).read_row_groups(groups, leaves, use_threads=False)

    def read_hashed(self, coded: list[int], groups: list[int], leaves: list[int]) -> Any:
        with self.hashing(groups, leaves):
            return self.read(coded, groups, leaves)

    def stream(self, size: int, group: int, leaves: list[int], **settings: Any) -> Iterator[Any]:
        """Tables of `size` rows, but for the last. Arrow cuts a batch short where a dictionary ends."""
        held: list[Any] = []
        with self.hashing([group], leaves):
            for batch in self._open(**settings).iter_batches(size, [group], leaves, use_threads=False):
                held.append(batch)
                del batch
                if sum(map(len, held)) >= size:
                    yield pa.Table.from_batches([held.pop(0) for _ in range(len(held))])
            if held:
                yield pa.Table.from_batches(held)

    def head(self, coded: list[int], groups: list[int], leaves: list[int]) -> Any:
        settings = {"buffer_size": LOCAL_BUFFER, "read_dictionary": coded}
        return next(self.stream(batches.PEEK_ROWS, groups[0], leaves, **settings), ())

    def close(self) -> None:
        self.source.close()
        self._reader = None
        if (pool := self._settings.get("pool")) is not None:
            pool.release_unused()
