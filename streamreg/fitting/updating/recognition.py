"""Knowing a file again by its content and its partition keys, wherever it now lies."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamreg.data import footers, hive
from streamreg.data.base import FileRecord
from streamreg.data.entries import Entry
from streamreg.data.listing import FileList
from streamreg.data.parquet import identify
from streamreg.data.where import to_expression
from streamreg.result import Result


@dataclass(frozen=True)
class Holdings:
    """A model's files, and the columns and filter that they were read with unless they say otherwise."""

    files: tuple[FileRecord, ...]
    columns: tuple[str, ...]
    where: Any

    @staticmethod
    def of(result: Result) -> "Holdings":
        return Holdings(result.files, result.design.columns, result.spec.where)

    def filter_of(self, record: FileRecord) -> Any:
        return to_expression(self.where if record.where is None else record.where)

    def alike(self, numbers: Sequence[int]) -> Iterator[list[int]]:
        """These files, in groups that were read in the same way."""
        groups = defaultdict(list)
        for number in numbers:
            record = self.files[number]
            own = to_expression(record.where)
            spelled = record.where is None if own is None else bytes(own.__reduce__()[1][0])
            groups[record.columns, spelled].append(number)
        return iter(groups.values())

    @property
    def key_types(self) -> dict[str, Any]:
        return dict(hive.infer_types(dict.fromkeys(file.keys for file in self.files)))

    def listing(self, entries: Sequence[Entry]) -> FileList:
        """With the types that the keys have over these files and those held."""
        keys = dict.fromkeys(entry.keys for entry in entries)
        names = hive.infer_types(keys)
        types = hive.infer_types(keys | {file.keys: None for file in self.files})
        return FileList(tuple(entries), (), {name: types[name] for name in types if name in names})

    def recognise(self, entries: Sequence[Entry]) -> dict[int, Entry]:
        """For the number of each held file that is among the entries, its entry. No entry serves twice."""
        free, found = {entry.path: entry for entry in entries}, {}
        for number, record in enumerate(self.files):
            entry = free.get(record.path)
            if entry is not None and entry.stamp == record.stamp != "" and entry.size == record.size:
                found[number] = free.pop(record.path)
        if len(found) < len(self.files):
            missing = [number for number in range(len(self.files)) if number not in found]
            for numbers in self.alike(missing):
                found |= self._by_content(numbers, free)
        return found

    def as_read(self, found: dict[int, Entry]) -> dict[int, Entry]:
        """Recognised files in the model's order, with the keys that it read them with."""
        return {number: replace(found[number], keys=self.files[number].keys) for number in sorted(found)}

    def resembling(self, entries: Sequence[Entry]) -> "Holdings":
        """The files that gave rows, and have the size and the footer of one of these entries."""
        sizes = {file.size for file in self.files}
        digests = set(_digests([entry for entry in entries if entry.size in sizes]))
        return replace(self, files=tuple(f for f in self.files if f.footer in digests and not f.empty))

    def _by_content(self, numbers: list[int], free: dict[str, Entry]) -> dict[int, Entry]:
        """Only a file with the size and the footer of a held one is read to its end."""
        sizes, similar = {self.files[number].size for number in numbers}, defaultdict(list)
        for number in numbers:
            similar[self.files[number].size, self.files[number].footer].append(number)
        sized, suspects = [entry for entry in free.values() if entry.size in sizes], {}
        for entry, digest in zip(sized, _digests(sized)):
            if held := [n for n in similar[entry.size, digest] if same_partition(self.files[n], entry)]:
                suspects[entry.path] = held
        sums = self._checksums(self.files[numbers[0]], [free[path] for path in suspects], suspects)
        pairs = [
            (n, path)
            for path, held in suspects.items()
            for n in held
            if self.files[n].checksum == sums.get(path)
        ]
        found: dict[int, Entry] = {}
        for number, path in sorted(pairs, key=lambda pair: -shared_ending(self.files[pair[0]].path, pair[1])):
            if number not in found and path in free:
                found[number] = free.pop(path)
        return found

    def _checksums(
        self, like: FileRecord, entries: list[Entry], held: dict[str, list[int]]
    ) -> dict[str, int]:
        listing = self.listing(
            [replace(entry, keys=self.files[held[entry.path][0]].keys) for entry in entries]
        )
        records = identify(listing, like.columns or self.columns, self.filter_of(like))
        return {record.path: record.checksum for record in records}


def _digests(entries: Sequence[Entry]) -> Iterator[int]:
    return (footer.digest for footer in footers.read_footers(entries))


def same_partition(first: FileRecord | Entry, second: FileRecord | Entry) -> bool:
    """A key that only one has must be among the other's folders: they were listed from different depths."""
    if first.keys == second.keys or first.path == second.path:
        return True
    return set(first.keys) <= _every_key(second) and set(second.keys) <= _every_key(first)


def _keys_agree(first: Mapping[str, str | None], second: Mapping[str, str | None]) -> bool:
    """Whether two files can share rows, however each is partitioned: no key has another value in each."""
    return all(second.get(name, text) == text for name, text in first.items())


def _keys_by_folder(files: Iterable[FileRecord | Entry]) -> dict[str, dict[str, str | None]]:
    """Every key of the files in each folder, also those above the path that was given."""
    samples = {_folder_of(file): file for file in files}
    return {
        folder: dict(file.keys + hive.parse_keys(hive.key_folders(folder)))
        for folder, file in samples.items()
    }


def _folder_of(file: FileRecord | Entry) -> str:
    return file.path.replace(os.sep, "/").rpartition("/")[0]


def sharing_rows(records: Iterable[FileRecord], entries: Sequence[Entry]) -> list[Entry]:
    """The entries whose Hive keys allow them to hold rows of these files."""
    held = _keys_by_folder(records).values()
    shared = {
        folder
        for folder, keys in _keys_by_folder(entries).items()
        if any(_keys_agree(one, keys) for one in held)
    }
    return [entry for entry in entries if _folder_of(entry) in shared]


def _every_key(file: FileRecord | Entry) -> set[tuple[str, str | None]]:
    return {
        *file.keys,
        *(key for name in hive.key_folders(_folder_of(file)) for key in hive.parse_keys([name])),
    }


def shared_ending(first: str, second: str) -> int:
    """How many characters two paths end in together, counting whole names only."""
    names = (reversed(path.replace(os.sep, "/").split("/")) for path in (first, second))
    return sum(len(name) + 1 for name, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*names)))
