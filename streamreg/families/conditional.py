"""Logistic regression for matched sets, conditional on the number of cases in each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.errors import DataError, OptionError
from streamreg.families.base import Family, Outcome
from streamreg.families.binomial import Binomial
from streamreg.families.labels import describe
from streamreg.kernels.strata import conditional_curvature, conditional_loss


@dataclass(frozen=True)
class Conditional(Binomial):
    """Blocks hold whole strata, each in consecutive rows. A stratum's loss stands in its first row."""

    name = "conditional"
    links = ("logit",)
    metrics = ("deviance",)
    grouped = True

    @property
    def title(self) -> str:
        return "conditional logistic"

    def check(self, design: Design, target_kind: str) -> None:
        super().check(design, target_kind)
        if design.weights is not None:
            raise OptionError(
                "The exact conditional likelihood has no weights. Leave `weights` out, or repeat the rows."
            )
        if not design.terms:
            raise OptionError("A conditional model has no intercept, so it needs at least one term.")

    def outcome(self, census: Census, target: str, event: Any) -> Outcome:
        fractions = [label for label in census.labels if not isinstance(label, str) and 0 < label < 1]
        if census.many_labels or (fractions and min(census.labels) >= 0 and max(census.labels) <= 1):
            raise DataError(
                f"The target {target!r} has {describe(census)}. A conditional model needs cases and controls."
            )
        return super().outcome(census, target, event)

    def kinds(self, encoded: Floats) -> None:  # type: ignore[override]
        return None

    def mean(self, eta: Floats) -> Floats:
        """The odds relative to a row whose terms are all zero: a probability needs the whole stratum."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def row_losses(self, eta: Floats, block: Block) -> tuple[Floats, Floats]:
        assert block.y is not None
        linear = np.ascontiguousarray(eta[:, 0].T)
        loss, slope = np.empty_like(linear), np.empty_like(linear)
        conditional_loss(linear, block.y, block.group_starts(), loss, slope)
        return loss.T, slope.T[:, None]

    evaluate = Family.evaluate
    scores = Family.scores

    def hessian(self, eta: Floats, block: Block, x: Floats) -> Floats:
        """For one model and the expanded columns x. One that is constant within strata gets exactly zero."""
        assert block.y is not None
        starts = block.group_starts()
        x = x - np.repeat(x[starts[:-1]], np.diff(starts), axis=0)
        image = np.empty_like(x)
        conditional_curvature(np.ascontiguousarray(eta[:, 0]), block.y, starts, x, image)
        half = x.T @ image / 2
        return half + half.T
