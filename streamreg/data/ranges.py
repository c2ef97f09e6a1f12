"""The bytes of one file, local or remote, hashed by column chunk as pyarrow asks for them."""

import bisect
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import xxhash

from streamreg import limits
from streamreg.data.entries import Entry, current_state, unreadable
from streamreg.data.filesystem import concurrently
from streamreg.errors import DataError

Span = tuple[int, int]  # Start and end.

REQUEST_BYTES = 8 * limits.MB
# Two ranges become one request while the unwanted bytes in it stay under this share of the wanted.
WASTE = 0.08


def changed(entry: Entry) -> DataError:
    return DataError(
        f"{entry.path} changed while it was being read. Run again when nothing is writing to it."
    )


def require_unchanged(entry: Entry) -> None:
    if current_state(entry.path, entry.location, entry.store) != (entry.size, entry.stamp):
        raise changed(entry)


def fetch(entry: Entry, start: int, end: int) -> bytes:
    """One range, by itself."""
    try:
        if entry.store is not None:
            return bytes(entry.store.request(entry.path, lambda store: _request(store, entry, start, end)))
        with open(entry.location, "rb", buffering=0) as file:
            file.seek(start)
            content = file.read(end - start)
    except OSError as error:
        raise unreadable(entry.path, error) from None
    except DataError:
        require_unchanged(entry)
        raise
    if len(content) != end - start:
        raise changed(entry)
    return content


def _request(filesystem: Any, entry: Entry, start: int, end: int) -> Any:
    # For a range from 0, fsspec would open a pyarrow filesystem's file as a stream, and then seek in it.
    options = {"seekable": True} if entry.store and entry.store.given else {}
    content = filesystem.cat_file(entry.location, start=start, end=end, **options)
    if len(content) == entry.size:  # Some web servers ignore ranges.
        return content[start:end]
    if len(content) != end - start:
        raise OSError(f"got {len(content)} bytes instead of {end - start}")
    return content


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    wanted = 0
    for start, end in sorted(spans):
        wanted += end - start
        if merged and end - merged[-1][0] <= min(REQUEST_BYTES, wanted * (1 + WASTE)):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
            wanted = end - start
    return merged


class RangeFile:
    """A file object for pyarrow."""

    mode = "rb"

    def __init__(self, entry: Entry) -> None:
        self.entry, self.closed = entry, False
        self.failure: DataError | None = None  # pyarrow does not always pass an exception on.
        self._position = 0
        self._held: list[tuple[int, Any]] = []
        self._spans: list[Span] = []
        self._hashes: list[Any] = []
        self._hashed: list[int] = []
        try:
            self.native = None if entry.store else pa.OSFile(entry.location)
        except OSError as error:
            raise unreadable(entry.path, error) from None

    def hold(self, spans: Iterable[Span]) -> None:
        """Fetch in few requests what is about to be read, and drop what was held before."""
        self._held = []
        merged = merge_spans(spans)
        contents = concurrently(lambda span: fetch(self.entry, *span), merged)
        self._held = [(start, pa.py_buffer(content)) for content, (start, _) in zip(contents, merged)]

    def watch(self, spans: Iterable[Span]) -> None:
        """Hash these column chunks as they go by."""
        self._spans = sorted(spans)
        self._hashed = [start for start, _ in self._spans]
        self._hashes = [xxhash.xxh3_64(seed=start) for start in self._hashed]

    def checksum(self) -> int:
        """The sum of the hashes of the watched chunks. What pyarrow has not asked for is read now."""
        for number, (_, end) in enumerate(self._spans):
            for start in range(self._hashed[number], end, REQUEST_BYTES):
                self._hashes[number].update(self._read_at(start, min(REQUEST_BYTES, end - start)))
        total = sum(int(state.intdigest()) for state in self._hashes)
        self.watch(())
        return total

    def read_buffer(self, size: int) -> Any:
        start = self._position
        try:
            buffer = self._read_at(start, min(size, self.entry.size - start))
        except DataError as error:
            self.failure = error
            raise
        self._position += buffer.size
        number = bisect.bisect(self._spans, (start, self.entry.size + 1)) - 1
        if number >= 0:
            done, end = self._hashed[number], min(self._spans[number][1], self._position)
            if start <= done < end:
                self._hashes[number].update(memoryview(buffer)[done - start : end - start])
                self._hashed[number] = end
        return buffer

    def _read_at(self, start: int, size: int) -> Any:
        if self.native is not None:
            self.native.seek(start)
            return self.native.read_buffer(size)
        number = bisect.bisect(self._held, start, key=lambda held: held[0]) - 1
        if number >= 0:
            offset, buffer = self._held[number]
            if start + size <= offset + buffer.size:
                return buffer.slice(start - offset, size)
        return pa.py_buffer(fetch(self.entry, start, start + size) if size > 0 else b"")

    def read(self, size: int) -> bytes:
        return bytes(self.read_buffer(size))

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self.entry.size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self.closed, self._held = True, []
        if self.native is not None:
            self.native.close()
