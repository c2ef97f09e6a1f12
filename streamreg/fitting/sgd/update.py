"""Going on with a model's training: new rows are weighed against its memory of the old."""

from dataclasses import replace

import numpy as np

from streamreg import limits
from streamreg.data.base import Scan
from streamreg.design.census import Census
from streamreg.design.layout import Layout, Levels, make_layout
from streamreg.design.tile import Frame
from streamreg.errors import DataError, OptionError
from streamreg.fitting.sgd.answer import answer, checked
from streamreg.fitting.sgd.epochs import Epochs
from streamreg.fitting.sgd.memory import Memory
from streamreg.fitting.sgd.null import Null
from streamreg.fitting.sgd.trainer import Job, Trainer, places_of, sample_rows
from streamreg.fitting.survey import find, settle
from streamreg.passes.rows import Reader
from streamreg.passes.runner import Runner
from streamreg.passes.threads import limit_blas
from streamreg.result import Result

UPDATED = "The deviance of the rows before the last update comes from a quadratic summary of them."
ONE_ALPHA = "The update kept the cross-validated alpha; the rest of the path and its curve were dropped."


@limit_blas(1)
def continue_sgd(result: Result, scan: Scan, runner: Runner) -> Result:
    """The model after its epochs on the rows of `scan`. Files and passes are the caller's to record."""
    old_frame = Frame(result.layout)
    memory = Memory.of_state(result.state, old_frame.spread(result.coef[None])[:, :, 0])
    alpha = 0.0 if result.path is None else float(result.path.values[result.path.chosen])
    if memory is None or memory.alpha != alpha or result.totals is None:
        raise OptionError(
            "This SGD model has no optimiser state: it was saved with statistics=False, or moved along its "
            "path. Update the model as it was fitted, or fit again with start=model."
        )
    findings = find(result.family, result.design, scan, runner, limits.LEVELS, sample_rows(result.design))
    census = result.census.merge(findings.census)[0]
    if not findings.census.n_rows:
        return replace(result, census=census)
    _check_labels(result, census)
    layout = _grown(result.layout, census)
    blocks, complete = findings.sample.weighted(findings.census.sizes, findings.census.n_rows)
    found = settle(findings, Reader(layout, result.family, result.outcome), blocks, complete)
    if layout is not result.layout:
        frame, places = Frame(layout), np.full(len(old_frame.columns), -1)
        places[old_frame.rows] = places_of(result.layout.names, layout, frame)
        memory = memory.moved(places, len(frame.columns))
    trainer = Trainer(result.spec, found, scan, runner, memory, census)
    trainer.check_room(1)
    null = Null(layout.design, result.family, result.totals + found.totals, census.weight)
    job = Job(0, None, alpha, trainer.objective.penalties(trainer.survey_sums(), None))
    intercepts = memory.null[:1] if null.needs_rows else null.intercepts()
    with np.errstate(all="ignore"):
        first = trainer.first(job, trainer.plain(intercepts), memory.at)
    epochs = Epochs(trainer, null, float(intercepts[0]))
    trained = epochs.run([job], [first])
    new = answer(epochs, trained)
    assert new.losses is not None and result.losses is not None
    new = replace(
        new,
        losses=np.append(result.losses, new.losses),
        notes=(UPDATED, *[ONE_ALPHA] * (result.spec.cv is not None)),
        files=result.files,
        loose_rows=result.loose_rows,
    )
    return checked(new, epochs, trained)


def _check_labels(result: Result, census: Census) -> None:
    target, classes = result.design.formula.target.name, result.outcome.classes
    unknown = [
        label
        for label in census.labels
        if label not in classes and (result.outcome.numbers or isinstance(label, str) or not 0 <= label <= 1)
    ]
    if unknown:
        raise DataError(
            f"The target {target!r} has the label {unknown[0]!r}, which is not one of the model's classes. "
            "Leave those rows out with `where`, or make a fresh fit on all the data."
        )


def _grown(old: Layout, census: Census) -> Layout:
    """With the new levels. Each factor keeps its reference, so that a term keeps its meaning."""
    layout = make_layout(old.design, census, old.centre, limits.LEVELS)
    levels = {}
    for name, now in layout.levels.items():
        reference = old.levels[name].kept[:1]
        others = (level for level in now.kept if level not in reference)
        levels[name] = now if now.kept[:1] == reference else Levels((*reference, *others), now.pooled)
    return old if levels == old.levels else replace(layout, levels=levels)
