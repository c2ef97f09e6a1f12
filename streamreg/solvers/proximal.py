"""Proximal Newton along a path of alphas. Losses and their derivatives are per unit weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.solvers.descent import Standardised
from streamreg.solvers.factor import cholesky
from streamreg.solvers.newton import improves, retreat

_FLAT = 1e-5  # Standard errors.
_RUNNING = 0.3  # A change in a linear predictor.


@dataclass(frozen=True)
class Objective:
    """What is added to the loss, and the units in which steps are judged."""

    l1: Floats
    l2: Floats
    movable: Bools
    deviations: Floats
    reach: Floats  # How much a unit of each coefficient can move a linear predictor.
    resolution: float  # step' H step, for a step of one standard error.
    classes: int = 1
    sway: Floats | float = (
        0.0  # How much a unit of each coefficient can change its own curvature, as a share.
    )

    def penalty(self, coef: Floats, alpha: float) -> float:
        return alpha * float(self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def movement(self, step: Floats) -> float:
        """About how far a step moves the linear predictors."""
        spread = step * self.deviations
        return max(float(spread @ spread) ** 0.5, float((np.abs(step) * self.reach).max()) / 4)


@dataclass(frozen=True)
class Local:
    """A quadratic model of the loss. Its Hessian may cover only some of the coefficients."""

    coef: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    covered: Ints | slice


@dataclass(frozen=True)
class Step:
    """Where a step s from a quadratic model's point leads."""

    coef: Floats
    image: Floats  # H s
    bend: float  # s' H s
    loss: float


class Minimiser:
    """Solves any number of problems that share a Hessian."""

    def __init__(self, hessian: Floats, objective: Objective, covered: Ints | slice) -> None:
        self.movable = objective.movable
        self._standardised = Standardised.of(hessian, objective.movable[covered], objective.classes)

    def solve(
        self, local: Local, objective: Objective, alpha: float, precision: float, warm: Step | None = None
    ) -> Step:
        """To the minimum of the model and the penalty, within `precision` standard errors."""
        part, coef, image = local.covered, local.coef.copy(), np.zeros_like(local.coef)
        start, slope = coef[part], local.gradient[part]
        if warm is not None:
            start, slope = warm.coef[part], slope + warm.image[part]
        l1, l2, tol = objective.l1[part], objective.l2[part], precision * objective.resolution**0.5
        (coef[part],), slope = self._standardised.solve(start, slope, l1, l2, np.array([alpha]), tol)
        image[part] = (slope - local.gradient[part]) * (self._standardised.lengths > 0)
        bend = max(float((coef - local.coef) @ image), 0.0)
        return Step(coef, image, bend, local.loss + float((coef - local.coef) @ local.gradient) + bend / 2)


@dataclass(frozen=True)
class Followed:
    """The fits for as many alphas as were reached."""

    coef: Floats
    loss: Floats
    last: Local
    escape: Floats | None  # Where the last fit would go on improving for ever, if it would.


def follow(
    evaluate: Callable[[Floats, Bools], Local],
    start: Floats,
    objective: Objective,
    alphas: Floats,
    radius: float,
    steps: int,
    floor: float = -np.inf,
) -> Followed:
    """Each quadratic model serves every alpha whose answer lies within `radius` of it, which leaves an error
    of about the square of that. The path ends at an alpha that takes over `steps`, or a loss below `floor`.

    `evaluate` is told which coefficients its Hessian must cover: those that are, or may soon be, non-zero.
    """
    local = evaluate(start, objective.movable & ((start != 0) | (objective.l1 * alphas[0] == 0)))
    minimiser = Minimiser(local.hessian, objective, local.covered)
    path, losses, escape, last = list[Floats](), list[float](), None, None
    precision = min(max(1e-3 * radius, 10 * radius**2), 0.3)
    for alpha in alphas.tolist():
        escape, flat = None, 0
        for attempt in range(steps + 1):
            last = minimiser.solve(local, objective, alpha, precision, None if attempt else last)
            coef = last.coef
            step, pulled = coef - local.coef, np.abs(local.gradient) - 0.95 * alpha * objective.l1
            pulled[local.covered] = -1.0
            complete = not (objective.movable & (pulled > 0)).any()
            if complete and objective.movement(step) <= radius:
                break
            bend = last.bend + alpha * objective.l2 @ step**2
            flat = flat + 1 if complete and bend < _FLAT**2 * objective.resolution else 0
            if flat == 3:
                escape = step if objective.movement(step) > 1e-3 else None
                break
            wanted = objective.movable & (
                (coef != 0) | (np.abs(local.gradient) >= 0.8 * alpha * objective.l1)
            )
            trial = None if attempt == steps else _search(evaluate, local, objective, alpha, step, wanted)
            if trial is None:
                return Followed(np.array(path).reshape(-1, len(start)), np.array(losses), local, None)
            local, minimiser = trial, Minimiser(trial.hessian, objective, trial.covered)
        assert last is not None
        path.append(coef)
        losses.append(last.loss)
        if losses[-1] < floor:
            break
    return Followed(np.array(path), np.array(losses), local, escape)


def escape_from(local: Local, objective: Objective, alpha: float) -> Floats | None:
    """At a fit that has settled: Newton's step in the unpenalised terms, if it is still long.

    Under separation their gradient falls below any tolerance, but so does their curvature.
    """
    free = objective.movable & (alpha * (objective.l1 + objective.l2) == 0)
    step = -cholesky(local.hessian, free=free).solve(local.gradient)
    return step if (np.abs(step) * objective.reach).max(initial=0.0) > _RUNNING else None


def _search(
    evaluate: Callable[[Floats, Bools], Local],
    local: Local,
    objective: Objective,
    alpha: float,
    step: Floats,
    wanted: Bools,
) -> Local | None:
    for _ in range(30):
        trial = evaluate(local.coef + step, wanted | (local.coef != 0))
        if lowers(local, trial, objective, alpha) and np.isfinite(trial.hessian).all():
            return trial
        step = shortened(step, local.coef, objective)
    return None


def lowers(before: Local, after: Local, objective: Objective, alpha: float) -> bool:
    step = after.coef - before.coef
    signs = np.where(after.coef != 0, np.sign(after.coef), -np.sign(step))
    with np.errstate(invalid="ignore", over="ignore"):
        slope = float(step @ (after.gradient + alpha * (objective.l1 * signs + objective.l2 * after.coef)))
    totals = [local.loss + objective.penalty(local.coef, alpha) for local in (before, after)]
    return bool(improves(totals[0], totals[1], slope))


def gain(local: Local, coef: Floats, objective: Objective, alpha: float) -> float:
    """What a step would take off the objective without curvature. It shows a long step on a flat Hessian."""
    penalties = objective.penalty(local.coef, alpha) - objective.penalty(coef, alpha)
    return penalties - float(local.gradient @ (coef - local.coef))


def shortened(step: Floats, origin: Floats, objective: Objective) -> Floats:
    return step * retreat(objective.movement(step), objective.movement(origin))
