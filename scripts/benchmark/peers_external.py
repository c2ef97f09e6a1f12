"""Peers with a runtime of their own: R, Vowpal Wabbit, dask-ml and Spark."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from scripts.benchmark import inputs
from scripts.benchmark.clock import Clock
from scripts.benchmark.task import Outcome, Task


def r(task: Task, clock: Clock, method: str) -> Outcome:
    """Run peers.R, whose clock starts with the data already in R's memory."""
    rows = inputs.read(task)
    design = inputs.sparse(task, rows) if task.spec.texts else inputs.dense(task, rows)
    arrays = {"y": design.y}
    if task.spec.texts:
        matrix = design.x.tocsc()
        arrays |= {"x": matrix.data, "i": matrix.indices, "p": matrix.indptr}
    else:
        arrays["x"] = design.x.ravel("F")
    if task.family == "conditional":
        arrays["stratum"] = rows["stratum"].to_numpy()
    with TemporaryDirectory() as folder:
        for name, values in arrays.items():
            values.astype(np.float64, copy=False).tofile(Path(folder, name))
        command = [_program("Rscript"), str(Path(__file__).with_name("peers.R")), folder, method, task.family]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    clock.seconds, clock.peak_mb, coef = result["seconds"], result["peak_mb"], np.array(result["coef"])
    return Outcome(design.coef(coef[:, 0], coef[:, 1:]))


def vowpal_wabbit(task: Task, clock: Clock, passes: int, rate: float) -> Outcome:
    """From its own text format: converting the Parquet files is not counted against it."""
    from vowpalwabbit import Workspace

    folder = TemporaryDirectory()  # lives as long as `link`
    train, model = Path(folder.name, "train"), Path(folder.name, "model")
    _write_examples(task, inputs.read(task), train)
    flags = f"--loss_function logistic -b 24 -l {rate} --holdout_off --passes {passes}".split()
    flags += ["--cache_file", f"{train}.cache"] * (passes > 1)
    with clock:
        Workspace(arg_list=["--quiet", "-d", str(train), "-f", str(model), *flags]).finish()

    def link(rows: pa.Table) -> Any:
        test, scores = Path(folder.name, "test"), Path(folder.name, "scores")
        _write_examples(task, rows, test)
        Workspace(arg_list=["--quiet", "-t", "-i", str(model), "-d", str(test), "-p", str(scores)]).finish()
        return np.loadtxt(scores)[None]

    return Outcome(link=link)


def _write_examples(task: Task, rows: pa.Table, path: Path) -> None:
    import polars as pl

    numbers = [pl.format(name + ":{}", pl.col(name).cast(pl.Float32)) for name in task.spec.numbers]
    texts = [pl.format(name + "={}", pl.col(name)) for name in task.spec.texts]
    label = pl.format("{} |", 2 * pl.col(task.target) - 1).alias("label")
    lines = pl.DataFrame(rows).lazy().select(pl.concat_str([label, *numbers, *texts], separator=" "))
    lines.sink_csv(path, include_header=False, quote_style="never")


def dask_ml(task: Task, clock: Clock, **options: Any) -> Outcome:
    """On the same two workers as ours, with the rows kept in their memory."""
    import dask.dataframe
    from dask_ml.linear_model import LinearRegression, LogisticRegression

    inputs.cluster(2)
    model = (LinearRegression if task.family == "gaussian" else LogisticRegression)(C=1e12, **options)
    with clock:
        frame = dask.dataframe.read_parquet(task.path, columns=task.columns, split_row_groups=True)
        rows = frame[task.columns].astype(float).to_dask_array().persist().compute_chunk_sizes()
        model.fit(rows[:, :-1], rows[:, -1])
    return Outcome(inputs.Design(None, None, task.features).coef(model.intercept_, model.coef_))


def spark(task: Task, clock: Clock) -> Outcome:
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression

    session = _spark_session()
    kind = LinearRegression if task.family == "gaussian" else LogisticRegression
    with clock:
        rows = session.read.parquet(*map(str, task.files))
        rows = VectorAssembler(inputCols=task.features, outputCol="features").transform(rows)
        model = kind(labelCol=task.target).fit(rows)
    return Outcome(
        inputs.Design(None, None, task.features).coef(model.intercept, model.coefficients.toArray())
    )


@cache
def _spark_session() -> Any:
    from pyspark.sql import SparkSession

    _program("java")
    settings: dict[str, Any] = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def _program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ModuleNotFoundError(name=name)
    return path
