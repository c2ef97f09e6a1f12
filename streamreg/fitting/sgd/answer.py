"""From trained models to a result."""

from dataclasses import replace

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.errors import ConvergenceError
from streamreg.fitting.curves import at_point, held_out_curve, with_curve
from streamreg.fitting.sgd.epochs import Epochs, Trained
from streamreg.fitting.sgd.memory import Memory
from streamreg.fitting.sgd.trainer import Trainer, balanced
from streamreg.result import Path, Result
from streamreg.stats.held_out import HeldOut, Scorer

ESTIMATED = "After a single epoch the deviance is estimated, which saves a pass; `evaluate` measures it."
_SEPARATED = 1e-6  # Of the null deviance.


def answer(epochs: Epochs, trained: Trained) -> Result:
    trainer = epochs.trainer
    spec, found = trainer.spec, trainer.found
    full = [job for job in trained.jobs if job.held_out is None]
    coef = np.array([_usual(trainer, trained, job.number) for job in full])
    deviance = 2 * epochs.null.weight * trained.losses[-1, : len(full)]
    path = Path(np.array([job.alpha for job in full]), coef, deviance, np.ones(len(full), bool))
    if len(full) < len(trained.jobs):
        path = _cross_validated(trainer, trained, path)
    memory, aliased = _remembered(epochs, trained, path.chosen)
    result = Result(
        spec, trainer.layout, found.reader.outcome, trainer.objective.census, coef[0], aliased, 0.0,
        epochs.null.deviance(trained.null[1:]), path=path, totals=epochs.null.totals, exact=False,
        notes=() if trained.measured else (ESTIMATED,), losses=trained.losses[:, path.chosen].copy(),
        state=memory.as_state(),
    )  # fmt: skip
    result = at_point(result, path.chosen)
    return result if spec.penalty is not None else replace(result, path=None)


def checked(result: Result, epochs: Epochs, trained: Trained) -> Result:
    """Raises if a tolerance was to be reached, and was not."""
    if epochs.tol is None:
        return result
    unpenalised = result.path is None or result.path.values[result.path.chosen] == 0
    classes = result.family.labelled and epochs.null.totals.best_loss == 0
    if classes and unpenalised and result.deviance < _SEPARATED * result.null_deviance:
        problem = (
            "The terms predict every row, so there is no finite answer (separation). Add a ridge penalty"
        )
    elif trained.change <= epochs.tol:
        return result
    else:
        still = f": the loss still moved by {trained.change:.1e} of itself" * (trained.change < np.inf)
        problem = (
            f"SGD did not reach tol={epochs.tol:g} in {len(trained.losses)} epoch(s){still}. "
            "Allow more epochs, raise `tol`, or add a ridge penalty"
        )
    error = ConvergenceError(f"{problem}.")
    error.model = replace(result, converged=False, passes=epochs.trainer.runner.passes)
    raise error


def _usual(trainer: Trainer, trained: Trained, number: int) -> Floats:
    """(predictors, terms), with a baseline class at zero."""
    job, rows = trained.jobs[number], trainer.frame.rows
    coef = trained.anchors[number].coef[rows].T
    if trainer.spec.penalty is None:
        return np.asarray(coef - coef[0] * (len(coef) > 1))
    return trainer.family.settled(
        coef, job.alpha * job.penalties.l1[rows], job.alpha * job.penalties.l2[rows]
    )


def _cross_validated(trainer: Trainer, trained: Trained, path: Path) -> Path:
    cv, models = trainer.spec.cv, dict[int, list[Floats]]()
    assert cv is not None
    for job, anchor in zip(trained.jobs, trained.anchors):
        if job.held_out is not None:
            models.setdefault(job.held_out, []).append(anchor.coef)
    spreads = {fold: np.stack(coefs, axis=2) for fold, coefs in models.items()}
    scorer = Scorer(trainer.frame, trainer.family, trainer.found.reader.outcome, cv.metric, spreads)
    held = trainer.rows(trainer.found.reader).run(scorer.reduce, HeldOut.merge, "cross-validating")
    return with_curve(path, held_out_curve(held, cv), cv)


def _remembered(epochs: Epochs, trained: Trained, number: int) -> tuple[Memory, Bools]:
    """And the terms that others explain, which no step has moved."""
    trainer, replay = epochs.trainer, trained.replay
    job, anchor = trained.jobs[number], trained.anchors[number]
    descent = trainer.descent(replace(job, alpha=0.0), anchor.coef, replay, trainer.solver, 0)
    descent.stand_for(replay.local(anchor.gradient), replay.local(anchor.curvature))
    scaling, core = descent.scaling(), replay.rows[: replay.core]
    curvature = anchor.curvature + (0.0 if trainer.memory is None else trainer.memory.curvature)
    idle = np.count_nonzero(curvature, axis=1) == 0
    curvature[core], idle[core] = 0.0, ~scaling.kept.any(axis=1)
    # Outside the core the quadratic is too rough to follow, so the model counts as its optimum.
    gradient = balanced(anchor.coef, anchor.gradient, *job.penalties.at(job.alpha))
    gradient[core] = anchor.gradient[core]
    scalars = np.array([trained.losses[-1, number] * epochs.null.weight, epochs.null.weight, job.alpha])
    powers = trainer.objective.powers(trained.sums, None)
    memory = Memory(anchor.coef, gradient, curvature, core, scaling.matrix, powers, trained.null, scalars)
    return memory, (idle & ~anchor.coef.any(axis=1))[trainer.frame.rows] & (trainer.spec.penalty is None)
