"""Buffers to read again: kept in memory up to a budget, then on disk."""

import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import pyarrow as pa

from streamreg import limits
from streamreg.errors import DataError

Fetch = Callable[[], Any]


class Spool:
    """Its file has no name, so that nothing is left however the process ends. Threads may share it."""

    def __init__(self, what: str, remedy: str, expected_bytes: int = 0) -> None:
        self._what, self._remedy = what, remedy
        self._room = limits.KEEP_BYTES // 2 if expected_bytes <= limits.KEEP_BYTES // 2 else 0
        self._file: IO[bytes] | None = None
        self._size = 0
        self._lock = threading.Lock()

    def add(self, buffer: Any) -> Fetch:
        with self._lock:
            if buffer.size <= self._room:
                self._room -= buffer.size
                return lambda: buffer
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="streamreg-")  # noqa: SIM115
                offset = self._file.seek(self._size)
                self._file.write(buffer)
                self._file.flush()
            except OSError as error:
                raise DataError(
                    f"Cannot spool {self._what} to {tempfile.gettempdir()} ({error.strerror}). "
                    f"Set TMPDIR to a folder with room, or {self._remedy}."
                ) from None
            self._size += buffer.size
        return partial(self._read, self._file, offset, buffer.size)

    def _read(self, file: Any, offset: int, size: int) -> Any:
        buffer = pa.allocate_buffer(size)
        with self._lock:
            file.seek(offset)
            file.readinto(buffer)
        return buffer

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # On a full disk, closing fails to flush once more, but does close.
                self._file.close()
