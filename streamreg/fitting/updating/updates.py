"""Adding rows to a model, taking them out, and joining models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamreg.data.base import FileRecord, Scan, Source
from streamreg.data.entries import Entry
from streamreg.data.filesystem import Options
from streamreg.data.joined import JoinedScan
from streamreg.data.listing import FileList
from streamreg.data.parquet import ParquetSource, identify
from streamreg.data.sources import open_source, with_blank_text
from streamreg.data.where import to_expression
from streamreg.design.census import Census
from streamreg.errors import OptionError, StreamregError
from streamreg.fitting.linear.fit import collect
from streamreg.fitting.preparation import scan_for, warn_of_missing
from streamreg.fitting.updating import holdings, linear, rewrites
from streamreg.fitting.updating.agreement import common_ground
from streamreg.fitting.updating.recognition import Holdings, sharing_rows
from streamreg.fitting.updating.rereading import Rereading, scans_of, unused_missing
from streamreg.fitting.updating.resolving import is_least_squares, require_statistics
from streamreg.options import SGD
from streamreg.passes.runner import Runner
from streamreg.result import Result


def update(
    result: Result,
    data: Any,
    *,
    approximate: bool = False,
    where: Any = None,
    client: Any = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Result:
    """With the rows of `data` that pass both the fit's filter and `where`, but for files already held."""
    require_statistics(result, "`update`")
    held, runner = Holdings.of(result), Runner(client, progress)
    if (listing := holdings.list_for(held, data, storage_options)) is None:
        addition = _Addition(result, held, holdings.both(held.where, where), storage_options, runner)
        updated = addition.of_rows(data, approximate)
    else:
        wanted, where = holdings.narrowed(held, listing, where)
        filters = holdings.both(held.where, where)
        held, new = holdings.new_files(held, listing, wanted, filters)
        if not new.entries:
            return replace(result, files=held.files, passes=0)
        updated = _Addition(result, held, filters, storage_options, runner).of_files(
            new, listing, approximate
        )
        if where is not None:
            updated = replace(updated, files=tuple(replace(file, where=filters) for file in updated.files))
    if updated.census.n_rows == result.census.n_rows and updated.cov is None:  # No row, so the old one holds.
        updated = replace(updated, cov=result.cov, notes=result.notes)
    loose_rows = result.loose_rows + (0 if updated.files else _rows(updated.census) - _rows(result.census))
    warn_of_missing(_growth(result.census, updated.census))
    return replace(updated, files=held.files + updated.files, loose_rows=loose_rows, passes=runner.passes)


@dataclass(frozen=True)
class _Addition:
    """Adds rows to a model. The `files` of what it returns are only those that it added."""

    result: Result
    held: Holdings
    where: Any
    options: Options
    runner: Runner

    def of_rows(self, data: Any, approximate: bool) -> Result:
        data, salt = with_blank_text(data, self.result.design.kinds), _rows(self.result.census)
        with open_source(data, where=self.where, storage_options=self.options, salt=salt) as source:
            return self._of_source(source, approximate)

    def of_files(self, new: FileList, listing: FileList, approximate: bool) -> Result:
        """`new` is the part of the listing that the model does not hold."""
        source = ParquetSource(new, self.where)
        if len(new.entries) > 1 and self._is_unfamiliar(listing):
            self._try_apart(new, source.row_counts())
        updated = self._of_source(source, approximate)
        if updated.census.n_rows == 2 * self.result.census.n_rows and (suspects := self._suspects(new)):
            rewrites.check_new(self.result, updated, suspects, refuse=self._is_unfamiliar(listing))
        return updated

    def _is_unfamiliar(self, listing: FileList) -> bool:
        paths = {entry.path for entry in listing.entries}
        return not any(file.path in paths for file in self.held.files if not file.empty)

    def _suspects(self, new: FileList) -> list[Entry]:
        return sharing_rows((file for file in self.held.files if not file.empty), new.entries)

    def _try_apart(self, new: FileList, counts: Mapping[str, int]) -> None:
        """Where the held files are gone, some of the new ones may have their rows, and the others not."""
        suspects = self._suspects(new)
        part = rewrites.run_with_rows(suspects, counts, _rows(self.result.census))
        if not part and not holdings.on_keys(self.where, new.key_types):  # Then the counts are only bounds.
            part = suspects
        if 0 < len(part) < len(new.entries) and Rereading(self.held, [self.result], self.options).obstacle:
            try:
                trial = self._of_source(ParquetSource(new.select(part), self.where), approximate=True)
            except StreamregError:  # The model's own rows would have raised nothing.
                return
            rewrites.check_new(self.result, trial, part, refuse=True)

    def _of_source(self, source: Source, approximate: bool) -> Result:
        result = self.result
        result.design.check(source.kinds, result.design.columns)
        scan = scan_for(result.design, source)
        again = Rereading(self.held, [result], self.options, scan)
        return replace(_added(result, scan, again, self.runner, approximate), files=scan.files())


def _added(result: Result, scan: Scan, again: Rereading, runner: Runner, approximate: bool) -> Result:
    if is_least_squares(result):
        return linear.add(result, collect(result.spec, result.design, scan, runner), scan, again, runner)
    if isinstance(result.spec.solver, SGD):
        from streamreg.fitting.sgd import continue_sgd

        return continue_sgd(result, scan, runner)
    from streamreg.fitting.updating import iterative

    return iterative.add(result, scan, again, runner, approximate)


