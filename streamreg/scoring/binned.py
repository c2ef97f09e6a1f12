"""Rows in bins of equal weight by their prediction: what calibration tests and plots are made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import DataError
from streamreg.families.base import Family, Outcome
from streamreg.result import Result
from streamreg.scoring.observed import Observed, Scored
from streamreg.stats.histogram import Histogram

_BUCKETS = 2**17


@dataclass(frozen=True)
class Bins:
    """For each bin, in increasing order: its weight, and weighted means."""

    weight: Floats
    effective_rows: Floats  # What the weights are worth in equal rows.
    predicted: Floats
    observed: Floats
    residual: Floats  # Pearson's.
    deviation: Floats  # The standard deviation of those residuals.
    error: Floats  # The standard error of observed less predicted.


@dataclass(frozen=True)
class Binned:
    """A histogram for each linear predictor."""

    histograms: list[Histogram]
    deviance: float

    @staticmethod
    def of(result: Result, rows: Observed, label: str) -> "Binned":
        reduce = partial(_reduce, result.family, result.outcome, result.spec.weight_type)
        return rows.run(reduce, Binned.merge, label)

    def merge(self, other: "Binned") -> "Binned":
        histograms = list(map(Histogram.merge, self.histograms, other.histograms))
        return Binned(histograms, self.deviance + other.deviance)

    def bins(self, count: int, predictor: int = 0) -> Bins:
        """Cut as by R's `cut` at its default quantiles, with weights as counts. Ties stay together."""
        sums = self.histograms[predictor].buckets()[1]
        weights = np.cumsum(sums[:, 0])
        unit = min(1.0, weights[-1] / len(weights))
        ranks = np.floor((weights[-1] / unit - 1) * np.arange(1, count) / count + 1e-9)
        starts = np.unique(np.append(0, np.searchsorted(weights, unit * ranks, "right") + 1))
        weight, *others = np.add.reduceat(sums, starts[starts < len(sums)]).T
        squared_weight, predicted, gap, squared_gap, residual, squared = others / weight
        effective = weight / squared_weight
        deviation = np.sqrt(np.maximum(squared - residual**2, 0.0))
        error = np.sqrt(np.maximum(squared_gap - gap**2, 0.0) / effective)
        return Bins(weight, effective, predicted, predicted + gap, residual, deviation, error)


def pearson(family: Family, rows: Scored) -> Floats:
    """(y - mean) / sqrt(variance function), for one predictor."""
    slope = family.row_losses(rows.eta[:, :, None], rows.block)[1][:, :, 0]
    return np.asarray(-slope / np.sqrt(np.maximum(family.information(rows.eta), 1e-200)))


def _reduce(family: Family, outcome: Outcome, weight_type: str, batches: Iterator[Scored]) -> Binned | None:
    count = family.predictors(outcome)
    histograms, deviance = [Histogram(max(_BUCKETS // count, 2**12)) for _ in range(count)], None
    for rows in batches:
        weights = np.ones(len(rows.y)) if rows.block.weights is None else rows.block.weights
        loss = family.row_losses(rows.eta[:, :, None], rows.block)[0][:, 0]
        deviance = (deviance or 0.0) + 2 * float(weights @ (loss - family.best_losses(rows.y)))
        means = family.mean(rows.eta)
        if (huge := np.abs(means[:, 0]) > 1e150).any():
            row = int(np.argmax(huge))
            origin = rows.batch.origin(row if rows.block.rows is None else int(rows.block.rows[row]))
            raise DataError(
                f"A prediction in {origin} is too large to plot. Leave such rows out with `where`."
            )
        gaps = family.observed(rows.y, outcome) - means
        residuals = gaps if count > 1 or family.labelled else pearson(family, rows)
        counted = weight_type == "frequency" or (weight_type == "precision" and family.labelled)
        for histogram, mean, gap, residual in zip(histograms, means.T, gaps.T, residuals.T):
            ones = np.ones_like(weights)
            values = [ones, ones if counted else weights, mean, gap, gap**2, residual, residual**2]
            histogram.add(mean, np.column_stack(values) * weights[:, None])
        del rows
    return None if deviance is None else Binned(histograms, deviance)
