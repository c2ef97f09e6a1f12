"""A rough fit to a few rows, so that the survey can also be the first pass of Newton's method.

Where they are too few to be trusted, or unlike the rest, the fit starts from the survey's sample instead.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Scan
from streamreg.design.basis import translate
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.fitting.glm.points import fit_sample, flat_point, newton_for, point_of, request_at
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.separation import check_levels
from streamreg.fitting.survey import Survey, budgets, piloted
from streamreg.passes.rows import Reader, lookups_for
from streamreg.passes.runner import Runner
from streamreg.result import Spec
from streamreg.solvers.factor import cholesky
from streamreg.solvers.newton import Point
from streamreg.stats.derivatives import Derivatives, Request

_ROWS = 120_000
_CELL_ROWS = 400  # The least for each level.
_STEPS = 3
# Changes in a linear predictor: what one coefficient's standard error may cause in any row, and a typical one
# over which a Newton step can be trusted.
_MOST_ERROR = 0.2
_NEAR = 0.4


@dataclass
class Pilot:
    """The request for the first pass and, within the survey, the answer so far."""

    reader: Reader
    request: Request
    found: Derivatives = field(default_factory=Derivatives)

    @property
    def bytes(self) -> int:
        return self.request.bytes

    def start(self) -> "Pilot":
        return replace(self)

    def add(self, block: Block, census: Census) -> bool:
        if (known := self.reader.recoded_if_known(block, lookups_for(census, self.reader.layout))) is None:
            return False
        self.found = self.found.merge(self.request.reduce(iter([known])))
        return True

    def merge(self, other: "Pilot", cells: object, sizes: object) -> "Pilot":
        return replace(self, found=self.found.merge(other.found))


def launch(spec: Spec, design: Design, scan: Scan, runner: Runner) -> Pilot | None:
    if spec.family.grouped:
        return None
    return piloted(partial(_fit, spec), spec, design, scan, runner, min(2 * budgets(design)[0], _ROWS))


def _fit(spec: Spec, found: Survey) -> Pilot | None:
    if any(counts.min() < _CELL_ROWS for counts in found.census.counts):
        return None
    problem = Problem(spec, found, None, Runner.within_task())
    check_levels(problem, np.ones(problem.layout.size, bool))
    few = problem.thinned(8)
    first, flat = flat_point(few)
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
                return Pilot(problem.survey.reader, request)
    return None


def _is_near(problem: Problem, point: Point, step: Floats) -> bool:
    total = len(problem.scope.contrasts) * problem.mean_information * problem.weight
    return bool(step @ point.hessian @ step < _NEAR**2 * total)


def landed(problem: Problem) -> Point | None:
    """The pilot's fit as all the rows measured it, in the problem's basis, if it is a good start."""
    pilot, reader = problem.survey.ride, problem.survey.reader
    if pilot is None or pilot.reader.layout.levels != reader.layout.levels:
        return None
    layout, request, found = pilot.reader.layout, pilot.request, pilot.found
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
