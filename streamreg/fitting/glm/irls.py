"""Maximum likelihood by Newton's method, which for these families is iteratively reweighted least squares."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.tile import Frame
from streamreg.errors import DataError
from streamreg.fitting.aliasing import keep_aliased_zero, whitening
from streamreg.fitting.glm.points import (
    aliasing,
    fit_sample,
    flat_point,
    gram_of,
    newton_for,
    point_at,
    slope_at,
)
from streamreg.fitting.glm.problem import Problem, is_sound, unfinished
from streamreg.fitting.glm.separation import check_levels, separated
from streamreg.result import Quadratic, Result
from streamreg.solvers.factor import Factor, cholesky
from streamreg.solvers.newton import FULL_PRECISION, Guide, Newton, Point, Solution
from streamreg.solvers.secant import approach

_ERROR_WORTH_WHITENING = 1e-7
_WORTH_A_HEAD_START = 1_000_000  # Rows times coefficients.
_DEAR_HESSIANS = 150  # Coefficients.
_THINNING = 10


def fit_irls(problem: Problem, start: Result | None, flown: Point | None = None) -> Result:
    """`flown` is a good start that the survey has already evaluated on all the rows."""
    check_levels(problem, np.ones(problem.layout.size, bool))
    if flown is not None:
        flat = aliasing(problem, flown)
        if is_sound(flat) if flown.rough else not _doubtful(problem, flown, flat):
            return _answer(problem, *_solve_from_pass(problem, flown, flat, gram_of(problem, flown)), None)
    (first, flat), change = flat_point(problem), None
    if _doubtful(problem, first, flat):
        mixing, change = whitening(problem.layout, problem.sample)
        problem.scope = replace(problem.scope, frame=Frame(problem.layout, mixing))
        problem.reach = np.where(np.diag(change) == 1, problem.reach, 4.0)
        first = point_at(problem, problem.on_sample, first.coef)
        flat = aliasing(problem, first, noisy=False)
    given = problem.carried(start)
    if given is not None:
        given = given - given[0] * (len(given) > 1)
        given = (given if change is None else np.linalg.solve(change, given.T).T).ravel()
    return _solved(problem, first, flat, given, change)


def solve_from(problem: Problem, coef: Floats) -> Result:
    """From flat coefficients that are known to be near the answer."""
    first = point_at(problem, problem.on_sample, coef)
    flat = aliasing(problem, first)
    first = replace(first, coef=_without_aliased(problem, coef, flat, gram_of(problem, first)))
    return _solved(problem, first, flat, None, None)


def _solved(
    problem: Problem, first: Point, flat: Factor, given: Floats | None, change: Floats | None
) -> Result:
    solve = _solve_in_memory if problem.rows.in_memory else _solve_streamed
    return _answer(problem, *solve(problem, first, flat, given), change)


def _answer(
    problem: Problem, solution: Solution, flat: Factor, gram: Floats, change: Floats | None
) -> Result:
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


def _doubtful(problem: Problem, point: Point, flat: Factor) -> bool:
    """Whether the numbers are so nearly collinear that the Hessian would lose the standard errors' digits."""
    if len(problem.layout.dense_columns) < 2:
        return False
    numbers = np.isin(np.arange(problem.layout.size), [0, *problem.layout.dense_columns])
    return (flat if numbers.all() else aliasing(problem, point, free=numbers)).error > _ERROR_WORTH_WHITENING


def _without_aliased(problem: Problem, coef: Floats, flat: Factor, gram: Floats) -> Floats:
    by_predictor = coef.reshape(problem.shape)
    return np.asarray(by_predictor - by_predictor[:, ~flat.kept] @ flat.nulls(gram).T).ravel()


def _solve_in_memory(
    problem: Problem, first: Point, flat: Factor, given: Floats | None
) -> tuple[Solution, Factor, Floats]:
    newton, gram = newton_for(problem, problem.on_all, flat.kept), gram_of(problem, first)
    near = (
        _head_start(problem, newton, first, flat)
        if given is None
        else _without_aliased(problem, given, flat, gram)
    )
    if near is not None:
        offered = newton.evaluate(near)
        first = offered if offered.loss < first.loss else first
    return newton.solve(first, problem.step_limit - 1), flat, gram


def _head_start(problem: Problem, newton: Newton, first: Point, flat: Factor) -> Floats | None:
    """By cheaper steps than Newton's on all the rows: without Hessians, or on fewer rows."""
    size = int(newton.free.sum())
    if problem.family.grouped or size * problem.sample.n < _WORTH_A_HEAD_START:
        return None
    if size >= _DEAR_HESSIANS:
        same = problem.family.canonical and problem.shape[0] == 1
        factor = flat if same else cholesky(first.hessian, free=newton.free)
        return approach(partial(slope_at, problem), first, factor, FULL_PRECISION**2 * newton.variance(first))
    few = problem.thinned(_THINNING)
    return fit_sample(few, point_at(few, few.on_sample, first.coef), flat.kept)


def _solve_streamed(
    problem: Problem, first: Point, flat: Factor, given: Floats | None
) -> tuple[Solution, Factor, Floats]:
    with problem.roughly(flat):
        coef, gram = fit_sample(problem, first, flat.kept, given), gram_of(problem, first)
        # A good start may be the answer, and so gets an exact Hessian.
        rough = None if coef is given else point_at(problem, problem.on_all, coef)
    point = rough or point_at(problem, problem.on_all, coef)
    for _ in range(4):  # A row outside the sample may lie so far out that its loss overflows.
        if (
            np.isfinite(point.loss)
            and np.isfinite(point.hessian).all()
            and point.loss <= _worst_start(problem, first)
        ):
            break
        point = point_at(problem, problem.on_all, first.coef + (point.coef - first.coef) / 8)
    return _solve_from_pass(problem, point, flat, gram)


def _solve_from_pass(
    problem: Problem, point: Point, flat: Factor, gram: Floats
) -> tuple[Solution, Factor, Floats]:
    if not flat.kept.all():  # What the sample cannot tell apart, all the rows may.
        whole = aliasing(problem, point, noisy=problem.scope.frame.mixing is None)
        if (whole.kept >= flat.kept).all():
            flat, gram = whole, gram_of(problem, point)
        point = replace(point, coef=_without_aliased(problem, point.coef, flat, gram))
    guide = _guide(problem, point)
    newton = replace(newton_for(problem, problem.on_all, flat.kept), guide=guide)
    return newton.solve(point, problem.step_limit - problem.runner.passes), flat, gram


def _guide(problem: Problem, point: Point) -> Guide:
    total = problem.mean_information * problem.weight
    # The sample is topped up with rare levels.
    levels = problem.layout.indicators & (not problem.family.grouped)
    largest = np.tile(problem.reach**2 * ~levels, problem.shape[0]) * total / problem.sample.n
    leverage = largest / np.maximum(np.diag(point.hessian) + 1e-300, largest)
    return Guide(
        partial(point_at, problem, problem.on_sample),
        lambda coef: slope_at(problem, coef)[1],
        leverage,
        total,
    )


def _worst_start(problem: Problem, first: Point) -> float:
    return first.loss + 10 * abs(first.loss - problem.totals.best_loss)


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
        coef = forth @ coef
        inverse = forth @ inverse @ forth.T
        gradient = gradient @ back
        hessian = back.T @ hessian @ back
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
