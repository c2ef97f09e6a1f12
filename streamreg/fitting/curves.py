"""From each fold's held-out scores to a cross-validation curve, as in cv.glmnet."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import DataError, warn
from streamreg.options import CV
from streamreg.result import Curve, Path, Result
from streamreg.stats.held_out import HeldOut


def require_folds(folds: Collection[int], cv: CV) -> None:
    if len(folds) >= 2:
        return
    cause, remedy = "There are too few rows, strata or row groups", "more data"
    if cv.column is not None:
        cause, remedy = f"Column {cv.column!r} puts every row in one fold", "another column"
    elif cv.by is not None:
        cause = f"The values of {cv.by!r} all fell into one fold"
        remedy = "folds with CV(column=...)"
    raise DataError(f"{cause}, but cross-validation needs two folds. Give one alpha or size, or {remedy}.")


def lacking_folds(result: Result) -> str | None:
    """A sentence, if the curve rests on fewer folds than were asked for."""
    cv, curve = result.spec.cv, None if result.path is None else result.path.curve
    if cv is None or curve is None or cv.column is not None or curve.folds >= cv.folds:
        return None
    groups = cv.by or result.spec.strata
    if groups is not None:
        cause = f"the values of {groups!r} are dealt out by hash, and are too few to fill them all"
        remedy = "Number the folds yourself, with CV(column=...)."
    else:
        cause = f"there are too few {'rows' if cv.unit == 'row' else 'row groups'}"
        remedy = "Ask for fewer."
    unscored = ", or some hold only one class" * (cv.metric == "auc")
    return f"Only {curve.folds} of the {cv.folds} folds were scored: {cause}{unscored}. {remedy}"


def warn_of_folds(result: Result) -> None:
    """A user can see that the rows are few, but not how a hash dealt out the groups."""
    if result.spec.cv and (result.spec.cv.by or result.spec.strata) and (problem := lacking_folds(result)):
        warn(problem)


def make_curve(scores: Floats, weights: Sequence[float], cv: CV) -> Curve:
    """`scores` is (folds, points); a fold without one, such as an AUC without events, is left out."""
    scored = ~np.isnan(scores).any(axis=1)
    if scored.sum() < 2:
        raise DataError(
            f"Fewer than two folds have both classes, which the metric {cv.metric!r} needs. Use fewer folds."
        )
    scores, shares = scores[scored], np.array(weights)[scored] / np.array(weights)[scored].sum()
    mean = shares @ scores
    with np.errstate(over="ignore"):
        std_error = np.sqrt(shares @ (scores - mean) ** 2 / (len(scores) - 1))
    badness = -mean if cv.metric == "auc" else mean
    best = int(np.argmax(badness <= badness.min() + 1e-13 * abs(badness.min())))
    within_one_se = int(np.argmax(badness <= badness[best] + std_error[best]))
    return Curve(mean, std_error, len(scores), best, within_one_se, scores)


def held_out_curve(held: HeldOut, cv: CV) -> Curve:
    """From a pass that scored each fold."""
    folds = sorted(held.weights)
    return make_curve(
        np.array([held.means(fold) for fold in folds]), [held.weights[fold] for fold in folds], cv
    )


def with_curve(path: Path, curve: Curve, cv: CV) -> Path:
    return replace(path, curve=curve, chosen=curve.best if cv.rule == "min" else curve.within_one_se)


def at_point(result: Result, point: int) -> Result:
    """The same fit, at another point of its path."""
    assert result.path is not None
    path = replace(result.path, chosen=point)
    moved = replace(result, path=path, coef=path.coef[point], deviance=float(path.deviance[point]))
    if not result.family.linear:
        return moved
    return replace(moved, dispersion=moved.deviance / moved.df_resid if moved.df_resid > 0 else np.nan)
