"""The ways in, and the quickest route from each to the matrices that peers need."""

import atexit
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scripts.benchmark.task import Task

FROM_DISK = ("parquet", "command", "cluster")


def read(task: Task) -> pa.Table:
    return pq.read_table(task.path, columns=task.columns, read_dictionary=task.spec.texts)


def source(task: Task) -> Any:
    """What the user holds when the clock starts: a path, a lazy frame, or rows in memory."""
    way = task.job.way
    if way in FROM_DISK:
        return task.path
    if way == "dask":
        import dask.dataframe

        return dask.dataframe.read_parquet(task.path, columns=task.columns)
    if way == "polars":
        import polars

        return polars.from_arrow(read(task))
    return read(task) if way == "stream" else read(task).to_pandas()


def as_table(task: Task, held: Any) -> pa.Table:
    rows = (
        read(task) if isinstance(held, str) else pa.table(held.compute() if task.job.way == "dask" else held)
    )
    return rows.drop_null() if task.spec.nulls else rows


def as_frame(task: Task, held: Any) -> Any:
    """A pandas frame with float numbers and sorted categories."""
    if task.job.way in ("pandas", "sklearn"):
        return held
    rows = as_table(task, held)
    if task.spec.number_type != "float64":
        floats = [(f.name, pa.float64() if f.name in task.spec.numbers else f.type) for f in rows.schema]
        rows = rows.cast(pa.schema(floats))
    frame = rows.to_pandas(split_blocks=True)
    for name in task.spec.texts:
        frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    return frame


@dataclass
class Design:
    """`x` is a dense or sparse matrix, without an intercept; `standardize` changes it in place."""

    x: Any
    y: Any
    terms: list[str]
    means: Any = 0.0
    scales: Any = 1.0

    def standardize(self) -> "Design":
        head = self.x[:: max(len(self.x) // 10_000, 1)]
        self.means, self.scales = head.mean(axis=0), head.std(axis=0)
        self.x -= self.means
        self.x /= self.scales
        return self

    def coef(self, intercepts: Any, slopes: Any) -> list[dict[str, float]]:
        """Name the coefficients of each class, in the data's units."""
        slopes = np.atleast_2d(slopes) / self.scales
        intercepts = np.ravel(intercepts) - (slopes * self.means).sum(axis=1)
        return [{"Intercept": a, **dict(zip(self.terms, b))} for a, b in zip(intercepts, slopes)]


def dense(task: Task, held: Any) -> Design:
    """The number columns and their interactions."""
    rows, numbers = as_table(task, held), task.spec.numbers
    terms = [*numbers, *task.job.interactions]
    x = np.empty((len(rows), len(terms)), order="F")
    for j, name in enumerate(numbers):
        np.concatenate([chunk.to_numpy() for chunk in rows[name].cast(pa.float64()).chunks], out=x[:, j])
    for j, term in enumerate(task.job.interactions, len(numbers)):
        left, right = map(numbers.index, term.split(":"))
        np.multiply(x[:, left], x[:, right], out=x[:, j])
    return Design(x, rows[task.target].to_numpy(), terms)


def sparse(task: Task, held: Any, standardize: bool = False) -> Design:
    """A CSR matrix of the numbers and a column for every level."""
    from scipy.sparse import csr_array

    rows = as_table(task, held)
    design = dense(task, rows).standardize() if standardize else dense(task, rows)
    count, width = len(design.terms), len(task.features)
    values, indices = np.ones((len(rows), width)), np.empty((len(rows), width), np.int32)
    values[:, :count], indices[:, :count] = design.x, np.arange(count)
    for j, name in enumerate(task.spec.texts, count):
        column = rows[name].unify_dictionaries().combine_chunks()
        indices[:, j] = column.indices.to_numpy() + len(design.terms)
        design.terms += [f"{name}[{level}]" for level in column.dictionary.to_pylist()]
    starts = np.arange(0, values.size + 1, width, dtype=np.int32)
    design.x = csr_array((values.ravel(), indices.ravel(), starts), shape=(len(rows), len(design.terms)))
    if standardize:
        design.means = np.pad(design.means, (0, len(design.terms) - count))
        design.scales = np.pad(design.scales, (0, len(design.terms) - count), constant_values=1)
    return design


@cache
def cluster(workers: int) -> Any:
    """A client of one-thread worker processes on loopback, kept so that the warm-up reaches them."""
    from distributed import Client, LocalCluster

    local = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(local.close)
    client = Client(local)
    atexit.register(client.close)
    return client
