"""A Gaussian model from sums that were stored, changed or combined."""

import functools
from collections.abc import Callable
from dataclasses import replace

from streamreg.arrays import Floats
from streamreg.design.design import Design
from streamreg.design.layout import Layout
from streamreg.errors import OptionError, warn
from streamreg.fitting.least_squares import ERROR_WORTH_A_PASS, Refine, solve
from streamreg.options import CV, SGD
from streamreg.passes.rows import Rows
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
    rows: Callable[[Layout], Rows] | None = None,
) -> Result:
    """`design.cv` says how the rows were dealt, and `spec.cv` how those folds are used.

    `refine` is asked only where digits are at risk; if it has no answer, the model says so.
    """
    unmended = []

    def mend(layout: Layout, y_centre: float, error: float) -> Floats | None:
        upper = refine(layout, y_centre, error) if error > _ERROR_WORTH_MENDING else None
        if upper is None and error > ERROR_WORTH_A_PASS:
            unmended.append(error)
        return upper

    used = Squares(squares.census, _regrouped(squares.folds, design.cv, spec.cv))
    result = replace(solve(spec, design, used, runner, mend, rows), moments=squares.folds)
    if unmended and result.deviance > 1e3 * EPSILON * result.null_deviance:  # An exact fit needs no mending.
        note = (
            "The design is ill-conditioned and its rows were not read again, so the results may be off by "
            f"{min(unmended[0], 1):.0e} of their size. Fit again for every digit."
        )
        warn(note)
        return replace(result, exact=False, notes=(*result.notes, note))
    return result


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
