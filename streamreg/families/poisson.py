"""Counts."""

from dataclasses import dataclass, field

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.families.base import weighted_sum
from streamreg.families.tweedie import PowerFamily, exp


@dataclass(frozen=True)
class Poisson(PowerFamily):
    power: float = field(default=1.0, init=False, repr=False)

    name = "poisson"
    dispersed = False

    def evaluate(self, eta: Floats, block: Block) -> tuple[Floats, Floats]:
        """As the general form, but with fewer sweeps over eta."""
        assert block.y is not None
        slope = exp(eta)
        loss = (
            weighted_sum(slope[:, 0], block)
            - (block.y if block.weights is None else block.y * block.weights) @ eta[:, 0]
        )
        slope -= block.y[:, None, None]
        if block.weights is not None:
            slope *= block.weights[:, None, None]
        return loss, slope

    def constant(self, block: Block, frequency: bool) -> float:
        """The log-likelihood of a perfect fit."""
        from scipy.special import gammaln

        assert block.y is not None
        y, whole = block.y, np.minimum(block.y, block.n).astype(np.intp)
        factorials = gammaln(np.arange(whole.max() + 1) + 1)[whole] if (whole == y).all() else gammaln(y + 1)
        return -float(weighted_sum(factorials + self.best_losses(y), block))

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        return constant - deviance / 2
