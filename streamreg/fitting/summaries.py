"""Rows that are known only by the quadratic expansion of their loss, and the error of relying on it.

Each batch j of rows was expanded about the coefficients a_j of its day. At b its third-order term is missing from
the gradient, and that grows with q = sum_j (b - a_j)' H_j (b - a_j): the weighted squares of how far the rows'
linear predictors have moved. q is itself a quadratic in b, so its value and half its gradient are carried along.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import constant_columns, translate
from streamreg.design.design import spans_cells
from streamreg.design.layout import Layout
from streamreg.errors import ModelFileError
from streamreg.result import Quadratic, Result
from streamreg.solvers.factor import Factor

# Calibrated by simulation; see scripts/simulate_updates.py.
_ROWS_MARGIN = 1.5
_LEVEL_MARGIN = 1.0
_BOUND_WITH_ROWS = 0.2
_BOUND_ALONE = 0.6


@dataclass(frozen=True)
class Summary:
    """A loss about `at`, with (predictors, terms) flattened."""

    at: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    information: Floats
    moved: float  # q.
    pull: Floats  # Half the gradient of q.

    @staticmethod
    def of(quadratic: Quadratic, staleness: Floats | None = None) -> "Summary":
        staleness = np.zeros(quadratic.at.size + 1) if staleness is None else staleness
        information = quadratic.hessian if quadratic.information is None else quadratic.information
        at, (moved, *pull) = quadratic.at.ravel(), staleness
        return Summary(
            at, quadratic.loss, quadratic.gradient, quadratic.hessian, information, moved, np.array(pull)
        )

    @property
    def quadratic(self) -> Quadratic:
        information = None if self.information is self.hessian else self.information
        return Quadratic(self.at, self.loss, self.gradient, self.hessian, information)

    @property
    def staleness(self) -> Floats:
        return np.append(self.moved, self.pull)

    def about(self, at: Floats) -> "Summary":
        step = at - self.at
        bent = self.hessian @ step
        return replace(
            self,
            at=at,
            loss=float(self.loss + step @ (self.gradient + bent / 2)),
            gradient=self.gradient + bent,
            moved=float(self.moved + step @ (2 * self.pull + bent)),
            pull=self.pull + bent,
        )

    def carried(self, change: Any, at: Floats) -> "Summary":
        """In the coefficients c for which ours are `change` c, about c = `at`."""
        here, back = self.about(change @ at), change.T
        hessian = back @ (back @ here.hessian).T
        information = hessian if self.information is self.hessian else back @ (back @ here.information).T
        return Summary(
            at, here.loss, back @ here.gradient, hessian, information, here.moved, back @ here.pull
        )

    def __add__(self, other: "Summary") -> "Summary":
        other = other if other.at is self.at else other.about(self.at)
        hessian = self.hessian + other.hessian
        expected = self.information is not self.hessian or other.information is not other.hessian
        return Summary(
            self.at, self.loss + other.loss, self.gradient + other.gradient, hessian,
            self.information + other.information if expected else hessian,
            self.moved + other.moved, self.pull + other.pull,
        )  # fmt: skip


def stored(result: Result, name: str, *shape: int) -> Floats | None:
    """An entry of a model's state, which may have come from a file."""
    array = result.state.get(name)
    if array is not None and (array.shape != shape or array.dtype != np.float64):
        raise ModelFileError(f"The model's {name!r} sums are damaged. Fit again.")
    return array


def summary_of(result: Result) -> Summary:
    assert result.quadratic is not None
    return Summary.of(result.quadratic, stored(result, "staleness", result.coef.size + 1))


def change_to(result: Result, layout: Layout) -> Any:
    """The sparse matrix that turns flat coefficients of a layout into the model's own. Raises `NotSpanned`."""
    from scipy import sparse

    return sparse.block_diag([translate(layout, result.layout)] * len(result.coef), format="csr")


def total(summaries: list[Summary]) -> Summary:
    return functools.reduce(Summary.__add__, summaries)


