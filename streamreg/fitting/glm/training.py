"""The training sets of a penalised fit: all the rows, and all but each fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.design.block import Block
from streamreg.families.base import weighted_sum
from streamreg.fitting.glm.problem import Problem
from streamreg.passes.rows import KeptRows, Rows
from streamreg.penalties.elastic import ElasticNet
from streamreg.solvers.proximal import Followed, Local, Objective, follow
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted
from streamreg.stats.moments import typical

_WORKING_SETS_FROM = 200  # Numbers in the design.


def without(sums: Mapping[int, Any], fold: int) -> Any:
    """The total over every other fold."""
    return sum(value for other, value in sums.items() if fold == ALL or other != fold)


@dataclass(frozen=True)
class Training:
    """Each training set is standardised on its own rows."""

    problem: Problem
    weights: Mapping[int, float]  # By fold.
    powers: Mapping[int, Floats]
    dispersion: float = 1.0

    @staticmethod
    def of(problem: Problem, found: Derivatives, dispersion: float = 1.0) -> "Training":
        return Training(problem, dict(sorted(found.weight.items())), found.powers, dispersion)

    @property
    def folds(self) -> list[int]:
        return list(self.weights)

    def weight(self, fold: int) -> float:
        return float(without(self.weights, fold))

    def deviations(self, fold: int) -> Floats:
        mean, square = without(self.powers, fold) / self.weight(fold)
        deviations = np.sqrt(np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0.0))
        layout = self.problem.layout
        dense = layout.dense_columns
        far = np.flatnonzero(deviations[dense] < 1e-5 * np.abs(mean[dense]))
        if len(far) and not layout.centre.any():
            deviations[dense[far]] = self._sampled_deviations(fold, far)
        deviations[dense] *= deviations[dense] > 4e-16 * np.abs(layout.centre)
        return np.asarray(deviations)

    def _sampled_deviations(self, fold: int, numbers: Ints) -> Floats:
        """Without an intercept nothing is centred, and squares far from zero lose the spread."""
        blocks = self.problem.sample.blocks
        rows = Block.join([replace(block, numbers=block.numbers.select(numbers)) for block in blocks])
        if fold != ALL:
            rows = rows[np.flatnonzero(rows.folds != np.uint64(fold))]
        if not weighted_sum(1.0, rows):
            return np.zeros(len(numbers))
        x = rows.numbers.centred(typical(rows.numbers)).T
        mean, square = (weighted_sum(x**power, rows)[1:] / weighted_sum(1.0, rows) for power in (1, 2))
        return np.asarray(np.sqrt(np.maximum(square - mean**2, 0.0)))

    @property
    def factors(self) -> Floats:
        assert self.problem.spec.penalty is not None
        return self.problem.spec.penalty.factors_for(self.problem.layout)

    def objective(self, fold: int) -> Objective:
        problem, penalty = self.problem, self.problem.spec.penalty
        factors, deviations = self.factors, self.deviations(fold)
        predictors, size = problem.shape
        l1, l2 = (
            penalty.weights(deviations, factors) if isinstance(penalty, ElasticNet) else np.zeros((2, size))
        )
        movable = np.tile(
            (deviations > 0) | (np.arange(size) < problem.layout.design.intercept), (predictors, 1)
        )
        if predictors > 1:  # A free term can be moved in all classes at once to no effect, so one is held.
            movable[0] &= factors > 0
        resolution = problem.variance_unit * self.dispersion / problem.weight
        # A level moves all its rows alike.
        sway = problem.reach * np.where(problem.layout.indicators, 1.0, 0.25)
        l1, l2, deviations, reach, sway = (
            np.tile(array, predictors) for array in (l1, l2, deviations, problem.reach, sway)
        )
        return Objective(l1, l2, movable.ravel(), deviations, reach, resolution, predictors, sway)

    def free_only(self, objective: Objective) -> Objective:
        return replace(
            objective, movable=objective.movable & np.tile(self.factors == 0, self.problem.shape[0])
        )

    def rows(self, fold: int) -> KeptRows:
        """Of the sample."""
        sample, grouped = self.problem.sample, self.problem.family.grouped
        if fold == ALL:
            return sample
        blocks = [block[np.flatnonzero(block.folds != np.uint64(fold))] for block in sample.blocks]
        return KeptRows(blocks, self.problem.runner, grouped)

    def follow(
        self,
        rows: Rows,
        start: Floats,
        objective: Objective,
        alphas: Floats,
        radius: float,
        steps: int,
        floor: float = -np.inf,
    ) -> Followed:
        return follow(partial(self._evaluate, rows), start, objective, alphas, radius, steps, floor)

    def _evaluate(self, rows: Rows, coef: Floats, wanted: Bools) -> Local:
        problem, scope, covered = self.problem, self.problem.scope, None
        if len(problem.layout.dense_columns) >= _WORKING_SETS_FROM:
            terms = np.flatnonzero(wanted.reshape(problem.shape).any(axis=0))
            scope = replace(scope, terms=terms)
            covered = (problem.shape[1] * np.arange(problem.shape[0])[:, None] + terms).ravel()
        request = Request(scope, coef.reshape(1, *problem.shape), (Wanted(0),))
        found = rows.run(request.reduce, Derivatives.merge) if rows.in_memory else problem.on_all(request)
        weight = found.weight[ALL]
        hessian = found.curvature[Wanted(0), ALL].matrix() / weight
        return Local(
            coef,
            found.loss[ALL][0] / weight,
            found.gradient[ALL].ravel() / weight,
            hessian,
            slice(None) if covered is None else covered,
        )


def surveyed(problem: Problem) -> Training:
    """From the sample: exact only where that is all the rows."""
    request = Request(
        problem.scope, np.zeros((0, *problem.shape)), by_fold=problem.spec.cv is not None, powers=True
    )
    return Training.of(problem, problem.on_sample(request), problem.typical_dispersion)
