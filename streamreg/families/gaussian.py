"""Least squares."""

import math
from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.census import Census
from streamreg.families.base import Family


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    links = ("identity",)
    linear = True
    dispersed = True

    @property
    def title(self) -> str:
        return "gaussian"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def to_linear(self, mean: Floats) -> Floats:
        return mean

    def losses(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Not linear in y, which would cost digits; least squares never asks for `null_loss`."""
        slope = eta - y
        return slope**2 / 2, slope

    def best_losses(self, y: Floats) -> float:
        return 0.0

    def information(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        n, log_weight = (census.weight, 0.0) if frequency else (census.n_rows, census.log_weight)
        return (log_weight - n * (math.log(2 * math.pi * deviance / n) + 1)) / 2 if deviance > 0 else math.inf
