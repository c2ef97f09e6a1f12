"""Parquet files as a source: their schemas compared, their row groups pruned and cut into chunks."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from streamreg.data import batches, columns, footers, hive, row_groups, where
from streamreg.data.base import GLIMPSE_SHARE, Batch, FileRecord, Glimpse, Kind, Receipt, Scan, Source
from streamreg.data.batches import Selection
from streamreg.data.entries import Entry, outlast_stamps
from streamreg.data.file_chunks import FileChunk, Plan
from streamreg.data.filesystem import concurrently
from streamreg.data.footers import File, Layout
from streamreg.data.listing import FileList
from streamreg.data.row_groups import Piece, Projection, RowGroup
from streamreg.errors import DataError, OptionError

# Opening a file costs about as much as decoding this many values.
FILE_CELLS = 4_000
RECENT_LAYOUTS = 16

_Unit = tuple[File, Projection, RowGroup]


class _Opened(NamedTuple):
    file: File
    layout: Layout
    groups: list[RowGroup]


class ParquetSource(Source):
    def __init__(self, listing: FileList, filters: Any = None) -> None:
        if not listing.entries:
            raise DataError("There are no files to read. Give at least one Parquet file.")
        self._key_types = listing.key_types
        self._layouts: list[Layout] = []
        expression = where.to_expression(filters)
        entries = passing_by_keys(listing, expression)
        # With every file ruled out, one is still opened for its columns.
        self._opened = list(self._open(entries or listing.entries[:1]))
        self._types = self._column_types(listing.columns)
        self.kinds = {name: columns.kind_of(kind) for name, kind in self._types.items()}
        self.index_columns = frozenset().union(*(columns.index_columns(one.schema) for one in self._layouts))
        self.categorical = frozenset().union(*(columns.categorical(one.schema) for one in self._layouts))
        self._filter = None
        if expression is not None:
            types = {name: self._types[name] for name in where.mentioned(expression, self._types)}
            self._filter = where.bind(expression, types, self._types)
            self._opened = self._prune(self._filter) if entries else []

    def scan(self, columns: Sequence[str], *, by_partition: bool = False) -> "ParquetScan":
        selection = Selection(tuple(dict.fromkeys(columns)), self._filter)
        needed = selection.needed
        projections = self._projections(needed)
        units = [
            (file, projections[layout], group) for file, layout, groups in self._opened for group in groups
        ]
        key_types = {name: kind for name, kind in self._key_types.items() if name in needed}
        plan = Plan(selection, key_types, self._width(needed), by_partition)
        return ParquetScan(self, plan, [opened.file for opened in self._opened], units)

    def row_counts(self) -> dict[str, int]:
        """By path, in the row groups that the filter has not ruled out."""
        return {file.entry.path: sum(group.n_rows for group in groups) for file, _, groups in self._opened}

    def _width(self, names: Sequence[str]) -> int:
        return columns.width_of(self.kinds[name] for name in names)

    def _open(self, entries: Sequence[Entry]) -> Iterator[_Opened]:
        room = footers.KEPT_BYTES
        for number, (entry, footer) in enumerate(zip(entries, footers.read_footers(entries))):
            file = File(number, entry, footer.digest, footer.checksum)
            try:
                metadata, layout = footer.reader.metadata, self._layout(footer.reader)
                counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
                if footer.checksum is None:  # The chunks of a small file are never looked up.
                    footers.check_chunks(metadata, entry.size)
            except footers.FAILURES as error:
                raise footers.damaged(entry, error) from None
            if footer.checksum is None and (footer.length <= room or len(entries) == 1):
                file.parsed, room = metadata, room - footer.length
            groups = map(RowGroup, itertools.count(), itertools.accumulate(counts, initial=0), counts)
            yield _Opened(file, layout, [group for group in groups if group.n_rows > 0])

    def _layout(self, reader: Any) -> Layout:
        schema = reader.schema_arrow
        for layout in reversed(self._layouts[-RECENT_LAYOUTS:]):
            if schema.equals(layout.schema):
                return layout
        self._layouts.append(Layout(reader))
        return self._layouts[-1]

    def _column_types(self, shown: frozenset[str] | None) -> dict[str, Any]:
        """The first type other than null of each column. Files without rows have a say only if all are."""
        layouts = dict.fromkeys(opened.layout for opened in self._opened if opened.groups) or self._layouts
        types: dict[str, Any] = {}
        for given in (*(layout.types for layout in layouts), self._key_types):
            for name, kind in given.items():
                if name not in types or pa.types.is_null(types[name]):
                    types[name] = kind
        order = [name for name in types if name not in self._key_types] + list(self._key_types)
        return {name: types[name] for name in order if shown is None or name in shown}

    def _prune(self, row_filter: where.Filter) -> list[_Opened]:
        bounds = [cases for opened in self._opened for cases in self._bounds(opened, row_filter)]
        possible = iter(row_filter.possible(bounds))
        return [
            one._replace(groups=[group for group in one.groups if next(possible)]) for one in self._opened
        ]

    def _bounds(self, opened: _Opened, row_filter: where.Filter) -> Iterator[list[list[Any]]]:
        """For each row group, what its keys and statistics say of the filter's columns."""
        file, layout, groups = opened
        keys = [
            where.key_cases(name, hive.key_values([text], self._key_types[name])[0])
            for name, text in file.entry.keys
            if name not in layout.types and row_filter.types.get(name) == self._key_types[name]
        ]
        # Reading a small file costs less than ruling it out.
        stored = [
            (name, kind, layout.leaves[name][0])
            for name, kind in row_filter.types.items()
            if file.checksum is None and name in layout.types and _has_bounds(layout.types[name], kind)
        ]
        metadata: Any = file.metadata() if stored and groups else None
        for group in groups:
            known = (
                where.statistics_cases(name, kind, footers.statistics(metadata, group.number, leaf))
                for name, kind, leaf in stored
            )
            yield keys + [cases for cases in known if cases]

    def _projections(self, names: Sequence[str]) -> dict[Layout, Projection]:
        columns.require_known(names, self.kinds)
        projections, seen, firsts = {}, set(), dict[str, tuple[Kind, str]]()
        for file, layout, groups in self._opened:
            form = (layout, tuple(name for name, _ in file.entry.keys))
            if groups and form not in seen:
                seen.add(form)
                self._check(names, layout, file.entry, firsts)
                projections[layout] = _project(layout, names, self._width(names))
        return projections

    def _check(
        self, names: Sequence[str], layout: Layout, entry: Entry, firsts: dict[str, tuple[Kind, str]]
    ) -> None:
        columns.require_unique(names, layout.repeated, entry.path)
        keys: dict[str, Kind] = {name: columns.kind_of(self._key_types[name]) for name, _ in entry.keys}
        for name in names:
            kind = layout.kinds.get(name) or keys.get(name)
            if kind is None:
                raise DataError(f"{entry.path} has no column {name!r}. Leave out the file or the column.")
            if kind != "null" and (first := firsts.setdefault(name, (kind, entry.path)))[0] != kind:
                raise DataError(
                    f"Column {name!r} holds {columns.HOLDS[kind]} in {entry.path} but "
                    f"{columns.HOLDS[first[0]]} in {first[1]}. Write it with one type, or leave it out."
                )


