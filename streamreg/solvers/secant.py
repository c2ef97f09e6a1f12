"""Steps that need only gradients: limited-memory BFGS (Nocedal, 1980), begun from one true Hessian."""

from collections.abc import Callable

import numpy as np

from streamreg.arrays import Floats
from streamreg.solvers.factor import Factor
from streamreg.solvers.newton import Point, improves

_STEPS = 40


def approach(
    evaluate: Callable[[Floats], tuple[float, Floats]], point: Point, factor: Factor, least_gain: float
) -> Floats | None:
    """Where a step would gain less than `least_gain`, or None if that is not soon reached.

    `evaluate` gives the loss and its gradient, and `factor` is of the Hessian at `point`.
    """
    coef, loss, gradient = point.coef, point.loss, point.gradient
    pairs: list[tuple[Floats, Floats]] = []  # Steps, and the changes in the gradient.
    step = -factor.solve(gradient)
    for _ in range(_STEPS):
        if -step @ gradient < least_gain:
            return coef + step
        new_loss, new_gradient = evaluate(coef + step)
        if not improves(loss, new_loss, new_gradient @ step):
            step = step / 4
            continue
        if step @ (new_gradient - gradient) > 0:
            pairs.append((step, new_gradient - gradient))
        coef, loss, gradient = coef + step, new_loss, new_gradient
        step = -_solved(factor, pairs, gradient)
    return None


def _solved(factor: Factor, pairs: list[tuple[Floats, Floats]], right: Floats) -> Floats:
    """The two-loop recursion. The factor is scaled to the curvature along the last step."""
    shares = []
    for step, change in reversed(pairs):
        shares.append(step @ right / (step @ change))
        right = right - shares[-1] * change
    solution = factor.solve(right)
    for step, change in pairs[-1:]:
        solution *= step @ change / (change @ factor.solve(change))
    for (step, change), share in zip(pairs, reversed(shares)):
        solution += (share - change @ solution / (step @ change)) * step
    return np.asarray(solution)
