"""Epochs. Each is a pass for the exact gradient at the models so far, then mini-batch steps corrected by it.

A task's own rows may all be of one class, so tasks take no steps: they add up gradients and draw rows at
random, and the steps are taken on the shuffled draw. So sorted rows do no harm, and the result does not
depend on where the tasks run. Where the rows are few, all are stepped on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.data.base import Scan
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.layout import Layout
from streamreg.design.tile import Frame
from streamreg.errors import LimitError
from streamreg.families.base import weighted_sum
from streamreg.fitting.sgd.descent import Descent, penalty
from streamreg.fitting.sgd.jumps import jumped, references
from streamreg.fitting.sgd.memory import Memory
from streamreg.fitting.sgd.objective import HELD, Objective, Penalties
from streamreg.fitting.sgd.replay import Replay, bends, thinned
from streamreg.fitting.sgd.sums import Draw, DrawingReader, Measure, Sums
from streamreg.fitting.survey import Survey
from streamreg.options import SGD
from streamreg.passes.rows import KeptRows, Reader, Rows, StreamedRows
from streamreg.passes.runner import Runner
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Spec

_DRAW = (16_000, 200_000)
_ROWS_PER_TERM = 160
_ROWS_PER_NUMBER = 16  # Worth more memory than a sample usually has.
_DRAWS_WORTH_IT = 8  # With this many times a draw in memory, and no levels, the steps are taken on draws too.
_WARM_SWEEPS = 30
_WARM_TOLERANCE = 1e-3
_DRAW_SWEEPS = 4
_NEARLY = 1.02  # A fit to the sample looks a little better there than it is.
_COPIES = 8  # Of every coefficient: the models, two derivatives, and those of the epoch before.


@dataclass
class Anchor:
    """The best that one model has been so far, as all its training rows measured it."""

    coef: Floats  # (the frame's rows, predictors)
    loss: float
    objective: float
    gradient: Floats
    curvature: Floats
    damping: float = 0.0  # Grows when an epoch ends worse than it began.


@dataclass(frozen=True)
class Job:
    """One model."""

    number: int
    held_out: int | None
    alpha: float
    penalties: Penalties


class Trainer:
    def __init__(
        self,
        spec: Spec,
        found: Survey,
        scan: Scan | None,
        runner: Runner,
        memory: Memory | None = None,
        census: Census | None = None,
    ) -> None:
        """A pilot has no `scan`. An update has a `memory` of the old rows, and the `census` of all."""
        assert isinstance(spec.solver, SGD) and isinstance(spec.penalty, ElasticNet | None)
        self.spec, self.solver, self.family, self.found = spec, spec.solver, spec.family, found
        self.scan, self.runner, self.memory = scan, runner, memory
        self.layout, self.frame = found.reader.layout, Frame(found.reader.layout)
        self.predictors = self.family.predictors(found.reader.outcome)
        factors = np.zeros(len(self.frame.columns))
        if spec.penalty is not None:
            factors[self.frame.rows] = spec.penalty.factors_for(self.layout)
        self.objective = Objective(self.frame, census or found.census, spec.penalty, factors, memory)
        self.blocks = [block for block in found.blocks if block.n]
        row_bytes = 8 * (len(self.layout.centre) + 2 * len(self.layout.sizes) + 4 * self.predictors + 4)
        wanted = _rows_for(self.layout.size * self.predictors)
        least = min(_ROWS_PER_NUMBER * len(self.layout.centre), limits.KEEP_BYTES // row_bytes)
        self.draw_size = min(wanted, max(limits.SAMPLE_BYTES // row_bytes, least, 1000))
        chosen = self.solver.batch_size or self.solver.learning_rate
        few = found.census.n_rows <= _DRAWS_WORTH_IT * self.draw_size
        self.steps_on_all = found.complete and bool(
            few or chosen or self.layout.size > len(self.layout.centre) + 1
        )

    def check_room(self, models: int) -> None:
        needed, budget = _COPIES * self._bytes(models), self.runner.statistic_budget
        if needed > budget:
            remedy = (
                "Use fewer folds or alphas, or one alpha"
                if models > 1
                else "Pool rare levels with C(..., min_count=)"
            )
            raise LimitError(
                f"Training {models:,} model(s) of {self.layout.size * self.predictors:,} coefficients takes "
                f"{needed / limits.MB:,.0f} MB, but the budget is {budget / limits.MB:,.0f} MB. {remedy}."
            )

    def _bytes(self, models: int) -> int:
        return 8 * models * self.predictors * len(self.frame.columns)

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.solver.seed, *stream])

    # Rows.

    def _replay(self, blocks: Sequence[Block], complete: bool, epoch: int) -> Replay:
        core = None if self.memory is None else self.memory.core[self.memory.core > len(self.layout.centre)]
        return Replay(blocks, self.frame, self.predictors, complete, self._rng(0, epoch), core)

    @cached_property
    def _everything(self) -> Replay:
        return self._replay(self.blocks, True, 0)

    @cached_property
    def sample(self) -> Replay:
        """Rows from the survey, enough for a first fit."""
        if sum(block.n for block in self.blocks) <= 2 * self.draw_size:
            return self._everything if self.found.complete else self._replay(self.blocks, False, 0)
        return self._replay(thinned(self.blocks, self.draw_size, self._rng(1)), False, 0)

    def replay(self, sums: Sums, epoch: int) -> Replay:
        if self.steps_on_all:
            return self._everything
        drawn = [block for block in sums.drawn if block.n]
        return self._replay(drawn, False, epoch) if drawn else self.sample

    def measure(self, coefs: Sequence[Floats], label: str, epoch: int | None = None, **wanted: Any) -> Sums:
        """A pass. With an `epoch`, it draws that epoch's rows."""
        measure = Measure(self.frame, self.family, np.stack(coefs, axis=2), **wanted)
        reader = self.found.reader
        if epoch is not None and not self.steps_on_all:
            seed = int(self._rng(2, epoch).integers(2**62))
            reader = DrawingReader(**vars(reader), seed=seed)
            measure = replace(measure, draw=self._draw(coefs[len(coefs) // 2]))
        return self.rows(reader).run(measure.reduce, Sums.merge, label, 2 * self._bytes(len(coefs)))

    def rows(self, reader: Reader) -> Rows:
        if self.scan is not None and not self.found.complete:
            return StreamedRows(self.scan, reader, self.runner)
        if not isinstance(reader, DrawingReader):
            return KeptRows(self.blocks, self.runner)
        rng = np.random.default_rng(reader.seed)
        return KeptRows([replace(block, draws=rng.random(block.n)) for block in self.blocks], self.runner)

    def _draw(self, coef: Floats) -> Draw:
        sample = self.sample
        bend = bends(self.family, sample.eta(coef)[:, :, None], sample.block).mean() / sample.weights.mean()
        return Draw(self.draw_size / self.found.census.weight, float(bend) or 1.0)

    def survey_sums(self) -> Sums:
        """The weights and powers of the survey's rows, if a penalty needs them."""
        zeros = np.zeros((len(self.frame.columns), self.predictors, 1))
        measure = Measure(
            self.frame, self.family, zeros, derivatives=False, powers=self.objective.standardizes
        )
        return measure.reduce(iter(self.blocks if self.spec.penalty else ()))

    # Steps.

    def plain(self, intercepts: Floats) -> Floats:
        """The coefficients of the model without terms."""
        coef = np.zeros((len(self.frame.columns), self.predictors))
        coef[0] = intercepts
        return coef

    def anchor(self, job: Job, coef: Floats, sums: Sums) -> Anchor:
        loss, gradient, curvature = float(sums.loss[job.number]), sums.gradient, sums.curvature
        if gradient.size:
            gradient, curvature = gradient[:, :, job.number], curvature[:, :, job.number]
        if self.memory is not None:
            old_loss, old_gradient = self.memory.evaluate(coef)
            loss, gradient = loss + old_loss, gradient + old_gradient if gradient.size else gradient
        return Anchor(coef, loss, loss + penalty(coef, *job.penalties.at(job.alpha)), gradient, curvature)

    def descent(self, job: Job, coef: Floats, replay: Replay, solver: SGD, epoch: int) -> Descent:
        l1, l2 = map(replay.local, job.penalties.at(job.alpha))
        block, rng = replay.training(job.held_out), self._rng(3, epoch, job.number)
        descent = Descent(
            replay, block, self.family, solver, rng, replay.local(coef), replay.eta(coef), l1, l2
        )
        if self.memory is not None:
            descent.springs, descent.spring = self.memory.matrix, replay.local(self.memory.curvature)
        return descent

    def first(self, job: Job, plain: Floats, start: Floats | None = None) -> Floats:
        """Where the epochs begin: a rough fit to the sample, unless `start` is about as good.

        Plain gradient descent and a learning rate of the user's own begin without that fit.
        """
        coef, solver = plain, self.solver
        if start is not None:
            start = np.where(job.penalties.at(job.alpha)[0][:, None] >= HELD, 0.0, start)
            coef = start if self._excess(job, start) <= self._excess(job, plain) else plain
        if solver.learning_rate is not None or (solver.batch_size or 0) >= self.found.census.n_rows:
            return coef
        warm = self.warmed(job, coef, _WARM_TOLERANCE)
        if coef is start and self._excess(job, start) <= _NEARLY * self._excess(job, warm):
            return coef
        return warm

    def warmed(self, job: Job, coef: Floats, tolerance: float) -> Floats:
        """Fitted to the sample alone."""
        descent = self.descent(job, coef, self.sample, SGD(), 0)
        level = self._best_loss(descent.block)
        if not self.sample.complete:
            descent.restrain()
        if self.memory is not None:
            loss, gradient = self.memory.evaluate(coef)
            descent.tilt, level = self.sample.local(gradient), level - loss
        descent.run(_WARM_SWEEPS, tolerance, level)
        return _moved(coef, descent)

    def _best_loss(self, block: Block) -> float:
        assert block.y is not None
        return float(weighted_sum(self.family.best_losses(block.y), block))

    def _excess(self, job: Job, coef: Floats) -> float:
        """The objective as the sample has it, above that of a perfect fit."""
        block = self.sample.training(job.held_out)
        loss = float(self.family.evaluate(self.sample.eta(coef)[:, :, None], block)[0][0])
        loss += 0.0 if self.memory is None else self.memory.evaluate(coef)[0]
        return loss - self._best_loss(block) + penalty(coef, *job.penalties.at(job.alpha))

    def estimated(self, job: Job, anchor: Anchor, coef: Floats) -> Anchor:
        """Without a pass: the anchor's loss and gradient are exact, and the sample supplies the remainder."""
        sample, (l1, l2) = self.sample, job.penalties.at(job.alpha)
        eta = np.stack([sample.eta(anchor.coef), sample.eta(coef)], axis=2)
        (before, after), slope = self.family.evaluate(eta, sample.block)
        remainder = after - before - np.vdot(slope[:, :, 0], eta[:, :, 1] - eta[:, :, 0])
        loss = float(anchor.loss + np.vdot(anchor.gradient, coef - anchor.coef) + remainder)
        gradient = balanced(coef, anchor.gradient, l1, l2)
        return Anchor(coef, loss, loss + penalty(coef, l1, l2), gradient, anchor.curvature)

    @cached_property
    def _shiftable(self) -> Bools:
        """The frame's rows for indicators. An update's memory is only quadratic."""
        return np.asarray(
            np.append(self.layout.indicators, False)[self.frame.columns] & (self.memory is None)
        )

    def stepped(self, job: Job, anchor: Anchor, replay: Replay, epoch: int) -> tuple[Floats, float]:
        """The model after an epoch's steps, and the gain that a full step promised."""
        start, gradient, block = anchor.coef, anchor.gradient, replay.training(job.held_out)
        total = anchor.curvature + (0.0 if self.memory is None else self.memory.curvature)
        l1, l2 = job.penalties.at(job.alpha)
        coef = start
        if len(replay.rows) < self.layout.size or replay.core < len(replay.rows):
            rate = min(self.solver.learning_rate or 1.0, 1.0) / (1 + anchor.damping)
            moving = [] if self.memory else references(self.layout, replay, l1 + l2 == 0)
            coef = jumped(
                start, gradient, total, l1, l2, replay, block, self.family, moving, self._shiftable, rate
            )
        descent = self.descent(job, start, replay, self.solver, epoch)
        if not replay.complete:
            descent.stiffen()
        descent.stand_for(replay.local(gradient), replay.local(anchor.curvature))
        descent.spring += anchor.damping * replay.local(total)
        if coef is not start:
            descent.restart(replay.local(coef), replay.eta(coef))
        if replay.complete or self.solver.learning_rate or (self.solver.batch_size or 0) >= replay.n:
            descent.run(1)
        else:
            descent.run(_DRAW_SWEEPS, share=0.05)
        return _moved(coef, descent), descent.promise


def sample_rows(design: Design) -> int:
    """For the survey, which does not yet know the levels."""
    return _DRAW[1] if design.slots else _rows_for(len(design.dense))


def _rows_for(coefficients: int) -> int:
    return int(np.clip(_ROWS_PER_TERM * coefficients, *_DRAW))


def _moved(coef: Floats, descent: Descent) -> Floats:
    coef = coef.copy()
    coef[descent.replay.rows] = (descent.coef + descent.point.move)[:-1]
    return coef


def balanced(coef: Floats, gradient: Floats, l1: Floats, l2: Floats) -> Floats:
    """The nearest gradient of the loss under which `coef` is the optimum."""
    l1, l2 = l1[:, None], l2[:, None]
    lasso = np.where(coef == 0, np.clip(gradient, -l1, l1), -l1 * np.sign(coef)) if l1.any() else 0.0
    return np.asarray(lasso - l2 * coef)


def places_of(names: Sequence[str], layout: Layout, frame: Frame) -> Ints:
    """The frame's row for each name of a term, or -1."""
    rows = dict(zip(layout.names, frame.rows.tolist()))
    return np.array([rows.get(name, -1) for name in names], np.int64)