def _has_bounds(stored: Any, compared: Any) -> bool:
    """Whether the statistics of a stored type bound its values as the filter sees them."""
    if pa.types.is_floating(stored):
        return bool(stored != pa.float16() and pa.types.is_floating(compared))
    kind = columns.kind_of(stored)
    ordered = kind in ("number", "text") or pa.types.is_date(stored) or pa.types.is_timestamp(stored)
    return bool(ordered and columns.value_type(stored) == compared)


def _project(layout: Layout, names: Sequence[str], width: int) -> Projection:
    stored = [name for name in names if name in layout.types]
    text = [name for name in stored if layout.kinds[name] == "text" and columns.is_bare(layout.types[name])]
    leaves = sorted(tuple(layout.leaves[name]) for name in stored)
    return Projection(tuple(leaves), tuple(layout.leaves[name][0] for name in text), width)


def passing_by_keys(listing: FileList, expression: Any) -> Sequence[Entry]:
    """The files that pass a filter on Hive keys alone; all of them under any other filter."""
    if expression is None or not listing.key_types:
        return listing.entries
    types = {name: listing.key_types[name] for name in where.mentioned(expression, listing.key_types)}
    try:
        row_filter = where.bind(expression, types, types)
    except OptionError:
        return listing.entries
    keys = [dict(entry.keys) for entry in listing.entries]
    values = {
        name: hive.key_values([one.get(name) for one in keys], types[name]) for name in row_filter.types
    }
    passes = row_filter.mask(values, len(keys)).to_pylist()
    lacks = [any(name not in one for name in row_filter.types) for one in keys]
    return [entry for entry, *reasons in zip(listing.entries, passes, lacks) if any(reasons)]


