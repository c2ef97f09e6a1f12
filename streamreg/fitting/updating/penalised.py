"""A penalised path and its cross-validation, from new rows and the summaries of each fold's earlier rows.

Every point of the old path takes proximal Newton steps, all in the same passes and with the Hessian at the
chosen point. Each fold's fit is one more step, and its held-out loss a quadratic in that step.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.fitting.curves import make_curve
from streamreg.fitting.glm.grids import Fitted, alpha_grid, default_grid
from streamreg.fitting.glm.penalised import finished, polishing_hessian
from streamreg.fitting.glm.subsets import Search
from streamreg.fitting.glm.training import Training, without
from streamreg.fitting.updating.continued import Continued
from streamreg.fitting.updating.fold_summaries import FoldSummaries, nearest_points
from streamreg.penalties.subset import BestSubset
from streamreg.result import Curve, Path, Result
from streamreg.solvers.descent import Standardised
from streamreg.solvers.factor import cholesky
from streamreg.solvers.proximal import Local, Objective
from streamreg.stats.curvature import Curvature
from streamreg.stats.derivatives import ALL, Derivatives, Request

_ROUNDS = 12
_SETTLED = 0.05  # The largest move of a linear predictor that one step is trusted with.
_PRECISION = 1e-3  # Standard errors.


class FoldsSummarised(Continued):
    """Passes come back with each fold's earlier rows added; see `FoldSummaries.answer` for what they may
    ask."""

    @property
    def old_path(self) -> Path:
        assert self.largest.result.path is not None
        return self.largest.result.path

    @property
    def values(self) -> Floats:
        """Those of the old path; but new levels make room for larger subsets."""
        penalty, values = self.spec.penalty, self.old_path.values
        if not isinstance(penalty, BestSubset) or not default_grid(self):
            return values
        terms = (self.layout.size - self.layout.design.intercept) * self.shape[0]
        return np.asarray(penalty.grid(int(values[0]), terms, self.survey.census.n_rows))

    @cached_property
    def _summaries(self) -> list[FoldSummaries]:
        return [FoldSummaries(one, self.layout, self.values) for one in self.earlier]

    def on_all(self, request: Request, label: str = "fitting") -> Derivatives:
        found = super().on_all(request, label)
        if not len(request.coef):
            return found
        matrices = {key: Curvature(self.scope, direct=part.matrix()) for key, part in found.curvature.items()}
        earlier = (summaries.answer(request) for summaries in self._summaries)
        return functools.reduce(Derivatives.merge, earlier, replace(found, curvature=matrices))


def solve(problem: FoldsSummarised) -> tuple[Result, bool]:
    """The model, and whether its path settled."""
    old, values = problem.old_path, problem.values
    coef = problem.largest.carried(old.coef[nearest_points(old, values)].reshape(len(values), -1))
    damping, before = np.ones(len(values)), np.full(len(values), np.inf)
    for _ in range(_ROUNDS):
        sums = _Sums.read(problem, coef, coef[min(old.chosen, len(coef) - 1)])
        values = sums.regridded(values)
        coef, objective = sums.stepped(ALL, values, damping), sums.training.objective(ALL)
        moves = np.array([objective.movement(step) for step in coef - sums.coef])
        if settled := bool(moves.max() < _SETTLED):
            break
        damping, before = damping * np.where((moves > 0.7 * before) & (moves > _SETTLED), 2, 1), moves
    losses = np.array([sums.loss(fold, coef) for fold in sums.training.folds])
    exact = np.full(len(values), not isinstance(problem.spec.penalty, BestSubset))
    fitted = Fitted(values, coef, losses.sum(axis=0), sums.curve(values, damping, coef), len(values), exact)
    result = finished(sums.training, fitted)
    return replace(result, state={**result.state, "path_losses": losses}), settled


@dataclass(frozen=True)
class _Sums:
    """One pass: the loss and gradient of each fold at `centre` and at each point, and the Hessian at
    `centre`."""

    training: Training
    centre: Floats
    coef: Floats
    found: Derivatives
    hessians: dict[int, Floats]  # By fold, or under ALL.

    @staticmethod
    def read(problem: FoldsSummarised, coef: Floats, centre: Floats) -> "_Sums":
        cv, old = problem.spec.cv, problem.largest.result
        wanted = polishing_hessian(problem, max(len(one.result.state["folds"]) for one in problem.earlier))
        models = np.vstack([centre, coef]).reshape(-1, *problem.shape)
        request = Request(problem.scope, models, (wanted,), cv is not None, powers=True, best_loss=True)
        found = problem.on_all(request, "path")
        dispersion = max(old.deviance / old.n_observations, 1e-300) if problem.family.dispersed else 1.0
        hessians = {fold: part.matrix() for (_, fold), part in found.curvature.items()}
        return _Sums(Training.of(problem, found, dispersion), centre, coef, found, hessians)

    def _share(self, fold: int) -> Floats:
        """The Hessian of one fold's own rows."""
        if fold in self.hessians:
            return self.hessians[fold]
        return self.hessians[ALL] * (self.training.weights[fold] / self.training.weight(ALL))

    def _models(self, fold: int) -> list[Local]:
        """Of the rows without a fold, per unit weight: at the centre, and then at each point."""
        weight, total = self.training.weight(fold), without(self.hessians, ALL)
        hessian = (total if fold == ALL else total - self._share(fold)) / weight
        gradients = without(self.found.gradient, fold).reshape(len(self.coef) + 1, -1) / weight
        return [
            Local(at, np.nan, g, hessian, slice(None)) for at, g in zip([self.centre, *self.coef], gradients)
        ]

    def _constant(self, fold: int) -> Bools:
        """The columns that get 0, since they do not vary without this fold."""
        problem, flat = self.training.problem, self.training.deviations(fold) == 0
        flat[: problem.layout.design.intercept] = False
        return np.tile(flat, problem.shape[0])

    def regridded(self, values: Floats) -> Floats:
        """The default alphas start at the one that now zeroes every penalised coefficient."""
        problem = self.training.problem
        if not default_grid(problem) or isinstance(problem.spec.penalty, BestSubset):
            return values
        first, objective = self._models(ALL)[1], self.training.objective(ALL)
        free = _on_support(first, self.training.free_only(objective).movable, objective.movable)
        return alpha_grid(self.training, first.gradient + first.hessian @ (free - first.coef))[: len(values)]

    def stepped(self, fold: int, values: Floats, damping: Floats, warm: Floats | None = None) -> Floats:
        """The path of the rows without a fold. A Hessian that is too flat for a point is `damping` times
        steeper."""
        objective, (centre, *points) = self.training.objective(fold), self._models(fold)
        points = [replace(point, gradient=point.gradient / steep) for point, steep in zip(points, damping)]
        if isinstance(self.training.problem.spec.penalty, BestSubset):
            supports = self._supports(fold, objective, centre, values)
            others = objective.movable | self._constant(fold)
            return np.array([_on_support(point, on, others) for point, on in zip(points, supports)])
        starts = np.where(self._constant(fold), 0.0, self.coef if warm is None else warm)
        slopes = np.array([point.gradient for point in points]) + (starts - self.coef) @ centre.hessian
        quadratic = Standardised.of(centre.hessian, objective.movable, objective.classes)
        tol = _PRECISION * objective.resolution**0.5
        problems = zip(starts, slopes, (values / damping)[:, None])
        return np.vstack(
            [quadratic.path(b, g, objective.l1, objective.l2, alpha, tol) for b, g, alpha in problems]
        )

    def _supports(self, fold: int, objective: Objective, centre: Local, sizes: Floats) -> Sequence[Bools]:
        problem, free = self.training.problem, self.training.free_only(objective).movable
        predictors = problem.shape[0]
        search = Search(fold, objective, free, np.flatnonzero(objective.movable & ~free))
        forced = int(free.sum()) - (predictors - (predictors > 1)) * problem.layout.design.intercept
        chosen = search.proposals(centre, np.maximum(sizes - forced, 0).tolist(), keep=1)
        return [free | np.isin(np.arange(len(free)), list(support)) for support in chosen]

    def loss(self, fold: int, coef: Floats) -> Floats:
        """Of one fold's own rows, near each point."""
        steps, gradients = coef - self.coef, self.found.gradient[fold][1:].reshape(coef.shape)
        return np.asarray(
            self.found.loss[fold][1:]
            + np.einsum("kj,kj->k", steps, gradients + steps @ self._share(fold) / 2)
        )

    def curve(self, values: Floats, damping: Floats, coef: Floats) -> Curve | None:
        cv, weights = self.training.problem.spec.cv, self.training.weights
        if cv is None:
            return None
        losses = {fold: self.loss(fold, self.stepped(fold, values, damping, coef)) for fold in weights}
        scores = [2 * (losses[fold] - self.found.best_loss[fold]) / weights[fold] for fold in weights]
        return make_curve(np.array(scores), list(weights.values()), cv)


def _on_support(local: Local, support: Bools, others: Bools) -> Floats:
    """The minimum of a quadratic model, with those `others` that are off the support at zero."""
    coef = np.where(others & ~support, 0.0, local.coef)
    return np.asarray(
        coef
        - cholesky(local.hessian, free=support).solve(local.gradient + local.hessian @ (coef - local.coef))
    )
