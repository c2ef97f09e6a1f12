"""Peers that use a fitted model: pandas reads, and scikit-learn or statsmodels does the rest."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from scripts.benchmark import inputs, peers
from scripts.benchmark.clock import Clock
from scripts.benchmark.task import Outcome, Task


def evaluate(task: Task, clock: Clock) -> Outcome:
    model, held = _fitted(task), inputs.source(task)
    scores = _regression_scores if task.family == "gaussian" else _classification_scores
    with clock:
        design = inputs.dense(task, held)
        figures = scores(model, design.x, design.y)
    return Outcome(figures=list(map(float, figures)))


def _regression_scores(model: Any, x: Any, y: Any) -> list[float]:
    from sklearn import metrics

    fit = model.predict(x)
    return [
        f(y, fit) for f in (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    ]


def _classification_scores(model: Any, x: Any, y: Any) -> list[float]:
    from sklearn import metrics

    p = model.predict_proba(x)[:, 1]
    false, true, _ = metrics.roc_curve(y, p)
    return [
        metrics.log_loss(y, p),
        metrics.accuracy_score(y, p > 0.5),
        metrics.auc(false, true),
        np.max(true - false),
        metrics.brier_score_loss(y, p),
    ]


def diagnose(task: Task, clock: Clock) -> Outcome:
    """Breusch-Pagan and RESET by statsmodels' QR fits, which are quicker than its ready-made tests."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.stattools import durbin_watson, jarque_bera

    model = _fitted(task)
    with clock:
        design = inputs.dense(task, task.path)
        fit = model.predict(design.x)
        residuals, rows = design.y - fit, len(fit)
        x = np.column_stack([np.ones(rows), design.x, fit**2, fit**3])
        spread = OLS(residuals**2, x[:, :-2], hasconst=True).fit(method="qr")
        curved = OLS(residuals, x, hasconst=True).fit(method="qr")
        reset = (residuals @ residuals / curved.ssr - 1) * (rows - x.shape[1]) / 2
        figures = [rows * spread.rsquared, jarque_bera(residuals)[0], durbin_watson(residuals), reset]
    return Outcome(figures=list(map(float, figures)))


def predict(task: Task, clock: Clock) -> Outcome:
    model, held = _fitted(task), inputs.source(task)
    with clock:
        predictions = model.predict(inputs.as_frame(task, held)[task.features].to_numpy())
    return Outcome(figures=predictions[:50].tolist())


def predict_out(task: Task, clock: Clock) -> Outcome:
    import pandas as pd

    model = _fitted(task)
    with TemporaryDirectory() as folder, clock:
        frame = pd.read_parquet(task.path, columns=task.features)
        predictions = model.predict(frame.to_numpy())
        frame[["x0"]].assign(prediction=predictions).to_parquet(Path(folder, "scores.parquet"))
    return Outcome(figures=[predictions.mean(), predictions.std()])


def _fitted(task: Task) -> Any:
    """A scikit-learn model that holds the exact answer."""
    from sklearn.linear_model import LinearRegression, LogisticRegression

    (coef,) = peers.glum(task, Clock(), gradient_tol=1e-8).coef or []
    intercept, *slopes = coef.values()
    if task.family == "gaussian":
        model = LinearRegression()
        model.intercept_, model.coef_ = intercept, np.array(slopes)
    else:
        model = LogisticRegression()
        model.intercept_, model.coef_, model.classes_ = (
            np.array([intercept]),
            np.array([slopes]),
            np.arange(2),
        )
    return model
