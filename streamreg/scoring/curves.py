"""The points of ROC and Q-Q plots, from sketches of bounded size."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from streamreg.arrays import Floats
from streamreg.families.base import Family
from streamreg.result import Result
from streamreg.scoring.measures import Measures
from streamreg.scoring.observed import Observed, Scored
from streamreg.scoring.ranking import Ranking
from streamreg.stats.grouped import Groups
from streamreg.stats.histogram import Histogram
from streamreg.stats.ranks import Ranks

_POINTS = 400
_BUCKETS = 2**16


class Roc(NamedTuple):
    false_rate: Floats
    true_rate: Floats
    auc: float


def roc_curves(result: Result, rows: Observed) -> list[Roc | None]:
    """Of the event, or of each class against the rest. None where the rows lack either side."""
    ranking = rows.total(partial(_rank, Measures.of(result)), Ranking.merge, "ranking")
    return [_roc(others, own) if len(others) and len(own) else None for others, own in ranking.pairs]


def _rank(measures: Measures, rows: Scored) -> Ranking:
    return Ranking.of(measures.rankings(rows), rows.block.weights, Groups.single())


def _roc(others: Ranks, own: Ranks) -> Roc:
    """A threshold on each side of a score keeps the corners that ties make."""
    scores = np.concatenate([side.quantiles(np.linspace(0, 1, _POINTS)) for side in (others, own)])
    thresholds = np.unique([scores, np.nextafter(scores, np.inf)])[::-1]
    auc = float(others.compared(own, own.keys[:1])[0, 0])
    return Roc(others.share_from(thresholds), own.share_from(thresholds), auc)


def normal_quantiles(result: Result, rows: Observed) -> tuple[Floats, Floats, Floats]:
    """Standard normal quantiles, those of the deviance residuals, and the residuals' two outer quartiles."""
    from scipy.special import ndtr, ndtri

    reduce = partial(_residuals, result.family, result.spec.weight_type)
    histogram = rows.run(reduce, Histogram.merge, "ranking")
    n = max(round(histogram.buckets()[1].sum()), 2)
    places = np.arange(n) if n <= _POINTS else ndtr(np.linspace(-1, 1, _POINTS) * -ndtri(0.5 / n)) * n
    ranks = np.unique(np.minimum(places.astype(np.int64), n - 1))
    quartiles = histogram.quantiles(np.array([0.25, 0.75]))
    return ndtri((ranks + 0.5) / n), histogram.quantiles(ranks / (n - 1)), quartiles


def _residuals(family: Family, weight_type: str, batches: Iterator[Scored]) -> Histogram | None:
    histogram = None
    for rows in batches:
        loss, slope = family.row_losses(rows.eta[:, :, None], rows.block)
        deviance, weights = 2 * np.maximum(loss[:, 0] - family.best_losses(rows.y), 0.0), rows.block.weights
        if weights is not None and weight_type == "precision":
            deviance *= weights
        counts = weights[:, None] if weights is not None and weight_type == "frequency" else None
        histogram = histogram or Histogram(_BUCKETS)
        histogram.add(np.copysign(np.sqrt(deviance), -slope[:, 0, 0]), counts)
        del rows
    return histogram
