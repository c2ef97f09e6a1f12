"""The penalty of each model that is trained: one for each training set and alpha."""

from dataclasses import dataclass, field

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.census import Census
from streamreg.design.tile import Frame
from streamreg.fitting.sgd.memory import Memory
from streamreg.fitting.sgd.sums import Sums
from streamreg.penalties.elastic import ElasticNet

HELD = 1e150  # A lasso weight that no gradient overcomes.


@dataclass(frozen=True)
class Penalties:
    """For one training set, over the frame's rows, on the scale of its total loss and per unit of alpha."""

    l1: Floats
    l2: Floats
    constant: Floats  # 1 for the numbers that do not vary, which a penalised model leaves at zero.
    _last: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)

    def at(self, alpha: float) -> tuple[Floats, Floats]:
        """The weights of the lasso and of the ridge."""
        if alpha == np.inf:
            return HELD * np.maximum(self.l1 + self.l2 > 0, self.constant), np.zeros_like(self.l2)
        if (found := self._last.get(alpha)) is None:
            found = alpha * self.l1 + HELD * self.constant, alpha * self.l2
            self._last.clear()
            self._last[alpha] = found
        return found


@dataclass(frozen=True)
class Objective:
    frame: Frame
    census: Census
    penalty: ElasticNet | None
    factors: Floats  # Over the frame's rows.
    memory: Memory | None

    @property
    def standardizes(self) -> bool:
        return self.penalty is not None and self.penalty.standardize

    def powers(self, sums: Sums, held_out: int | None) -> Floats:
        total = np.zeros((2, len(self.factors))) if self.memory is None else self.memory.powers
        return sum((powers for fold, powers in sums.powers.items() if fold != held_out), total)

    def penalties(self, sums: Sums, held_out: int | None) -> Penalties:
        """Each training set is standardised on its own rows."""
        constant, numbers = np.zeros_like(self.factors), slice(1, len(self.frame.centre) + 1)
        if self.penalty is None:
            return Penalties(constant, constant, constant)
        weight = sum(w for fold, w in sums.weights.items() if fold != held_out)
        weight += 0.0 if self.memory is None else self.memory.weight
        deviations = np.ones_like(self.factors)
        if self.standardizes:
            mean, square = self.powers(sums, held_out) / (weight or 1.0)
            deviations = np.sqrt((square - mean**2) * (square - mean**2 > 1e-14 * square))
        constant[numbers] = (self.census.low == self.census.high) | (deviations[numbers] == 0)
        l1, l2 = self.penalty.weights(deviations, self.factors)
        return Penalties(weight * l1, weight * l2, constant)

    def grid(self, sums: Sums) -> Floats:
        """The alphas, from the sums of one model that has its free terms only."""
        assert self.penalty is not None
        own = self.penalties(sums, None)
        slope, curvature = np.abs(sums.gradient[:, :, 0]).max(axis=1), sums.curvature[:, :, 0].max(axis=1)
        return self.penalty.grid(slope, curvature * (1 - own.constant), own.l1, own.l2)
