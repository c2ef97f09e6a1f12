"""A Gaussian model from sums that were stored, changed or combined."""

import functools
from collections.abc import Callable
from dataclasses import replace

from streamreg.arrays import Floats
from streamreg.design.design import Design
from streamreg.design.layout import Layout
from streamreg.errors import OptionError, warn
from streamreg.fitting.linear.fit import ERROR_WORTH_A_PASS, Refine, solve
from streamreg.options import CV, SGD
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec
from streamreg.solvers.factor import EPSILON
from streamreg.stats.moments import Moments
from streamreg.stats.squares import Squares

_ERROR_WORTH_MENDING = 1e-10


def is_least_squares(result: Result) -> bool:
    return result.family.linear and not isinstance(result.spec.solver, SGD)


def require_statistics(result: Result, job: str) -> None:
    if result.moments is None and result.quadratic is None and not result.state:
        raise OptionError(
            f"This model was saved with statistics=False, so it lacks the sums that {job} works from. "
            "Use a model saved with its statistics, or fit again."
        )


def resolve(
    spec: Spec,
    design: Design,
    squares: Squares,
    runner: Runner,
    refine: Refine,
    loss: float = 1.0,
    unmended: Callable[[float], str] | None = None,
) -> Result:
    """`design.cv` says how the rows were dealt, and `spec.cv` how those folds are used.

    The sums' rounding errors are `loss` times the usual. `refine` is asked only where digits are at risk; if
    it has no answer, `unmended` is given the error, to raise or to return a note.
    """
    errors = []

    def mend(layout: Layout, y_centre: float, error: float) -> Floats | None:
        upper = refine(layout, y_centre, error * loss) if error * loss > _ERROR_WORTH_MENDING else None
        if upper is None and error * loss > ERROR_WORTH_A_PASS:
            errors.append(error * loss)
        return upper

    used = Squares(squares.census, _regrouped(squares.folds, design.cv, spec.cv))
    result = replace(solve(spec, design, used, runner, mend), moments=squares.folds)
    if errors and not _fits_exactly(result, loss):
        return replace(result, exact=False, notes=(*result.notes, (unmended or _warned)(errors[0])))
    return result


def _fits_exactly(result: Result, loss: float) -> bool:
    """Residuals of zero have no digits to lose."""
    return result.deviance <= 1e3 * EPSILON * loss * result.null_deviance


def _warned(error: float) -> str:
    note = (
        "The design is ill-conditioned and its rows were not read again, so the results may be off by "
        f"{min(error, 1):.0e} of their size. Fit again for every digit."
    )
    warn(note)
    return note


def _regrouped(folds: dict[int, Moments], dealt: CV | None, wanted: CV | None) -> dict[int, Moments]:
    if dealt is None or wanted is None or wanted.column is not None or wanted.folds == dealt.folds:
        return folds
    groups: dict[int, list[Moments]] = {}
    for fold in sorted(folds):
        groups.setdefault(fold * wanted.folds // dealt.folds, []).append(folds[fold])
    return {fold: functools.reduce(Moments.merge, parts) for fold, parts in groups.items()}


def estimates_only(result: Result, reason: str) -> Result:
    """For a robust covariance that cannot be had. A classical one in its place would mislead."""
    note = (
        f"There are no standard errors: a robust covariance needs the rows, and {reason}. Fit again for them."
    )
    return replace(result, cov=None, notes=(*result.notes, note))
