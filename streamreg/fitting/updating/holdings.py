"""Which files an update adds, a `forget` takes out and a merge joins, so that no row counts twice."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamreg.data.base import FileRecord
from streamreg.data.entries import Entry
from streamreg.data.filesystem import Options
from streamreg.data.listing import FileList, list_files
from streamreg.data.parquet import passing_by_keys
from streamreg.data.sources import in_memory
from streamreg.data.where import bind, mentioned, to_expression
from streamreg.errors import DataError, OptionError, warn
from streamreg.fitting.updating.recognition import Holdings, same_partition, shared_ending, sharing_rows
from streamreg.result import Result


def list_for(held: Holdings, data: Any, options: Options) -> FileList | None:
    """The files of `data`, with Hive keys read as the model read them; None for other data."""
    if in_memory(data):
        return None
    keys = {name for keys in {file.keys for file in held.files} for name, _ in keys}
    listing = list_files(data, options, keys=keys)
    if listing is None or listing.columns is not None or not listing.key_types:
        return listing
    return replace(listing, key_types=held.listing(listing.entries).key_types)


def both(first: Any, second: Any) -> Any:
    """The filter of the rows that pass both."""
    given = [one for one in map(to_expression, (first, second)) if one is not None]
    return functools.reduce(operator.and_, given) if given else None


def same_filter(first: Any, second: Any) -> bool:
    first, second = to_expression(first), to_expression(second)
    return first is second or (first is not None and second is not None and bool(first.equals(second)))


def on_keys(where: Any, key_types: Mapping[str, Any]) -> bool:
    """Whether a filter takes or leaves whole files."""
    if (expression := to_expression(where)) is not None:
        try:
            bind(expression, {name: key_types[name] for name in mentioned(expression, key_types)}, key_types)
        except OptionError:
            return False
    return True


def narrowed(held: Holdings, listing: FileList, where: Any) -> tuple[FileList, Any]:
    """The files that can have rows for the model, and what is left of `where` to apply within them."""
    for one in (held.where, where):
        listing = listing.select(passing_by_keys(listing, to_expression(one)))
    if to_expression(where) is None:
        return listing, None
    keyed = all(len(entry.keys) == len(listing.key_types) for entry in listing.entries)
    return listing, None if keyed and on_keys(where, listing.key_types) else where


def new_files(held: Holdings, listing: FileList, wanted: FileList, where: Any) -> tuple[Holdings, FileList]:
    """The held files at their present paths, and those of the `wanted` part of the listing that are new.

    `where` is the filter that they will be read with.
    """
    found, files = held.recognise(listing.entries), list(held.files)
    for number in (stale := _stale(held, found, wanted, where)):
        del found[number]
    taken = {entry.path for entry in found.values()}
    new = [entry for entry in wanted.entries if entry.path not in taken]
    if new and len(found) < len(files):
        _check_absent(held, found, listing, new)
        paths = {entry.path for entry in new}
        stale |= {number for number, file in enumerate(files) if file.empty and file.path in paths}
    for number, entry in found.items():
        if entry.stamp != (file := files[number]).stamp or entry.path != file.path:
            files[number] = replace(file, path=entry.path, stamp=entry.stamp)
    kept = (file for number, file in enumerate(files) if number not in stale) if stale else files
    held = replace(held, files=tuple(kept))
    _warn_of_copies(held, new)
    return held, wanted.select(new)


def _warn_of_copies(held: Holdings, new: list[Entry]) -> None:
    """Equal files in one listing each count, as in a fresh fit. But one may have been delivered twice."""
    alike = held.resembling(new)
    if alike.files and (copies := alike.recognise(new)):
        number, first = min(copies.items())
        more = f" (and {len(copies) - 1:,} more files are copies)" * (len(copies) > 1)
        warn(
            f"{first.path} is a copy of {alike.files[number].path}{more}. Both are in the data given, so "
            "both count, as in a fresh fit. If that is a mistake, forget the copy and remove it."
        )


def _stale(held: Holdings, found: dict[int, Entry], wanted: FileList, where: Any) -> set[int]:
    """Files that gave no row under another filter. One that gave some can be neither skipped nor added."""
    partial = [number for number in found if held.files[number].where is not None]
    paths, stale = {entry.path for entry in wanted.entries} if partial else set(), set()
    for number in partial:
        record, read_with = held.files[number], held.filter_of(held.files[number])
        if found[number].path in paths and read_with is not None and not same_filter(read_with, where):
            if not record.empty:
                raise DataError(
                    f"The model holds only the rows of {found[number].path} where {read_with!s:.200}. "
                    "Give the same `where`, leave the file out, or forget it first."
                )
            stale.add(number)
    return stale


def _check_absent(held: Holdings, found: dict[int, Entry], listing: FileList, new: list[Entry]) -> None:
    """Raise if the rows of a held file that is not in the listing may be in the new files."""
    paths, expected = {entry.path for entry in new}, list(_expected_paths(held, found))
    for _, path in expected:
        if path in paths:
            raise rewritten(path)
    if listing.columns is not None:
        listing = listing.with_folder(path for _, path in expected)
    gone = [replace(record, path=path) for record, path in expected if listing.would_list(path)]
    if rivals := sharing_rows(gone, new):
        record = next(record for record in gone if sharing_rows([record], rivals[:1]))
        raise DataError(
            f"{record.path} has gone, and unknown files such as {rivals[0].path} took its place, so its rows "
            "might count twice. If they hold only new rows, give those files by name; otherwise fit again."
        )


def _expected_paths(held: Holdings, found: dict[int, Entry]) -> Iterator[tuple[FileRecord, str]]:
    """Where each absent file would be: at its own path, or wherever the files around it have moved."""
    moves = defaultdict(set)
    for number, entry in found.items():
        record = held.files[number]
        if record.path != entry.path and not record.empty and (n := shared_ending(record.path, entry.path)):
            moves[record.path[: 1 - n]].add(entry.path[: 1 - n])  # Each ends in a separator.
    for number, record in enumerate(held.files):
        if number not in found and not record.empty:
            yield record, record.path
            for old in filter(record.path.startswith, moves):
                yield from ((record, new + record.path[len(old) :]) for new in sorted(moves[old]))


def rewritten(path: str) -> DataError:
    return DataError(
        f"{path} has been rewritten since the model read it. Fit again, or restore the old file, "
        "forget it and then add the new one."
    )


def held_files(held: Holdings, listing: FileList) -> dict[int, Entry]:
    """As `Holdings.recognise`, where every file must be held."""
    found = held.recognise(listing.entries)
    taken = {entry.path for entry in found.values()}
    for path in (entry.path for entry in listing.entries if entry.path not in taken):
        if any(file.path == path for file in held.files):
            raise rewritten(path)
        raise DataError(
            f"The model does not hold {path}, so it cannot forget it. See `files` for those it holds."
        )
    return held.as_read(found)


def for_columns(result: Result, columns: tuple[str, ...]) -> tuple[FileRecord, ...]:
    """A model's files, for another model that uses these columns."""
    own = result.design.columns
    if set(own) == set(columns):
        return result.files
    return tuple(replace(file, columns=file.columns or own) for file in result.files)