class ParquetScan(Scan):
    chunks: list[FileChunk]

    def __init__(self, source: ParquetSource, plan: Plan, files: list[File], units: list[_Unit]) -> None:
        self._source, self._plan, self._files, self._units = source, plan, files, units
        # Shared with the scans dealt from this one: a pass over any of them serves all.
        self._checksums: dict[int, int] = {}
        self.columns = plan.selection.columns
        self.n_rows = sum(group.n_rows for _, _, group in units)
        self.chunks = list(self._cut(units, -1)) or [FileChunk(plan, (), 0)]

    @property
    def wants_checksums(self) -> bool:  # type: ignore[override]
        return not self._checksums

    def _cut(self, units: list[_Unit], fold: int) -> Iterator[FileChunk]:
        n_columns = max(1, len(self._plan.selection.needed))
        opening = FILE_CELLS // n_columns
        target = batches.chunk_rows((self.n_rows or 0) + opening * len(self._files), n_columns)

        def size(unit: _Unit) -> int:
            return unit[2].n_rows + opening * (unit[2].start == 0)

        # A large group is a chunk by itself, or whoever holds its rows would keep them beside the next's.
        for large, alike in itertools.groupby(units, lambda unit: unit[1].is_large(unit[2].n_rows)):
            for run in batches.group(alike, size, 0 if large else target):
                yield self._chunk(run, fold)

    def _chunk(self, run: list[_Unit], fold: int) -> FileChunk:
        pieces = [
            Piece(file, projection, [unit[2] for unit in same])
            for (file, projection), same in itertools.groupby(run, lambda unit: unit[:2])
        ]
        _, projection, largest = max(run, key=lambda unit: unit[2].n_rows)
        return FileChunk(self._plan, pieces, projection.memory(largest.n_rows), fold)

    def deal(self, folds: int, seed: int) -> "ParquetScan":
        dealt = copy.copy(self)
        hands = batches.deal(self._units, folds, seed, "row groups")
        dealt.chunks = [chunk for fold, hand in enumerate(hands) for chunk in self._cut(hand, fold)]
        return dealt

    def only(self, column: str) -> "ParquetScan":
        narrow = self._source.scan([column], by_partition=self._plan.by_partition)
        projections = {file.number: projection for file, projection, _ in narrow._units}

        def narrowed(chunk: FileChunk) -> FileChunk:
            pieces = [piece._replace(projection=projections[piece.file.number]) for piece in chunk.pieces]
            sizes = (piece.projection.memory(group.n_rows) for piece in pieces for group in piece.groups)
            return FileChunk(narrow._plan, pieces, max(sizes, default=0), chunk.fold)

        narrow.chunks = list(map(narrowed, self.chunks))
        return narrow

    def peek(self) -> Batch | None:
        return next(filter(None, (chunk.peek() for chunk in self.chunks)), None)

    def glimpse(self, n_rows: int) -> Glimpse | None:
        later = self._units[len(self._units) // 2 :]
        run = next(batches.group(later, lambda unit: unit[2].n_rows, n_rows), [])
        # Of a row group that streams, only the first pages are read.
        read = sum(n_rows if plan.streams(group.n_rows) else group.n_rows for _, plan, group in run)
        small = 0 < read <= GLIMPSE_SHARE * (self.n_rows or 0)
        return Glimpse(self, self._chunk(run, -1)) if small else None

    def finish(self, receipt: Receipt) -> None:
        super().finish(receipt)
        self._checksums.update(receipt.checksums)

    def files(self) -> tuple[FileRecord, ...]:
        outlast_stamps(file.entry for file in self._files)
        read = {file.number for file, _, _ in self._units}
        return tuple(self._record(file, file.number not in read) for file in self._files)

    def _record(self, file: File, empty: bool) -> FileRecord:
        entry = file.entry
        checksum = self._checksums.get(file.number, 0) % 2**64 if file.checksum is None else file.checksum
        return FileRecord(entry.path, entry.keys, entry.size, entry.stamp, file.digest, checksum, empty)


def identify(file_list: FileList, columns: Sequence[str], where: Any = None) -> tuple[FileRecord, ...]:
    """The records that a pass over these columns would give, from the bytes alone.

    As in a pass, files that `where` rules out by their Hive keys alone have no record.
    """
    if not file_list.entries:
        return ()
    scan = ParquetSource(file_list, where).scan(columns)
    pieces = [piece for chunk in scan.chunks for piece in chunk.pieces if piece.file.checksum is None]
    checksums: dict[int, int] = {}
    remote = any(entry.store for entry in file_list.entries)
    found = concurrently(row_groups.checksum, pieces) if remote else map(row_groups.checksum, pieces)
    for piece, checksum in zip(pieces, found):
        checksums[piece.file.number] = checksums.get(piece.file.number, 0) + checksum
    scan.finish(Receipt(0, checksums))
    return scan.files()
