"""Positive amounts with a constant coefficient of variation."""

import math
from dataclasses import dataclass, field

import numpy as np

from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.families.base import weighted_sum
from streamreg.families.tweedie import PowerFamily


@dataclass(frozen=True)
class Gamma(PowerFamily):
    power: float = field(default=2.0, init=False, repr=False)

    name = "gamma"

    def constant(self, block: Block, frequency: bool) -> float:
        assert block.y is not None
        return float(weighted_sum(np.log(block.y), block))

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        """As in R, at the dispersion deviance / weight."""
        if deviance <= 0:
            return math.inf
        shape = census.weight / deviance
        return census.weight * (shape * (math.log(shape) - 1) - math.lgamma(shape) - 0.5) - constant
