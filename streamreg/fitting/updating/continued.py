"""A problem in which some rows can be read, and the others are known only by their models' summaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.layout import Layout
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.survey import Survey
from streamreg.fitting.updating.summaries import Summary, change_to, stored, summary_of, total
from streamreg.passes.rows import Rows
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec
from streamreg.solvers.factor import cholesky
from streamreg.stats.curvature import Curvature
from streamreg.stats.derivatives import ALL, Derivatives, Request


@dataclass(frozen=True)
class Earlier:
    """A model whose rows are not read, and the matrix that turns a new layout's coefficients into its own."""

    result: Result
    change: Any

    @staticmethod
    def of(result: Result, layout: Layout) -> "Earlier":
        return Earlier(result, change_to(result, layout))

    def carried(self, coef: Floats) -> Floats:
        """For rows of its flat coefficients, those of the new layout that predict the same for its rows."""
        return cholesky((self.change.T @ self.change).toarray()).solve(self.change.T @ coef.T).T

    def summary(self, at: Floats) -> Summary:
        return summary_of(self.result).carried(self.change, at)

    @property
    def pearson(self) -> float:
        return float(np.nan_to_num(self.result.dispersion * self.result.df_resid))

    @cached_property
    def null(self) -> Floats:
        """With an offset: the intercept of its null model, and the curvature there."""
        null = stored(self.result, "null", 2)
        return np.zeros(2) if null is None else null

    def null_terms(self, intercept: float) -> Floats:
        """The loss of the null model at this intercept, and two derivatives."""
        assert self.result.totals is not None
        step, bend = intercept - self.null[0], self.null[1]
        loss = self.result.null_deviance / 2 + self.result.totals.best_loss
        return np.array([loss + bend * step**2 / 2, bend * step, bend])


class Continued(Problem):
    """The survey has the census and totals of all the rows, but only the new ones as its blocks, if any.

    Passes see the new rows alone, but for the null model.
    """

    def __init__(
        self, spec: Spec, survey: Survey, rows: Rows | None, runner: Runner, earlier: Sequence[Earlier]
    ) -> None:
        super().__init__(spec, survey, rows, runner)
        self.earlier, self.largest = earlier, max(earlier, key=lambda one: one.result.census.weight)
        self.null_intercept = float(self.largest.null[0])
        if not self.sample.n:
            self.reach = np.ones(self.layout.size)
            self.reach[self.layout.dense_columns] = np.maximum(survey.census.high - survey.census.low, 1e-150)

    @property
    def start(self) -> Floats:
        return self.largest.carried(self.largest.result.coef.ravel())

    def new_gradients(self, coef: Floats) -> Floats:
        """On the sample of the new rows, for each row of flat coefficients."""
        found = Problem.on_sample(self, Request(self.scope, coef.reshape(-1, *self.shape)))
        return found.gradient[ALL].reshape(coef.shape)

    def note_null(self, intercept: float, found: Derivatives) -> None:
        others = {"null": found.others.get("null", 0.0) + sum(e.null_terms(intercept) for e in self.earlier)}
        if self.family.grouped:
            totals = filter(None, (one.result.totals for one in self.earlier))
            counts = np.sum([(one.n_strata, one.n_strata_dropped) for one in totals], axis=0)
            others["strata"] = found.others.get("strata", 0) + counts
        super().note_null(intercept, Derivatives(others=others))


class Summarised(Continued):
    """Passes come back with the earlier rows' share added, as if those had been read too."""

    @cached_property
    def _summary(self) -> Summary:
        start = self.start
        return total([one.summary(start) for one in self.earlier])

    def on_sample(self, request: Request) -> Derivatives:
        return self._with_earlier(request, super().on_sample(request))

    def on_all(self, request: Request, label: str = "fitting") -> Derivatives:
        return self._with_earlier(request, super().on_all(request, label))

    def _with_earlier(self, request: Request, found: Derivatives) -> Derivatives:
        if not len(request.coef):
            return found
        points = [self._summary.about(coef.ravel()) for coef in request.coef]
        curvature = {}
        for wanted in request.hessians:
            matrix = self._summary.information if wanted.expected else self._summary.hessian
            if (wanted, ALL) in found.curvature:
                matrix = matrix + found.curvature[wanted, ALL].matrix()
            curvature[wanted, ALL] = Curvature(self.scope, direct=matrix)
        earlier = Derivatives(
            loss={ALL: np.array([point.loss for point in points])},
            gradient={ALL: np.array([point.gradient for point in points]).reshape(request.coef.shape)},
            others={"pearson": sum(one.pearson for one in self.earlier)},
        )
        return replace(earlier.merge(replace(found, curvature={})), curvature=curvature)
