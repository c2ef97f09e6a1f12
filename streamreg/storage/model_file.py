"""Saving and loading a model."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from streamreg.data.filesystem import Options, redact
from streamreg.errors import ModelFileError
from streamreg.result import Result
from streamreg.storage import archive
from streamreg.storage.places import Changed, locate

Where = str | os.PathLike[str]


def save(result: Result, path: Where, *, statistics: bool = True, storage_options: Options = None) -> None:
    _write(result if statistics else _without_statistics(result), path, storage_options)


def _without_statistics(result: Result) -> Result:
    return replace(result, moments=None, triangle=None, quadratic=None, deviations=None, state={}, files=())


def _write(result: Result, path: Where, options: Options, unless_changed_from: Any = None) -> None:
    with _naming("write", path, options):
        locate(path, options).write(partial(archive.write, result), unless_changed_from)


def load(path: Where, *, storage_options: Options = None) -> Result:
    with _naming("read", path, storage_options):
        place = locate(path, storage_options)
        file = place.open()
    with file:
        return archive.read(file, place.name)


class Rewrite:
    """A model as it was loaded, and the way to put another in its place."""

    def __init__(self, path: Where, options: Options) -> None:
        self._path, self._options = path, options
        self._stamp = self._current_stamp()
        self.result = load(path, storage_options=options)

    def _current_stamp(self) -> Any:
        with _naming("read", self._path, self._options):
            return locate(self._path, self._options).stamp()

    def replace(self, result: Result) -> None:
        """Raises if the file has changed since it was loaded."""
        _write(result, self._path, self._options, self._stamp)


@contextlib.contextmanager
def rewriting(path: Where, *, storage_options: Options = None) -> Iterator[Rewrite]:
    """Of two rewrites at once, the second waits for a local file, and is refused on an object store."""
    with contextlib.ExitStack() as held:
        with _naming("open", path, storage_options):
            held.enter_context(locate(path, storage_options).lock())
        yield Rewrite(path, storage_options)


@contextlib.contextmanager
def _naming(verb: str, path: Where, options: Options) -> Iterator[None]:
    name = str(path) if isinstance(path, str | os.PathLike) else "the model"
    try:
        yield
    except Changed:
        message = f"{name} was changed by another job meanwhile, so nothing was written. Run this one again."
        raise ModelFileError(redact(message, options)) from None
    except Exception as error:  # Each store has exceptions of its own.
        absent = isinstance(error, FileNotFoundError)
        reason = "no such file or folder" if absent else getattr(error, "strerror", None) or error
        message = f"Cannot {verb} {name}: {str(reason).rstrip('.')}. Check the path and its permissions"
        raise ModelFileError(
            redact(message + ", and the free space" * (verb == "write") + ".", options)
        ) from None
