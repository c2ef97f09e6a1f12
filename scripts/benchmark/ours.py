"""streamreg's side of each job."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pyarrow.fs
import pyarrow.parquet as pq

from scripts.benchmark import inputs
from scripts.benchmark.clock import Clock
from scripts.benchmark.task import Outcome, Task

FRAME_ROWS = 100
FRAME_UPDATES = 200
METRICS = {"gaussian": ["rmse", "mae", "r2"], "binomial": ["log_loss", "accuracy", "auc", "ks", "brier"]}
DIAGNOSTICS = ["breusch_pagan", "jarque_bera", "durbin_watson", "reset"]


def fit(task: Task, clock: Clock, workers: int = 2, one_core: bool = False, **choices: Any) -> Outcome:
    """`choices` are options of `sr.fit`; a pair such as ("Lasso", {"alpha": 0.1}) stands for that object."""
    import streamreg as sr

    if one_core:  # The scheduler's thread and the workers inherit it.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    data, options = _source(task), _options(task, **choices)
    if task.job.way == "cluster" and workers:
        options["client"] = inputs.cluster(workers)
    with clock:
        model = sr.fit(task.formula, data, **options)
        model.coef  # noqa: B018
    return _outcome(model)


def fit_sparse(task: Task, clock: Clock, epochs: int, ridge: float = 0.0) -> Outcome:
    """SGD, with `ridge` as the prior precision of a level's effect."""
    shrink = {
        "alpha": ridge / task.spec.n_rows,
        "standardize": False,
        "factors": dict.fromkeys(task.spec.numbers, 0),
    }
    return fit(task, clock, solver=("SGD", {"epochs": epochs}), penalty=("Ridge", shrink) if ridge else None)


def fit_command(task: Task, clock: Clock) -> Outcome:
    from streamreg.cli import main

    sys.argv = ["streamreg", "fit", task.formula, task.path, "--family", task.family, "--json"]
    with redirect_stdout(io.StringIO()) as printed, clock, suppress(SystemExit):
        main()
    result = json.loads(printed.getvalue())
    return Outcome([result["coef"]], passes=result["stats"]["passes"])


def fit_wrapper(task: Task, clock: Clock) -> Outcome:
    from streamreg.sklearn import Classifier, Regressor

    frame = inputs.source(task)
    y = frame.pop(task.target)
    with clock:
        fitted = (Regressor() if task.family == "gaussian" else Classifier()).fit(frame, y)
    return Outcome(inputs.Design(None, None, task.features).coef(fitted.intercept_, fitted.coef_))


def update(task: Task, clock: Clock) -> Outcome:
    """Add the data to a model of a small other sample."""
    import data_gen
    import streamreg as sr
    from scripts.benchmark.task import holdout

    model = sr.fit(task.formula, data_gen.table(holdout(task.spec, 20_000)), **_options(task))
    data = _source(task)
    with clock:
        model = model.update(data, progress=False)
        model.coef  # noqa: B018
    return _outcome(model)


def frames(task: Task) -> list[Any]:
    rows = inputs.read(task)
    starts = range(0, min(len(rows), FRAME_ROWS * FRAME_UPDATES), FRAME_ROWS)
    return [rows.slice(start, FRAME_ROWS).to_pandas() for start in starts]


def update_frames(task: Task, clock: Clock) -> Outcome:
    """The mean time of an update with a small frame."""
    model, pieces = _model(task), frames(task)
    with clock:
        for frame in pieces:
            model = model.update(frame)
        model.coef  # noqa: B018
    clock.seconds /= len(pieces)
    return Outcome()


def update_folder(task: Task, clock: Clock) -> Outcome:
    """Add a folder's last file to a model that holds the others, less the time to list the folder."""
    import streamreg as sr

    *old, new = task.files
    with TemporaryDirectory(dir=Path(task.path).parent) as folder:
        for path in old:
            os.link(path, Path(folder, path.name))
        model = sr.fit(task.formula, folder, **_options(task))
        os.link(new, Path(folder, new.name))
        with clock:
            model = model.update(folder, progress=False)
            model.coef  # noqa: B018
        start = perf_counter()
        pyarrow.fs.LocalFileSystem().get_file_info(pyarrow.fs.FileSelector(folder, recursive=True))
        clock.seconds -= perf_counter() - start
    return Outcome()


def fit_last_file(task: Task, clock: Clock) -> Outcome:
    return fit(Task(task.job, task.spec, str(task.files[-1])), clock)


def evaluate(task: Task, clock: Clock) -> Outcome:
    model, data = _model(task), _source(task)
    with clock:
        scores = model.evaluate(data, progress=False)
    return Outcome(figures=[scores[name] for name in METRICS[task.family]])


def diagnose(task: Task, clock: Clock) -> Outcome:
    model = _model(task)
    with clock:
        tests = model.diagnose(task.path, progress=False)
    return Outcome(figures=tests["statistic"][DIAGNOSTICS].tolist())


def predict(task: Task, clock: Clock) -> Outcome:
    model, data = _model(task), _source(task)
    with clock:
        predictions = model.predict(data, progress=False)
    return Outcome(figures=predictions[:50].tolist())


def predict_out(task: Task, clock: Clock) -> Outcome:
    model = _model(task)
    with TemporaryDirectory() as folder:
        out = Path(folder, "scores")
        with clock:
            model.predict(task.path, out=str(out), keep=["x0"], progress=False)
        written = pq.read_table(out)["prediction"].to_numpy()
    return Outcome(figures=[written.mean(), written.std()])


def start_up(task: Task, clock: Clock, code: str) -> Outcome:
    with clock:
        subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
    clock.peak_mb = 0.0
    return Outcome()


def _source(task: Task) -> Any:
    held = inputs.source(task)
    return held.to_reader() if task.job.way == "stream" else held


def _options(task: Task, **choices: Any) -> dict[str, Any]:
    import streamreg as sr

    family = ("Tweedie", {"power": 1.5}) if task.family == "tweedie" else task.family
    options = {"family": family, "progress": False, **choices}
    if task.family == "conditional":
        options["strata"] = "stratum"
    return {k: getattr(sr, v[0])(**v[1]) if isinstance(v, tuple) else v for k, v in options.items()}


def _model(task: Task) -> Any:
    import streamreg as sr

    return sr.fit(task.formula, task.path, **_options(task))


def _outcome(model: Any) -> Outcome:
    coef = model.coef.fillna(0.0)
    by_class = [coef] if coef.ndim == 1 else [coef[label] for label in coef]
    return Outcome([terms.to_dict() for terms in by_class], passes=model.stats["passes"])
