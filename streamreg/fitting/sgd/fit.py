"""A fit by SGD: survey the rows, start each model on a sample, and run the epochs."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.data.base import Scan
from streamreg.design.basis import to_data_units
from streamreg.design.design import Design
from streamreg.errors import OptionError
from streamreg.fitting.curves import require_folds
from streamreg.fitting.sgd import pilot
from streamreg.fitting.sgd.answer import answer, checked
from streamreg.fitting.sgd.epochs import Epochs, Trained
from streamreg.fitting.sgd.null import Null
from streamreg.fitting.sgd.trainer import Job, Trainer, places_of, sample_rows
from streamreg.fitting.survey import survey
from streamreg.passes.runner import Runner
from streamreg.passes.threads import limit_blas
from streamreg.penalties.elastic import POINTS
from streamreg.result import Result, Spec


@limit_blas(1)  # Products round differently on several threads.
def fit_sgd(spec: Spec, design: Design, scan: Scan, runner: Runner, start: Result | None) -> Result:
    rider = pilot.launch(spec, design, scan, runner) if start is None else None
    found = survey(spec, design, scan, runner, limits.LEVELS, sample_rows(design), rider)
    null = Null(design, spec.family, found.totals, found.census.weight)
    if (flown := pilot.landed(spec, found, scan, runner)) is not None:
        epochs = Epochs(flown.trainer, null, flown.intercept or 0.0)
        return _finished(epochs, epochs.run([flown.job], [flown.coef], flown.sums))
    trainer = Trainer(spec, found, scan, runner)
    given = 0.0 if spec.penalty is None else spec.penalty.given
    points = POINTS if given is None else np.size(given)
    trainer.check_room(points)
    intercepts = null.intercepts(trainer.sample.block)
    plain = trainer.plain(intercepts)
    if spec.cv is None:
        sums = trainer.survey_sums()
    else:  # A sample may lack a small fold.
        sums = trainer.measure([plain], "folds", derivatives=False, powers=trainer.objective.standardizes)
        require_folds(sums.weights, spec.cv)
    sets = [None, *sorted(sums.weights if spec.cv else ())]
    trainer.check_room(points * len(sets))
    heads = [
        Job(n * points, fold, np.inf, trainer.objective.penalties(sums, fold)) for n, fold in enumerate(sets)
    ]
    alphas = _grid(trainer, heads[0], plain) if given is None else np.atleast_1d(given)
    paths = [
        [replace(head, number=head.number + n, alpha=float(a)) for n, a in enumerate(alphas)]
        for head in heads
    ]
    begun = None if start is None else _coefficients_of(start, trainer)
    coefs = runner.map(paths, partial(_first_along, trainer, plain, begun))
    epochs = Epochs(trainer, null, float(intercepts[0]))
    return _finished(epochs, epochs.run(list(chain(*paths)), list(chain(*coefs))))


def _finished(epochs: Epochs, trained: Trained) -> Result:
    return checked(answer(epochs, trained), epochs, trained)


def _grid(trainer: Trainer, job: Job, plain: Floats) -> Floats:
    free = trainer.warmed(job, plain, 1e-12)
    return trainer.objective.grid(trainer.measure([free], "path", powers=trainer.objective.standardizes))


def _first_along(trainer: Trainer, coef: Floats, start: Floats | None, path: list[Job]) -> list[Floats]:
    coefs = []
    for job in path:
        with np.errstate(all="ignore"):
            coef = trainer.first(job, coef, start)
        coefs.append(coef)
    return coefs


def _coefficients_of(start: Result, trainer: Trainer) -> Floats:
    """Terms are matched by name, and those that `start` lacks begin at zero."""
    from scipy.sparse.linalg import splu

    layout = trainer.layout
    if start.family != trainer.family or start.outcome.classes != trainer.found.reader.outcome.classes:
        raise OptionError("`start` has another family, link or set of classes. Leave it out.")
    frame = trainer.frame
    known = places_of(start.layout.names, layout, frame)
    coef = np.zeros((len(frame.columns), len(start.coef)))
    coef[known[known >= 0]] = start.in_data_units(start.coef).T[known >= 0]
    coef[frame.rows] = splu(to_data_units(layout).tocsc(), "NATURAL").solve(coef[frame.rows])
    return coef
