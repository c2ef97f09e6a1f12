"""95% intervals around predictions: symmetric on the scale of the link, and then mapped to the mean."""

from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Source
from streamreg.design.block import Block
from streamreg.design.values import as_numbers
from streamreg.design.variables import refuse_negative
from streamreg.errors import OptionError
from streamreg.families.base import Family
from streamreg.families.links import Logit
from streamreg.kernels import cores
from streamreg.result import Result
from streamreg.scoring.linear import Linear


@dataclass(frozen=True)
class Intervals:
    quantile: float
    noise: float  # The variance of a new row of unit weight. Zero for a confidence interval.
    weights: str | None  # The column of precisions that divides it.

    @staticmethod
    def of(result: Result, interval: str, kind: str, source: Source) -> "Intervals":
        from scipy.special import ndtri, stdtrit

        _check(result, interval, kind)
        quantile = float(stdtrit(result.df_resid, 0.975) if result.family.dispersed else ndtri(0.975))
        if interval == "confidence":
            return Intervals(quantile, 0.0, None)
        weights = result.design.weights
        known = result.spec.weight_type == "precision" and weights in source.kinds
        return Intervals(quantile, result.dispersion, weights if known else None)

    def around(
        self, eta: Floats, linear: Linear, family: Family | None, block: Block, batch: Batch
    ) -> Floats:
        """Fit, low and high as (rows, predictors, 3): of the family's mean, or without one of the link."""
        pieces = list(block.pieces(linear.frame.tile_rows(eta.shape[1] ** 2)))
        covariances = np.concatenate(list(cores.shared(linear.covariances, pieces)))
        if family is not None and eta.shape[1] > 1:
            return Logit().mean(self._bounds(*_log_odds(eta, covariances)))
        bounds = self._bounds(eta, np.einsum("ikk->ik", covariances) + self._noise(block, batch))
        return bounds if family is None else family.mean(bounds)

    def _bounds(self, centre: Floats, variance: Floats) -> Floats:
        reach = self.quantile * np.sqrt(np.maximum(variance, 0.0))
        return np.stack([centre, centre - reach, centre + reach], axis=-1)

    def _noise(self, block: Block, batch: Batch) -> Floats | float:
        if self.weights is None:
            return self.noise
        weights = as_numbers(batch.columns[self.weights])
        refuse_negative(weights, self.weights, batch)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.noise / (weights if block.rows is None else weights[block.rows])[:, None]


def _log_odds(eta: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Of each class against all the others, and their variances by the delta method."""
    from scipy.special import logsumexp

    odds, variances = np.empty_like(eta), np.empty_like(eta)
    for k in range(eta.shape[1]):
        others = np.where(np.arange(eta.shape[1]) == k, -np.inf, eta)
        total = logsumexp(others, axis=1)
        gradient = -np.exp(others - total[:, None])
        gradient[:, k] = 1.0
        odds[:, k] = eta[:, k] - total
        variances[:, k] = np.einsum("ik,ikl,il->i", gradient, covariances, gradient)
    return odds, variances


def _check(result: Result, interval: str, kind: str) -> None:
    if result.cov is None:
        raise OptionError(
            "This model has no standard errors, so it has no intervals. "
            "Fit it without a penalty, by the exact solver."
        )
    if kind == "class" or (result.family.grouped and kind != "link"):
        raise OptionError(f'This model has no interval for kind="{kind}". Use kind="link".')
    if interval == "prediction" and not result.family.linear:
        raise OptionError(
            f"Prediction intervals are for Gaussian models, not {result.family.name}. "
            'Use interval="confidence".'
        )
