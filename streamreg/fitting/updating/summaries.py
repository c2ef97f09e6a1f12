"""Rows that are known only by the quadratic expansion of their loss.

Each batch j of rows was expanded about the coefficients a_j of its day. At b its third-order term is missing
from the gradient, and that grows with q = sum_j (b - a_j)' H_j (b - a_j): the weighted squares of how far the
rows' linear predictors have moved. q is itself a quadratic in b, so its value and half its gradient are
carried along.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import translate
from streamreg.design.layout import Layout
from streamreg.errors import ModelFileError
from streamreg.result import Quadratic, Result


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
    """The sparse matrix from a layout's flat coefficients to the model's own. Raises `NotSpanned`."""
    from scipy import sparse

    return sparse.block_diag([translate(layout, result.layout)] * len(result.coef), format="csr")


def total(summaries: list[Summary]) -> Summary:
    return functools.reduce(Summary.__add__, summaries)
