"""Positive targets whose variance is a power of the mean, under the log link."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import OptionError
from streamreg.families.base import AfterShift, Family, Outcome, first_of
from streamreg.options import check_number, settle


def exp(eta: Floats) -> Floats:
    """Large enough to make a step be refused, yet far from overflow."""
    capped = np.minimum(eta, 300.0)
    return np.exp(capped, out=capped)


@dataclass(frozen=True)
class PowerFamily(Family):
    power: float

    links = ("log",)
    dispersed = True

    @property
    def canonical(self) -> bool:
        return self.power == 1

    def objection(self, y: Floats) -> tuple[int, str] | None:
        if self.power < 2:
            return first_of(y < 0, f"the {self.name} family needs values of 0 or more")
        return first_of(
            y <= 0, f"the {self.name} family needs positive values (sr.Tweedie(1.5) allows zeros)"
        )

    def kinds(self, encoded: Floats) -> Floats | None:
        return np.sign(encoded) if self.power < 2 else None

    def escapes(self, low: Floats, high: Floats, outcome: Outcome) -> Any:
        return high == 0

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def to_linear(self, mean: Floats) -> Floats:
        return np.log(mean)

    def losses(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The integral of (mu - y) / mu^power."""
        a, b = 2 - self.power, 1 - self.power
        first, second = exp(a * eta) if a else 1.0, y * exp(b * eta) if b else y
        return (first / a if a else eta) - (second / b if b else y * eta), first - second

    def best_losses(self, y: Floats) -> Floats:
        positive = y > 0
        return np.asarray(self.losses(np.log(np.where(positive, y, 1.0)), y)[0] * positive)

    def information(self, eta: Floats) -> Floats:
        return exp((2 - self.power) * eta)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        """Past a power of 2 the loss is not convex, and this can be negative."""
        if self.canonical:
            return self.information(eta)
        falling = y[:, None] * exp((1 - self.power) * eta)
        return (2 - self.power) * self.information(eta) + (self.power - 1) * falling

    @property
    def after_shift(self) -> AfterShift | None:
        return self._shifted if self.power <= 2 else None

    def _shifted(self, slope: Floats, bend: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The slope is a difference of two exponentials, and the bend a weighted mean of them."""
        a, b = 2 - self.power, self.power - 1
        rising = np.maximum(bend + b * slope, 0.0) * exp(a * shift)
        falling = np.maximum(bend - a * slope, 0.0) * exp(-b * shift)
        return rising - falling, a * rising + b * falling


@dataclass(frozen=True)
class Tweedie(PowerFamily):
    """The variance is proportional to mean**power. From 1 to 2, the target may hold exact zeros."""

    name = "tweedie"

    def __post_init__(self) -> None:
        try:
            settle(self, power=check_number("power", self.power, 1, 5))
        except OptionError as error:
            raise OptionError(f"{error} For insurance claims, 1.5 is usual.") from None

    @property
    def title(self) -> str:
        return f"tweedie (power {self.power:g}, log link)"
