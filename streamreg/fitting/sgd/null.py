"""The model without terms, whose deviance is the null deviance."""

from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.design import Design
from streamreg.errors import ConvergenceError
from streamreg.families.base import Family
from streamreg.result import Totals
from streamreg.stats.null import best_intercept


@dataclass(frozen=True)
class Null:
    design: Design
    family: Family
    totals: Totals
    weight: float

    @property
    def needs_rows(self) -> bool:
        """Otherwise its loss follows from the totals."""
        return self.design.offset is not None or self.family.linear

    def intercepts(self, sample: Block | None = None) -> Floats:
        """An offset is allowed for as far as the sample can tell."""
        mean = self.totals.observed / self.weight
        if not self.design.intercept:
            return np.zeros_like(mean)
        with np.errstate(divide="ignore"):
            eta = np.array(self.family.to_linear(mean))
        if not np.isfinite(eta).all():
            raise ConvergenceError(
                f"The target {self.design.formula.target.name!r} is {mean[0]:g} in every row, so the "
                "intercept has no finite value (separation). Check `where` and the data."
            )
        if sample is not None:
            eta[0] = best_intercept(self.family, [sample], float(eta[0]))
        return eta

    def step(self, sums: Floats) -> float:
        """Newton's, from the loss and its two derivatives."""
        step = -sums[1] / sums[2] if self.design.intercept and sums[2] > 0 else 0.0
        return float(step if self.family.linear else np.clip(step, -1.0, 1.0))

    def deviance(self, sums: Floats) -> float:
        """`sums` are those of all the rows near the best intercept, with the loss above a perfect fit's."""
        if self.needs_rows:
            return float(2 * sums[0] + sums[1] * self.step(sums))
        loss = self.family.null_loss(self.intercepts(), self.totals.observed / self.weight)
        return 2 * (self.weight * loss - self.totals.best_loss)
