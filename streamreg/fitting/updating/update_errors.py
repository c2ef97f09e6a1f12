"""How many standard errors may lie between an update from summaries and the exact answer.

What a summary misses in the gradient is half the sum, over its rows, of x times the third derivative of the
loss times the square of the move in the linear predictor. The rows are gone, so the new rows or the old rows'
moments stand in for them, beside a bound and a term for rare levels; the largest counts. The margins come
from scripts/simulate_updates.py.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import constant_columns
from streamreg.design.design import spans_cells
from streamreg.errors import warn
from streamreg.fitting.updating.continued import Continued
from streamreg.fitting.updating.summaries import Summary, stored, summary_of, total
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Result
from streamreg.solvers.factor import Factor, cholesky

TOLERATED = 0.25  # Standard errors.

_PATH_MARGIN = 0.3
_ROWS_MARGIN = 1.3
_MOMENTS_MARGIN = 1.7
_BOUND_BESIDE = 0.15
_BOUND_ALONE = 0.6
_ROWS_TO_STAND_IN = 200
_NOTE = "Earlier rows count through a summary"
_ROUNDING = 1e-4  # Of a Hessian that is too ill-conditioned to stand for its rows.


def update_error(problem: Continued, result: Result, old: Sequence[Summary]) -> float:
    """`old` has the summaries of the earlier models, about the answer."""
    assert result.quadratic is not None
    factor = _factor(result)
    if result.spec.penalty is None and factor.error > _ROUNDING:
        return math.inf
    doubt = _Doubt(problem, result, total(list(old)), result.quadratic.hessian, factor, _variance(result))
    by_rows = doubt.by_rows() if problem.sample.n >= _ROWS_TO_STAND_IN else None
    if by_rows is not None:
        overall = max(_ROWS_MARGIN * by_rows, _BOUND_BESIDE * doubt.bound())
    elif doubt.has_moments:
        overall = max(_MOMENTS_MARGIN * doubt.by_moments(old), _BOUND_BESIDE * doubt.bound())
    else:
        overall = _BOUND_ALONE * doubt.bound()
    inherited = sum(
        _guarded_error(one.result) * math.sqrt(one.result.census.weight / problem.weight)
        for one in problem.earlier
    )
    by_level = np.sum([doubt.by_level(one) for one in old], axis=0).max(initial=0.0)
    return float(np.max([overall, by_level, inherited]))


def _guarded_error(result: Result) -> float:
    """At the point where the summaries were taken, wherever `at` has gone since."""
    kept = stored(result, "guarded_error", 1)
    return result.extra.get("update_error", 0.0) if kept is None else float(kept[0])


def with_error(result: Result, error: float) -> Result:
    """In its statistics, and in the notes of its summary."""
    strata = " Each stratum is taken to lie within one update." * result.family.grouped
    size = "an unknown error" if math.isnan(error) else f"an estimated error of {error:.2g} standard errors"
    others = (note for note in result.notes if not note.startswith(_NOTE))
    extra = {**result.extra, "update_error": error}
    return replace(result, notes=(*others, f"{_NOTE}, at {size}.{strata}"), extra=extra)


def along_path(result: Result) -> Result:
    """An updated model that `at` has moved, with the error of its new point.

    Every point took its steps with the Hessian of the guarded one. The share of that which is wrong grows
    with the distance between their linear predictors, and it multiplies how far the old rows have moved.
    """
    if result.quadratic is None:
        warn("This updated model was saved without statistics, so the error of another point is not known.")
        return with_error(result, math.nan)
    summary, guarded = summary_of(result), _guarded_error(result)
    step = result.coef.ravel() - summary.at
    distance = abs(float(step @ summary.hessian @ step)) / _working_weight(result, summary.hessian, 0.25)
    variance = _variance(result)
    error = guarded + _PATH_MARGIN * math.sqrt(distance * max(summary.moved, 0.0) / variance)
    if guarded <= TOLERATED < error:
        warn(
            f"This point of an updated path may be {error:.2g} standard errors from a fresh fit: updates "
            "guard only the point that they choose. For the exact path, fit again with start=model."
        )
    return with_error(replace(result, state={**result.state, "guarded_error": np.array([guarded])}), error)


def _factor(result: Result) -> Factor:
    """Of the curvature of the objective, among the coefficients that are not held at zero."""
    assert result.quadratic is not None
    penalty, hessian, free = result.spec.penalty, result.quadratic.hessian, result.coef.ravel() != 0
    if isinstance(penalty, ElasticNet) and result.path is not None and result.deviations is not None:
        ridge = penalty.weights(result.deviations, penalty.factors_for(result.layout))[1]
        strength = result.path.values[result.path.chosen] * result.census.weight
        hessian = hessian + np.diag(strength * np.tile(ridge, len(result.coef)))
    return cholesky(hessian, free=free)


def _variance(result: Result) -> float:
    """What turns the inverse Hessian into a covariance."""
    if result.family.dispersed:
        dispersion = result.dispersion if result.spec.penalty is None else math.nan
        return max(dispersion if dispersion > 0 else result.deviance / result.n_observations, 1e-300)
    mean_weight = result.census.mean_weight
    return mean_weight if result.spec.weight_type == "sampling" else min(1.0, mean_weight)


def _working_weight(result: Result, hessian: Floats, information: float) -> float:
    """The rows' curvatures summed. `information` is their mean, for where no column is constant."""
    if result.family.grouped and result.totals is not None:
        return result.totals.n_strata / 2
    if ones := list(constant_columns(result.layout)):
        return max(float(block[np.ix_(ones, ones)].sum()) for block in _blocks(result, hessian))
    return result.census.weight * information