def _rows(census: Census) -> int:
    return census.n_rows + census.n_dropped


def _growth(before: Census, after: Census) -> Census:
    """Only its counts of rows."""
    missing = {name: count - before.missing.get(name, 0) for name, count in after.missing.items()}
    return replace(
        after,
        n_rows=after.n_rows - before.n_rows,
        n_dropped=after.n_dropped - before.n_dropped,
        missing={name: count for name, count in missing.items() if count},
    )


def merge(
    results: Sequence[Result],
    *,
    approximate: bool = False,
    client: Any = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Result:
    for result in results:
        require_statistics(result, "`merge`")
        if isinstance(result.spec.solver, SGD):
            raise OptionError("Models from SGD cannot be merged. Update one of them with the other's data.")
    if len(results) == 1:
        return results[0]
    design, rebasings = common_ground(results)
    held, runner = holdings.merged_holdings(results), Runner(client, progress)
    spec, parts = replace(results[0].spec, where=held.where), list(zip(results, rebasings))
    again = Rereading(held, results, storage_options)
    if is_least_squares(results[0]):
        merged = linear.merge(spec, design, parts, again, runner)
    else:
        from streamreg.fitting.updating import iterative

        merged = iterative.merge(spec, design, parts, again, runner, approximate)
    loose_rows = sum(result.loose_rows for result in results)
    return replace(merged, files=held.files, loose_rows=loose_rows, passes=runner.passes)


def forget(
    result: Result,
    data: Any,
    *,
    where: Any = None,
    client: Any = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Result:
    """Without the rows of `data` that the model took and that pass `where`."""
    _check_can_forget(result)
    held, runner = Holdings.of(result), Runner(client, progress)
    if (listing := holdings.list_for(held, data, storage_options)) is None:
        return _without_rows(result, data, holdings.both(held.where, where), storage_options, runner)
    return _without_files(result, *holdings.narrowed(held, listing, where), storage_options, runner)


def _check_can_forget(result: Result) -> None:
    if not is_least_squares(result):
        raise OptionError(
            "Only an exact Gaussian fit can forget rows. Use sr.fit on the rest, with start=model."
        )
    require_statistics(result, "`forget`")
    if gone := unused_missing(result):
        raise OptionError(
            f"Rows that lack {gone[0]!r} were left out before `refit` removed that column, so they cannot be "
            "told apart now. Use `forget` first and `refit` after."
        )


def _without_files(result: Result, listing: FileList, where: Any, options: Options, runner: Runner) -> Result:
    held, design = Holdings.of(result), result.design
    if not (entries := holdings.held_files(held, listing)):
        return replace(result, passes=0)
    files = [
        _remainder(held, file, entries[n], where) if n in entries else file
        for n, file in enumerate(held.files)
    ]
    again = Rereading(replace(held, files=tuple(filter(None, files))), [result], options)
    if design.cv is None or design.cv.unit != "chunk":
        removed = collect(result.spec, design, JoinedScan([*scans_of(held, entries, design, where)]), runner)
        smaller = linear.forget(result, removed, again, runner)
    elif again.held.files and again.obstacle is None:
        smaller = linear.reread(result.spec, design, again, runner)
    else:
        raise OptionError(
            'With CV(unit="chunk") folds depend on all the files, so `forget` must read the others, but '
            f"{again.obstacle or 'none would be left'}. Fit again."
        )
    return replace(smaller, files=again.held.files, loose_rows=result.loose_rows, passes=runner.passes)


def _remainder(held: Holdings, record: FileRecord, entry: Entry, where: Any) -> FileRecord | None:
    """The record of a file's rows that do not pass `where`, unless none can be left."""
    if where is None or holdings.same_filter(held.filter_of(record), holdings.both(held.where, where)):
        return None
    gone = to_expression(where)
    rest = holdings.both(held.filter_of(record), ~gone | gone.is_null())
    return next(
        (replace(new, where=rest) for new in identify(held.listing([entry]), held.columns, rest)), None
    )


def _without_rows(result: Result, data: Any, where: Any, options: Options, runner: Runner) -> Result:
    design, cv = result.design, result.design.cv
    if cv is not None and cv.column is None and cv.by is None:
        raise OptionError(
            "Rows in memory were dealt into folds by their position, so `forget` cannot find them. "
            "Fit from files, or with CV(by=...) or CV(column=...)."
        )
    with open_source(with_blank_text(data, design.kinds), where=where, storage_options=options) as source:
        design.check(source.kinds, design.columns)
        removed = collect(result.spec, design, scan_for(design, source), runner)
    rows = _rows(removed.census)
    # Rows beyond those from memory came out of files, which then no longer describe the model.
    loose_rows = result.loose_rows + (rows if rows > result.loose_rows else -rows)
    again = Rereading(Holdings.of(result), [replace(result, loose_rows=loose_rows)], options)
    smaller = linear.forget(result, removed, again, runner)
    return replace(smaller, files=result.files, loose_rows=loose_rows, passes=runner.passes)