def merged_holdings(results: Sequence[Result]) -> Holdings:
    """Models with different filters merge into one that takes the rows of any."""
    first, parts = Holdings.of(results[0]), [for_columns(one, results[0].design.columns) for one in results]
    _check_separate(parts)
    filters = [to_expression(result.spec.where) for result in results]
    if all(same_filter(first.where, where) for where in filters):
        return replace(first, files=sum(parts, ()))
    key_types = replace(first, files=sum(parts, ())).key_types
    if not all(on_keys(where, key_types) for where in filters):
        parts = [
            tuple(
                f if f.where is not None else replace(f, where=[] if where is None else where) for f in files
            )
            for files, where in zip(parts, filters)
        ]
    either = None if any(where is None for where in filters) else functools.reduce(operator.or_, filters)
    return Holdings(sum(parts, ()), first.columns, either)


def _check_separate(parts: Sequence[tuple[FileRecord, ...]]) -> None:
    earlier: dict[tuple[int, int], list[FileRecord]] = defaultdict(list)
    for files in parts:
        for file in files:
            for other in () if file.empty else earlier[file.size, file.footer]:
                comparable = file.columns == other.columns and same_filter(file.where, other.where)
                if same_partition(file, other) and (file.checksum == other.checksum or not comparable):
                    alias = f" (also as {other.path})" * (other.path != file.path)
                    raise DataError(
                        f"Two of the models hold {file.path}{alias}, so its rows would count twice. "
                        "Merge models of separate data, or forget the file in one."
                    )
        for file in files:
            earlier[file.size, file.footer] += [file] * (not file.empty)