@dataclass(frozen=True)
class Doubt:
    """Estimates of how many standard errors lie between `result` and the exact answer."""

    result: Result
    old: list[Summary]  # The rows that were not read, about the answer.
    whole: Summary
    factor: Factor  # Of the whole Hessian, among the coefficients that are free to move.
    variance: float  # What its inverse is multiplied by.

    def error(self, gradients: Callable[[Floats], Floats] | None) -> float:
        """`gradients` gives, for each row of coefficients, the gradient on rows like the old ones."""
        if not self.variance > 0:
            return 0.0 if self.whole.moved <= 0 else math.inf
        by_level = _LEVEL_MARGIN * max(map(self._by_level, self.old))
        by_rows = None if gradients is None else self._by_rows(gradients)
        if by_rows is None:
            return max(by_level, _BOUND_ALONE * self._bound())
        return max(by_level, _BOUND_WITH_ROWS * self._bound(), _ROWS_MARGIN * by_rows)

    def _bound(self) -> float:
        """For any contrast, if the moves are normal and the third derivative is as large as the second."""
        return math.sqrt(3) / 2 * self.whole.moved / math.sqrt(self._working_weight() * self.variance)

    def _working_weight(self) -> float:
        result, totals = self.result, self.result.totals
        assert totals is not None
        if result.family.grouped:
            return totals.n_strata / 2
        if ones := list(constant_columns(result.layout)):
            blocks = self._blocks(self.whole.hessian)
            return max(float(block[np.ix_(ones, ones)].sum()) for block in blocks)
        eta = result.family.to_linear(totals.observed / result.census.weight)
        return result.census.weight * float(result.family.information(eta[None]).sum())

    def _blocks(self, hessian: Floats) -> Iterator[Floats]:
        size = self.result.layout.size
        return (hessian[k : k + size, k : k + size] for k in range(0, len(hessian), size))

    def _by_level(self, old: Summary) -> float:
        """The rows of a rare level move together, and far: no average over all rows shows that."""
        worst, pulls = 0.0, old.pull.reshape(self.result.coef.shape)
        for pull, own, whole in zip(pulls, self._blocks(old.hessian), self._blocks(self.whole.hessian)):
            sums, weights, totals = self._cells(pull), self._cells(np.diag(own)), self._cells(np.diag(whole))
            seen = weights > 1e-12 * totals.max(initial=0.0)
            moves = np.minimum(np.abs(sums[seen] / weights[seen]), 50.0)
            missed = weights[seen] * (np.expm1(moves) - moves) / np.sqrt(totals[seen] * self.variance)
            worst = max(worst, float(missed.max(initial=0.0)))
        return worst

    def _cells(self, sums: Floats) -> Floats:
        """From sums over each column to sums over each level, reference levels too."""
        layout, cells = self.result.layout, [np.zeros(0)]
        for term, span in zip(layout.design.slots, layout.slot_spans):
            if not term.numbers:
                cells.append(sums[span])
                if (
                    layout.design.intercept
                    and len(term.factors) == 1
                    and spans_cells(layout.design, term.key)
                ):
                    cells.append(sums[:1] - sums[span].sum())
        return np.concatenate(cells)

    def _by_rows(self, gradients: Callable[[Floats], Floats]) -> float | None:
        """The third-order term of other rows along the mean move, scaled to the old rows' q."""
        move, moved = self.factor.solve(self.whole.pull), self.whole.moved
        length = float(move @ self.whole.pull)
        if not length > 0:
            return None
        move *= math.sqrt(moved / sum(move @ one.hessian @ move for one in self.old))
        behind, here, ahead = gradients(self.whole.at + np.outer([-1, 0, 1], move))
        squares = float(move @ (ahead - behind)) / 2
        if not squares > 0:
            return None
        missed = self.factor.solve((ahead + behind - 2 * here) / 2 * moved / squares).reshape(
            self.result.coef.shape
        )
        spread = replace(self.result, cov=self.variance * self.factor.inverse).cov_in_data_units()
        errors = np.sqrt(np.maximum(np.diag(spread), 0.0))
        return float(
            (np.abs(self.result.in_data_units(missed)).ravel()[errors > 0] / errors[errors > 0]).max()
        )
