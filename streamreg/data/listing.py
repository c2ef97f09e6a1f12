"""Finding the files behind paths, globs and URLs, without opening any."""

import contextlib
import glob
import itertools
import operator
import os
import posixpath
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from streamreg.data import hive
from streamreg.data.base import FileRecord, Kind
from streamreg.data.filesystem import Options, Store, concurrently, is_url, redact, resolve, stamp_of
from streamreg.errors import DataError, warn

_DIGITS = re.compile(r"([0-9]+)")
_TICK = 0.01  # Seconds.
_ZEROS = str.maketrans("123456789", "0" * 9)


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


@dataclass(frozen=True)
class FileList:
    """Files in reading order: inputs as given, and within each by name, `part-2` before `part-10`."""

    entries: tuple[Entry, ...]
    roots: tuple[str, ...]  # The folders that were listed whole. Files and globs have none.
    key_types: Mapping[str, Any]
    columns: frozenset[str] | None = None  # Those that a pyarrow Dataset shows.
    globs: tuple[str, ...] = ()

    def select(self, entries: Iterable[Entry]) -> "FileList":
        return replace(self, entries=tuple(entries))

    @cached_property
    def _reach(self) -> re.Pattern[str]:
        from fsspec.utils import glob_translate

        folders = (re.escape(root.replace(os.sep, "/").rstrip("/") + "/") + ".*" for root in self.roots)
        matches = (glob_translate(one + below) for one in self.globs for below in ("", "/**"))
        return re.compile("|".join([*folders, *matches]) or "(?!)", re.DOTALL)

    def would_list(self, path: str) -> bool:
        """Whether a file at this path would have been found in one of the folders, or by one of the globs."""
        return self._reach.match(path.replace(os.sep, "/")) is not None

    def with_folder(self, others: Iterable[str]) -> "FileList":
        """A Dataset does not say what it was made from. It stands for the folder that its files share,
        unless it leaves out one of these other paths, which is still there."""
        folder = os.path.commonpath([os.path.dirname(entry.location) for entry in self.entries])
        first = self.entries[0]
        scheme = first.path.removesuffix(first.location)
        whole = replace(self, roots=(scheme + folder,))
        for path in filter(whole.would_list, others):
            with contextlib.suppress(DataError):
                current_state(path, path.removeprefix(scheme), first.store)
                return self
        return whole


class _Found(NamedTuple):
    base: str  # Hive keys are the folders below this one.
    entries: list[Entry]
    is_folder: bool = False
    glob: str = ""


def list_files(data: Any, storage_options: Options = None, *, keys: Collection[str] = ()) -> FileList | None:
    """The files of `data`, or None when it is something else.

    Hive keys are the folders below the path given. Those named in `keys` count above it too, so that
    `flights/month=1` can be given to a model fitted on `flights`.
    """
    if isinstance(data, FileList):
        return data
    if type(data).__name__ == "FileSystemDataset":
        return _list_dataset(data)
    paths = list(data) if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    if not paths:
        raise DataError("The list of files is empty. Give at least one Parquet file or folder.")
    found = [_find(os.fspath(path), storage_options) for path in paths]
    entries = _with_keys(found, _keys_between(found), set(keys))
    roots = tuple(one.base for one in found if one.is_folder)
    globs = tuple(one.glob.replace(os.sep, "/") for one in found if one.glob)
    return FileList(entries, roots, hive.infer_types({entry.keys: None for entry in entries}), globs=globs)


def list_as_fitted(data: Any, storage_options: Options, kinds: Mapping[str, Kind]) -> FileList | None:
    """As `list_files`, for a model with these columns. A key that was text stays text, even if digits."""
    listing = list_files(data, storage_options, keys=kinds)
    if listing is None or listing.columns is not None:
        return listing
    text = {name: hive.TEXT for name in listing.key_types if kinds.get(name) == "text"}
    return replace(listing, key_types={**listing.key_types, **text})


def from_records(records: Sequence[FileRecord], storage_options: Options = None) -> FileList:
    """The recorded files with their recorded keys, and the size and stamp that they have now."""

    def find(record: FileRecord) -> Entry:
        store = Store(record.path, storage_options) if is_url(record.path) else None
        location = resolve(record.path, storage_options)[1] if store else record.path
        return replace(_entry(record.path, location, store), keys=record.keys)

    remote = any(is_url(record.path) for record in records)
    entries = tuple(concurrently(find, records) if remote else map(find, records))
    return FileList(entries, (), hive.infer_types(record.keys for record in records))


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


def _entry(path: str, location: str, store: Store | None) -> Entry:
    return Entry(path, (), *current_state(path, location, store), "", location, store)


def _find(path: str, options: Options) -> _Found:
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
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _is_shown(location: str, base: str) -> bool:
    return not any(map(_is_hidden, location[len(base) :].replace(os.sep, "/").split("/")))


