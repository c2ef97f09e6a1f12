"""Newton's method for a convex loss, with step halving and with convergence measured in standard errors.

Evaluating the loss may cost a pass over the data. A `guide`, the same loss on a sample, then supplies the
terms beyond the quadratic: the step s solves g + H s + [gs(b + s) - gs(b) - Hs s] = 0. The last step is taken
without being evaluated. The guide affects only the speed: g and H are those of all the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.solvers.factor import Factor, cholesky

# Newton decrements, in standard errors.
FULL_PRECISION = 1e-7
_FLAT = 1e-4
# Changes in a linear predictor.
_MOVING = 3e-3
_STILL = 1e-11
_LEAP = 10.0
# The share of its own size by which the guide's correction may be wrong.
_GUIDE_ERROR = 0.1


@dataclass(frozen=True)
class Point:
    """The loss and its derivatives at `coef`."""

    coef: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    information: Floats  # The expected Hessian, from which standard errors come.
    dispersion: float = 1.0
    rough: bool = False  # The Hessians are good for a step, but not for standard errors.


@dataclass(frozen=True)
class Guide:
    point: Callable[[Floats], Point]
    gradient: Callable[[Floats], Floats]
    leverage: Floats  # The most of a coefficient's curvature that one row of the sample can stand for.
    total_curvature: float  # About that of an intercept.


@dataclass(frozen=True)
class Solution:
    status: Literal["converged", "separated", "unfinished"]
    point: Point
    factor: Factor  # Of the information.
    direction: Floats  # The last step that moved the fit.


@dataclass(frozen=True)
class Newton:
    evaluate: Callable[[Floats], Point]
    free: Bools
    reach: Floats  # How much a unit of each coefficient can move a linear predictor.
    unit: float = 1.0  # What the variances are multiplied by, besides the dispersion.
    tol: float = 1e-4
    guide: Guide | None = None

    def solve(self, point: Point, evaluations: int) -> Solution:
        """From an evaluated point, with at most so many more evaluations."""
        direction, previous, drifting = np.zeros_like(point.coef), np.inf, 0
        while True:
            factor, whole = self._factor(point.hessian)
            step = -factor.solve(point.gradient)
            decrement = np.sqrt(max(-float(step @ point.gradient), 0.0) / self.variance(point))
            movement = self.movement(step)
            direction = step if movement > _MOVING else direction
            # Under separation the loss flattens out, while the steps stay long.
            drifting = drifting + 1 if movement > _MOVING and decrement < _FLAT else 0
            if drifting >= 3 and decrement < _FLAT / 10:
                return Solution("separated", point, factor, direction)
            stalled = previous / 2 < decrement < self.tol
            if not point.rough and (
                movement < _STILL
                or (movement < _MOVING and (decrement < min(FULL_PRECISION, self.tol) or stalled))
            ):
                answer = self._ahead(point, step)
                factor = factor if point.information is point.hessian else self._factor(point.information)[0]
                return Solution("converged" if whole else "separated", answer, factor, direction)
            if self.guide is not None and whole:
                step, solution = self._guided(self.guide, point, factor, step, min(decrement / previous, 1.0))
                if solution is not None:
                    return solution
            trial, evaluations = self._search(point, step, evaluations)
            if trial is None:  # A Hessian turns singular where some rows are predicted perfectly.
                return Solution("unfinished" if whole else "separated", point, factor, direction)
            point, previous = trial, decrement

    def movement(self, step: Floats) -> float:
        return float((np.abs(step) * self.reach).max(initial=0.0))

    def variance(self, point: Point) -> float:
        return self.unit * (max(point.dispersion, 1e-300) if np.isfinite(point.dispersion) else 1.0)

    def _factor(self, hessian: Floats) -> tuple[Factor, bool]:
        """Damped, if rounding has left the matrix singular; and whether it is not."""
        factor = cholesky(hessian, free=self.free)
        if (factor.kept == self.free).all():
            return factor, True
        diagonal = np.diag(hessian) / self.reach**2
        damping = (1e-11 * diagonal + 1e-30 * diagonal.max() + 1e-200) * self.reach**2
        return cholesky(hessian + np.diag(damping), free=self.free), False

    def _search(self, point: Point, step: Floats, evaluations: int) -> tuple[Point | None, int]:
        while evaluations > 0:
            trial, evaluations = self.evaluate(point.coef + step), evaluations - 1
            if improves(point.loss, trial.loss, trial.gradient @ step) and np.isfinite(trial.hessian).all():
                return trial, evaluations
            step = step * retreat(self.movement(step), self.movement(point.coef))
        return None, 0

    @staticmethod
    def _ahead(point: Point, step: Floats) -> Point:
        bent = point.hessian @ step
        loss = point.loss + step @ (point.gradient + bent / 2)
        return replace(point, coef=point.coef + step, loss=float(loss), gradient=point.gradient + bent)

    def _guided(
        self, guide: Guide, point: Point, factor: Factor, plain: Floats, contraction: float
    ) -> tuple[Floats, Solution | None]:
        """The corrected step; and the answer, if what is left after that step is within the tolerance."""
        errors = np.sqrt(np.diag(factor.inverse) * self.variance(point)) + ~self.free
        here, step, last = guide.point(point.coef), plain, np.inf
        for _ in range(4):
            remainder = guide.gradient(point.coef + step) - here.gradient - here.hessian @ step
            better = plain - factor.solve(remainder)
            change = float(np.abs((better - step) / errors).max())
            if not change < min(last, np.abs(plain / errors).max()):  # The sample is no help this far away.
                return plain, None
            step, last = better, change
            if change < max(0.2 * _GUIDE_ERROR * np.abs((step - plain) / errors).max(), 0.1 * self.tol, 1e-3):
                break
        # Terms that the sample represents badly get no credit for its correction.
        mismatch = np.abs(np.diag(here.hessian) / (np.diag(point.hessian) + ~self.free) - 1) * self.free
        doubt = np.clip(np.maximum(mismatch, 2 * np.sqrt(guide.leverage)), _GUIDE_ERROR, 1.0)
        size, moves = np.abs(step) / errors, np.abs(step) * self.reach
        left = size * np.maximum(doubt * moves / 2, contraction**1.7)
        if max(left.max(), (3 * doubt * np.abs(step - plain) / errors).max()) > self.tol:
            return step, None
        return step, None if point.rough else self._conclude(guide, point, factor, here, step, doubt)

    def _conclude(
        self, guide: Guide, point: Point, factor: Factor, here: Point, step: Floats, doubt: Floats
    ) -> Solution | None:
        """The answer after a last step, if the guide can carry the standard errors there well enough."""
        there = guide.point(point.coef + step)
        information = point.information + (there.information - here.information)
        corrected, whole = self._factor(information)
        before = factor if point.information is point.hessian else self._factor(point.information)[0]
        drift = np.abs(np.diag(corrected.inverse) / (np.diag(before.inverse) + ~self.free) - 1) / 2
        # The sample may lack the rows that lie furthest out, whose weights and residuals move the most.
        typical = np.sqrt(max(float(step @ point.hessian @ step), 0.0) / guide.total_curvature)
        unseen = np.where(doubt > 0.5, 1.0, guide.leverage) * (np.abs(step) * self.reach + typical) / 2
        ratio = here.dispersion / point.dispersion if point.dispersion > 0 else 1.0
        unseen += typical * (ratio != 1) * max(5 * abs(ratio - 1), _GUIDE_ERROR)
        if not whole or not ((1.5 * doubt * drift + unseen) * self.free).max() <= self.tol:
            return None
        dispersion = point.dispersion * (there.dispersion / here.dispersion if here.dispersion > 0 else 1.0)
        answer = replace(self._ahead(point, step), information=information, dispersion=dispersion)
        return Solution("converged", answer, corrected, step)


def retreat(movement: float, distance: float) -> float:
    """The share of a refused step to try next. A fit at a great `distance` from zero may come back faster."""
    return min(0.5, max(_LEAP, distance / 2) / max(movement, 1e-300))


def improves(before: Floats | float, after: Floats | float, slope_after: Floats | float) -> Bools:
    """Up to rounding, which may be large in the loss: one still falling after a step has fallen."""
    finite = np.isfinite(after) & np.isfinite(slope_after)
    return np.asarray(finite & (after <= before + np.where(slope_after <= 0, 1e-6, 1e-12) * np.abs(before)))
