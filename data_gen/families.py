"""How each family draws a target from its linear predictor `eta`, which has a row for each free class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit

from data_gen.numbers import Floats

if TYPE_CHECKING:
    from data_gen.spec import Spec

CLASSES = 5
GAMMA_SHAPE = 2.0
TWEEDIE_POWER = 1.5


def _gaussian(eta: Floats, spec: Spec, rng: Generator) -> Any:
    return rng.normal(eta[0])


def _binomial(eta: Floats, spec: Spec, rng: Generator) -> Any:
    return (rng.random(eta.shape[1]) < expit(eta[0])).astype(np.int8)


def _multinomial(eta: Floats, spec: Spec, rng: Generator) -> Any:
    scores = np.vstack([np.zeros(eta.shape[1]), eta])
    return np.asarray(np.argmax(scores + rng.gumbel(size=scores.shape), axis=0), np.int8)


def _poisson(eta: Floats, spec: Spec, rng: Generator) -> Any:
    return rng.poisson(np.exp(eta[0])).astype(np.int32)


def _gamma(eta: Floats, spec: Spec, rng: Generator) -> Any:
    return rng.gamma(GAMMA_SHAPE, np.exp(eta[0]) / GAMMA_SHAPE)


def _tweedie(eta: Floats, spec: Spec, rng: Generator) -> Any:
    """A Poisson number of gamma amounts, with dispersion 1."""
    mean, power = np.exp(eta[0]), TWEEDIE_POWER
    counts = rng.poisson(mean ** (2 - power) / (2 - power))
    return rng.gamma(counts * (2 - power) / (power - 1), (power - 1) * mean ** (power - 1))


def _conditional(eta: Floats, spec: Spec, rng: Generator) -> Any:
    """Choose each set's cases with probability proportional to exp(sum of their eta).

    `ways[j, :, k]` is the log of that weight summed over all choices of k cases from row j on
    (Chen, Dempster and Liu, 1994); row j is then a case with the share of the choices that hold it.
    """
    scores = eta[0].reshape(-1, spec.set_size).T
    size, sets = scores.shape
    ways = np.full((size + 1, sets, spec.cases + 1), -np.inf)
    ways[:, :, 0] = 0.0
    for j in reversed(range(size)):
        ways[j, :, 1:] = np.logaddexp(ways[j + 1, :, 1:], scores[j, :, None] + ways[j + 1, :, :-1])
    chosen = np.empty((size, sets), np.int8)
    left, each = np.full(sets, spec.cases), np.arange(sets)
    for j in range(size):
        passed_over = np.exp(ways[j + 1, each, left] - ways[j, each, left])
        chosen[j] = rng.random(sets) >= passed_over
        left -= chosen[j]
    return chosen.T.ravel()


def _event_intercept(eta: Floats, spec: Spec) -> float:
    return float(brentq(lambda shift: expit(eta + shift).mean() - spec.event_rate, -50, 50))


@dataclass(frozen=True)
class Family:
    """`signal` scales the slopes; `intercept` is the mean of `eta`, given a centred sample of it."""

    draw: Callable[[Floats, Spec, Generator], Any]
    signal: float = 1.0
    intercept: Callable[[Floats, Spec], float] | None = lambda eta, spec: 0.5
    classes: tuple[str, ...] = ()  # those after the baseline
    facts: dict[str, Any] = field(default_factory=dict)


FAMILIES = {
    "gaussian": Family(_gaussian, facts={"sigma": 1.0}),
    "binomial": Family(_binomial, intercept=_event_intercept),
    "multinomial": Family(_multinomial, 0.7, classes=tuple(map(str, range(1, CLASSES)))),
    "poisson": Family(_poisson, 0.4),
    "gamma": Family(_gamma, 0.4, facts={"dispersion": 1 / GAMMA_SHAPE}),
    "tweedie": Family(_tweedie, 0.4, facts={"power": TWEEDIE_POWER, "dispersion": 1.0}),
    "conditional": Family(_conditional, intercept=None, facts={"strata": "stratum"}),
}
