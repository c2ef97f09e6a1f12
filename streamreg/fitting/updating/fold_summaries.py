"""What a penalised model knows of each fold's rows, as if a pass had read them at any coefficients.

Near the chosen point that is the fold's quadratic. Further along the path the model itself mends the
quadratic: at each of its points the loss is known, and so, from the optimality conditions, is the gradient.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.basis import translate
from streamreg.design.layout import Layout
from streamreg.errors import ModelFileError
from streamreg.fitting.updating.continued import Earlier
from streamreg.fitting.updating.summaries import stored
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Path, Result
from streamreg.stats.curvature import Curvature
from streamreg.stats.derivatives import ALL, Derivatives, Request


class FoldSummaries:
    def __init__(self, earlier: Earlier, layout: Layout, values: Floats) -> None:
        """`values` are the alphas or sizes of the new path; each is mended by the nearest point of the
        old."""
        result, self._change = earlier.result, earlier.change
        assert result.quadratic is not None and result.path is not None
        self._at, self._hessian = result.quadratic.at.ravel(), result.quadratic.hessian
        keys, flat = result.state.get("folds", np.zeros(0)), result.coef.size
        if keys.dtype != np.int64 or keys.ndim != 1:
            raise _damaged()
        self._folds = keys.view(np.uint64).tolist() if result.spec.cv is not None else [ALL]
        count = len(self._folds)
        self._weights, self._best, self._losses = (
            _needed(result, name, count) for name in ("fold_weights", "fold_best_losses", "fold_losses")
        )
        self._gradients = _needed(result, "fold_gradients", count, flat)
        self._hessians = stored(result, "fold_hessians", count, flat, flat)
        powers = _needed(result, "fold_powers", count, 2, result.layout.size)
        self._powers = _carried_powers(powers, self._weights, result.layout, layout)
        points = result.path.coef.reshape(len(result.path.values), -1)
        nearest = nearest_points(result.path, values)
        self._points, self._gradient_gaps = points[nearest], _gradient_gaps(result, points)[nearest]
        self._loss_gaps = self._missed_losses(result, points)[:, nearest]

    def _quadratics(self, coef: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each fold, the loss and the gradient at each row of the model's own coefficients."""
        steps = coef - self._at
        shared = steps @ self._hessian / self._weights.sum()
        for n, weight in enumerate(self._weights):
            bent = weight * shared if self._hessians is None else steps @ self._hessians[n]
            yield self._losses[n] + _dots(steps, self._gradients[n] + bent / 2), self._gradients[n] + bent

    def _missed_losses(self, result: Result, points: Floats) -> Floats:
        """By fold and point. The deviance gives their total; how it is shared is stored, or estimated."""
        assert result.path is not None
        quadratics = np.array([loss for loss, _ in self._quadratics(points)])
        total = result.path.deviance / 2 + self._best.sum() - quadratics.sum(axis=0)
        losses = stored(result, "path_losses", *quadratics.shape)
        missed = self._missed_by_scores(result, points, quadratics) if losses is None else losses - quadratics
        return np.asarray(missed + np.outer(self._weights / self._weights.sum(), total - missed.sum(axis=0)))

    def _missed_by_scores(self, result: Result, points: Floats, quadratics: Floats) -> Floats:
        """A held-out loss exceeds the fold's loss in the full fit, roughly in proportion to the number of
        coefficients. Where the quadratics were taken they miss nothing, so that excess shows there."""
        assert result.path is not None
        curve, cv = result.path.curve, result.spec.cv
        scores = None if curve is None or cv is None or cv.metric != "deviance" else curve.scores
        if scores is None or len(scores) != len(quadratics):
            return np.zeros_like(quadratics)
        missed = self._best[:, None] + scores * self._weights[:, None] / 2 - quadratics
        steps, sizes = points - self._at, np.count_nonzero(points, axis=1)
        taken = np.argmin(_dots(steps, steps @ self._hessian))
        return np.asarray(missed - np.outer(missed[:, taken], sizes / max(sizes[taken], 1)))

    def answer(self, request: Request) -> Derivatives:
        """The request has one model, with its Hessian, and then either no other or one for each point."""
        coef, found = request.coef.reshape(len(request.coef), -1) @ self._change.T, Derivatives()
        for n, (fold, (loss, gradient)) in enumerate(zip(self._folds, self._quadratics(coef))):
            if len(coef) > 1:
                gaps = self._weights[n] * self._gradient_gaps
                loss[1:] += self._loss_gaps[n] + _dots(gaps, coef[1:] - self._points)
                gradient[1:] += gaps
            found.loss[fold] = loss
            found.gradient[fold] = (gradient @ self._change).reshape(request.coef.shape)
            found.weight[fold], found.best_loss[fold] = self._weights[n], self._best[n]
            found.powers[fold] = self._powers[n]
        (wanted,) = request.hessians
        for fold, hessian in self._by_fold() if wanted.by_fold else [(ALL, self._hessian)]:
            found.curvature[wanted, fold] = Curvature(
                request.scope, direct=self._change.T @ (self._change.T @ hessian).T
            )
        return found

    def _by_fold(self) -> Iterable[tuple[int, Floats]]:
        if self._hessians is None:
            return (
                (fold, self._hessian * w / self._weights.sum()) for fold, w in zip(self._folds, self._weights)
            )
        return zip(self._folds, self._hessians)


