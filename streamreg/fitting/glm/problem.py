"""A surveyed data set, ready for an iterative fit: its rows, its sample and its null model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.basis import NotSpanned, constant_columns, translate
from streamreg.design.layout import too_wide
from streamreg.design.tile import Frame
from streamreg.errors import ConvergenceError, LimitError
from streamreg.fitting.survey import Survey
from streamreg.options import IRLS
from streamreg.passes.rows import KeptRows, Rows
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec
from streamreg.solvers.factor import Factor
from streamreg.stats.curvature import Scope
from streamreg.stats.derivatives import Derivatives, Request
from streamreg.stats.null import best_intercept, mean_offset

_PASSES = 50
_STEPS_IN_MEMORY = 200
_NULL_STEPS = 200
_ROUGH_FROM = 32  # Numbers.
_ROUGH_RANGE = 1e9
_ROUGH_ERROR = 1e-11  # In double precision: a variance inflation of ten thousand.


class Problem:
    def __init__(self, spec: Spec, survey: Survey, rows: Rows | None, runner: Runner) -> None:
        """`rows` is None where the survey's sample is all of them."""
        self.spec, self.survey, self.runner = spec, survey, runner
        self.family, self.layout, self.totals = spec.family, survey.reader.layout, survey.totals
        self.sample = KeptRows(survey.blocks, runner, self.family.grouped)
        self.rows = self.sample if rows is None else rows
        self.shape = self.family.predictors(survey.reader.outcome), self.layout.size
        self.scope = Scope(Frame(self.layout), self.family, self.shape[0])
        self._null_loss: float | None = None
        self.state: dict[str, Floats] = {}
        self._check_size()

    def _check_size(self) -> None:
        if self.shape[0] * self.shape[1] > limits.TERMS:
            raise too_wide(
                f"{self.shape[0]} classes of {self.shape[1]:,} terms each make too many", limits.TERMS
            )
        needed, budget = self.scope.bytes * (1 + (not self.family.canonical)), self.runner.statistic_budget
        if needed > budget:
            raise LimitError(
                f"The Hessian needs {needed // limits.MB:,} MB in each task, and {budget // limits.MB:,} MB "
                "are allowed. Use fewer terms, or solver=sr.SGD()."
            )

    @property
    def weight(self) -> float:
        return self.survey.census.weight

    @property
    def n_observations(self) -> float:
        return self.weight if self.layout.design.frequency else self.survey.census.n_rows

    @property
    def variance_unit(self) -> float:
        """Tiny weights make standard errors huge, which is no reason to stop early."""
        return 1.0 if self.family.dispersed else min(1.0, self.survey.census.mean_weight)

    @property
    def step_limit(self) -> int:
        assert isinstance(self.spec.solver, IRLS)
        return self.spec.solver.max_passes or (_STEPS_IN_MEMORY if self.rows.in_memory else _PASSES)

    def thinned(self, times: int) -> "Problem":
        """With a sample so many `times` smaller: runs of rows from all over this one."""
        runs = [run for block in self.sample.blocks for run in block.pieces(self.sample.n // (4 * times) + 1)]
        kept = runs[times // 2 :: times] or runs
        scale = self.sample.n / sum(run.n for run in kept)
        blocks = [
            replace(b, weights=scale * (np.ones(b.n) if b.weights is None else b.weights)) for b in kept
        ]
        return Problem(self.spec, replace(self.survey, blocks=blocks), self.rows, self.runner)

    @cached_property
    def reach(self) -> Floats:
        """About the largest size of each column, in the working basis."""
        layout, census, reach = self.layout, self.survey.census, np.ones(self.layout.size)
        reach[layout.dense_columns] = np.maximum(
            np.abs(census.high - layout.centre), np.abs(census.low - layout.centre)
        )
        for slot, (term, span) in enumerate(zip(layout.design.slots, layout.slot_spans)):
            if term.numbers:
                reach[span] = max(np.abs(block.slot_values[:, slot]).max() for block in self.sample.blocks)
        return np.where(reach > 0, reach, 1.0)

    @contextmanager
    def roughly(self, factor: Factor | None = None) -> Iterator[None]:
        """Meanwhile Hessians may be summed in single precision, if this `factor` is sound.

        Only for those that steer steps. Gradients, which decide the answer, and standard errors never are.
        """
        exact, scales = self.scope, [*self.reach, self.mean_information * self.weight / self.sample.n]
        in_range = min(scales) > 1 / _ROUGH_RANGE and max(scales) < _ROUGH_RANGE
        worth_it = len(self.layout.dense_columns) >= _ROUGH_FROM and not self.family.grouped
        if worth_it and in_range and (factor is None or is_sound(factor)):
            self.scope = replace(exact, rough=True)
        try:
            yield
        finally:
            self.scope = exact

    def on_sample(self, request: Request) -> Derivatives:
        return self.sample.run(request.reduce, Derivatives.merge)

    def on_all(self, request: Request, label: str = "fitting") -> Derivatives:
        request = self.with_null(request, streamed=not self.rows.in_memory)
        found = self.rows.run(request.reduce, Derivatives.merge, label, request.bytes)
        if request.null is not None:
            self.note_null(request.null, found)
        return found

    # The null model: an intercept, if the model has one, and the offset.

    @property
    def _needs_null(self) -> bool:
        return self._null_loss is None and (self.layout.design.offset is not None or self.family.grouped)

    def with_null(self, request: Request, streamed: bool) -> Request:
        """The null model rides along with any pass, until it has converged."""
        return replace(request, null=self.null_intercept) if streamed and self._needs_null else request

    @cached_property
    def _typical_eta(self) -> Floats:
        with np.errstate(divide="ignore"):
            return self.family.to_linear(self.totals.observed / self.weight)

    @cached_property
    def mean_information(self) -> float:
        """Of a row, under the null model: the scale of the Hessian."""
        return float(self.family.information(self._typical_eta[None]).mean())

    @property
    def typical_dispersion(self) -> float:
        """A guess that follows the units of the target and of the weights."""
        return self.mean_information * self.weight / self.n_observations if self.family.dispersed else 1.0

    @cached_property
    def null_intercept(self) -> float:
        if not self.layout.design.intercept:
            return 0.0
        return best_intercept(self.family, self.sample.blocks, float(self._typical_eta[0]))

    def note_null(self, intercept: float, found: Derivatives) -> None:
        loss, slope, bend = found.others["null"]
        step = float(np.clip(-slope / max(bend, 1e-300), -1, 1)) if self.layout.design.intercept else 0.0
        self.null_intercept = intercept + step
        if abs(slope * step**2) <= 1e-10 * abs(loss - self.totals.best_loss) or abs(step) < 1e-9:
            self._null_loss = loss + slope * step / 2
            self.state["null"] = np.array([self.null_intercept, bend])  # For updates.
        if "strata" in found.others:
            self.totals = replace(
                self.totals,
                n_strata=int(found.others["strata"][0]),
                n_strata_dropped=int(found.others["strata"][1]),
            )

    def null_deviance(self) -> float:
        for _ in range(_NULL_STEPS):
            if not self._needs_null:
                break
            self.on_all(
                Request(self.scope, np.zeros((0, *self.shape)), null=self.null_intercept), "null model"
            )
        if self._needs_null:
            raise ConvergenceError(
                "The model of the offset alone did not converge. Check the offset's scale."
            )
        if self._null_loss is None:
            eta = self._typical_eta * self.layout.design.intercept
            self._null_loss = self.weight * self.family.null_loss(eta, self.totals.observed / self.weight)
        return float(self.deviance(self._null_loss))

    def deviance(self, loss: Floats | float) -> Floats:
        return np.asarray(np.maximum(2 * (loss - self.totals.best_loss), 0.0))

    # Where to start, and what to hand back.

    def flat_start(self) -> Floats:
        """(predictors, terms): the null model, or as near to it as the columns allow."""
        coef, design = np.zeros(self.shape), self.layout.design
        if design.intercept or self.spec.penalty is None:
            with_offset = design.intercept and design.offset is not None
            eta = (
                np.array([self.null_intercept])
                if with_offset
                else self._typical_eta - mean_offset(self.sample.blocks)
            )
            coef[:, constant_columns(self.layout)] = eta[:, None]
        return coef

    def carried(self, start: Result | None) -> Floats | None:
        """Another model's coefficients in this basis, if its classes are the same and its terms are here."""
        if start is None or start.coef.shape[0] != self.shape[0]:
            return None
        try:
            return np.asarray(translate(start.layout, self.layout) @ start.coef.T).T
        except NotSpanned:
            return None

    def require(self, converged: bool, last: Floats | None = None) -> None:
        if not converged:
            raise unfinished(self.result(self.flat_start() if last is None else last, converged=False))

    def result(self, coef: Floats, loss: float = np.nan, converged: bool = True) -> Result:
        survey, deviance = self.survey, float(self.deviance(loss))
        null_deviance = self.null_deviance() if converged else np.nan
        return Result(
            self.spec, self.layout, survey.reader.outcome, survey.census, coef.reshape(self.shape),
            np.zeros(self.layout.size, bool), deviance, null_deviance,
            totals=self.totals, passes=self.runner.passes, converged=converged, state=dict(self.state),
        )  # fmt: skip


def is_sound(factor: Factor) -> bool:
    """Whether its matrix is so well conditioned that single precision would do for a step."""
    return bool(factor.kept.all() and factor.error < _ROUGH_ERROR)


def unfinished(last: Result) -> ConvergenceError:
    error = ConvergenceError(
        "The fit did not reach its tolerance in the steps allowed. Raise the limit with "
        "solver=sr.IRLS(max_passes=...), go on with start=error.model, or add a penalty if the classes are "
        "close to separation."
    )
    error.model = last
    return error