def _glob_base(pattern: str) -> str:
    return os.path.dirname(re.split(r"[*?\[]", pattern)[0])


def _find_local(path: str) -> _Found:
    if os.path.isdir(path):
        if os.path.isdir(os.path.join(path, "_delta_log")):
            warn(
                f"{path} is a Delta table, but every Parquet file in it is read, even those that it has "
                "replaced. For its current rows, give DeltaTable(path).to_pyarrow_dataset()."
            )
        return _Found(path, list(_walk(path)), is_folder=True)
    if os.path.exists(path) or not glob.has_magic(path):
        return _Found(os.path.dirname(path), [_entry(path, path, None)])
    base = path
    while not os.path.isdir(base):  # A folder that exists is meant literally, brackets and all.
        base = os.path.dirname(base)
    entries: dict[str, Entry] = {}
    for match in glob.iglob(glob.escape(base) + path[len(base) :], recursive=True):
        if _is_shown(match, base):
            inside = _walk(match) if os.path.isdir(match) else [_entry(match, match, None)]
            entries.update((entry.path, entry) for entry in inside)
    return _Found(base, list(entries.values()), glob=glob.escape(base) + path[len(base) :])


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


def _find_remote(url: str, options: Options) -> _Found:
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
    return _Found(path_of(base), entries, is_folder, path_of(location) * is_glob)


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


def _key_names(folder: str) -> set[str]:
    return {name for name, _ in hive.parse_keys(hive.key_folders(folder.replace(os.sep, "/")))}


def _keys_between(found: list[_Found]) -> set[str]:
    """Keys that all the inputs have between their common folder and themselves."""
    folders = [one.base.replace(os.sep, "/").split("/") for one in found]
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders))))
    return set.intersection(*(_key_names("/".join(folder[shared:])) for folder in folders))


def _with_keys(found: list[_Found], between: set[str], named: set[str]) -> tuple[Entry, ...]:
    """Keys above a base count if they are `between` the inputs or `named`. Only the first make partitions."""
    if len(found) == 1 and not any("=" in file.path or "?" in file.location for file in found[0].entries):
        return tuple(found[0].entries)
    entries: dict[str, Entry] = {}
    for base, files, *_ in found:
        outer = hive.key_folders(base.replace(os.sep, "/"))
        above = [name for name in outer if _key_names(name) & (between | named)]
        shown = [name for name in outer if _key_names(name) & between]
        parsed: dict[str, tuple[hive.Keys, str]] = {}
        for file in files:
            folder = file.path[len(base) :].replace(os.sep, "/").rpartition("/")[0]
            if folder not in parsed:
                below = hive.key_folders(folder)
                parsed[folder] = hive.parse_keys(above + below), "/".join(shown + below)
            keys, partition = parsed[folder]
            entry = Entry(file.path, keys, file.size, file.stamp, partition, file.location, file.store)
            if entries.setdefault(file.path, entry) is not entry and "?" not in file.location:
                raise DataError(f"{file.path} is given twice, so its rows would count twice. Give it once.")
            if entries[file.path] is not entry:  # URLs that differ only in their queries.
                entries[file.location] = entry
    return tuple(entries.values())


def _list_dataset(dataset: Any) -> FileList | None:
    """The files of a pyarrow Dataset, unless it is more than a set of whole Parquet files."""
    import pyarrow as pa
    import pyarrow.dataset as ds
    from fsspec.implementations.arrow import ArrowFSWrapper

    if not isinstance(dataset.format, ds.ParquetFileFormat) or dataset.filesystem is None:
        return None
    try:
        fragments = list(dataset.get_fragments())
        if not fragments or any(one.num_row_groups != one.metadata.num_row_groups for one in fragments):
            return None
    except (ValueError, OSError):  # It has a filter, or a damaged file that reading will name.
        return None
    name = dataset.filesystem.type_name
    store = None if name == "local" else Store(name, given=ArrowFSWrapper(dataset.filesystem))
    entries, types = [], {}
    for fragment in fragments:
        location = fragment.path if store else os.path.abspath(fragment.path)
        values = ds.get_partition_keys(fragment.partition_expression)
        names = [name for name in dataset.schema.names if name in values]
        keys = tuple((name, None if values[name] is None else str(values[name])) for name in names)
        entry = _entry(f"{name}://{location}" if store else location, location, store)
        entries.append(replace(entry, keys=keys, partition=hive.folder_of(keys)))
        types.update({name: dataset.schema.field(name).type for name in names})
    types = {name: kind.value_type if pa.types.is_dictionary(kind) else kind for name, kind in types.items()}
    return FileList(tuple(entries), (), types, frozenset(dataset.schema.names))
