"""Any number of classes. Every class has a linear predictor; y is the number of the row's class."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.errors import DataError, OptionError
from streamreg.families.base import Family, Outcome
from streamreg.families.labels import CV_FLOOR, class_numbers, describe, numbers_for
from streamreg.kernels.logit import softmax_slopes

_MANY_MODELS = 16  # With fewer, the kernel's loops are too short to beat NumPy.


@dataclass(frozen=True)
class Multinomial(Family):
    name = "multinomial"
    links = ("logit",)
    metrics = ("deviance", "mse", "mae", "error")
    labelled = True

    @property
    def title(self) -> str:
        return "multinomial"

    def check(self, design: Design, target_kind: str) -> None:
        super().check(design, target_kind)
        if design.offset is not None:
            raise OptionError(
                "One offset for all classes cancels out of a multinomial model. Leave `offset` out."
            )

    def outcome(self, census: Census, target: str, event: Any) -> Outcome:
        super().outcome(census, target, event)
        classes = sorted(census.labels)
        if not 2 <= len(classes) <= limits.CLASSES or census.many_labels:
            raise DataError(
                f"The target {target!r} has {describe(census)}, but a multinomial model takes 2 to "
                f"{limits.CLASSES} classes."
            )
        return Outcome(tuple(classes), numbers=numbers_for(classes))

    def response(self, encoded: Floats, outcome: Outcome) -> Floats:
        numbers, known = class_numbers(encoded, outcome.numbers)
        return np.where(known, numbers, np.nan)

    def kinds(self, encoded: Floats) -> Floats:
        return encoded

    def escapes(self, low: Floats, high: Floats, outcome: Outcome) -> Any:
        return high == 0

    def predictors(self, outcome: Outcome) -> int:
        return len(outcome.classes)

    def observed(self, y: Floats, outcome: Outcome) -> Floats:
        return np.eye(len(outcome.classes))[y.astype(np.intp)]

    def mean(self, eta: Floats) -> Floats:
        return np.ascontiguousarray(_softmax(eta)[0].swapaxes(0, 1))

    def to_linear(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean) - np.log(mean[0]))

    def losses(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        if eta.ndim == 3 and eta.shape[2] >= _MANY_MODELS:
            slope, (totals, gaps) = np.empty(eta.shape), np.empty((2, len(eta), eta.shape[2]))
            softmax_slopes(np.ascontiguousarray(eta), y.reshape(-1), slope, totals, gaps)
            return np.add(np.log(totals, out=totals), gaps, out=totals)[:, None], slope
        p, log_total = _softmax(eta)
        slope = np.ascontiguousarray(p.swapaxes(0, 1))
        chosen = np.arange(len(eta)) * len(p) + y.reshape(-1).astype(np.intp)
        slope.reshape(-1, *eta.shape[2:])[chosen] -= 1
        return (log_total - eta.reshape(-1, *eta.shape[2:]).take(chosen, axis=0))[:, None], slope

    def best_losses(self, y: Floats) -> float:
        return 0.0

    def null_loss(self, eta: Floats, mean: Floats) -> float:
        return float(_softmax(eta[None])[1][0] - mean @ eta)

    def contrasts(self, predictors: int) -> Floats:
        """diag(p) - p p' is the sum over pairs of classes of p_k p_l (e_k - e_l)(e_k - e_l)'."""
        return np.array([first - second for first, second in itertools.combinations(np.eye(predictors), 2)])

    def information(self, eta: Floats) -> Floats:
        p = _softmax(eta)[0]
        first, second = np.triu_indices(len(p), 1)
        return np.asarray((p[first] * p[second]).T)

    def scores(self, metric: str, eta: Floats, block: Block, outcome: Outcome) -> Floats:
        assert block.y is not None
        if metric == "error":
            return np.asarray(eta.argmax(axis=1) != block.y[:, None], np.float64)
        scores = super().scores(metric, eta, block, outcome)
        return (
            np.clip(scores, -2 * np.log1p(-CV_FLOOR), -2 * np.log(CV_FLOOR))
            if metric == "deviance"
            else scores
        )

    def settled(self, coef: Floats, l1: Floats, l2: Floats) -> Floats:
        """Adding one number to a term in every class changes no probability. As in glmnet, the classes of a
        free or ridge term add up to zero, and those of a term under the lasso have a median of zero."""
        middle = np.where(l1 > 0, np.median(coef, axis=-2, keepdims=True), coef.mean(axis=-2, keepdims=True))
        return np.asarray(coef - middle * ((l1 == 0) | (l2 == 0)))

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        return -deviance / 2


def _softmax(eta: Floats) -> tuple[Floats, Floats]:
    """Probabilities, and the log of their denominator. Classes come first: NumPy is slow on a short axis."""
    p = np.array(eta.swapaxes(0, 1), order="C")
    top = p.max(axis=0)
    p -= top
    total = np.exp(p, out=p).sum(axis=0)
    p /= total
    return p, top + np.log(total)
