"""A rough fit to a few rows, so that the survey can also be the pass of the first epoch.

The levels are not yet known, so the sums are over each task's own cells. One new to the fit has no effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.data.base import Scan
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.texts import listed
from streamreg.design.tile import Frame
from streamreg.fitting.sgd.null import Null
from streamreg.fitting.sgd.sums import Measure, Sums, gathered
from streamreg.fitting.sgd.trainer import Job, Trainer, balanced, sample_rows
from streamreg.fitting.survey import Survey, budgets, piloted
from streamreg.options import SGD
from streamreg.passes.rows import Reader, lookups_for
from streamreg.passes.runner import Runner
from streamreg.result import Spec

_ROWS = 50_000
_MOST_GAIN = 2e-3  # Of the loss, by any one coefficient. More shows that the rows were unlike the rest.


@dataclass(frozen=True)
class Pilot:
    reader: Reader
    measure: Measure

    bytes = 0

    def start(self) -> "Ride":
        frame = self.measure.frame.resized([0] * len(self.measure.frame.sizes))
        measure = replace(self.measure, frame=frame, spread=self.measure.spread[: len(frame.columns)].copy())
        return Ride(self, measure, measure.zeros(), list(frame.sizes))


@dataclass
class Ride:
    pilot: Pilot
    measure: Measure  # Over the cells, with room for more.
    sums: Sums
    sizes: list[int]  # The cells that are in use.

    @property
    def reader(self) -> Reader:
        return self.pilot.reader

    def add(self, block: Block, census: Census) -> bool:
        reader, model = self.reader, self.pilot.measure
        if (labelled := reader.recoded_if_known(block, ())) is None:
            return False
        if np.greater(census.sizes, self.measure.frame.sizes).any():
            self._grow([max(2 * size, 16) for size in census.sizes])
        for slot, (start, known) in enumerate(zip(self.measure.frame.starts, self.sizes)):
            codes = reader.layout.codes(slot, listed(census.cells[slot], known), as_reference=True)
            self.measure.spread[start + known :][: len(codes)] = model.spread[
                model.frame.starts[slot] :
            ].take(codes, axis=0)
        self.sizes = census.sizes
        self.measure.add(self.sums, labelled)
        return True

    def _grow(self, sizes: Sequence[int]) -> None:
        frame = self.measure.frame.resized(sizes)
        places = [self.places(frame)]
        self.sums = Sums.gathered([self.sums], places, frame)
        self.measure = replace(
            self.measure, frame=frame, spread=gathered([self.measure.spread], places, frame)
        )

    def places(self, frame: Frame, cells: Sequence[Ints] | None = None) -> Ints:
        """Each of our rows in another frame, which numbers our cells so. Spare rows hold only zeros."""
        ours, numbers = self.measure.frame, len(frame.centre) + 1
        places = np.zeros(len(ours.columns), np.int32)
        places[:numbers] = np.arange(numbers)
        for slot, size in enumerate(self.sizes):
            codes = np.arange(size) if cells is None else cells[slot][:size]
            np.add(codes, frame.starts[slot], out=places[ours.starts[slot] :][:size])
        return places

    def merge(self, other: "Ride", cells: Sequence[Ints], sizes: Sequence[int]) -> "Ride":
        frame = self.measure.frame.resized(sizes)
        sums = Sums.gathered([self.sums, other.sums], [self.places(frame), other.places(frame, cells)], frame)
        return Ride(self.pilot, replace(self.pilot.measure, frame=frame), sums, list(sizes))


def launch(spec: Spec, design: Design, scan: Scan, runner: Runner) -> Pilot | None:
    assert isinstance(spec.solver, SGD)
    if spec.cv is not None or spec.solver.learning_rate or spec.solver.batch_size:
        return None
    n_rows = min(sample_rows(design), budgets(design)[0], _ROWS)
    return piloted(partial(_fit, spec), spec, design, scan, runner, n_rows, limits.LEVELS)


def _fit(spec: Spec, found: Survey) -> Pilot:
    trainer = Trainer(spec, replace(found, complete=False), None, Runner.within_task())
    null = Null(trainer.layout.design, spec.family, found.totals, found.census.weight)
    intercepts = null.intercepts(trainer.sample.block)
    coef = trainer.first(_job(trainer, trainer.survey_sums()), trainer.plain(intercepts))
    powers, intercept = trainer.objective.standardizes, float(intercepts[0]) if null.needs_rows else None
    return Pilot(
        found.reader, Measure(trainer.frame, spec.family, coef[:, :, None], powers=powers, null=intercept)
    )


def _job(trainer: Trainer, sums: Sums) -> Job:
    alpha = 0.0 if trainer.spec.penalty is None else float(trainer.spec.penalty.given)
    return Job(0, None, alpha, trainer.objective.penalties(sums, None))


class Flown(NamedTuple):
    trainer: Trainer
    job: Job
    coef: Floats
    sums: Sums
    intercept: float | None  # At which the sums have the null model.


def landed(spec: Spec, found: Survey, scan: Scan, runner: Runner) -> Flown | None:
    """The pilot's fit as all the rows measured it, if it is a good start."""
    ride: Ride | None = found.ride
    if ride is None:
        return None
    layout = replace(found.reader.layout, centre=ride.measure.frame.centre)
    trainer = Trainer(spec, replace(found, reader=replace(found.reader, layout=layout)), scan, runner)
    trainer.check_room(1)
    frame, model = trainer.frame, ride.pilot.measure
    places = ride.places(frame, found.lookups)
    known = ride.places(model.frame, lookups_for(found.census, ride.reader.layout, as_reference=True))
    effects = model.spread[:, :, 0].take(known, axis=0)
    coef = np.zeros((len(frame.columns), trainer.predictors))
    coef[places] = effects
    coef[frame.columns < 0] = 0.0
    if not np.array_equal(coef.take(places, axis=0), effects):
        return None  # Another reference level, or other levels pooled.
    sums = Sums.gathered([ride.sums], [places], frame)
    job = _job(trainer, sums)
    anchor = trainer.anchor(job, coef, sums)
    slope = anchor.gradient - balanced(coef, anchor.gradient, *job.penalties.at(job.alpha))
    allowed = 2 * _MOST_GAIN * (anchor.objective - found.totals.best_loss)
    if not (np.isfinite(allowed) and (slope**2 <= allowed * anchor.curvature)[frame.columns >= 0].all()):
        return None
    return Flown(trainer, job, coef, sums, model.null)