def _blocks(result: Result, hessian: Floats) -> Iterator[Floats]:
    size = result.layout.size
    return (hessian[k : k + size, k : k + size] for k in range(0, len(hessian), size))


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
        weight = _working_weight(self.result, self.hessian, self.problem.mean_information)
        return math.sqrt(3) / 2 * self.old.moved / math.sqrt(weight * self.variance)

    def by_level(self, old: Summary) -> Floats:
        """The rows of a rare level move together, and far: no average over all the rows shows that."""
        sums, weights, totals = (
            np.concatenate([self._cells(part) for part in parts])
            for parts in (
                old.pull.reshape(self.result.coef.shape),
                map(np.diag, _blocks(self.result, old.hessian)),
                map(np.diag, _blocks(self.result, self.hessian)),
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
        """The third-order term of the new rows along the old rows' mean move, scaled to the size of
        theirs."""
        moved, move = self.old.moved, cholesky(self.old.hessian).solve(self.old.pull)
        if not (length := float(move @ self.old.pull)) > 0 < moved:
            return None
        steps = np.outer([-1, 0, 1], move * math.sqrt(moved / length))
        behind, here, ahead = self.problem.new_gradients(self.old.at + steps)
        if not 0 < (squares := float(steps[2] @ (ahead - behind)) / 2) < math.inf:
            return None
        return self._in_errors((ahead + behind - 2 * here) / 2 * moved / squares)

    @property
    def has_moments(self) -> bool:
        """Whether the Hessian gives the mean and spread of the linear predictor, where those matter."""
        result = self.result
        return (
            result.design.intercept
            and len(result.coef) == 1
            and not (result.family.labelled and result.design.offset)
        )

    def by_moments(self, old: Sequence[Summary]) -> float:
        return self._in_errors(np.sum([self._if_normal(one) for one in old], axis=0))

    def _if_normal(self, old: Summary) -> Floats:
        """Half the sum of w k d^2 x, by Stein's lemma: for columns x and moves d that are normal under the
        working weights w, and with k, the third derivative over the second, a line in the predictor."""
        weight, sums = old.hessian[0, 0], old.hessian[0]
        with_eta = old.hessian @ old.at - sums * (sums @ old.at) / weight
        with_move = old.pull - sums * old.pull[0] / weight
        level, slope = self._skew(sums @ old.at / weight, math.sqrt(max(with_eta @ old.at / weight, 1e-12)))
        move, shared = old.pull[0] / weight, with_move @ old.at / weight
        mean = level * old.moved / weight + 2 * slope * move * shared
        return np.asarray(
            (mean * sums + slope * old.moved / weight * with_eta) / 2
            + (level * move + slope * shared) * with_move
        )

    def _skew(self, mean: float, deviation: float) -> tuple[float, float]:
        """The best line through k, over a normal linear predictor: its value at the mean, and its slope."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        family, eta = self.result.family, (mean + deviation * nodes)[:, None]
        below, above = (family.curvature(eta + step, family.mean(eta)[:, 0])[:, 0] for step in (-1e-3, 1e-3))
        shares = weights / weights.sum() * (above - below) / np.maximum(above + below, 1e-300) / 1e-3
        return float(shares.sum()), float(shares @ nodes) / deviation

    def _in_errors(self, missed: Floats) -> float:
        """The largest change in a coefficient that this error in the gradient makes."""
        result = replace(self.result, cov=self.variance * self.factor.inverse)
        variances = np.diag(result.cov_in_data_units())
        errors = np.abs(result.in_data_units(self.factor.solve(missed).reshape(result.coef.shape))).ravel()
        return float((errors[variances > 0] / np.sqrt(variances[variances > 0])).max(initial=0.0))
