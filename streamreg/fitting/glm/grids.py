"""What the ways of fitting a penalised path share: its grid, its first fit and its scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.separation import separated
from streamreg.fitting.glm.training import Training
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Curve
from streamreg.solvers.proximal import Local
from streamreg.stats.derivatives import ALL
from streamreg.stats.held_out import Scorer

# As in glmnet, a path of classes ends once this share of the deviance is all that is left.
SEPARATED_SHARE = 1e-3


@dataclass(frozen=True)
class Fitted:
    """The points of a path that were reached, of so many `wanted`; (predictors, terms) are flattened."""

    values: Any  # Alphas, or sizes.
    coef: Floats
    loss: Floats
    curve: Curve | None
    wanted: int
    exact: Bools | None = None


def default_grid(problem: Problem) -> bool:
    return problem.spec.penalty is not None and problem.spec.penalty.given is None


def fit_free(training: Training, radius: float) -> Local:
    """The fit of the unpenalised terms alone on the sample, with its gradient."""
    problem, objective = training.problem, training.free_only(training.objective(ALL))
    start = problem.flat_start().ravel()
    found = training.follow(problem.sample, start, objective, np.zeros(1), radius, 100)
    if problem.rows.in_memory and found.escape is not None:
        raise separated(problem, found.escape, problem.result(found.last.coef, converged=False))
    if not len(found.coef) or found.escape is not None or radius > 1e-3:
        return found.last if found.escape is None else replace(found.last, coef=start)
    return training.follow(problem.sample, found.coef[0], objective, np.zeros(1), np.inf, 0).last


def alpha_grid(training: Training, gradient: Floats) -> Floats:
    """`gradient` is that of the fit of the free terms."""
    penalty, objective = training.problem.spec.penalty, training.objective(ALL)
    assert isinstance(penalty, ElasticNet)
    curvature = training.problem.mean_information * objective.deviations**2
    return penalty.grid(gradient, curvature, objective.l1, objective.l2)


def scorer_for(problem: Problem, coef: Mapping[int, Floats]) -> Scorer:
    """`coef` holds each fold's path."""
    assert problem.spec.cv is not None
    frame = problem.scope.frame
    spreads = {fold: frame.spread(path.reshape(-1, *problem.shape)) for fold, path in coef.items()}
    return Scorer(frame, problem.family, problem.survey.reader.outcome, problem.spec.cv.metric, spreads)
