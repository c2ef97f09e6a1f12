"""The loop over epochs: when to stop, and what to do when one goes wrong."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import ConvergenceError
from streamreg.fitting.sgd.null import Null
from streamreg.fitting.sgd.replay import Replay
from streamreg.fitting.sgd.sums import Sums
from streamreg.fitting.sgd.trainer import Anchor, Job, Trainer

TOLERANCE = 1e-5
MOST_EPOCHS = 200
_WORTH_A_CHECK = 0.25  # An estimated gain of this share of the loss is measured after all.
_DIVERGED = 2.0  # Times the larger of the first loss and the null model's.


@dataclass(frozen=True)
class Trained:
    jobs: list[Job]
    anchors: list[Anchor]
    losses: Floats  # (epochs, models): above a perfect fit's, per unit weight of all the rows.
    sums: Sums  # Of the first pass, which has the weights and powers.
    replay: Replay  # The last.
    null: Floats  # As in `Memory`.
    change: float  # The largest share of its objective that a model still gained in the last epoch.
    measured: bool  # False if the last loss is an estimate.


class Epochs:
    def __init__(self, trainer: Trainer, null: Null, intercept: float) -> None:
        self.trainer, self.null, self.solver = trainer, null, trainer.solver
        self.tol = self.solver.tol or (TOLERANCE if self.solver.epochs is None else None)
        self.most = self.solver.epochs or MOST_EPOCHS
        self._best_loss = trainer.found.totals.best_loss
        self._intercept, self._null = intercept, np.zeros(4)

    def run(self, jobs: list[Job], coefs: list[Floats], flown: Sums | None = None) -> Trained:
        """`flown` is the first pass, if the survey took it."""
        trainer = self.trainer
        first = sums = self._measure(jobs, coefs, 0) if flown is None else self._noted(flown)
        penalties = {fold: trainer.objective.penalties(first, fold) for fold in _training_sets(jobs)}
        jobs = [replace(job, penalties=penalties[job.held_out]) for job in jobs]
        anchors = [trainer.anchor(job, coef, sums) for job, coef in zip(jobs, coefs)]
        ceilings = [_DIVERGED * max(self._excess(a), self._null_loss()) + self._rounding() for a in anchors]
        losses, change, measured = [], np.inf, True
        for epoch in range(1, self.most + 1):
            replay = trainer.replay(sums, epoch)
            steps = trainer.runner.map(zip(jobs, anchors), partial(self._stepped, replay, epoch))
            coefs, promises = [coef for coef, _ in steps], [promise for _, promise in steps]
            if (estimate := self._estimate(jobs, anchors, coefs)) is not None:
                found, measured = [estimate], False
            else:
                sums = self._measure(jobs, coefs, epoch)
                found = [trainer.anchor(job, coef, sums) for job, coef in zip(jobs, coefs)]
            change = max(map(self._change, anchors, found, promises)) if epoch > 1 else np.inf
            anchors = list(map(partial(self._better, epoch), anchors, found, ceilings))
            losses.append([max(anchor.loss - self._best_loss, 0.0) / self.null.weight for anchor in anchors])
            full = [loss for job, loss in zip(jobs, losses[-1]) if job.held_out is None]
            trainer.runner.note(f"loss {min(full):.6g}")
            if self.tol is not None and change <= self.tol:
                break
        return Trained(jobs, anchors, np.array(losses), first, replay, self._null, change, measured)

    def _stepped(self, replay: Replay, epoch: int, model: tuple[Job, Anchor]) -> tuple[Floats, float]:
        with np.errstate(all="ignore"):
            coef, promise = self.trainer.stepped(*model, replay, epoch)
        if not np.abs(coef).max(initial=0.0) < 1e140:
            raise self._divergence(epoch)
        return coef, promise

    def _measure(self, jobs: list[Job], coefs: list[Floats], done: int) -> Sums:
        trainer, last = self.trainer, done == self.most
        sums = trainer.measure(
            coefs,
            "scoring" if last else f"epoch {done + 1}",
            None if last else done + 1,
            held_out=_training_sets(jobs),
            powers=done == 0 and trainer.objective.standardizes,
            null=self._intercept if self.null.needs_rows else None,
        )
        return self._noted(sums)

    def _noted(self, sums: Sums) -> Sums:
        """Moves the null model on."""
        trainer, total = self.trainer, sums.null - [self._best_loss, 0.0, 0.0]
        if trainer.memory is not None:
            at, loss, slope, bend = trainer.memory.null
            move = self._intercept - at
            total += [loss + move * (slope + move * bend / 2), slope + move * bend, bend]
        self._null = np.append(self._intercept, total)
        self._intercept += self.null.step(total) * self.null.needs_rows
        return sums

    def _estimate(self, jobs: list[Job], anchors: list[Anchor], coefs: list[Floats]) -> Anchor | None:
        """One epoch is asked for to save passes, so none is spent on scoring a modest gain."""
        trainer = self.trainer
        if self.most > 1 or len(jobs) > 1 or trainer.found.complete or trainer.memory is not None:
            return None
        found = trainer.estimated(jobs[0], anchors[0], coefs[0])
        gain = anchors[0].objective - found.objective
        return found if 0 <= gain < _WORTH_A_CHECK * self._excess(anchors[0]) else None

    def _better(self, epoch: int, old: Anchor, new: Anchor, ceiling: float) -> Anchor:
        """With automatic rates, an epoch that ends worse is undone and the next is damped."""
        if self.solver.learning_rate is not None:
            if not self._excess(new) <= ceiling:
                raise self._divergence(epoch)
            return new
        if new.objective <= old.objective:
            return replace(new, damping=old.damping / 4 * (old.damping > 1e-3))
        return replace(old, damping=max(4 * old.damping, 0.25))

    def _change(self, old: Anchor, new: Anchor, promise: float) -> float:
        change = max(abs(old.objective - new.objective), promise) / (self._excess(old) + self._rounding())
        return change if np.isfinite(new.objective) else np.inf

    def _excess(self, anchor: Anchor) -> float:
        return max(anchor.objective - self._best_loss, 0.0)

    def _null_loss(self) -> float:
        return self.null.deviance(self._null[1:]) / 2

    def _rounding(self) -> float:
        """Losses below this count as a perfect fit."""
        return 1e-9 * (abs(self._null_loss()) + abs(self._best_loss)) or 1e-9

    def _divergence(self, epoch: int) -> ConvergenceError:
        remedy = (
            "Check the data for extreme values, or add a ridge penalty"
            if self.solver.learning_rate is None
            else f"Use a learning_rate below {self.solver.learning_rate:g}, or leave it out to have it chosen"
        )
        return ConvergenceError(f"SGD diverged in epoch {epoch}. {remedy}.")


def _training_sets(jobs: list[Job]) -> tuple[int | None, ...]:
    return tuple(dict.fromkeys(job.held_out for job in jobs))
