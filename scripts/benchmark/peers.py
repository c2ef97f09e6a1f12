"""Peers that fit in one Python process, each at its fastest settings that reach the same accuracy."""

from typing import Any

import numpy as np
import pyarrow.parquet as pq

from scripts.benchmark import inputs
from scripts.benchmark.clock import Clock
from scripts.benchmark.ours import frames
from scripts.benchmark.task import Outcome, Task

GLUM_FAMILIES = {"gaussian": "normal", "tweedie": "tweedie (1.5)"}


def glum(task: Task, clock: Clock, cv: bool = False, **options: Any) -> Outcome:
    """Text columns go in as pandas categoricals, for which glum has its own matrix type."""
    import glum

    options = {"family": GLUM_FAMILIES.get(task.family, task.family), "drop_first": True, **options}
    kind = glum.GeneralizedLinearRegressorCV if cv else glum.GeneralizedLinearRegressor
    model, held = kind(**options), inputs.source(task)
    with clock:
        if task.spec.texts:
            frame = inputs.as_frame(task, held)
            design = inputs.Design(frame[task.features], frame[task.target].to_numpy(), [])
        else:
            design = inputs.dense(task, held)
        model.fit(design.x, design.y)
    design.terms = design.terms or list(model.feature_names_)
    return Outcome(design.coef(model.intercept_, model.coef_))


def sklearn(task: Task, clock: Clock, estimator: str, standardize: bool = True, **options: Any) -> Outcome:
    from sklearn import config_context, linear_model

    model, held = getattr(linear_model, estimator)(**options), inputs.source(task)
    with config_context(assume_finite=True), clock:
        design = inputs.dense(task, held)
        model.fit((design.standardize() if standardize else design).x, design.y)
    return Outcome(design.coef(model.intercept_, model.coef_))


def sklearn_epoch(task: Task, clock: Clock) -> Outcome:
    """One epoch of `partial_fit`, a row group at a time, scaled by the first."""
    from sklearn import config_context

    model, first = _sgd(task), None
    classes = {"classes": [0, 1]} if task.family == "binomial" else {}
    with config_context(assume_finite=True), clock:
        for file in map(pq.ParquetFile, task.files):
            for group in range(file.num_row_groups):
                design = inputs.dense(task, file.read_row_group(group, task.columns))
                if first is None:
                    first = design.standardize()
                else:
                    design.x -= first.means
                    design.x /= first.scales
                model.partial_fit(design.x, design.y, **classes)
    assert first is not None
    return Outcome(first.coef(model.intercept_, model.coef_))


def sklearn_sparse(task: Task, clock: Clock, **options: Any) -> Outcome:
    from sklearn import config_context

    model = _sgd(task).set_params(learning_rate="constant", tol=None, **options)
    with config_context(assume_finite=True), clock:
        design = inputs.sparse(task, task.path, standardize=True)
        model.fit(design.x, design.y)
    return Outcome(design.coef(model.intercept_, model.coef_))


def sklearn_frames(task: Task, clock: Clock) -> Outcome:
    model = _sgd(task).set_params(eta0=1e-9)  # the frames are unscaled, and only the time matters
    pieces = [(frame[task.features], frame[task.target]) for frame in frames(task)]
    with clock:
        for x, y in pieces:
            model.partial_fit(x, y)
    clock.seconds /= len(pieces)
    return Outcome()


def _sgd(task: Task) -> Any:
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    options = {"penalty": None, "learning_rate": "invscaling", "power_t": 0.5, "shuffle": False}
    if task.family == "binomial":
        return SGDClassifier("log_loss", eta0=0.1, **options)
    return SGDRegressor(eta0=0.02, **options)


def statsmodels(task: Task, clock: Clock) -> Outcome:
    import pandas as pd
    import statsmodels.formula.api as smf

    with clock:
        frame = pd.read_parquet(task.path, columns=task.columns)
        if task.family == "gaussian":
            result = smf.ols(task.formula, frame).fit()
        else:
            result = smf.logit(task.formula, frame).fit(disp=False)
        result.bse  # noqa: B018
    return Outcome([result.params.to_dict()])


def statsmodels_probit(task: Task, clock: Clock) -> Outcome:
    from statsmodels.discrete.discrete_model import Probit

    with clock:
        design = inputs.dense(task, task.path)
        x = np.column_stack([np.ones(len(design.y)), design.x])
        params = Probit(design.y, x, check_rank=False, hasconst=True).fit(disp=False).params
    return Outcome(design.coef(params[0], params[1:]))


def abess(task: Task, clock: Clock, size: int, **options: Any) -> Outcome:
    import abess

    with clock:
        design = inputs.dense(task, task.path)
        model = abess.LinearRegression(support_size=[min(size, len(design.terms))], thread=2, **options)
        model.fit(design.x, design.y)
    return Outcome(design.coef(model.intercept_, model.coef_))


def pyarrow_read(task: Task, clock: Clock) -> Outcome:
    with clock:
        pq.read_table(task.path)
    return Outcome()
