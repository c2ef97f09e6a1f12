"""Links for probabilities, written for the tails.

Each gives, for an event and for a non-event, minus the log of its probability and two derivatives in eta.
"""

from abc import ABC, abstractmethod

import numpy as np

from streamreg.arrays import Floats

Derivatives = tuple[Floats, Floats, Floats]


class Link(ABC):
    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def to_linear(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def event(self, eta: Floats) -> Derivatives: ...

    def non_event(self, eta: Floats) -> Derivatives:
        """For a symmetric link."""
        loss, slope, bend = self.event(-eta)
        return loss, -slope, bend

    def information(self, eta: Floats) -> Floats:
        return -self.event(eta)[1] * self.non_event(eta)[1]


class Logit(Link):
    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            odds = np.negative(eta)
            np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)

    def to_linear(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def event(self, eta: Floats) -> Derivatives:
        tail = np.exp(-np.abs(eta))
        share = 1 / (1 + tail)
        return np.log1p(tail) - np.minimum(eta, 0.0), np.where(eta > 0, -tail, -1.0) * share, tail * share**2

    def information(self, eta: Floats) -> Floats:
        tail = np.copysign(eta, -1.0)
        np.exp(tail, out=tail)
        total = tail + 1
        total *= total
        tail /= total
        return tail


class Probit(Link):
    def mean(self, eta: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(eta))

    def to_linear(self, mean: Floats) -> Floats:
        from scipy.special import ndtri

        return np.asarray(ndtri(mean))

    def event(self, eta: Floats) -> Derivatives:
        from scipy.special import erfcx

        # The product of these is the tail.
        scaled, bell = erfcx(np.abs(eta) / np.sqrt(2)) / 2, np.exp(-(eta**2) / 2)
        loss = np.where(eta > 0, -np.log1p(-scaled * bell), eta**2 / 2 - np.log(scaled))
        hazard = np.where(eta > 0, bell / (1 - scaled * bell), 1 / scaled) / np.sqrt(2 * np.pi)
        return loss, -hazard, np.clip(hazard * (hazard + eta), 0.0, 1.0)


class Cloglog(Link):
    def mean(self, eta: Floats) -> Floats:
        return -np.expm1(-np.exp(np.minimum(eta, 300.0)))

    def to_linear(self, mean: Floats) -> Floats:
        return np.log(-np.log1p(-mean))

    def event(self, eta: Floats) -> Derivatives:
        rate = np.exp(np.clip(eta, -300.0, 300.0))
        probability = -np.expm1(-rate)
        hazard = rate * np.exp(-rate) / probability
        excess = np.where(rate < 1e-5, rate / 2, rate / probability - 1)
        return -np.log(probability) - np.minimum(eta + 300.0, 0.0), -hazard, hazard * excess

    def non_event(self, eta: Floats) -> Derivatives:
        rate = np.exp(np.minimum(eta, 300.0))
        return rate, rate, rate


LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit(), "cloglog": Cloglog()}
