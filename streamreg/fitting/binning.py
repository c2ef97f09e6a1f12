"""The pass that finds the edges of `bin(x, count)`."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streamreg.data.base import Batch, Source
from streamreg.design.design import Design
from streamreg.design.expressions import evaluate
from streamreg.design.formula import Variable
from streamreg.design.values import as_numbers
from streamreg.passes.runner import Runner
from streamreg.stats.histogram import Histogram

_BUCKETS = 2**17


def quantile_edges(design: Design, source: Source, runner: Runner) -> dict[Variable, tuple[float, ...]]:
    """A frequency weight counts as that many rows. Other weights count as one row, unless 0 or missing."""
    binned = [factor for factor in design.factors if factor.bins]
    columns = [name for variable in binned for name in variable.node.columns]
    scan = source.scan(list(dict.fromkeys(columns if design.weights is None else [*columns, design.weights])))
    histograms = runner.run(scan, partial(_histograms, design, binned), _merged, "binning")
    return {variable: _edges(histogram, variable.bins) for variable, histogram in zip(binned, histograms)}


def _histograms(design: Design, binned: Sequence[Variable], batches: Iterator[Batch]) -> list[Histogram]:
    histograms = [Histogram(_BUCKETS) for _ in binned]
    for batch in batches:
        weights = None if design.weights is None else as_numbers(batch.columns[design.weights])
        for variable, histogram in zip(binned, histograms):
            numbers = evaluate(variable.node, batch)
            usable = np.isfinite(numbers)
            if weights is not None:
                usable &= np.isfinite(weights) & (weights > 0)
            counts = weights[usable, None] if weights is not None and design.frequency else None
            histogram.add(numbers[usable], counts)
    return histograms


def _merged(first: list[Histogram], second: list[Histogram]) -> list[Histogram]:
    return list(map(Histogram.merge, first, second))


def _edges(histogram: Histogram, count: int) -> tuple[float, ...]:
    values, weights = histogram.buckets()
    if not len(values):
        return ()
    if weights.mean() < 1:  # Fractions of rows, such as weights that add up to 1, give too few ranks.
        histogram = Histogram(_BUCKETS)
        histogram.add(values, weights / weights.mean())
    cuts = np.unique(histogram.quantiles(np.arange(1, count) / count))
    below = np.searchsorted(values, cuts, "right")  # An edge that would leave a bin empty goes.
    return tuple(cuts[(np.diff(below, prepend=0) > 0) & (below < len(values))].tolist())
