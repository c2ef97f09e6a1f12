"""The size of a departure from an assumption, in words. With enough rows, every test rejects."""

import bisect
from typing import NamedTuple

import numpy as np

from streamreg.arrays import Floats

EXOGENEITY = "Exogeneity cannot be tested from residuals: it rests on how the data arose."
_GRADES = ("Negligible", "Slight", "Moderate", "Strong")


class Effect(NamedTuple):
    size: float
    bounds: tuple[float, float, float]  # From which it is slight, moderate and strong.
    finding: str
    advice: str

    def reading(self, p_value: float) -> str:
        grade = bisect.bisect(self.bounds, abs(self.size))
        if grade and p_value > 0.05:  # In few rows, even a large departure can be chance.
            return f"Within chance: {self.finding}."
        return f"{_GRADES[grade]}: {self.finding}." + f" {self.advice}" * (grade >= 2)


def variance(variation: float) -> Effect:
    """`variation` is the standard deviation over rows of the error variance, relative to its mean."""
    finding = f"the error variance changes with the terms by about {variation:.0%} of its mean"
    return Effect(variation, (0.05, 0.2, 0.5), finding, 'Use cov="HC3" for the standard errors.')


def shape(skewness: float, excess: float) -> Effect:
    finding = f"the residuals have skewness {skewness:.2f} and excess kurtosis {excess:.2f} (0 if normal)"
    size = max(abs(skewness), abs(excess) / 2)
    return Effect(size, (0.1, 0.5, 1.0), finding, "Do not rely on prediction intervals.")


def sequence(correlation: float) -> Effect:
    finding = f"each residual has a correlation of about {correlation:.2f} with that of the row before"
    advice = "If the order of the rows means something, use cov=sr.Cluster(...) or add lagged terms."
    return Effect(correlation, (0.02, 0.1, 0.3), finding, advice)


def curvature(share: float) -> Effect:
    finding = f"a curve in the predictions would remove {share:.2%} of the squared error"
    return Effect(share, (0.001, 0.01, 0.05), finding, "Try log(), bin() or interactions.")


def shift(share: float, by_chance: float) -> str:
    """A further sentence, where refitting would help more than it does on any new rows."""
    if share < 0.001 + 5 * by_chance:
        return ""
    gain = f"refitting would remove {share:.1%} of the squared error"
    return f" The errors do not average zero given the terms: {gain}."


def calibration(weight: Floats, predicted: Floats, observed: Floats) -> Effect:
    """Graded against the rate of the rarer outcome, since one point is much where events are rare."""
    gaps, rate = np.abs(observed - predicted), float(np.average(predicted, weights=weight))
    gap, worst = float(np.average(gaps, weights=weight)), int(gaps.argmax())
    finding = (
        f"predicted and observed rates differ by {100 * gap:.2g} points on average, and most where "
        f"{100 * predicted[worst]:.3g}% was predicted and {100 * observed[worst]:.3g}% observed"
    )
    size = gap / max(min(rate, 1 - rate), 1e-300)
    return Effect(size, (0.02, 0.1, 0.25), finding, 'See plot("calibration", data).')
