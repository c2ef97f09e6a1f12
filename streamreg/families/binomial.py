"""Two classes, or proportions."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import NONE, Block
from streamreg.design.census import Census
from streamreg.errors import DataError, OptionError
from streamreg.families.base import Family, Outcome, weighted_sum
from streamreg.families.labels import CV_FLOOR, describe, has_fractions, numbers_for
from streamreg.families.links import LINKS
from streamreg.kernels.logit import logit_deviances, logit_losses
from streamreg.options import METRICS


@dataclass(frozen=True)
class Binomial(Family):
    name = "binomial"
    links: ClassVar[tuple[str, ...]] = tuple(LINKS)
    metrics: ClassVar[tuple[str, ...]] = METRICS
    labelled = True

    @property
    def canonical(self) -> bool:
        return self.link == "logit"

    def outcome(self, census: Census, target: str, event: Any) -> Outcome:
        labels = sorted(census.labels)
        if all(not isinstance(label, str) and 0 <= label <= 1 for label in labels) and (
            census.many_labels or any(0 < p < 1 for p in labels)
        ):
            return Outcome((0, 1), _event(event, [0, 1], target))
        if len(labels) != 2 or census.many_labels:
            remedy = (
                'For more classes use family="multinomial".'
                if len(labels) > 1
                else "Check `where` and the data."
            )
            raise DataError(
                f"The target {target!r} has {describe(census)}, but a {self.name} model needs two, "
                f"or proportions from 0 to 1. {remedy}"
            )
        return Outcome(
            tuple(labels), _event(event, labels, target), () if labels == [0, 1] else numbers_for(labels)
        )

    def response(self, encoded: Floats, outcome: Outcome) -> Floats:
        second = outcome.event == outcome.classes[1]
        if outcome.numbers:
            other, event = outcome.numbers if second else outcome.numbers[::-1]
            return np.where(encoded == event, 1.0, np.where(encoded == other, 0.0, np.nan))
        if len(encoded) and (encoded.min() < 0 or encoded.max() > 1):
            encoded = np.where((encoded < 0) | (encoded > 1), np.nan, encoded)
        return encoded if second else 1 - encoded

    def kinds(self, encoded: Floats) -> Floats:
        fractional = (encoded > 0) & (encoded < 1)
        return np.where(fractional, 0.5, encoded) if fractional.any() else encoded

    def escapes(self, low: Floats, high: Floats, outcome: Outcome) -> Any:
        return (high == 0) | (low == 1)

    def mean(self, eta: Floats) -> Floats:
        return LINKS[self.link].mean(eta)

    def to_linear(self, mean: Floats) -> Floats:
        return LINKS[self.link].to_linear(mean)

    def _mixed(self, eta: Floats, y: Floats, *orders: int) -> list[Floats]:
        events, others = LINKS[self.link].event(eta), LINKS[self.link].non_event(eta)
        return [y * events[order] + (1 - y) * others[order] for order in orders]

    def losses(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        loss, slope = self._mixed(eta, y, 0, 1)
        return loss, slope

    def evaluate(self, eta: Floats, block: Block) -> tuple[Floats, Floats]:
        if not self.canonical:
            return super().evaluate(eta, block)
        assert block.y is not None
        loss, slope = np.zeros(eta.shape[2]), np.empty(eta.shape)
        logit_losses(eta[:, 0], block.y, NONE if block.weights is None else block.weights, slope[:, 0], loss)
        return loss, slope

    def best_losses(self, y: Floats) -> Floats | float:
        from scipy.special import entr

        return np.asarray(entr(y) + entr(1 - y)) if has_fractions(y) else 0.0

    def information(self, eta: Floats) -> Floats:
        return LINKS[self.link].information(eta)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return self.information(eta) if self.canonical else self._mixed(eta, y[:, None], 2)[0]

    def scores(self, metric: str, eta: Floats, block: Block, outcome: Outcome) -> Floats:
        """As in cv.glmnet, which adds the errors of both classes."""
        assert block.y is not None
        if metric == "deviance" and self.canonical and not has_fractions(block.y):
            deviances = np.empty((block.n, eta.shape[2]))
            logit_deviances(eta[:, 0], block.y, math.log(1 / CV_FLOOR - 1), deviances)
            return deviances
        y, p = block.y[:, None], self.mean(eta[:, 0])
        if metric == "error":
            return np.where(p > 0.5, 1 - y, y)
        if metric != "deviance":
            return 2 * ((y - p) ** 2 if metric == "mse" else np.abs(y - p))
        np.clip(p, CV_FLOOR, 1 - CV_FLOOR, out=p)
        best = np.reshape(self.best_losses(block.y), (-1, 1))
        return np.asarray(-2 * (y * np.log(p) + (1 - y) * np.log1p(-p) + best))

    def constant(self, block: Block, frequency: bool) -> float:
        """The log-likelihood of a perfect fit. A precision weight is a number of trials."""
        from scipy.special import gammaln

        assert block.y is not None
        if not has_fractions(block.y):
            return 0.0
        trials = 1.0 if frequency or block.weights is None else block.weights
        ways = gammaln(trials + 1) - gammaln(trials * block.y + 1) - gammaln(trials * (1 - block.y) + 1)
        return float(weighted_sum(ways / trials - self.best_losses(block.y), block))

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        return constant - deviance / 2


def _event(event: Any, labels: list[Any], target: str) -> Any:
    """The command line gives every label as text."""
    if event is None:
        return labels[1]
    spellings = [
        (label, str(label)) if isinstance(label, str) else (label, str(label).lower(), f"{label:g}")
        for label in labels
    ]
    wanted = event.lower() if isinstance(event, str) and not isinstance(labels[0], str) else event
    for label, spelled in zip(labels, spellings):
        if np.ndim(wanted) == 0 and wanted in spelled:
            return label
    raise OptionError(
        f"`event` is {event!r}, but the target {target!r} holds {labels[0]!r} and {labels[1]!r}."
    )
