"""Many fits that take their Newton steps in the same passes.

A pass gives each its exact loss and gradient, by two matrix products per tile, so each ends at the optimum of
all its rows. The Hessians only set the pace, and so are shared; a fit that gains too little gets its own.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.training import without
from streamreg.solvers.proximal import Local, Minimiser, Objective, Step, gain, lowers, shortened
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted

FINER = 500  # Than its tolerance, a step is solved: descent leaves more along correlated columns.
_SLOW = 0.2  # A step this long, next to the one before, asks for a better Hessian.
_FASTEST = 0.02
_PASS_BYTES = 64 * limits.MB
_THREADED_FROM = 200  # Coefficients.

EVERY = slice(None)


@dataclass(eq=False)
class Track:
    fold: int  # Left out of its rows.
    objective: Objective
    alpha: float
    coef: Floats  # The best guess, which the next pass evaluates.
    shared: Hashable  # Names the Hessian that it uses when it has none of its own.

    local: Local | None = None  # At the last point that lowered the objective; it holds no Hessian.
    by_fold: dict[int, Floats] = field(default_factory=dict)  # The gradient there, not per unit weight.
    losses: dict[int, float] = field(default_factory=dict)  # Likewise.
    step: Step | None = None  # From there to `coef`.
    size: float = np.inf  # Of the step from `local` to `coef`, in standard errors.
    previous: float = np.inf
    doubt: float = 0.0  # How far off its Hessian may be for the coefficients that the last step moved most.
    wants_hessian: bool = False
    own: Floats | None = None
    origin: Floats | None = None  # About where its shared Hessian was taken.

    @property
    def loss(self) -> float:
        """Predicted, at `coef`."""
        return np.nan if self.step is None else self.step.loss

    @property
    def error(self) -> float:
        """What is left after the step, judged by how fast the steps shrink."""
        if self.previous == np.inf:
            return self.size
        rate = min(max(2 * self.size / max(self.previous, 1e-300), _FASTEST, self.doubt), 0.85)
        return self.size * rate / (1 - rate)


@dataclass
class Tracker:
    problem: Problem
    hessian: Callable[[Hashable], Floats]  # Per unit weight.

    @property
    def pass_bytes(self) -> int:
        return min(_PASS_BYTES, self.problem.runner.statistic_budget // 2)

    def converge(self, tracks: Sequence[Track], tol: float, rounds: int, label: str) -> None:
        """Leaves a track unfinished if `rounds` are not enough: see its `error`."""
        for _ in range(rounds):
            if not (active := [track for track in tracks if track.error > tol]):
                return
            self.advance(active, tol / FINER, label)

    def advance(self, tracks: Sequence[Track], precision: float, label: str) -> None:
        """One exact step for each: in one pass, unless their gradients would not fit in memory."""
        most = max(self.pass_bytes // (24 * len(tracks[0].coef)), 100)
        ordered = sorted(tracks, key=lambda track: track.fold)
        for start in range(0, len(ordered), most):
            batch = ordered[start : start + most]
            self.step(self.absorb(batch, self.problem.on_all(self.request(batch), label)), precision)

    def request(self, tracks: Sequence[Track]) -> Request:
        """The tracks of a fold must be consecutive."""
        problem = self.problem
        needy = sorted(
            (n for n, track in enumerate(tracks) if track.wants_hessian), key=lambda n: -tracks[n].size
        )
        affordable = max(self.pass_bytes // max(problem.scope.bytes, 4 * len(tracks[0].coef) ** 2), 1)
        wanted = tuple(Wanted(n, tracks[n].fold) for n in sorted(needy[:affordable]))
        coef = np.array([track.coef for track in tracks]).reshape(-1, *problem.shape)
        folds = [track.fold for track in tracks]
        owners = {f: slice(folds.index(f), folds.index(f) + folds.count(f)) for f in set(folds) - {ALL}}
        return Request(
            problem.scope, coef, wanted, by_fold=problem.spec.cv is not None, owners=owners or None
        )

    def absorb(self, tracks: Sequence[Track], found: Derivatives) -> list[Track]:
        """Take in a pass. Returns the tracks that may step; the others have shortened their last step."""
        ready, gradients = [], without(found.gradient, ALL).reshape(len(tracks), -1)
        own = {fold: iter(sums.reshape(len(sums), -1)) for fold, sums in found.own.items()}
        totals = {
            f: (without(found.weight, f), without(found.loss, f)) for f in {track.fold for track in tracks}
        }
        for n, track in enumerate(tracks):
            if track.fold == ALL:
                parts = {f: sums[n].ravel().copy() for f, sums in found.gradient.items()}
            else:
                parts = {track.fold: next(own[track.fold]).copy()}
            gradient = gradients[n]
            weight, losses = totals[track.fold]
            local = Local(track.coef, losses[n] / weight, gradient / weight, np.empty((0, 0)), EVERY)
            before = track.local
            if before is None and not np.isfinite(local.loss + local.gradient.sum()):
                track.coef, track.wants_hessian = track.coef * track.objective.movable / 4, True
            elif before is not None and not lowers(before, local, track.objective, track.alpha):
                track.coef = before.coef + shortened(track.coef - before.coef, before.coef, track.objective)
                track.wants_hessian, track.previous = True, np.inf
            else:
                track.local, track.previous, track.by_fold = local, track.size, parts
                track.losses = {f: float(sums[n]) for f, sums in found.loss.items()}
                curvature = found.curvature.pop((Wanted(n, track.fold), ALL), None)
                if curvature is not None:
                    track.own = curvature.matrix() / weight
                ready.append(track)
        return ready

    def step(self, tracks: Sequence[Track], precision: float, warm: bool = False) -> None:
        """Move each `coef` to the optimum of its track's quadratic model, from its last step if `warm`."""
        groups = defaultdict(list)
        for track in tracks:
            groups[track.shared if track.own is None else track].append(track)
        work = list(groups.values())
        shares = self.problem.runner.threads if tracks and len(tracks[0].coef) >= _THREADED_FROM else 1

        def step_share(share: int) -> None:
            for group in work[share::shares]:
                self._step_group(group, precision, warm)

        self.problem.runner.map(range(shares), step_share)

    def _step_group(self, tracks: Sequence[Track], precision: float, warm: bool) -> None:
        hessian = self.hessian(tracks[0].shared) if tracks[0].own is None else tracks[0].own
        minimiser = None
        for track in tracks:
            assert track.local is not None
            objective, local = track.objective, replace(track.local, hessian=hessian)
            if minimiser is None or not np.array_equal(minimiser.movable, objective.movable):
                minimiser = Minimiser(hessian, objective, EVERY)
            track.step = minimiser.solve(
                local, objective, track.alpha, precision, track.step if warm else None
            )
            track.coef, bend = track.step.coef, track.step.bend
            step = track.coef - local.coef
            # The step's length, or its largest part in units of that part's own curvature.
            ridge = track.alpha * objective.l2 * step**2
            size = min(bend + ridge.sum(), float((hessian.diagonal() * step**2 + ridge).max()))
            far = objective.movement(step) > 0.5
            size = max(size, gain(local, track.coef, objective, track.alpha)) if far else size
            # Few rows, or a few far out, make up the curvature of a coefficient that moves far for its size.
            track.doubt = min(objective.movement(step) / max(size / objective.resolution, 1e-300) ** 0.5, 0.5)
            if track.own is None and track.origin is not None:
                drift = float((np.abs(track.coef - track.origin) * objective.sway).max())
                track.doubt = max(track.doubt, min(drift, 0.5))
            track.size = (size / objective.resolution) ** 0.5
            track.wants_hessian = (
                far or track.size > _SLOW * track.previous or (track.own is not None and track.wants_hessian)
            )
            if hessian.nbytes > self.pass_bytes // 512:
                track.own = None
