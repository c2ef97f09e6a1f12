"""The files of a job, in reading order and with their Hive keys."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from streamreg.data import hive
from streamreg.data.base import FileRecord, Kind
from streamreg.data.entries import Entry, current_state, entry_at
from streamreg.data.filesystem import Options, Store, concurrently, is_url, resolve
from streamreg.data.finding import Found, find_files
from streamreg.errors import DataError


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
    found = [find_files(os.fspath(path), storage_options) for path in paths]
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
        return replace(entry_at(record.path, location, store), keys=record.keys)

    remote = any(is_url(record.path) for record in records)
    entries = tuple(concurrently(find, records) if remote else map(find, records))
    return FileList(entries, (), hive.infer_types(record.keys for record in records))


def _key_names(folder: str) -> set[str]:
    return {name for name, _ in hive.parse_keys(hive.key_folders(folder.replace(os.sep, "/")))}


def _keys_between(found: list[Found]) -> set[str]:
    """Keys that all the inputs have between their common folder and themselves."""
    folders = [one.base.replace(os.sep, "/").split("/") for one in found]
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders))))
    return set.intersection(*(_key_names("/".join(folder[shared:])) for folder in folders))


def _with_keys(found: list[Found], between: set[str], named: set[str]) -> tuple[Entry, ...]:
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
        entry = entry_at(f"{name}://{location}" if store else location, location, store)
        entries.append(replace(entry, keys=keys, partition=hive.folder_of(keys)))
        types.update({name: dataset.schema.field(name).type for name in names})
    types = {name: kind.value_type if pa.types.is_dictionary(kind) else kind for name, kind in types.items()}
    return FileList(tuple(entries), (), types, frozenset(dataset.schema.names))
