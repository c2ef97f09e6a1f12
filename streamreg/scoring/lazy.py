"""Predictions for a Dask DataFrame, as another that is computed only when asked for."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.data.base import POSITION_BITS, Batch
from streamreg.data.sources import open_source
from streamreg.scoring.predictor import Predictor
from streamreg.scoring.strata import LogTotals


def predict_lazily(predictor: Predictor, frame: Any, filtered_by: tuple[str, ...], where: Any) -> Any:
    """A Series, or a DataFrame where a row has several values, with the index of `frame`."""
    from dask.delayed import delayed

    needed = {*predictor.columns, *filtered_by}
    frame = frame[[label for label in frame.columns if str(label) in needed] or list(frame.columns[:1])]
    meta = _to_pandas(predictor, np.empty(0), frame._meta.index)
    shared = delayed(predictor, traverse=False)
    if predictor.needs_totals:
        totals = [delayed(partial(_totals, where))(shared, part) for part in frame.to_delayed()]
        shared = delayed(Predictor.with_totals)(shared, *totals)
    return frame.map_partitions(partial(_predict, where), shared, meta=meta)


def _batches(where: Any, predictor: Predictor, partition: Any) -> list[Batch]:
    if not len(partition):
        return []
    with open_source(partition, where=where) as source:
        predictor.linear.layout.design.check(source.kinds, predictor.columns)
        return [batch for chunk in source.scan(predictor.columns).chunks for batch in chunk.read()]


def _totals(where: Any, predictor: Predictor, partition: Any) -> LogTotals:
    return predictor.log_totals(iter(_batches(where, predictor, partition)))


def _predict(where: Any, partition: Any, predictor: Predictor) -> Any:
    batches, index = _batches(where, predictor, partition), partition.index
    values = [np.empty((0, *predictor.shape)), *map(partial(predictor, predictor.encoder()), batches)]
    if where is not None:
        ids = np.concatenate([np.empty(0, np.uint64), *(batch.row_ids() for batch in batches)])
        index = index[(ids % np.uint64(2**POSITION_BITS)).astype(np.intp)]
    return _to_pandas(predictor, np.concatenate(values), index)


def _to_pandas(predictor: Predictor, values: Any, index: Any) -> Any:
    """Classes get types that allow missing values, so that every partition has the same."""
    import pandas as pd

    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype()}
    frame = pa.table(predictor.table(values)).to_pandas(types_mapper=nullable.get).set_axis(index)
    return frame if predictor.shape else frame["prediction"]
