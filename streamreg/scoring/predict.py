"""Predictions: as an array, as a lazy Dask collection, or streamed to Parquet."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Scan
from streamreg.data.filesystem import Options
from streamreg.data.sources import is_dask_frame, open_source
from streamreg.data.where import mentioned, to_expression
from streamreg.errors import OptionError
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
    """A row for each row of `data` that passes `where`, in order; with `out`, the counts of what was written."""
    if out is None and (overwrite or (keep is not None and len(keep))):
        raise OptionError("`keep` and `overwrite` are for predictions that go to a folder. Give `out` too.")
    with open_source(data, where=where, storage_options=storage_options) as source:
        predictor = Predictor.of(result, source, kind, interval, unseen)
        if out is None and is_dask_frame(data):
            from streamreg.scoring.lazy import predict_lazily

            filtered_by = () if where is None else mentioned(to_expression(where), source.kinds)
            return predict_lazily(predictor, data, tuple(filtered_by), where)
        runner = Runner(client, progress)
        scan = source.scan(predictor.columns)
        predictor = _completed(predictor, scan, runner)
        chunks = runner.each(scan, partial(_predict_chunk, predictor), "predicting")
    parts = [part for chunk in chunks for part in chunk]
    values = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, *predictor.shape)), *parts])
    return _labels(values, result.outcome.classes) if kind == "class" else values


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