def _damaged() -> ModelFileError:
    return ModelFileError("The model's sums for its folds are damaged. Fit again.")


def _needed(result: Result, name: str, *shape: int) -> Floats:
    if (array := stored(result, name, *shape)) is None:
        raise _damaged()
    return array


def nearest_points(path: Path, values: Floats) -> Ints:
    return np.asarray(np.abs(np.subtract.outer(values, path.values)).argmin(axis=1))


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("kj,kj->k", first, second))


def _gradient_gaps(result: Result, points: Floats) -> Floats:
    """At each point and per unit weight, what the quadratic misses of the gradient.

    Where a coefficient is zero its gradient is only bounded; it is taken to be missed in the same proportion.
    """
    path, quadratic, penalty = result.path, result.quadratic, result.spec.penalty
    assert path is not None and quadratic is not None
    bent = (points - quadratic.at.ravel()) @ quadratic.hessian / result.census.weight
    gradient, signs = quadratic.gradient / result.census.weight + bent, np.sign(points)
    if not isinstance(penalty, ElasticNet) or result.deviations is None:
        return np.asarray(-gradient * (signs != 0))
    weights = penalty.weights(result.deviations, penalty.factors_for(result.layout))
    l1, l2 = (np.outer(path.values, np.tile(part, len(result.coef))) for part in weights)
    if penalty.given is None and l1[0].any():  # At the first default alpha, one term is about to enter.
        first = np.argmax(np.divide(np.abs(gradient[0]), l1[0], out=np.zeros(l1.shape[1]), where=l1[0] > 0))
        signs[0, first] = -np.sign(gradient[0, first])
    gaps = -l1 * signs - l2 * points - gradient
    known = np.divide(
        bent, np.diag(quadratic.hessian), out=np.zeros_like(bent), where=(signs != 0) & (l1 > 0)
    )
    proportions = np.clip(_dots(known, gaps) / np.maximum(_dots(known, bent), 1e-300), -0.5, 2.0)
    guesses = proportions[:, None] * bent
    guesses[:-1] += ((gaps - guesses) * (signs != 0))[1:]  # A term about to enter is known at the next point.
    return np.where(signs != 0, gaps, np.clip(gradient + guesses, -l1, l1) - gradient)


def _carried_powers(powers: Floats, weights: Floats, old: Layout, new: Layout) -> Floats:
    """Each fold's sums of the columns and of their squares, in another layout.

    Levels split the rows, so about a centre of zero even the squares of their columns add up.
    """
    places = {term.key: j for term, j in zip(old.design.dense, old.dense_columns)}
    dense = np.array([places[term.key] for term in new.design.dense], np.int64)
    centre = np.zeros(old.size)
    centre[old.dense_columns] = old.centre
    raw = _moved(powers, weights, centre)
    if old.design.strata is not None:
        raw = np.concatenate([np.tile(weights[:, None, None], (1, 2, 1)), raw], axis=2)
    carried = (raw.reshape(2 * len(raw), -1) @ translate(_raw(new), _raw(old))).reshape(len(raw), 2, -1)
    carried = carried[:, :, -new.size :]
    carried[:, :, new.dense_columns] = _moved(powers[:, :, dense], weights, centre[dense] - new.centre)
    return np.asarray(carried)


def _moved(powers: Floats, weights: Floats, step: Floats) -> Floats:
    """For each column plus `step`."""
    first, second, added = powers[:, 0], powers[:, 1], np.outer(weights, step)
    return np.stack([first + added, second + step * (2 * first + added)], axis=1)


def _raw(layout: Layout) -> Layout:
    """Without centres, and with the constant that strata absorb."""
    design = layout.design
    if design.strata is not None:
        design = replace(design, strata=None, formula=replace(design.formula, intercept=True))
    return Layout(design, layout.levels, np.zeros_like(layout.centre))
