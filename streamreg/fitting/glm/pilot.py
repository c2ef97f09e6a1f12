"""A rough fit to a few rows, so that the survey can also be the first pass of Newton's method.

The rows are consecutive, since rows from all over the data cost nearly a pass to read. Where they are too
few to be trusted, or unlike the rest, the fit starts from the survey's sample, and takes one more pass.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Scan
from streamreg.design.basis import translate
from streamreg.design.design import Design
from streamreg.errors import StreamregError
from streamreg.fitting.glm.points import aliasing, fit_sample, newton_for, point_at, point_of, request_at
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.separation import check_levels
from streamreg.fitting.survey import Rider, budgets, survey_kept
from streamreg.passes.runner import Runner
from streamreg.result import Spec
from streamreg.solvers.factor import cholesky
from streamreg.solvers.newton import Point

_ROWS = 120_000
_CELL_ROWS = 400  # The least for each level.
_STEPS = 3
# Changes in a linear predictor: what one coefficient's standard error may cause in any row, and a typical one
# over which a Newton step can be trusted.
_MOST_ERROR = 0.2
_NEAR = 0.4


def launch(spec: Spec, design: Design, scan: Scan, runner: Runner) -> Rider | None:
    """What the survey should take along."""
    sampled, kept = budgets(design)
    size = min(2 * sampled, _ROWS)
    if spec.family.grouped or (scan.n_rows or 0) <= kept or (glimpse := scan.glimpse(size)) is None:
        return None
    return runner.each(glimpse, partial(_fly, spec, design, size), "starting")[0]


def _fly(spec: Spec, design: Design, size: int, _: int, batches: Iterator[Batch]) -> Rider | None:
    try:
        found = survey_kept(spec, design, _enough(batches, size))
        if any(counts.min() < _CELL_ROWS for counts in found.census.counts):
            return None
        problem = Problem(spec, found, None, Runner.within_task())
        check_levels(problem, np.ones(problem.layout.size, bool))
        with np.errstate(all="ignore"):
            return _fit(problem)
    except StreamregError:  # These rows may lack a class or a level. If all do, the survey says so.
        return None


def _enough(batches: Iterator[Batch], n_rows: int) -> Iterator[Batch]:
    while n_rows > 0 and (batch := next(batches, None)) is not None:
        n_rows -= batch.n_rows
        yield batch


def _fit(problem: Problem) -> Rider | None:
    few = problem.thinned(8)
    first = point_at(few, few.on_sample, few.flat_start().ravel())
    flat = aliasing(few, first)
    newton = newton_for(problem, problem.on_sample, flat.kept)
    with few.roughly(flat), problem.roughly(flat):
        coef = fit_sample(few, first, flat.kept)
        for _ in range(_STEPS):
            point = newton.evaluate(coef)
            factor = cholesky(point.hessian, free=newton.free)
            step = -factor.solve(point.gradient)
            variances = np.diag(factor.inverse) * newton.variance(point)
            if (factor.kept != newton.free).any() or not newton.movement(variances**0.5) < _MOST_ERROR:
                return None
            coef = coef + step
            if _is_near(problem, point, step):
                request = problem.with_null(request_at(problem, coef), streamed=True)
                return Rider(problem.survey.reader, request)
    return None


def _is_near(problem: Problem, point: Point, step: Floats) -> bool:
    total = len(problem.scope.contrasts) * problem.mean_information * problem.weight
    return bool(step @ point.hessian @ step < _NEAR**2 * total)


def landed(problem: Problem, rider: Rider | None) -> Point | None:
    """The pilot's fit as all the rows measured it, in the problem's basis, if it is a good start."""
    found, reader = problem.survey.ridden, problem.survey.reader
    if rider is None or found is None or problem.rows.in_memory:
        return None
    layout, request = rider.reader.layout, rider.request
    if rider.reader.outcome != reader.outcome or layout.levels != reader.layout.levels:
        return None
    point, each = point_of(problem, request, found), np.eye(problem.shape[0])
    if not np.isfinite(point.loss + point.hessian.sum()):
        return None
    free = newton_for(problem, problem.on_all, np.ones(layout.size, bool)).free
    if not _is_near(problem, point, cholesky(point.hessian, free=free).solve(point.gradient)):
        return None
    if request.null is not None:
        problem.note_null(request.null, found)
    forth, back = (
        np.kron(each, translate(*pair).toarray())
        for pair in ((layout, reader.layout), (reader.layout, layout))
    )
    hessian = back.T @ point.hessian @ back
    information = hessian if point.information is point.hessian else back.T @ point.information @ back
    return replace(
        point,
        coef=forth @ point.coef,
        gradient=point.gradient @ back,
        hessian=hessian,
        information=information,
    )
