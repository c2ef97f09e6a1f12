"""A path of alphas and its cross-validation on many rows, in a handful of passes.

1. The path is followed on the sample.
2. Each pass gives the exact gradient at every alpha, by fold, and a proximal Newton step is taken at each.
   Hessians are taken once, at a few knots. In the first pass, alphas whose fits are close share a gradient.
3. Each fold's fit is one step from the full one, on the other folds' gradients (approximate cross-validation:
   Wilson, Kasy and Mackey, arXiv 2003.00617).
4. The pass that scores the folds also takes their exact gradients at a few alphas. Wherever a further step
   would move the curve, the folds are iterated like the full path.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamreg.fitting.curves import held_out_curve, require_folds
from streamreg.fitting.glm.grids import (
    SEPARATED_SHARE,
    Fitted,
    alpha_grid,
    default_grid,
    fit_free,
    scorer_for,
)
from streamreg.fitting.glm.knots import Knots
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.tracks import FINER, Track, Tracker
from streamreg.fitting.glm.training import Training, surveyed, without
from streamreg.result import Curve
from streamreg.solvers.factor import cholesky
from streamreg.solvers.proximal import Local
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted

ROUGH = 0.2  # How far one quadratic model of the sample is trusted.
_KNOTS = 5
_START = 3  # Points.
_SHARED_REACH = 0.03  # In the first pass, fits whose linear predictors are this close share a gradient.
# Errors allowed, in standard errors of a coefficient and of the curve.
_PATH_ERROR = 4e-3
_PATH_ERROR_IF_CHEAP = 1e-5
_FOLD_ERROR = 1e-2
_FOLD_SETTLED = 2e-3
_NEARLY = 12
_CURVE_ERROR = 4e-3
_CURVE_ERROR_AT_START = 1.5e-2  # Where every point is probed, no margin is needed for those between.
_CHEAP_CELLS = 1_000_000


def fit_path(problem: Problem) -> tuple[Training, Fitted]:
    return _PathFit(problem).fit()


class _PathFit:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.cheap = problem.rows.in_memory and problem.sample.n * np.prod(problem.shape) < _CHEAP_CELLS
        self.tol = _PATH_ERROR_IF_CHEAP if self.cheap else _PATH_ERROR
        self.training = training = surveyed(problem)
        objective = training.objective(ALL)
        free = fit_free(training, ROUGH**2)
        self.grid = alpha_grid(training, free.gradient)
        size, whole = problem.layout.size, isinstance(free.covered, slice)
        self.flat = cholesky(free.hessian[-size:, -size:] if whole else np.zeros((1, 1)))
        with problem.roughly(self.flat):
            rough = training.follow(problem.sample, free.coef, objective, self.grid, ROUGH, 40).coef
        coef = np.vstack(
            [free.coef, rough, *[rough[-1:] if len(rough) else free.coef] * (len(self.grid) - len(rough))]
        )
        moves = np.linalg.norm(np.diff(coef, axis=0) * objective.deviations, axis=1)
        self.knots = Knots(np.concatenate([[0.0], np.cumsum(moves)]))
        self.distances = self.knots.distances[1:]
        # The first track holds the free terms alone: the grid comes from its gradient.
        self.free, *self.tracks = (
            Track(ALL, objective, alpha, guess, self.knots.key(ALL, distance))
            for alpha, guess, distance in zip([0.0, *self.grid], coef, self.knots.distances)
        )
        self.tracker = Tracker(problem, self.knots)

    def fit(self) -> tuple[Training, Fitted]:
        problem = self.problem
        self._first_pass()
        # The last step of a nearly finished alpha can wait for the pass that scores the folds.
        nearly = self.tol * (1 if problem.spec.cv is None or self.cheap else _NEARLY)
        for _ in range(problem.step_limit - 1):
            if max(track.error for track in self.tracks) <= nearly and not self._active([self.free]):
                break
            active = self._active([self.free, *self.tracks])
            self._step(self.tracker.absorb(active, problem.on_all(self.tracker.request(active), "path")))
            self._end_at_separation()
        reached = next((n for n, track in enumerate(self.tracks) if track.error > nearly), len(self.tracks))
        del self.tracks[reached:]
        curve = self._cross_validate() if problem.spec.cv is not None and reached else None
        self.tracker.converge(self.tracks, self.tol, problem.step_limit, "path")
        problem.require(not self._active(self.tracks))
        coef, loss = np.array([t.coef for t in self.tracks]), np.array([t.loss for t in self.tracks])
        return self.training, Fitted(self.grid[:reached], coef, loss * problem.weight, curve, len(self.grid))

    def _active(self, tracks: Sequence[Track]) -> list[Track]:
        return [track for track in tracks if track.error > self._tolerance(track)]

    def _tolerance(self, track: Track) -> float:
        return self.tol if track is not self.free else self.tol / 10 if default_grid(self.problem) else np.inf

    def _first_pass(self) -> None:
        """It settles the training sets and the knots' Hessians, and evaluates only the leaders."""
        problem, every, room = self.problem, [self.free, *self.tracks], self.tracker.pass_bytes
        each = max(problem.scope.bytes, 8 * len(self.free.coef) ** 2 // 2)
        knots = self.knots.spaced(int(np.clip(room // each, 2, _KNOTS)))
        by_fold = problem.spec.cv is not None and each * len(knots) * len(self.training.folds) <= room
        for track, origin in zip(every, self.knots.blended(knots, np.array([every[n].coef for n in knots]))):
            track.origin = origin
        leaders = self.knots.leaders(knots, 0.0 if self.cheap else _SHARED_REACH)
        points = sorted(set(leaders))
        tracks = [every[n] for n in points]
        wanted = {n: Wanted(points.index(n), by_fold=by_fold) for n in knots}
        with problem.roughly(self.flat):
            request = replace(self.tracker.request(tracks), hessians=tuple(wanted.values()), powers=True)
            found = problem.on_all(request, "path")
        deviances = problem.deviance(without(found.loss, ALL))
        self._settle_training(found, float(np.nanmin(deviances)))
        # A row outside the sample may lie so far out that the sample's fits are useless.
        astray = {n for n, deviance in zip(points[1:], deviances[1:]) if not deviance <= 2 * deviances[0]}
        for knot in (knot for knot in knots if knot not in astray):
            folds = found.weight if by_fold else [ALL]
            parts = {fold: found.curvature.pop((wanted[knot], fold)).matrix() for fold in folds}
            for fold in {ALL, *parts} if all(np.isfinite(part).all() for part in parts.values()) else ():
                self.knots.hessians.setdefault(fold, {})[knot] = without(parts, fold) / self.training.weight(
                    fold
                )
        self.tracker.absorb(tracks, found)
        for track, leader in zip(every, (self.free if n in astray else every[n] for n in leaders)):
            if leader.local is not None:
                track.local, track.by_fold, track.losses = leader.local, leader.by_fold, leader.losses
        self._step([track for track in every if track.local is not None])

    def _settle_training(self, found: Derivatives, least_deviance: float) -> None:
        """Until now, weights and standard deviations were the sample's."""
        problem = self.problem
        dispersion = max(least_deviance / problem.n_observations, 1e-12 * problem.typical_dispersion)
        self.training = Training.of(problem, found, dispersion if problem.family.dispersed else 1.0)
        if problem.spec.cv is not None:
            require_folds(self.training.folds, problem.spec.cv)
        objective = self.training.objective(ALL)
        for track in self.tracks:
            track.objective = objective
        self.free.objective = self.training.free_only(objective)

    def _step(self, ready: list[Track]) -> None:
        if self.free in ready:
            ready.remove(self.free)
            self.tracker.step([self.free], self.tol * 1e-4)
            ready = self._regrid() or ready
        self.tracker.step(ready, self.tol / FINER)

    def _regrid(self) -> list[Track]:
        """The sample's grid was a guess. Each new alpha starts from the track whose alpha was nearest."""
        free, old = self.free, self.grid[: len(self.tracks)]
        assert free.local is not None
        hessian = self.knots(free.shared) if free.own is None else free.own
        grid = alpha_grid(self.training, free.local.gradient + hessian @ (free.coef - free.local.coef))
        if np.allclose(grid, self.grid, rtol=1e-13, atol=0):
            return []
        nearest = [int(np.argmin(np.abs(np.log(old / alpha)))) for alpha in grid[: len(old)]]
        self.tracks = [replace(self.tracks[n], alpha=alpha) for n, alpha in zip(nearest, grid)]
        self.grid, self.distances = grid, self.distances[nearest]
        return [track for track in self.tracks if track.local is not None]

    def _end_at_separation(self) -> None:
        problem = self.problem
        if default_grid(problem) and problem.family.labelled:
            deviances = problem.deviance(
                np.array([self.free.loss, *(t.loss for t in self.tracks)]) * problem.weight
            )
            ends = [
                n
                for n, t in enumerate(self.tracks)
                if t.error <= self.tol and deviances[n + 1] < SEPARATED_SHARE * deviances[0]
            ]
            del self.tracks[ends[0] + 1 if ends else len(self.tracks) :]

    def _cross_validate(self) -> Curve:
        problem, folds = self.problem, {fold: self._shortcuts(fold) for fold in self.training.folds}
        every = [track for tracks in folds.values() for track in tracks]
        self.tracker.step(every, self.tol if self.cheap else _FOLD_ERROR, warm=True)
        if self.cheap:
            self.tracker.converge(every, 10 * self.tol, problem.step_limit, "folds")
            problem.require(all(track.error < _FOLD_ERROR for track in every))
        else:
            probes = self._probes()
            probing = [tracks[point] for tracks in folds.values() for point in probes]
            probing += self._active(self.tracks)
            found = self._score(
                folds, self.tracker.request([replace(t, wants_hessian=False) for t in probing])
            )
            curve, by_point = self._curve(found), list(zip(*folds.values()))
            far = {point for point, tracks in enumerate(by_point) if any(t.wants_hessian for t in tracks)}
            self.tracker.step(self.tracker.absorb(probing, found), self.tol / FINER)
            if not (doubtful := far | self._near_failures(by_point, probes, curve)):
                return curve
            self._iterate(by_point, doubtful, curve)
        nothing = np.zeros((0, *problem.shape))
        return self._curve(self._score(folds, Request(problem.scope, nothing, by_fold=True)))

    def _shortcuts(self, fold: int) -> list[Track]:
        objective, weight, tracks = self.training.objective(fold), self.training.weight(fold), []
        for full, distance in zip(self.tracks, self.distances):
            assert full.local is not None
            local = Local(
                full.local.coef,
                without(full.losses, fold) / weight,
                without(full.by_fold, fold) / weight,
                full.local.hessian,
                full.local.covered,
            )
            track = Track(
                fold, objective, full.alpha, full.coef, self.knots.key(fold, distance), local, step=full.step
            )
            if (stuck := ~objective.movable & full.objective.movable).any():
                step = -local.coef * stuck  # A column that is constant in this training set gets 0.
                gradient = local.gradient + self.knots(track.shared) @ step
                # The loss there is unknown: infinite, it lets the first exact evaluation stand.
                track.local = replace(local, coef=local.coef + step, loss=np.inf, gradient=gradient)
                track.step = None
            tracks.append(track)
        return tracks

    def _probes(self) -> list[int]:
        """At the start, where the curve's standard error is least; between knots, where the Hessians are
        worst; at the end, where the folds differ most; and halfway to there, where rare levels come in."""
        distances, last = self.distances[: len(self.tracks)], len(self.tracks) - 1
        between = self.knots.distances[self.knots.spaced(_KNOTS - 1, midway=True)[-2:][0]]
        middle = int(np.argmin(np.abs(distances - between)))
        return sorted({min(point, last) for point in range(_START)} | {middle, (middle + last) // 2, last})

    def _score(self, folds: dict[int, list[Track]], request: Request) -> Derivatives:
        coef = {fold: np.array([track.coef for track in tracks]) for fold, tracks in folds.items()}
        return self.problem.on_all(replace(request, scorer=scorer_for(self.problem, coef)), "scoring")

    def _curve(self, found: Derivatives) -> Curve:
        assert self.problem.spec.cv is not None
        return held_out_curve(found.held_out, self.problem.spec.cv)

    def _near_failures(
        self, by_point: Sequence[Sequence[Track]], probes: list[int], curve: Curve
    ) -> set[int]:
        """The points on either side of each probe whose exact step would have mattered, and any others
        whose standard error is so small that a step like their neighbours' would."""
        moves = np.array([self._curve_move(by_point[n]) for n in probes])
        allowed = _CURVE_ERROR * curve.std_error
        allowed[:_START] *= _CURVE_ERROR_AT_START / _CURVE_ERROR
        between = np.interp(np.arange(len(by_point)), probes, np.log(np.clip(moves, 1e-300, 1e300)))
        points, bounds = set(np.flatnonzero(np.exp(between) > allowed).tolist()), [-1, *probes, len(by_point)]
        for n in np.flatnonzero(moves > allowed[probes]):
            points.update(range(bounds[n] + 1, bounds[n + 2]))
        return points

    def _iterate(self, by_point: Sequence[Sequence[Track]], doubtful: set[int], curve: Curve) -> None:
        """Exact steps, until what is left after them cannot move the curve."""

        def unsettled(point: int) -> bool:
            tracks = by_point[point]
            error = max(track.error for track in tracks)
            if not _FOLD_SETTLED < error <= 2 * _FOLD_ERROR:
                return error > _FOLD_SETTLED
            left = max(track.error / (track.size or 1.0) for track in tracks)
            return bool(self._curve_move(tracks, left) > _CURVE_ERROR * curve.std_error[point])

        for _ in range(self.problem.step_limit):
            tracks = [
                t for n in sorted(doubtful) for t in by_point[n] if not t.by_fold or t.error > _FOLD_SETTLED
            ]
            if tracks:
                self.tracker.advance(tracks, self.tol / 10, "folds")
            if not (doubtful := set(filter(unsettled, doubtful))):
                return
        self.problem.require(False)

    def _curve_move(self, tracks: Sequence[Track], share: float = 1.0) -> float:
        """How far this share of the folds' last exact steps would move the curve; infinite if in doubt."""
        assert self.problem.spec.cv is not None
        if any(track.wants_hessian and track.error > _FOLD_SETTLED for track in tracks):
            return np.inf
        tracks = [track for track in tracks if track.fold in track.by_fold]
        if self.problem.spec.cv.metric != "deviance":
            return np.inf if share * max((track.size for track in tracks), default=0.0) > _FOLD_ERROR else 0.0
        changes = np.array(
            [t.by_fold[t.fold] * (t.coef - t.local.coef) for t in tracks if t.local is not None]
        )
        # What is left points elsewhere than the last step, so no credit is given for terms that cancel.
        return 2 * share * max(abs(changes.sum()), float(np.linalg.norm(changes))) / self.problem.weight
