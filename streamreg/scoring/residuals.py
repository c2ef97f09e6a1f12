"""One pass of sums over a linear model's residuals, from which all its tests follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.block import Block, Columns
from streamreg.design.design import spans_constant
from streamreg.errors import LimitError
from streamreg.result import Result
from streamreg.scoring.observed import Observed, Scored
from streamreg.stats.moments import Moments, typical


@dataclass(frozen=True)
class Run:
    """Consecutive residuals: their ends, and the sums of their squares and their squared steps."""

    first: float
    last: float
    n: int
    squares: float
    steps: float

    @staticmethod
    def of(residuals: Floats) -> "Run":
        steps = np.diff(residuals)
        sums = float(residuals @ residuals), float(steps @ steps)
        return Run(residuals[0], residuals[-1], len(residuals), *sums)

    def then(self, later: "Run") -> "Run":
        steps = self.steps + (later.first - self.last) ** 2 + later.steps
        return Run(self.first, later.last, self.n + later.n, self.squares + later.squares, steps)


@dataclass(frozen=True)
class Residuals:
    """Moments of the terms and four more numbers: the fit squared and cubed, the residual and its square."""

    errors: Moments  # A residual is multiplied by the root of its precision weight.
    weighted: Moments | None  # With precision weights: weighted by them, and with plain residuals.
    run: Run

    def merge(self, later: "Residuals") -> "Residuals":
        weighted = self.weighted and later.weighted and self.weighted.merge(later.weighted)
        return Residuals(self.errors.merge(later.errors), weighted, self.run.then(later.run))


@dataclass(frozen=True)
class Summer:
    """The fit less `centre` and the residuals are divided by `scale`, to keep their powers accurate."""

    sizes: list[int]
    weight_type: str
    centre: float
    scale: float
    rounding: float  # About the rounding error of a scaled residual.

    @staticmethod
    def of(result: Result, rows: Observed) -> "Summer":
        scale = float(np.sqrt(result.null_deviance / result.census.weight))
        scale = scale if 0 < scale < np.inf else 1.0
        first = rows.peek()
        centre = result.y_centre if first is None else float(np.median(_fit(first)))
        rounding = 4 * np.finfo(float).eps * (1 + abs(centre) / scale)
        shift = centre * spans_constant(result.design)  # Otherwise it would change the powers' span.
        return Summer(result.layout.sizes, result.spec.weight_type, shift, scale, float(rounding))

    def run(self, result: Result, rows: Observed) -> Residuals:
        size = 2 * Moments.bytes_for(len(result.design.dense) + 4, self.sizes)
        if result.layout.size > limits.TERMS or size > rows.runner.statistic_budget:
            raise LimitError(
                f"The tests regress the residuals on all {result.layout.size:,} terms, which is too many. "
                'Use plot("residuals", data) and plot("qq", data).'
            )
        return rows.run(self._reduce, Residuals.merge, "diagnosing", size)

    def _reduce(self, batches: Iterator[Scored]) -> Residuals | None:
        total = None
        for rows in batches:
            total = self._add(total, rows)
            del rows
        return total

    def _add(self, total: Residuals | None, rows: Scored) -> Residuals:
        block, fit = rows.block, (_fit(rows) - self.centre) / self.scale
        residuals = scaled = (rows.y - rows.eta[:, 0]) / self.scale
        powers, weighted = [fit * fit, fit * fit * fit], None
        if block.weights is not None and self.weight_type == "precision":
            scaled = residuals * np.sqrt(block.weights)
            more = [*powers, residuals, residuals * residuals]
            weighted = self._added(total.weighted if total else None, block, more)
        counted = block if self.weight_type == "frequency" else replace(block, weights=None)
        errors = self._added(total.errors if total else None, counted, [*powers, scaled, scaled * scaled])
        return Residuals(
            errors, weighted, Run.of(scaled) if total is None else total.run.then(Run.of(scaled))
        )

    def _added(self, moments: Moments | None, block: Block, more: list[Floats]) -> Moments:
        numbers = block.numbers + Columns.of(more, block.n)
        moments = moments or Moments.empty(typical(numbers), self.sizes)
        moments.add(numbers, block, block.weights)
        return moments


def _fit(rows: Scored) -> Floats:
    """Without the offset, so that the terms span it."""
    return rows.eta[:, 0] if rows.block.offset is None else rows.eta[:, 0] - rows.block.offset


def products(moments: Moments, centred: bool) -> Floats:
    """Cross-products of the terms and then the four numbers, about their means or about zero.

    Centred, the first column is the constant; otherwise it is zero.
    """
    p = len(moments.anchor) + 1 - 4
    starts = p + np.cumsum([0, *(size - 1 for size in moments.sizes)])
    dense = np.concatenate([[0 if centred else -1], np.arange(1, p), starts[-1] + np.arange(4)])
    slots = [np.append(-1, np.arange(start, stop)) for start, stop in pairwise(starts)]
    moved = moments.moved(moments.mean if centred else np.zeros_like(moments.anchor))
    return moved.matrix([dense, *slots], int(starts[-1]) + 4)
