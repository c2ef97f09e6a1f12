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

    def with_intercept(coef: Floats) -> Floats:
        return np.asarray(coef + centre[-1] * (np.arange(coef.shape[1]) < intercept))[:, None]

    wanted = [None, *(folds if cv else ())]
    (coef, exact), *trained = (
        runner.map(wanted, train) if len(factors) in _THREADED_TERMS else map(train, wanted)
    )
    path = Path(grid, with_intercept(coef), total.squared_error(coef, centre), exact)
    if cv is not None:
        models = {fold: coef for fold, (coef, _) in zip(folds, trained)}
        if cv.metric == "mae":
            assert rows is not None
            frame = Frame(result.layout)
            spreads = {fold: frame.spread(with_intercept(coef)) for fold, coef in models.items()}
            held = rows().run(
                Scorer(frame, result.family, result.outcome, "mae", spreads).reduce, HeldOut.merge, "scoring"
            )
            scores = [held.means(fold) for fold in folds]
        else:
            scores = [
                spread.squared_error(models[fold], centre) / spread.weight for fold, spread in folds.items()
            ]
        path = with_curve(
            path, make_curve(np.array(scores), [spread.weight for spread in folds.values()], cv), cv
        )
    return at_point(replace(result, path=path), path.chosen)
