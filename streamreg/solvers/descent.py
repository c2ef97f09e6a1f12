"""The elastic net on a quadratic, with free intercepts."""

from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.errors import ConvergenceError
from streamreg.kernels.descent import descend


@dataclass(frozen=True)
class Standardised:
    """A positive semi-definite matrix scaled to a unit diagonal. Columns that cannot move are zero."""

    matrix: Floats
    lengths: Floats
    inverse_lengths: Floats
    classes: int = 1  # The columns are so many runs of the same terms, and only their differences matter.

    @staticmethod
    def of(matrix: Floats, movable: Bools, classes: int = 1) -> "Standardised":
        lengths = np.sqrt(np.maximum(np.diag(matrix), 0.0)) * movable
        inverse = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        scaled = matrix * inverse
        scaled *= inverse[:, None]
        return Standardised(scaled, lengths, inverse, classes)

    def path(
        self, start: Floats, slope: Floats, l1: Floats, l2: Floats, alphas: Floats, tol: float
    ) -> Floats:
        """For each alpha in turn, the b that minimises

            slope' (b - start) + (b - start)' matrix (b - start) / 2 + alpha sum(l1 |b| + l2 b^2 / 2).

        `tol` bounds the gradient that is left, per unit of column length.
        """
        return self.solve(start, slope, l1, l2, alphas, tol)[0]

    def solve(
        self, start: Floats, slope: Floats, l1: Floats, l2: Floats, alphas: Floats, tol: float
    ) -> tuple[Floats, Floats]:
        """The `path`, and the slope at its end in the columns that can move."""
        inverse, path = self.inverse_lengths, np.empty((len(alphas), len(start)))
        b, gradient = start * self.lengths, slope * inverse
        if not descend(
            self.matrix, l1 * inverse, l2 * inverse**2, alphas, tol, self.classes, b, gradient, path
        ):
            raise ConvergenceError(
                "Coordinate descent did not converge. Use a larger alpha, or drop nearly identical terms."
            )
        return np.where(inverse > 0, path * inverse, start), gradient * self.lengths
