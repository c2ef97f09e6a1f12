"""Finding and reporting a fit whose best coefficients are infinite."""

from collections.abc import Sequence

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.design.design import spans_cells
from streamreg.design.formula import Term
from streamreg.errors import ConvergenceError
from streamreg.fitting.glm.problem import Problem
from streamreg.result import Result
from streamreg.stats.sample import topped_up

_NAMED = 8


def check_levels(problem: Problem, free: Bools) -> None:
    """Raise if the target never varies enough, in all the rows or in one level whose coefficient is `free`.

    This is the usual separation, and the sample shows it without a pass: it has each cell's kinds of row.
    """
    family, layout, outcome = problem.family, problem.layout, problem.survey.reader.outcome
    blocks = problem.sample.blocks
    if family.grouped:
        return
    observed = np.concatenate([family.observed(block.y, outcome) for block in blocks if block.y is not None])
    if family.escapes(observed.min(axis=0), observed.max(axis=0), outcome).any():
        raise _error(problem, ["Intercept"], problem.result(np.zeros(problem.shape), converged=False))
    names: list[str] = []
    for slot, (term, span) in enumerate(zip(layout.design.slots, layout.slot_spans)):
        tracked = problem.survey.complete or topped_up(
            family, problem.survey.census.sizes[slot], problem.shape[0] + 2
        )
        if tracked and not term.numbers and free[span].all():
            codes = np.concatenate([block.codes[:, slot] for block in blocks])
            names += _escaping(problem, term, span, codes, observed, every_term_free=bool(free.all()))
    if names:
        raise _error(problem, names, problem.result(problem.flat_start(), converged=False))


def _escaping(
    problem: Problem, term: Term, span: range, codes: Ints, observed: Floats, every_term_free: bool
) -> list[str]:
    layout, counts = problem.layout, np.bincount(codes, minlength=len(span) + 1)
    escapes = np.zeros(len(counts), bool)
    for column in observed.T:
        mean = np.bincount(codes, column, len(counts)) / np.maximum(counts, 1)
        escapes |= problem.family.escapes(mean, mean, problem.survey.reader.outcome) & (counts > 0)
    names = [layout.names[span[code]] for code in np.flatnonzero(escapes[1:])]
    if (
        escapes[0]
        and len(term.factors) == 1
        and (every_term_free or layout.design.intercept)
        and spans_cells(layout.design, term.key)
    ):
        names.append(f"{term.name}[{layout.labels(term.factors[0])[0]}] (the reference level)")
    return names


def separated(problem: Problem, direction: Floats, last: Result) -> ConvergenceError:
    """The error for a fit that goes on improving along `direction`."""
    moves = (np.abs(direction.reshape(problem.shape)) * problem.reach).max(axis=0)
    if problem.layout.design.intercept and len(moves) > 1:
        moves[0] = 0.0
    columns = [j for j in np.argsort(-moves, kind="stable") if moves[j] >= 0.05 * moves.max()]
    return _error(problem, [problem.layout.names[j] for j in columns], last)


def _error(problem: Problem, names: Sequence[str], last: Result) -> ConvergenceError:
    listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
    penalty = (
        "add a penalty such as sr.Ridge()"
        if problem.spec.penalty is None
        else "use a stronger penalty on them"
    )
    error = ConvergenceError(
        f"The fit has no finite answer, because of separation by {listed}: some rows of "
        f"{problem.layout.design.formula.target.name!r} are predicted perfectly. Remove those terms, pool "
        f"rare levels with C(..., min_count=), or {penalty}."
    )
    error.model = last
    return error
