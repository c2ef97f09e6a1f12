"""Where a model file lies. Readers see the old file or the new one, never a part of either."""

import contextlib
import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

from streamreg.data.filesystem import Options, is_url, redact, resolve, stamp_of
from streamreg.errors import ModelFileError

Writer = Callable[[IO[bytes]], None]

_ONE_REQUEST = 2**31  # s3fs sends anything under twice this in a single, conditional, request.


class Changed(Exception):
    """The file is no longer the one that was read."""


class LocalFile:
    def __init__(self, path: str) -> None:
        self.name, self._path = path, os.path.realpath(os.path.expanduser(path))

    def _beside(self, ending: str) -> str:
        """Hidden, so that a listing of data in the same folder passes over it."""
        folder, name = os.path.split(self._path)
        return os.path.join(folder, f".{name[:60]}.{ending}")

    def open(self) -> IO[bytes]:
        return open(self._path, "rb")

    def stamp(self) -> Any:
        status = os.stat(self._path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def lock(self) -> AbstractContextManager[Any]:
        from filelock import FileLock

        self.stamp()  # A wrong path should leave no lock behind.
        return FileLock(self._beside("lock"))

    def require_replaceable(self) -> None:
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise OSError("it is not a regular file")
        with contextlib.suppress(FileNotFoundError), self.open() as old:
            if old.read(4) == b"PAR1":
                raise OSError("it holds Parquet data")

    def write(self, writer: Writer, unless_changed_from: Any = None) -> None:
        self.require_replaceable()
        with self._temporary() as temporary:
            with open(temporary, "xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(self._path, temporary)
                writer(file)
                file.flush()
                os.fsync(file.fileno())
            if unless_changed_from is not None and self.stamp() != unless_changed_from:
                raise Changed
            os.replace(temporary, self._path)
        _sync(os.path.dirname(self._path))

    @contextlib.contextmanager
    def _temporary(self) -> Iterator[str]:
        path = self._beside(f"{secrets.token_hex(6)}.tmp")
        try:
            yield path
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _sync(folder: str) -> None:
    """Make a rename survive a power cut, on the systems that allow it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class RemoteFile:
    """An object store replaces an object whole."""

    def __init__(self, url: str, options: Options) -> None:
        self.name = redact(url, options)
        self._filesystem, self._location = resolve(url, options)

    def open(self) -> IO[bytes]:
        self._filesystem.invalidate_cache(self._location)
        return io.BytesIO(self._filesystem.cat_file(self._location))

    def stamp(self) -> Any:
        self._filesystem.invalidate_cache(self._location)
        info = self._filesystem.info(self._location)
        return info["size"], stamp_of(info)

    def lock(self) -> AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def write(self, writer: Writer, unless_changed_from: Any = None) -> None:
        content, condition = io.BytesIO(), {}
        writer(content)
        if unless_changed_from is not None:
            if self.stamp() != unless_changed_from:
                raise Changed
            if "s3" in self._filesystem.protocol:
                condition = {"IfMatch": f'"{unless_changed_from[1]}"', "chunksize": _ONE_REQUEST}
        try:
            self._filesystem.pipe_file(self._location, content.getvalue(), **condition)
        except OSError:
            if condition and self.stamp() != unless_changed_from:
                raise Changed from None
            raise


def locate(path: str | os.PathLike[str], options: Options) -> LocalFile | RemoteFile:
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"A model file is a path or a URL; got {type(path).__name__}.")
    text = os.fsdecode(path).removeprefix("file://")
    return RemoteFile(text, options) if is_url(text) else LocalFile(text)
