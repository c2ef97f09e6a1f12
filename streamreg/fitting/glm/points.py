"""Evaluating an unpenalised model, on the sample or on all the rows, and fitting the sample."""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.fitting.aliasing import rounding_noise
from streamreg.fitting.glm.problem import Problem, is_sound
from streamreg.options import IRLS
from streamreg.solvers.factor import Factor, cholesky
from streamreg.solvers.newton import Newton, Point, improves, retreat
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted

_SAMPLE_STEPS = 60
_SAMPLE_RIDGE = 1e-4  # Keeps the sample's fit finite where the sample alone is separated.

Run = Callable[[Request], Derivatives]


def request_at(problem: Problem, coef: Floats) -> Request:
    family = problem.family
    wanted = tuple(dict.fromkeys([Wanted(0), Wanted(0, expected=not family.canonical)]))
    return Request(problem.scope, coef.reshape(1, *problem.shape), wanted, pearson=family.dispersed)


def point_of(problem: Problem, request: Request, found: Derivatives) -> Point:
    matrices = [found.curvature[wanted, ALL].matrix() for wanted in request.hessians]
    return Point(
        request.coef.ravel(),
        float(found.loss[ALL][0]),
        found.gradient[ALL].ravel(),
        matrices[0],
        matrices[-1],
        found.others["pearson"] / problem.n_observations if request.pearson else 1.0,
        request.scope.rough,
    )


def point_at(problem: Problem, run: Run, coef: Floats) -> Point:
    request = request_at(problem, coef)
    return point_of(problem, request, run(request))


def slope_at(problem: Problem, coef: Floats) -> tuple[float, Floats]:
    """The loss on the sample, and its gradient."""
    found = problem.on_sample(Request(problem.scope, coef.reshape(1, *problem.shape)))
    return float(found.loss[ALL][0]), found.gradient[ALL].ravel()


def newton_for(problem: Problem, run: Run, kept: Bools) -> Newton:
    predictors = problem.shape[0]
    free = np.tile(kept, predictors)
    free[: len(kept) * (predictors > 1)] = False  # The baseline class.
    assert isinstance(problem.spec.solver, IRLS)
    evaluate, reach = partial(point_at, problem, run), np.tile(problem.reach, predictors)
    return Newton(evaluate, free, reach, problem.variance_unit, problem.spec.solver.tol)


def gram_of(problem: Problem, point: Point) -> Floats:
    size = problem.layout.size
    return point.information[-size:, -size:]


def aliasing(problem: Problem, point: Point, noisy: bool = True, free: Bools | None = None) -> Factor:
    gram = gram_of(problem, point)
    weight = gram[0, 0] if problem.layout.design.intercept else problem.weight / 4 * problem.family.grouped
    return cholesky(gram, rounding_noise(problem.layout, weight * noisy), free)


def flat_point(problem: Problem) -> tuple[Point, Factor]:
    """The model without terms on the sample, and which terms are aliased there."""
    coef = problem.flat_start().ravel()
    with problem.roughly():
        point = point_at(problem, problem.on_sample, coef)
    if is_sound(flat := aliasing(problem, point)) or not point.rough:
        return point, flat
    point = point_at(problem, problem.on_sample, coef)
    return point, aliasing(problem, point)


def fit_sample(problem: Problem, point: Point, kept: Bools, given: Floats | None = None) -> Floats:
    """Roughly: the sample's own error is far larger than what the last steps would mend."""
    newton, origin = newton_for(problem, problem.on_sample, kept), point.coef
    ridge = _SAMPLE_RIDGE * newton.unit * min(point.dispersion, 1.0) * newton.reach**2
    # The loss that sampling explains.
    noise = newton.free.sum() * problem.survey.census.n_rows / problem.sample.n

    def penalised(point: Point) -> float:
        return float(point.loss + ridge @ (point.coef - origin) ** 2 / 2)

    step = np.zeros_like(origin)
    for number in range(_SAMPLE_STEPS):
        if number:
            trial = newton.evaluate(point.coef + step)
            if not improves(penalised(point), penalised(trial), 1.0):
                step *= retreat(newton.movement(step), newton.movement(point.coef))
                continue
            point = trial
        gradient = point.gradient + ridge * (point.coef - origin)
        step = -cholesky(point.hessian + np.diag(ridge), free=newton.free).solve(gradient)
        gain = -step @ gradient / (newton.unit * point.dispersion or 1.0)
        if gain < 1e-6 or (gain < noise and newton.movement(step) < 0.25):
            break
    else:
        step[:] = 0.0
    if given is not None and newton.evaluate(given).loss - point.loss < noise * point.dispersion:
        return given
    return point.coef + step
