"""Penalised least squares and its cross-validation, from each fold's sums.

A training set is the other folds pooled, and held-out squared error is a quadratic form in the fold's sums.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.design.tile import Frame
from streamreg.fitting.curves import at_point, make_curve, require_folds, with_curve
from streamreg.passes.rows import Rows
from streamreg.passes.runner import Runner
from streamreg.penalties.base import Penalty
from streamreg.penalties.elastic import ElasticNet
from streamreg.penalties.subset import BestSubset
from streamreg.result import Path, Result
from streamreg.solvers.descent import Standardised
from streamreg.solvers.factor import cholesky
from streamreg.solvers.subsets import best_subsets
from streamreg.stats.held_out import HeldOut, Scorer
from streamreg.stats.squares import Spread

# Of the gradient, relative to the spread of y.
_TOLERANCE = 1e-14
_FOLD_TOLERANCE = 1e-11
_THREADED_TERMS = range(40, 3000)


@dataclass(frozen=True)
class _Problem:
    """Mean squared error / 2 on some rows, with the intercept solved out."""

    gram: Floats
    linear: Floats
    deviations: Floats
    mean: Floats  # About the centre; y is last.
    scale: float
    intercept: bool

    @staticmethod
    def of(spread: Spread, centre: Floats, intercept: bool) -> "_Problem":
        sums = (spread.products if intercept else spread.about(centre)) / spread.weight
        deviations = np.sqrt(np.diag(spread.products)[:-1] / spread.weight)
        deviations[deviations <= 4e-16 * np.abs(spread.anchor[:-1])] = 0.0
        return _Problem(
            sums[:-1, :-1],
            sums[-1, :-1],
            deviations,
            spread.mean_about(centre),
            sums[-1, -1] ** 0.5,
            intercept,
        )

    def grid(self, penalty: Penalty, factors: Floats, rows: int) -> Floats:
        free = (factors == 0) & (self.deviations > 0)
        if isinstance(penalty, BestSubset):
            return np.asarray(penalty.grid(int(free.sum()), len(factors) - self.intercept, rows))
        assert isinstance(penalty, ElasticNet)
        slope = self.linear - self.gram @ cholesky(self.gram, free=free).solve(self.linear)
        return penalty.grid(
            slope, np.diag(self.gram) * (self.deviations > 0), *penalty.weights(self.deviations, factors)
        )

    def path(self, penalty: Penalty, factors: Floats, grid: Floats, tolerance: float) -> tuple[Floats, Bools]:
        """Coefficients for y less its centre, and which of them are proven best."""
        varying = self.deviations > 0
        if isinstance(penalty, BestSubset):
            gram = self.gram * np.outer(varying, varying)
            found = best_subsets(
                gram, self.linear * varying, grid.astype(int), forced=(factors == 0) & varying
            )
            coef, exact = found.coef.copy(), found.exact
        else:
            assert isinstance(penalty, ElasticNet)
            l1, l2 = penalty.weights(self.deviations, factors)
            quadratic, start = Standardised.of(self.gram, varying), np.zeros(len(factors))
            coef = quadratic.path(start, -self.linear, l1, l2, grid, tolerance * self.scale)
            exact = np.ones(len(grid), bool)
        if self.intercept:
            coef[:, 0] = self.mean[-1] - coef @ self.mean[:-1]
        return coef, exact


def penalised(
    result: Result,
    total: Spread,
    folds: Mapping[int, Spread],
    centre: Floats,
    runner: Runner,
    rows: Callable[[], Rows] | None,
) -> Result:
    """Fill in `result`, whose layout has this `centre` (y's is last)."""
    penalty, cv, intercept = result.spec.penalty, result.spec.cv, result.design.intercept
    assert penalty is not None
    factors, whole = penalty.factors_for(result.layout), _Problem.of(total, centre, intercept)
    grid = whole.grid(penalty, factors, result.census.n_rows)
    if cv is not None:
        require_folds(folds, cv)

    def train(held_out: int | None) -> tuple[Floats, Bools]:
        if held_out is None:
            return whole.path(penalty, factors, grid, _TOLERANCE)
        others = Spread.pooled([spread for fold, spread in folds.items() if fold != held_out])
        return _Problem.of(others, centre, intercept).path(penalty, factors, grid, _FOLD_TOLERANCE)

    wanted = [None, *(folds if cv else ())]
    (coef, exact), *trained = (
        runner.map(wanted, train) if len(factors) in _THREADED_TERMS else map(train, wanted)
    )
    path = Path(grid, _with_intercept(coef, result), total.squared_error(coef, centre), exact)
    if cv is not None:
        models = {fold: coef for fold, (coef, _) in zip(folds, trained)}
        if cv.metric == "mae":
            assert rows is not None
            scores = _absolute_errors(result, models, rows())
        else:
            scores = [held.squared_error(models[fold], centre) / held.weight for fold, held in folds.items()]
        curve = make_curve(np.array(scores), [held.weight for held in folds.values()], cv)
        path = with_curve(path, curve, cv)
    return at_point(replace(result, path=path), path.chosen)


def _with_intercept(coef: Floats, result: Result) -> Floats:
    """Coefficients for y itself, as (points, 1, terms), from those for y less its centre."""
    return np.asarray(coef + result.y_centre * (np.arange(coef.shape[1]) < result.design.intercept))[:, None]


def _absolute_errors(result: Result, models: Mapping[int, Floats], rows: Rows) -> list[Floats]:
    """Each fold's held-out mean, along the path. Sums of squares cannot give it, so it takes a pass."""
    frame = Frame(result.layout)
    spreads = {fold: frame.spread(_with_intercept(coef, result)) for fold, coef in models.items()}
    scorer = Scorer(frame, result.family, result.outcome, "mae", spreads)
    held = rows.run(scorer.reduce, HeldOut.merge, "scoring")
    return [held.means(fold) for fold in models]
