"""Best subset for families other than the Gaussian: search on quadratic models, and confirm on all the rows.

With few terms the answer is also proved. Dropping terms never lowers the loss, so a fitted set is a bound for
all its subsets; sets are fitted until every other one is ruled out.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.fitting.curves import held_out_curve, require_folds
from streamreg.fitting.glm.grids import SEPARATED_SHARE, Fitted, default_grid, fit_free, scorer_for
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.separation import separated
from streamreg.fitting.glm.tracks import EVERY, Track, Tracker
from streamreg.fitting.glm.training import Training, surveyed, without
from streamreg.penalties.subset import BestSubset
from streamreg.solvers.factor import cholesky
from streamreg.solvers.proximal import Local, Objective
from streamreg.solvers.subsets import best_subsets
from streamreg.stats.derivatives import ALL, Request, Wanted
from streamreg.stats.held_out import HeldOut

EXACT_TERMS = 12
_PROVE_FOLDS_ROWS = 50_000
_ROUNDS = 4
_EXPANSIONS = 3
_TOLERANCE = 1e-3  # Standard errors.

Support = frozenset[int]  # Of coefficients that the search chooses among.


@dataclass
class Search:
    """On one training set."""

    fold: int
    objective: Objective
    free: Bools  # In every model.
    choices: Ints
    tracks: dict[Support, Track] = field(default_factory=dict)

    def best(self, size: int) -> Support:
        """Of that many choices, or of as many as can be told apart."""
        return min((s for s in self.tracks if len(s) <= size), key=lambda s: (self.loss(s), -len(s)))

    def loss(self, support: Support) -> float:
        return float(np.nan_to_num(self.tracks[support].loss, nan=np.inf))

    def add(self, support: Support, local: Local, shared: Hashable) -> list[Track]:
        """A new track for this set, which starts at the optimum of a quadratic model."""
        if support in self.tracks:
            return []
        movable = self.free.copy()
        movable[list(support)] = True
        coef = np.where(movable | ~self.objective.movable & (self.objective.deviations > 0), local.coef, 0.0)
        coef -= cholesky(local.hessian, free=movable).solve(
            local.gradient + local.hessian @ (coef - local.coef)
        )
        objective = replace(self.objective, movable=movable)
        far = objective.movement(coef - local.coef) > 0.5
        if far and self.tracks:
            coef = self.tracks[frozenset()].coef
        self.tracks[support] = Track(self.fold, objective, 0.0, coef, shared, wants_hessian=far)
        return [self.tracks[support]]

    def proposals(self, local: Local, sizes: Iterable[int], keep: int) -> list[Support]:
        gram, linear = self._reduced(local)
        found = best_subsets(gram, linear, [min(size, len(self.choices)) for size in sizes], keep=keep)
        return [frozenset(self.choices[support].tolist()) for best in found.candidates for support in best]

    def _reduced(self, local: Local) -> tuple[Floats, Floats]:
        """The model in the choices alone, with the free coefficients solved out."""
        hessian, choices = local.hessian, self.choices
        linear = hessian @ (local.coef * self.objective.movable) - local.gradient
        explained = cholesky(hessian, free=self.free).solve(hessian[:, choices])
        gram = hessian[np.ix_(choices, choices)] - hessian[choices] @ explained
        varying = np.diag(gram) > 1e-11 * np.diag(hessian)[choices]
        return gram * np.outer(varying, varying), (linear[choices] - linear @ explained) * varying

    def unproved(self, sizes: Iterable[int]) -> list[Support]:
        """The largest sets that are still unfitted and whose fits might rule others out, or win."""
        count = len(self.choices)
        masks, place = np.arange(2**count), {choice: bit for bit, choice in enumerate(self.choices.tolist())}
        bounds, fitted = np.full(len(masks), -np.inf), np.zeros(len(masks), bool)
        for support in self.tracks:
            mask = sum(1 << place[choice] for choice in support)
            bounds[mask], fitted[mask] = self.loss(support), True
        for bit in 1 << np.arange(count):
            bounds = np.maximum(bounds, bounds[masks | bit])
        bars, lengths = np.full(count + 1, -np.inf), np.bitwise_count(masks)
        for size in {min(size, count) for size in sizes}:
            bars[size] = self.loss(self.best(size)) - _TOLERANCE * self.objective.resolution
        doubtful = ~fitted & (bounds < bars[lengths])
        # Each term left out alone bounds half of all sets; then each pair; what is left is fitted as it is.
        for dropped in (1, 2):
            covers = masks[~fitted & (lengths == count - dropped)]
            if len(covers) and doubtful.sum() > 3 * len(covers):
                return self._supports(covers)
        return self._supports(masks[doubtful])

    def _supports(self, masks: Ints) -> list[Support]:
        bits = 1 << np.arange(len(self.choices))
        return [frozenset(self.choices[mask & bits > 0].tolist()) for mask in masks]


def fit_subsets(problem: Problem, penalty: BestSubset) -> tuple[Training, Fitted]:
    return _SubsetFit(problem, penalty).fit()


class _SubsetFit:
    def __init__(self, problem: Problem, penalty: BestSubset) -> None:
        self.problem, self.hessians = problem, list[Floats]()
        self.tracker = Tracker(problem, lambda number: self.hessians[hash(number)])
        sampled = surveyed(problem)
        self.training, self.first = self._expand(sampled, [fit_free(sampled, 0.05).coef], first=True)
        self.searches = [self._search(fold) for fold in dict.fromkeys([ALL, *self.training.folds])]
        full, predictors = self.searches[0], problem.shape[0]
        intercepts = (predictors - (predictors > 1)) * problem.layout.design.intercept
        self.forced = int(full.free.sum()) - intercepts
        most = (problem.layout.size - problem.layout.design.intercept) * predictors
        self.sizes = penalty.grid(self.forced, most, problem.survey.census.n_rows)
        self.counts = (self.sizes - self.forced).tolist()

    def _search(self, fold: int) -> Search:
        objective = self.training.objective(fold)
        free = self.training.free_only(objective).movable
        return Search(fold, objective, free, np.flatnonzero(objective.movable & ~free))

    def _expand(
        self, training: Training, points: list[Floats], first: bool = False
    ) -> tuple[Training, list[dict[int, Local]]]:
        """At each point, a quadratic model for each training set. They share the Hessian of all the rows."""
        problem = self.problem
        wanted, coef = tuple(map(Wanted, range(len(points)))), np.array(points).reshape(-1, *problem.shape)
        found = problem.on_all(
            Request(problem.scope, coef, wanted, problem.spec.cv is not None, powers=first), "searching"
        )
        training = Training.of(problem, found, training.dispersion) if first else training
        if problem.spec.cv is not None:
            require_folds(training.folds, problem.spec.cv)
        models = []
        for one, point in zip(wanted, points):
            self.hessians.append(found.curvature[one, ALL].matrix() / problem.weight)
            gradients = {
                f: without(found.gradient, f)[one.model].ravel() / training.weight(f)
                for f in {ALL, *training.folds}
            }
            models.append(
                {f: Local(point, np.nan, g, self.hessians[-1], EVERY) for f, g in gradients.items()}
            )
        return training, models

    def fit(self) -> tuple[Training, Fitted]:
        problem, full, models = self.problem, self.searches[0], self.first
        small = len(full.choices) <= EXACT_TERMS
        for _ in range(_ROUNDS):
            if not self._confirm(
                self._propose(models, 2 if len(self.counts) * len(self.searches) < 400 else 1)
            ):
                break
            spaced = np.unique(np.linspace(len(self.counts) - 1, 0, _EXPANSIONS + 1).round().astype(int)[:-1])
            models = self._expand(
                self.training, [full.tracks[full.best(self.counts[n])].coef for n in spaced]
            )[1]
        proving = self.searches if problem.survey.census.n_rows <= _PROVE_FOLDS_ROWS else self.searches[:1]
        last = len(self.hessians) - 1
        while small and self._confirm(
            [t for s in proving for u in s.unproved(self.counts) for t in s.add(u, models[-1][s.fold], last)]
        ):
            pass
        return self.training, self._fitted(small)

    def _propose(self, models: list[dict[int, Local]], keep: int) -> list[Track]:
        """Each size is searched on the model that was taken nearest to it."""
        numbers = range(len(self.hessians) - len(models), len(self.hessians))
        lengths = np.array([np.count_nonzero(model[ALL].coef[self.searches[0].choices]) for model in models])
        nearest = [int(np.abs(lengths - count).argmin()) for count in self.counts]

        def propose(search: Search) -> list[Track]:
            tracks = search.add(frozenset(), self.first[0][search.fold], 0)
            for place, (number, model) in enumerate(zip(numbers, models)):
                counts = [count for count, chosen in zip(self.counts, nearest) if chosen == place]
                for support in search.proposals(model[search.fold], counts, keep) if counts else ():
                    tracks += search.add(support, model[search.fold], number)
            return tracks

        return [track for tracks in self.problem.runner.map(self.searches, propose) for track in tracks]

    def _confirm(self, tracks: list[Track]) -> bool:
        self.tracker.converge(tracks, _TOLERANCE, self.problem.step_limit, "confirming")
        self.problem.require(all(track.error < 0.1 for track in tracks))
        return bool(tracks)

    def _fitted(self, exact: bool) -> Fitted:
        problem, cv = self.problem, self.problem.spec.cv
        winners = {s.fold: [s.tracks[s.best(count)] for count in self.counts] for s in self.searches}
        loss, reached = np.array([track.loss for track in winners[ALL]]) * problem.weight, len(self.sizes)
        if default_grid(problem) and problem.family.labelled:
            perfect = problem.deviance(loss) < SEPARATED_SHARE * problem.deviance(loss[0])
            reached = int(np.argmax(perfect)) if perfect.any() else reached
            if perfect[:2].any():  # Only the model without terms would be left.
                coef = winners[ALL][reached].coef
                raise separated(problem, coef, problem.result(coef, converged=False))
        paths = {
            fold: np.array([track.coef for track in tracks[:reached]]) for fold, tracks in winners.items()
        }
        coef, curve = paths.pop(ALL), None
        if cv is not None:
            held = problem.rows.run(scorer_for(problem, paths).reduce, HeldOut.merge, "scoring")
            curve = held_out_curve(held, cv)
        return Fitted(
            self.sizes[:reached], coef, loss[:reached], curve, len(self.sizes), np.full(reached, exact)
        )
