"""Maximum likelihood by Newton's method, which for these families is iteratively reweighted least squares."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.design.tile import Frame
from streamreg.errors import DataError
from streamreg.fitting.aliasing import keep_aliased_zero, rounding_noise, whitening
from streamreg.fitting.glm.problem import Problem, unfinished
from streamreg.fitting.glm.separation import check_levels, separated
from streamreg.options import IRLS
from streamreg.result import Quadratic, Result
from streamreg.solvers.factor import Factor, cholesky
from streamreg.solvers.newton import Guide, Newton, Point, Solution, improves, retreat
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted

PASSES = 50
STEPS_IN_MEMORY = 200

_SAMPLE_STEPS = 60
_SAMPLE_RIDGE = 1e-4  # Keeps the sample's fit finite where the sample alone is separated.
_ERROR_WORTH_WHITENING = 1e-7

Run = Callable[[Request], Derivatives]


def fit_irls(problem: Problem, start: Result | None) -> Result:
    check_levels(problem, np.ones(problem.layout.size, bool))
    first = point_at(problem, problem.on_sample, problem.flat_start().ravel())
    flat, change = _aliasing(problem, first), None
    if _doubtful(problem, first, flat):
        mixing, change = whitening(problem.layout, problem.sample)
        problem.scope = replace(problem.scope, frame=Frame(problem.layout, mixing))
        problem.reach = np.where(np.diag(change) == 1, problem.reach, 4.0)
        first = point_at(problem, problem.on_sample, first.coef)
        flat = _aliasing(problem, first, noisy=False)
    given = problem.carried(start)
    if given is not None:
        given = given - given[0] * (len(given) > 1)
        given = (given if change is None else np.linalg.solve(change, given.T).T).ravel()
    return _solved(problem, first, flat, given, change)


def solve_from(problem: Problem, coef: Floats) -> Result:
    """From flat coefficients that are known to be near the answer."""
    first = point_at(problem, problem.on_sample, coef)
    flat = _aliasing(problem, first)
    first = replace(first, coef=_without_aliased(problem, coef, flat, _gram(problem, first)))
    return _solved(problem, first, flat, None, None)


def _solved(
    problem: Problem, first: Point, flat: Factor, given: Floats | None, change: Floats | None
) -> Result:
    solution, flat, gram = (_solve_in_memory if problem.rows.in_memory else _solve_streamed)(
        problem, first, flat, given
    )
    result = _result(problem, solution, flat, gram, change)
    if solution.status == "separated":
        direction = solution.direction.reshape(problem.shape)
        raise separated(problem, direction if change is None else direction @ change.T, result)
    if solution.status == "unfinished":
        raise unfinished(result)
    if problem.family.grouped and not problem.totals.n_strata:
        raise DataError(
            f"No stratum of {problem.spec.strata!r} has both a case and a control. Check that column."
        )
    return result


def point_at(problem: Problem, run: Run, coef: Floats) -> Point:
    family, observed = problem.family, Wanted(0)
    expected = Wanted(0, expected=not family.canonical)
    wanted = tuple({observed, expected})
    found = run(Request(problem.scope, coef.reshape(1, *problem.shape), wanted, pearson=family.dispersed))
    matrices = {one: found.curvature[one, ALL].matrix() for one in wanted}
    dispersion = found.others["pearson"] / problem.n_observations if family.dispersed else 1.0
    return Point(
        coef,
        float(found.loss[ALL][0]),
        found.gradient[ALL].ravel(),
        matrices[observed],
        matrices[expected],
        dispersion,
        problem.scope.rough,
    )


def _gradient_at(problem: Problem, coef: Floats) -> Floats:
    return problem.on_sample(Request(problem.scope, coef.reshape(1, *problem.shape))).gradient[ALL].ravel()


def variance_unit(problem: Problem) -> float:
    """Tiny weights make standard errors huge, which is no reason to stop early."""
    return 1.0 if problem.family.dispersed else min(1.0, problem.weight / problem.survey.census.n_rows)


def _newton(problem: Problem, run: Run, kept: Bools) -> Newton:
    predictors = problem.shape[0]
    free = np.tile(kept, predictors)
    free[: len(kept) * (predictors > 1)] = False  # The baseline class.
    assert isinstance(problem.spec.solver, IRLS)
    evaluate = partial(point_at, problem, run)
    return Newton(
        evaluate, free, np.tile(problem.reach, predictors), variance_unit(problem), problem.spec.solver.tol
    )


def _gram(problem: Problem, point: Point) -> Floats:
    size = problem.layout.size
    return point.information[-size:, -size:]


def _aliasing(problem: Problem, point: Point, noisy: bool = True, free: Bools | None = None) -> Factor:
    gram = _gram(problem, point)
    weight = gram[0, 0] if problem.layout.design.intercept else problem.weight / 4 * problem.family.grouped
    return cholesky(gram, rounding_noise(problem.layout, weight * noisy), free)


def _doubtful(problem: Problem, point: Point, flat: Factor) -> bool:
    """Whether the numbers are so nearly collinear that the Hessian would lose the standard errors' digits."""
    if len(problem.layout.dense_columns) < 2:
        return False
    numbers = np.isin(np.arange(problem.layout.size), [0, *problem.layout.dense_columns])
    return (flat if numbers.all() else _aliasing(problem, point, free=numbers)).error > _ERROR_WORTH_WHITENING


