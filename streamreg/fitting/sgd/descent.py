"""Sweeps of mini-batch steps over a replay, for one model."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.design.block import NO_VALUES, Block
from streamreg.families.base import Family
from streamreg.fitting.sgd.losses import Loss, with_loss
from streamreg.fitting.sgd.replay import Replay, bends
from streamreg.kernels import sgd as kernels
from streamreg.options import SGD
from streamreg.solvers.factor import cholesky

_STEPS = 64
_ROWS_PER_TERM = 4  # The least in a default batch, for each coefficient of the core.
_TRIES = 12
_CROWDED = 0.25
_MISSED = 1.5  # A coordinate whose true curvature is this many times the replay's gets the rest as a spring.


class Point(NamedTuple):
    move: Floats  # From where the descent began.
    eta: Floats
    slope: Floats
    loss: float  # With the tilt and the springs.
    objective: float


class Scaling(NamedTuple):
    curvature: Floats  # Of each coordinate.
    matrix: Floats  # Of the core, with the ridge penalty.
    inverse: Floats  # Among those of the core that the lasso does not hold at zero.
    kept: Bools


@dataclass
class Descent:
    """Minimises, over moves d from `coef`, the replay's loss + the penalty + tilt'd + d' springs d / 2.

    The last two make the replay stand for rows that it lacks. Arrays are over its coordinates.
    """

    replay: Replay
    block: Block
    family: Family
    solver: SGD
    rng: np.random.Generator
    coef: Floats
    eta: Floats
    l1: Floats
    l2: Floats
    springs: Floats = field(default_factory=lambda: NO_VALUES)  # In the core; `spring` is the diagonal.

    def __post_init__(self) -> None:
        self.tilt, self.spring = np.zeros_like(self.coef), np.zeros_like(self.coef)
        self.promise = 0.0  # What a full step promised before the last sweep.
        self.point = self.at(np.zeros_like(self.coef))

    def stand_for(self, gradient: Floats, curvature: Floats) -> None:
        """Take on the gradient of all the rows here, and any curvature that the replay clearly misses."""
        self.tilt = gradient - self.replay.transposed(self.point.slope)
        if not self.replay.complete:
            own = self._own_curvature()
            self.spring += np.where(curvature > _MISSED * own, curvature - own, 0.0)

    def stiffen(self) -> None:
        """Steps that n rows take on p terms overshoot those of all the rows, by 1 / (1 - p/n)^2 in the mean
        (from the moments of the Marchenko-Pastur law). Weighing the rows more by as much undoes that."""
        assert self.block.weights is not None
        crowding = min(len(self.replay.rows) / self.replay.n, 0.5)
        self.block = replace(self.block, weights=self.block.weights / (1 - crowding) ** 2)
        self.restart(self.coef, self.eta)

    def restrain(self) -> None:
        """A sample may be separable, or have too few rows for its numbers, when the data does not."""
        crowding = len(self.replay.x) / self.replay.n
        share = crowding if crowding > _CROWDED else (not self.family.linear) / self.replay.n
        self.spring += share * self._own_curvature()

    def restart(self, coef: Floats, eta: Floats) -> None:
        self.coef, self.eta = coef, eta
        self.point = self.at(np.zeros_like(coef))

    def at(self, move: Floats) -> Point:
        eta = self.eta + self.replay.times(move) if move.any() else self.eta
        total, slope = self.family.evaluate(eta[:, :, None], self.block)
        loss = float(total[0] + np.vdot(move, self.tilt + self._pull(move) / 2))
        return Point(move, eta, slope[:, :, 0], loss, loss + penalty(self.coef + move, self.l1, self.l2))

    def run(self, sweeps: int, share: float = 0.0, level: float | None = None) -> None:
        """Stop once a sweep gains under this `share` of the distance to `level`, by default the start."""
        level = self.point.objective if level is None else level
        for _ in range(sweeps):
            before = self.point.objective
            self._improve()
            if not before - self.point.objective > share * abs(level - self.point.objective):
                return

    def scaling(self) -> Scaling:
        predictors, core = self.coef.shape[1], self.replay.core
        matrix = self.replay.hessian(self.family, self.point.eta, self.block)
        curvature = np.zeros_like(self.coef) if core == len(self.replay.rows) else self._own_curvature()
        matrix[np.diag_indices_from(matrix)] += (self.spring + self.l2[:, None])[:core].ravel()
        if self.springs.size:
            matrix += self.springs
        free = ((self.coef + self.point.move != 0) | (self.l1 == 0)[:, None])[:core].ravel()
        factor = cholesky(matrix, 3e-6 * np.sqrt(np.diag(matrix)), free)
        return Scaling(
            curvature + self.spring,
            matrix,
            np.ascontiguousarray(factor.inverse),
            factor.kept.reshape(core, predictors),
        )

    def _own_curvature(self) -> Floats:
        second = bends(self.family, self.point.eta[:, :, None], self.block)[:, :, 0]
        return self.replay.transposed(second, squared=True)

    def _pull(self, move: Floats) -> Floats:
        pull, core = self.spring * move, self.replay.core
        if self.springs.size:
            pull[:core] += (self.springs @ move[:core].ravel()).reshape(core, -1)
        return pull

    def _improve(self) -> None:
        """One sweep. If it disappoints, it is tried again with larger batches, or else a lower rate."""
        start, scaling, solver = self.point, self.scaling(), self.solver
        gradient = self.replay.transposed(start.slope) + self.tilt + self._pull(start.move)
        if solver.batch_size is None:
            steps = int(np.clip(self.replay.n // (_ROWS_PER_TERM * len(scaling.matrix) + 8), 1, _STEPS))
        else:
            steps = -(-self.replay.n // solver.batch_size)
        if solver.learning_rate is not None:
            self.point = self._sweep(start, gradient, scaling, steps, solver.learning_rate)
            return
        rate, rounding = 1.0, 1e-14 * abs(start.objective)
        for _ in range(_TRIES):
            found = self._sweep(start, gradient, scaling, steps, rate)
            self.point = found if found.objective < self.point.objective else self.point
            gain, can_grow = start.objective - self.point.objective, solver.batch_size is None and steps > 1
            if gain > can_grow * self.promise / 2 or abs(found.objective - start.objective) <= rounding:
                return
            steps, rate = (max(steps // 4, 1), rate) if can_grow else (steps, rate / 4)

    def _sweep(self, start: Point, gradient: Floats, scaling: Scaling, steps: int, rate: float) -> Point:
        replay, block, adaptive = self.replay, self.block, self.solver.learning_rate is None
        cuts = np.arange(steps + 1) * replay.n // steps
        batches = np.column_stack([cuts[:-1], cuts[1:]])[self.rng.permutation(steps)]
        # Batches of fewer rows than terms are noisy, so their rates start lower.
        delay = kernels.DECAY * (1 + len(scaling.matrix) * (steps - 1) / replay.n)
        rates = rate * kernels.DECAY / (np.arange(steps) + delay) if adaptive else np.full(steps, rate)
        cycles = min(3 + replay.n // steps, 200) * bool(self.l1[: replay.core].any())
        anchor, move = self.coef + start.move, np.zeros_like(self.coef)

        def sweep(loss: Loss) -> float:
            assert block.y is not None and block.weights is not None
            return kernels.sweep(
                replay.x, replay.codes, block.slot_values, block.y, block.weights, *loss,
                np.ascontiguousarray(start.eta.T), np.ascontiguousarray(start.slope.T), batches, rates, rate,
                adaptive, gradient, scaling.curvature, self.spring, replay.counts, self.l1, self.l2,
                scaling.matrix, scaling.inverse, self.springs, cycles, anchor, move,
            )  # fmt: skip

        self.promise = with_loss(sweep, self.family, block, move.shape[1])
        return self.at(np.where(anchor + move == 0, -self.coef, start.move + move))


def penalty(coef: Floats, l1: Floats, l2: Floats) -> float:
    return float((l1 @ np.abs(coef) + l2 @ coef**2 / 2).sum())
