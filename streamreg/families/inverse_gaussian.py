"""Positive amounts with a long right tail."""

import math
from dataclasses import dataclass, field

from streamreg.design.census import Census
from streamreg.families.gamma import Gamma


@dataclass(frozen=True)
class InverseGaussian(Gamma):
    power: float = field(default=3.0, init=False, repr=False)

    name = "inverse_gaussian"

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        """As in R, at the dispersion deviance / weight."""
        if deviance <= 0:
            return math.inf
        return -(census.weight * (math.log(2 * math.pi * deviance / census.weight) + 1) + 3 * constant) / 2
