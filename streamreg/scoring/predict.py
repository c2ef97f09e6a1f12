"""Predictions: as an array, as a lazy Dask collection, or streamed to Parquet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Scan
from streamreg.data.filesystem import Options
from streamreg.data.listing import FileList, list_as_fitted, list_files
from streamreg.data.sources import is_dask_frame, open_source, with_blank_text
from streamreg.data.where import mentioned, to_expression
from streamreg.errors import DataError, OptionError
from streamreg.passes.runner import Runner
from streamreg.result import Result
from streamreg.scoring.predictor import Predictor
from streamreg.scoring.strata import LogTotals


def predict(
    result: Result,
    data: Any,
    *,
    kind: str = "response",
    interval: str | None = None,
    unseen: str = "raise",
    out: str | os.PathLike[str] | None = None,
    keep: str | Sequence[str] | None = None,
    overwrite: bool = False,
    where: Any = None,
    client: Any = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Any:
    """A row for each row of `data` that passes `where`, in order; with `out`, counts of those written."""
    if out is None and (overwrite or np.size(() if keep is None else keep)):
        raise OptionError("`keep` and `overwrite` are for predictions that go to a folder. Give `out` too.")
    data = with_blank_text(data, result.design.kinds)
    files = list_as_fitted(data, storage_options, result.design.kinds)
    with open_source(files or data, where=where, storage_options=storage_options) as source:
        predictor = Predictor.of(result, source, kind, interval, unseen)
        if out is None and is_dask_frame(data):
            from streamreg.scoring.lazy import predict_lazily

            filtered_by = () if where is None else mentioned(to_expression(where), source.kinds)
            return predict_lazily(predictor, data, tuple(filtered_by), where)
        runner = Runner(client, progress, checksums=False)
        if out is not None:
            from streamreg.scoring.folder import Folder
            from streamreg.scoring.parts import kept_columns, write_parts

            kept, folder = kept_columns(keep, predictor, source), Folder.at(out, storage_options)
            folder.check(overwrite, files or _files_behind(data, storage_options))
            scan = source.scan([*predictor.columns, *kept], by_partition=True)
            return write_parts(_completed(predictor, scan, runner), kept, folder, scan, runner)
        scan = source.scan(predictor.columns)
        predictor = _completed(predictor, scan, runner)
        chunks = runner.each(scan, partial(_predict_chunk, predictor), "predicting")
    parts = [part for chunk in chunks for part in chunk]
    values = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, *predictor.shape)), *parts])
    return _labels(values, result.outcome.classes) if kind == "class" else values


def _files_behind(data: Any, storage_options: Options) -> FileList | None:
    """The files that a Dask DataFrame reads, as far as its expression tells."""
    if is_dask_frame(data):
        from dask.dataframe.dask_expr.io.parquet import ReadParquet

        paths = [path for read in data.expr.find_operations(ReadParquet) for path in np.ravel(read.path)]
        with suppress(DataError):  # There are none, or they need the frame's own credentials.
            return list_files(paths, storage_options)
    return None


def _completed(predictor: Predictor, scan: Scan, runner: Runner) -> Predictor:
    if not predictor.needs_totals:
        return predictor
    return predictor.with_totals(runner.run(scan, predictor.log_totals, LogTotals.merged, "summing strata"))


def _predict_chunk(predictor: Predictor, number: int, batches: Iterator[Batch]) -> list[Floats]:
    return list(map(partial(predictor, predictor.encoder()), batches))


def _labels(places: Floats, classes: tuple[Any, ...]) -> Any:
    """In the labels' own type. Where rows are missing, numbers become floats with NaN; others hold None."""
    missing = np.isnan(places)
    labels = np.array(classes, object if isinstance(classes[0], str) else None)
    if missing.any():
        exact = labels.dtype.kind in "iuf" and all(float(label) == label for label in classes)
        labels = np.array([*classes, np.nan]) if exact else np.array([*classes, None], object)
    return labels[np.where(missing, -1, places).astype(np.intp)]