def _without_aliased(problem: Problem, coef: Floats, flat: Factor, gram: Floats) -> Floats:
    by_predictor = coef.reshape(problem.shape)
    return np.asarray(by_predictor - by_predictor[:, ~flat.kept] @ flat.nulls(gram).T).ravel()


def step_limit(problem: Problem) -> int:
    assert isinstance(problem.spec.solver, IRLS)
    return problem.spec.solver.max_passes or (STEPS_IN_MEMORY if problem.rows.in_memory else PASSES)


def _solve_in_memory(
    problem: Problem, first: Point, flat: Factor, given: Floats | None
) -> tuple[Solution, Factor, Floats]:
    newton, gram = _newton(problem, problem.on_all, flat.kept), _gram(problem, first)
    if given is not None:
        offered = newton.evaluate(_without_aliased(problem, given, flat, gram))
        first = offered if offered.loss < first.loss else first
    return newton.solve(first, step_limit(problem) - 1), flat, gram


def _solve_streamed(
    problem: Problem, first: Point, flat: Factor, given: Floats | None
) -> tuple[Solution, Factor, Floats]:
    with problem.roughly(flat):
        coef, gram = _fit_sample(problem, first, flat.kept, given), _gram(problem, first)
        rough = (
            None if coef is given else point_at(problem, problem.on_all, coef)
        )  # A good start may be the answer.
    point = rough or point_at(problem, problem.on_all, coef)
    for _ in range(4):  # A row outside the sample may lie so far out that its loss overflows.
        if (
            np.isfinite(point.loss)
            and np.isfinite(point.hessian).all()
            and point.loss <= _worst_start(problem, first)
        ):
            break
        point = point_at(problem, problem.on_all, first.coef + (point.coef - first.coef) / 8)
    if not flat.kept.all():  # What the sample cannot tell apart, all the rows may.
        whole = _aliasing(problem, point, noisy=problem.scope.frame.mixing is None)
        if (whole.kept >= flat.kept).all():
            flat, gram = whole, _gram(problem, point)
        point = replace(point, coef=_without_aliased(problem, point.coef, flat, gram))
    guide = _guide(problem, point)
    newton = replace(_newton(problem, problem.on_all, flat.kept), guide=guide)
    return newton.solve(point, step_limit(problem) - problem.runner.passes), flat, gram


def _guide(problem: Problem, point: Point) -> Guide:
    total, layout = problem.mean_information * problem.weight, problem.layout
    levels = np.zeros(layout.size, bool)  # The sample is topped up with rare ones.
    for term, span in zip(layout.design.slots, layout.slot_spans):
        levels[span] = not term.numbers and not problem.family.grouped
    largest = np.tile(problem.reach**2 * ~levels, problem.shape[0]) * total / problem.sample.n
    leverage = largest / np.maximum(np.diag(point.hessian) + 1e-300, largest)
    return Guide(
        partial(point_at, problem, problem.on_sample), partial(_gradient_at, problem), leverage, total
    )


def _worst_start(problem: Problem, first: Point) -> float:
    return first.loss + 10 * abs(first.loss - problem.totals.best_loss)


def _fit_sample(problem: Problem, point: Point, kept: Bools, given: Floats | None) -> Floats:
    """Roughly: the sample's own error is far larger than what the last steps would mend."""
    newton, origin = _newton(problem, problem.on_sample, kept), point.coef
    ridge = _SAMPLE_RIDGE * newton.unit * min(point.dispersion, 1.0) * newton.reach**2
    noise = (
        newton.free.sum() * problem.survey.census.n_rows / problem.sample.n
    )  # The loss that sampling explains.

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


def _result(
    problem: Problem, solution: Solution, flat: Factor, gram: Floats, change: Floats | None
) -> Result:
    point, each = solution.point, np.eye(problem.shape[0])
    result = replace(
        problem.result(point.coef, point.loss, solution.status == "converged"), aliased=~flat.kept
    )
    dispersion = 1.0
    if problem.family.dispersed:
        dispersion = (
            point.dispersion * problem.n_observations / result.df_resid if result.df_resid > 0 else np.nan
        )
    coef, inverse, gradient, hessian = point.coef, solution.factor.inverse, point.gradient, point.hessian
    if change is not None:
        forth, back = np.kron(each, change), np.kron(each, np.linalg.inv(change))
        coef, inverse, gradient, hessian = (
            forth @ coef,
            forth @ inverse @ forth.T,
            gradient @ back,
            back.T @ hessian @ back,
        )
    elif (mover := keep_aliased_zero(problem.layout, flat, gram)) is not None:
        mover = np.asarray(np.kron(each, mover), np.float64)
        coef, inverse = mover @ coef, mover @ inverse @ mover.T
    expected = None if problem.family.canonical or change is not None else point.information
    quadratic = Quadratic(coef, point.loss, gradient, hessian, expected)
    return replace(
        result,
        coef=coef.reshape(problem.shape),
        cov=dispersion * inverse,
        dispersion=dispersion,
        quadratic=quadratic,
    )
