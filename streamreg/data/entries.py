"""A file as it was listed, and the size and stamp that it has now."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamreg.data import hive
from streamreg.data.filesystem import Store, stamp_of
from streamreg.errors import DataError

_TICK = 0.01  # Seconds.


@dataclass(slots=True, unsafe_hash=True)
class Entry:
    """A file as it was listed. It is never changed, but a frozen record takes four times as long to make."""

    path: str  # Absolute, or a URL without credentials.
    keys: hive.Keys
    size: int
    stamp: str
    partition: str = ""  # The folders that gave the keys, as written on disk.
    location: str = field(default="", repr=False, compare=False)  # The path within its filesystem.
    store: Store | None = field(default=None, repr=False, compare=False)  # None for a local file.


def current_state(path: str, location: str, store: Store | None) -> tuple[int, str]:
    """A file's size and stamp."""
    try:
        if store is not None:
            info = store.info(path, location)
            return info["size"], stamp_of(info)
        status = os.stat(location)
    except OSError as error:
        raise unreadable(path, error) from None
    return status.st_size, str(status.st_mtime_ns)


def outlast_stamps(entries: Iterable[Entry]) -> None:
    """File times move in ticks, so a file written just now could be rewritten under the same stamp."""
    newest = max((int(entry.stamp) for entry in entries if entry.store is None), default=0)
    if 0 <= (age := (time.time_ns() - newest) / 1e9) < _TICK:
        time.sleep(_TICK - age)


def unreadable(path: str, error: OSError) -> DataError:
    if isinstance(error, FileNotFoundError):
        return DataError(f"{path} does not exist, or no longer does. Check the path.")
    return DataError(f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions.")


def entry_at(path: str, location: str, store: Store | None) -> Entry:
    return Entry(path, (), *current_state(path, location, store), "", location, store)
