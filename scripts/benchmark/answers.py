"""Reduce any contender's outcome to a few numbers that can be compared, using nothing from streamreg."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from scipy.special import log_softmax, xlogy

import data_gen
from scripts.benchmark.task import Outcome, Task, holdout

PROBE_ROWS = 50

Link = Callable[[pa.Table], Any]

DEVIANCE = {
    "gaussian": lambda y, eta: (y - eta[0]) ** 2,
    "binomial": lambda y, eta: 2 * (np.logaddexp(0, eta[0]) - y * eta[0]),
    "poisson": lambda y, eta: 2 * (xlogy(y, y) - y * eta[0] - y + np.exp(eta[0])),
    "multinomial": lambda y, eta: -2 * log_softmax(eta, axis=0)[y, np.arange(len(y))],
}


def answer(task: Task, outcome: Outcome) -> list[float] | None:
    """Figures as they are; else linear predictors of a few rows, or the deviance over the true model's."""
    if task.job.check == "none" or outcome.figures is not None:
        return outcome.figures
    if outcome.coef is None and outcome.link is None:
        return None
    link = outcome.link or _link(task, outcome.coef or [])
    if task.job.check == "same":
        eta = link(data_gen.table(holdout(task.spec, PROBE_ROWS)))
        return list(map(float, (eta[1:] - eta[0] if len(eta) > 1 else eta).ravel()))
    if task.job.check == "holdout":
        return [_relative_loss(task, link, [data_gen.table(holdout(task.spec))])]
    batches = ds.dataset(task.path).to_batches(columns=task.columns)
    return [_relative_loss(task, link, (pa.table(batch).drop_null() for batch in batches))]


def _relative_loss(task: Task, link: Link, tables: Iterable[pa.Table]) -> float:
    coef = data_gen.Population(task.spec).truth()[task.target]["coef"]
    true_link = _link(task, [{}, *coef.values()] if task.family == "multinomial" else [coef])
    totals = np.zeros(2)
    for rows in tables:
        y = rows[task.target].to_numpy()
        totals += [DEVIANCE[task.family](y, each(rows)).sum() for each in (link, true_link)]
    return float(totals[0] / totals[1])


def _link(task: Task, coef: list[dict[str, float]]) -> Link:
    return lambda rows: np.array([_predictor(task, terms, rows) for terms in coef])


def _predictor(task: Task, terms: dict[str, float], rows: pa.Table) -> Any:
    eta = np.full(len(rows), terms.get("Intercept", 0.0))
    for term in [*task.spec.numbers, *task.job.interactions]:
        factors = [rows[name].cast(pa.float64()).to_numpy() for name in term.split(":")]
        eta += terms.get(term, 0.0) * np.prod(factors, axis=0)
    for name in task.spec.texts:
        column = pc.dictionary_encode(rows[name].combine_chunks())
        levels = column.dictionary.to_pylist()
        effects = [terms.get(f"{name}[T.{v}]", 0.0) + terms.get(f"{name}[{v}]", 0.0) for v in levels]
        eta += np.array(effects)[column.indices.to_numpy()]
    return eta
