"""Finding the files behind one path, glob or URL, without opening any."""

import glob
import operator
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamreg.data.entries import Entry, entry_at, unreadable
from streamreg.data.filesystem import Options, Store, is_url, redact, resolve, stamp_of
from streamreg.errors import DataError, warn

_DIGITS = re.compile(r"([0-9]+)")
_ZEROS = str.maketrans("123456789", "0" * 9)


class Found(NamedTuple):
    base: str  # Hive keys are the folders below this one.
    entries: list[Entry]
    is_folder: bool = False
    glob: str = ""


def find_files(path: str, options: Options) -> Found:
    if not path or "\0" in path:
        raise DataError(f"{path!r} is not a path. Give a Parquet file or folder.")
    if path.startswith(("file://", "local://")):
        path = path.split("://", 1)[1]
    try:
        if is_url(path):
            found = _find_remote(path, options)
        else:
            found = _find_local(os.path.abspath(os.path.expanduser(path)))
    except OSError as error:
        raise unreadable(redact(path if is_url(path) else error.filename or path), error) from None
    if not found.entries:
        raise DataError(f"There are no Parquet files in {redact(path)}. Check the path.")
    paths = "\0".join(entry.path for entry in found.entries)
    padded = len(set(paths.translate(_ZEROS).split("\0"))) == 1  # Then text sorts as its numbers do.
    found.entries.sort(key=operator.attrgetter("path") if padded else _natural_order)
    return found


def _natural_order(entry: Entry) -> tuple[list[Any], str]:
    pieces: list[Any] = _DIGITS.split(entry.path)
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, entry.path


def _is_hidden(name: str) -> bool:
    return name[:1] == "." or (name[:1] == "_" and "=" not in name) or name[-9:] == "_$folder$"


def _is_shown(location: str, base: str) -> bool:
    return not any(map(_is_hidden, location[len(base) :].replace(os.sep, "/").split("/")))


def _glob_base(pattern: str) -> str:
    return os.path.dirname(re.split(r"[*?\[]", pattern)[0])


def _find_local(path: str) -> Found:
    if os.path.isdir(path):
        if os.path.isdir(os.path.join(path, "_delta_log")):
            warn(
                f"{path} is a Delta table, but every Parquet file in it is read, even those that it has "
                "replaced. For its current rows, give DeltaTable(path).to_pyarrow_dataset()."
            )
        return Found(path, list(_walk(path)), is_folder=True)
    if os.path.exists(path) or not glob.has_magic(path):
        return Found(os.path.dirname(path), [entry_at(path, path, None)])
    base = path
    while not os.path.isdir(base):  # A folder that exists is meant literally, brackets and all.
        base = os.path.dirname(base)
    entries: dict[str, Entry] = {}
    for match in glob.iglob(glob.escape(base) + path[len(base) :], recursive=True):
        if _is_shown(match, base):
            inside = _walk(match) if os.path.isdir(match) else [entry_at(match, match, None)]
            entries.update((entry.path, entry) for entry in inside)
    return Found(base, list(entries.values()), glob=glob.escape(base) + path[len(base) :])


def _walk(folder: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[Entry]:
    """Links are followed, except back into a folder that holds them."""
    with os.scandir(folder) as listing:
        items = [item for item in listing if not _is_hidden(item.name)]
    for item in items:
        status = item.stat()
        if not stat.S_ISDIR(status.st_mode):
            yield Entry(item.path, (), status.st_size, str(status.st_mtime_ns), "", item.path)
        elif not (item.is_symlink() and _leads_back(item.path, folder, above)):
            yield from _walk(item.path, (*above, (status.st_dev, status.st_ino)))


def _leads_back(link: str, folder: str, above: tuple[tuple[int, int], ...]) -> bool:
    status, target = os.stat(link), os.path.join(os.path.realpath(link), "")
    inside = os.path.join(os.path.realpath(folder), "").startswith(target)
    return inside or (status.st_dev, status.st_ino) in above


def _find_remote(url: str, options: Options) -> Found:
    store, shown = Store(url, options), redact(url).rstrip("/")
    filesystem, location = resolve(url, options)
    location = location.rstrip("/")
    prefix = shown.removesuffix(location) if shown.endswith(location) else None

    def path_of(name: str) -> str:
        return redact(filesystem.unstrip_protocol(name)) if prefix is None else prefix + name

    base, infos, is_folder = store.request(shown, lambda filesystem: _search(filesystem, location))
    entries = [
        Entry(path_of(name), (), info["size"], stamp_of(info), "", name, store)
        for name, info in infos.items()
        if info["type"] == "file" and not name.endswith("/") and (name == location or _is_shown(name, base))
    ]
    if any(entry.size is None for entry in entries):
        raise DataError(f"The server does not give the size of {shown}. Download the data first.")
    is_glob = not is_folder and location not in infos
    return Found(path_of(base), entries, is_folder, path_of(location) * is_glob)


def _search(filesystem: Any, location: str) -> tuple[str, dict[str, Any], bool]:
    filesystem.invalidate_cache()
    try:
        info = filesystem.info(location)
    except FileNotFoundError:
        if not glob.has_magic(location):
            raise
        matches = filesystem.glob(location, detail=True)
        for name in [name for name, match in matches.items() if match["type"] == "directory"]:
            matches.update(filesystem.find(name, detail=True))
        return _glob_base(location), matches, False
    if info["type"] == "file":
        return posixpath.dirname(location), {location: info}, False
    return location, filesystem.find(location, detail=True), True
