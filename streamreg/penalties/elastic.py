"""The lasso, ridge and the elastic net."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from streamreg.arrays import Floats
from streamreg.options import check_number, settle
from streamreg.penalties.base import Penalty, strengths

POINTS = 100


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """Minimises, with s a column's standard deviation and f its factor,

        sum(w * loss) / sum(w) + alpha * sum(f * (l1_ratio * |s * b| + (1 - l1_ratio) / 2 * (s * b)**2)).

    `alpha` is one number, a list to cross-validate over, or left out to cross-validate over a path.
    """

    alpha: Any = None
    l1_ratio: float = 0.5

    strength: ClassVar[str] = "alpha"

    def __post_init__(self) -> None:
        super().__post_init__()
        alpha = strengths(self.alpha, lambda value: check_number("alpha", value, 0), descending=True)
        settle(self, alpha=alpha, l1_ratio=check_number("l1_ratio", self.l1_ratio, 0, 1))

    @property
    def name(self) -> str:
        return {1.0: "lasso", 0.0: "ridge"}.get(self.l1_ratio, f"elastic net (l1_ratio {self.l1_ratio:g})")

    @property
    def given(self) -> Any:
        return self.alpha

    @property
    def counts_terms(self) -> bool:
        return self.l1_ratio == 1

    def weights(self, deviations: Floats, factors: Floats) -> tuple[Floats, Floats]:
        """What multiplies alpha |b|, and alpha b^2 / 2."""
        scale = deviations if self.standardize else np.ones_like(deviations)
        return self.l1_ratio * factors * scale, (1 - self.l1_ratio) * factors * scale**2

    def grid(self, slope: Floats, curvature: Floats, l1: Floats, l2: Floats) -> Floats:
        """The alphas, given the loss's derivatives at the fit of the free terms alone."""
        if self.alpha is not None:
            return np.atleast_1d(np.array(self.alpha, np.float64))
        penalised = (curvature > 0) & (l1 + l2 > 0)
        if self.l1_ratio == 0 and penalised.any():
            halving = curvature[penalised] / l2[penalised]  # Each of these halves one lone coefficient.
            return np.geomspace(1e3 * halving.max(), 1e-6 * halving.min(), POINTS)
        top = float((np.abs(slope[penalised]) / l1[penalised]).max(initial=0.0))
        return np.geomspace(1.0, 1e-4, POINTS) * (top * (1 + 1e-12) or 1.0)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """The elastic net with `l1_ratio` 1: it sets coefficients to exactly zero."""

    l1_ratio: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """The elastic net with `l1_ratio` 0: it shrinks coefficients, but keeps them all."""

    l1_ratio: float = field(default=0.0, init=False, repr=False)
