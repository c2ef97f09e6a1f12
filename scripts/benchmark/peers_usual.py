"""The same peers as their manuals call them: a frame from `pandas.read_parquet`, and default checks."""

from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from scripts.benchmark.clock import Clock
from scripts.benchmark.peers import GLUM_FAMILIES
from scripts.benchmark.task import Outcome, Task


def _fit(task: Task, clock: Clock, model: Any) -> Outcome:
    with clock:
        frame = pd.read_parquet(task.path, columns=task.columns, read_dictionary=task.spec.texts)
        model.fit(frame[task.features], frame[task.target])
    return Outcome()


def glum(task: Task, clock: Clock) -> Outcome:
    import glum

    family = GLUM_FAMILIES.get(task.family, task.family)
    return _fit(task, clock, glum.GeneralizedLinearRegressor(family=family, drop_first=True))


def sklearn(task: Task, clock: Clock, estimator: str, standardize: bool = True, **options: Any) -> Outcome:
    from sklearn import linear_model, pipeline, preprocessing

    model = getattr(linear_model, estimator)(**options)
    return _fit(
        task, clock, pipeline.make_pipeline(preprocessing.StandardScaler(), model) if standardize else model
    )


def sklearn_epoch(task: Task, clock: Clock) -> Outcome:
    from sklearn.linear_model import SGDClassifier
    from sklearn.preprocessing import StandardScaler

    model, scaler = SGDClassifier("log_loss"), StandardScaler()
    with clock:
        for path in task.files:
            for batch in pq.ParquetFile(path).iter_batches(columns=task.columns):
                frame = batch.to_pandas()
                x = frame[task.features]
                model.partial_fit(scaler.partial_fit(x).transform(x), frame[task.target], classes=[0, 1])
    return Outcome()
