"""Paths and URLs, through fsspec, with credentials kept out of every message."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from streamreg.errors import DataError, OptionError

T = TypeVar("T")
R = TypeVar("R")
Options = Mapping[str, Any] | None

ATTEMPTS = 4
FIRST_WAIT = 0.1
REQUESTS = 16

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
_USER = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!/|[0-9]+/)[^\s@]*|(?<=http://)[^/\s@]*|(?<=https://)[^/\s@]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"/]*=[^\s'\"]*")
_SECRET = re.compile("key|secret|token|pass|credential|auth|sas|connection_string|cookie", re.IGNORECASE)
_STAMPS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "Last-Modified", "created")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def redact(text: str, storage_options: Options = None) -> str:
    """The text without the passwords and queries of its URLs, or the secrets among the options."""
    text = _QUERY.sub(r"\1", _USER.sub("", text))
    for secret in _secrets(storage_options or {}):
        text = text.replace(secret, "***")
    return text


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) > 3 and _SECRET.search(str(name)):
            yield value


def resolve(url_or_path: str | os.PathLike[str], storage_options: Options = None) -> tuple[Any, str]:
    """An fsspec filesystem, and the path within it."""
    import fsspec

    url = os.fspath(url_or_path)
    if not is_url(url):
        return fsspec.filesystem("file"), os.path.abspath(os.path.expanduser(url))
    if not isinstance(storage_options or {}, Mapping):
        raise OptionError(f"storage_options must be a dict, not {type(storage_options).__name__}.")
    try:
        filesystem, path = fsspec.core.url_to_fs(url, **(storage_options or {}))
    except Exception as error:
        message = f"Cannot open {url} ({error}). Check the URL and storage_options."
        raise DataError(redact(message, storage_options)) from None
    return filesystem, path


def stamp_of(info: Mapping[str, Any]) -> str:
    """What changes when a remote file is rewritten."""
    stamp = next((info[name] for name in _STAMPS if info.get(name)), "")
    return str(stamp.timestamp() if isinstance(stamp, datetime) else stamp).strip('"')


def concurrently(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in order, with a bounded number of requests in flight or waiting to be taken."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(REQUESTS) as pool:
        for start in range(0, len(items), 4 * REQUESTS):
            yield from pool.map(function, items[start : start + 4 * REQUESTS])


@dataclass(frozen=True, eq=False)
class Store:
    """How to reach a remote filesystem. Each process makes its own connection."""

    url: str = field(repr=False)
    options: Options = field(repr=False, default=None)
    given: Any = field(repr=False, default=None)  # A filesystem that the user made.

    @property
    def filesystem(self) -> Any:
        return self.given or resolve(self.url, self.options)[0]

    def request(self, path: str, action: Callable[[Any], T]) -> T:
        """Apply `action` to the filesystem, trying again after failures that may pass."""
        filesystem, attempt = self.filesystem, 0
        while True:
            try:
                return action(filesystem)
            except FileNotFoundError:
                raise
            except Exception as error:  # Each store has exceptions of its own.
                attempt += 1
                if attempt == ATTEMPTS or not _may_pass(error):
                    message = (
                        f"Cannot read {path} ({type(error).__name__}: {error}). "
                        "Check the URL, the credentials and storage_options."
                    )
                    raise DataError(redact(message, self.options)) from None
                time.sleep(FIRST_WAIT * 3 ** (attempt - 1))

    def info(self, path: str, location: str) -> Mapping[str, Any]:
        def fresh(filesystem: Any) -> Any:
            filesystem.invalidate_cache(location)
            return filesystem.info(location)

        info: Mapping[str, Any] = self.request(path, fresh)
        return info


def _may_pass(error: Exception) -> bool:
    lasting = isinstance(error, PermissionError | TypeError | ValueError | NotImplementedError)
    return not lasting and "Credentials" not in type(error).__name__
