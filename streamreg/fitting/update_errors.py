"""How many standard errors may lie between an update from summaries and the exact answer.

What a summary misses in the gradient is half the sum, over its rows, of x times the third derivative of the loss
times the square of the move in the linear predictor. The rows are gone, so three things stand in for that sum, and
the largest counts. Their margins come from scripts/simulate_updates.py.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import constant_columns
from streamreg.design.design import spans_cells
from streamreg.fitting.continued import Continued
from streamreg.fitting.irls import variance_unit
from streamreg.fitting.summaries import Summary, total
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Result
from streamreg.solvers.factor import Factor, cholesky

_ROWS_MARGIN = 1.3
_LEVEL_MARGIN = 1.0
_BOUND_BESIDE_ROWS = 0.15
_BOUND_ALONE = 0.6
_ROWS_TO_STAND_IN = 200
_ROUNDING = 1e-4  # Of a Hessian that is too ill-conditioned to stand for its rows.


def update_error(problem: Continued, result: Result, old: Sequence[Summary]) -> float:
    """`old` has the summaries of the earlier models, about the answer."""
    assert result.quadratic is not None
    factor = _factor(result)
    if result.spec.penalty is None and factor.error > _ROUNDING:
        return math.inf
    doubt = _Doubt(
        problem, result, total(list(old)), result.quadratic.hessian, factor, _variance(problem, result)
    )
    by_rows = doubt.by_rows() if problem.sample.n >= _ROWS_TO_STAND_IN else None
    overall = (
        _BOUND_ALONE * doubt.bound()
        if by_rows is None
        else max(_ROWS_MARGIN * by_rows, _BOUND_BESIDE_ROWS * doubt.bound())
    )
    inherited = sum(
        one.result.extra.get("update_error", 0.0) * math.sqrt(one.result.census.weight / problem.weight)
        for one in problem.earlier
    )
    return float(np.max([overall, _LEVEL_MARGIN * sum(map(doubt.by_level, old)).max(initial=0.0), inherited]))


def _factor(result: Result) -> Factor:
    """Of the curvature of the objective, among the coefficients that are not held at zero."""
    assert result.quadratic is not None
    penalty, hessian, free = result.spec.penalty, result.quadratic.hessian, result.coef.ravel() != 0
    if isinstance(penalty, ElasticNet) and result.path is not None and result.deviations is not None:
        ridge = penalty.weights(result.deviations, penalty.factors_for(result.layout))[1]
        strength = result.path.values[result.path.chosen] * result.census.weight
        hessian = hessian + np.diag(strength * np.tile(ridge, len(result.coef)))
    return cholesky(hessian, free=free)


def _variance(problem: Continued, result: Result) -> float:
    """What turns the inverse Hessian into a covariance."""
    if result.family.dispersed:
        dispersion = result.dispersion if result.spec.penalty is None else math.nan
        return max(dispersion if dispersion > 0 else result.deviance / result.n_observations, 1e-300)
    sampled = result.spec.weight_type == "sampling"
    return problem.weight / result.census.n_rows if sampled else variance_unit(problem)


@dataclass(frozen=True)
class _Doubt:
    problem: Continued
    result: Result
    old: Summary
    hessian: Floats  # Of all the rows.
    factor: Factor
    variance: float

    def bound(self) -> float:
        """For any contrast, if the moves are normal and the third derivative is as large as the second."""
        return math.sqrt(3) / 2 * self.old.moved / math.sqrt(self._working_weight() * self.variance)

    def _working_weight(self) -> float:
        if self.result.family.grouped:
            return self.problem.totals.n_strata / 2
        if ones := list(constant_columns(self.result.layout)):
            return max(float(block[np.ix_(ones, ones)].sum()) for block in self._blocks(self.hessian))
        return self.problem.weight * self.problem.mean_information

    def _blocks(self, hessian: Floats) -> Iterator[Floats]:
        size = self.result.layout.size
        return (hessian[k : k + size, k : k + size] for k in range(0, len(hessian), size))

    def by_level(self, old: Summary) -> Floats:
        """The rows of a rare level move together, and far: no average over all the rows shows that."""
        sums, weights, totals = (
            np.concatenate([self._cells(part) for part in parts])
            for parts in (
                old.pull.reshape(self.result.coef.shape),
                map(np.diag, self._blocks(old.hessian)),
                map(np.diag, self._blocks(self.hessian)),
            )
        )
        seen, errors = weights > 1e-12 * totals.max(initial=0.0), np.zeros(len(sums))
        moves = np.minimum(np.abs(sums[seen] / weights[seen]), 50.0)
        errors[seen] = weights[seen] * (np.expm1(moves) - moves) / np.sqrt(totals[seen] * self.variance)
        return errors

    def _cells(self, sums: Floats) -> Floats:
        """From sums over each column to sums over each level, reference levels too."""
        layout, cells = self.result.layout, [np.zeros(0)]
        for term, span in zip(layout.design.slots, layout.slot_spans):
            if not term.numbers:
                cells.append(sums[span])
                if (
                    layout.design.intercept
                    and len(term.factors) == 1
                    and spans_cells(layout.design, term.key)
                ):
                    cells.append(sums[:1] - sums[span].sum())
        return np.concatenate(cells)

    def by_rows(self) -> float | None:
        """The third-order term of the new rows along the old rows' mean move, scaled to the size of theirs."""
        result, moved = self.result, self.old.moved
        move = cholesky(self.old.hessian).solve(self.old.pull)
        if not (length := float(move @ self.old.pull)) > 0 < moved:
            return None
        steps = np.outer([-1, 0, 1], move * math.sqrt(moved / length))
        behind, here, ahead = self.problem.new_gradients(self.old.at + steps)
        if not 0 < (squares := float(steps[2] @ (ahead - behind)) / 2) < math.inf:
            return None
        missed = self.factor.solve((ahead + behind - 2 * here) / 2 * moved / squares)
        variances = np.diag(replace(result, cov=self.variance * self.factor.inverse).cov_in_data_units())
        errors = np.abs(result.in_data_units(missed.reshape(result.coef.shape))).ravel()
        return float((errors[variances > 0] / np.sqrt(variances[variances > 0])).max(initial=0.0))
