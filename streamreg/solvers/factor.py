"""Triangular factors that set aside each column which those before it already explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamreg.arrays import Bools, Floats

EPSILON = float(np.finfo(np.float64).eps)

_ALIASED = 1e-13  # The share of a column's sum of squares that cross-products cannot tell from rounding.
_PANEL = 96


@dataclass(frozen=True)
class Factor:
    """upper' upper is the matrix among the `kept` columns."""

    kept: Bools
    upper: Floats

    def solve(self, right: Floats) -> Floats:
        """Zero in the columns that were set aside."""
        from scipy.linalg import cho_solve

        solution = np.zeros_like(right)
        if self.kept.any():
            solution[self.kept] = cho_solve((self.upper, False), right[self.kept], check_finite=False)
        return solution

    @cached_property
    def inverse(self) -> Floats:
        from scipy.linalg import lapack

        half = np.triu(lapack.dpotri(self.upper)[0]) if self.kept.any() else self.upper
        half = half + np.triu(half, 1).T
        if self.kept.all():
            return half
        inverse = np.zeros((len(self.kept),) * 2)
        inverse[np.ix_(self.kept, self.kept)] = half
        return inverse

    @property
    def error(self) -> float:
        """About the relative error that rounding in the cross-products causes in a solution."""
        inflation = np.diag(self.inverse)[self.kept] * np.einsum("ij,ij->j", self.upper, self.upper)
        return 4 * EPSILON * float(inflation.max(initial=1.0))

    def nulls(self, matrix: Floats) -> Floats:
        """For each column set aside, the combination of it and the kept ones that vanishes."""
        nulls = -self.solve(matrix[:, ~self.kept])
        nulls[~self.kept] = np.eye(len(nulls.T))
        return nulls


def cholesky(matrix: Floats, noise: Floats | float = 0.0, free: Bools | None = None) -> Factor:
    """Among the `free` columns. `noise` is the length of each column's own rounding error."""
    diagonal = np.diag(matrix)
    floor = np.maximum(_ALIASED * diagonal, np.square(noise))
    kept = (diagonal > floor) & (True if free is None else free)
    columns = np.flatnonzero(kept)
    inner = matrix if kept.all() else matrix[np.ix_(columns, columns)]
    try:
        lower = np.linalg.cholesky(inner)
        if (np.diag(lower) ** 2 > floor[columns]).all():
            return Factor(kept, np.asarray(lower.T, np.float64))
    except np.linalg.LinAlgError:
        pass
    lower = _skipping_cholesky(inner, floor[columns])
    independent = np.diag(lower) > 0
    kept[columns] = independent
    return Factor(kept, lower[np.ix_(independent, independent)].T)


def _skipping_cholesky(matrix: Floats, floor: Floats) -> Floats:
    lower = np.zeros_like(matrix)
    for start in range(0, len(matrix), _PANEL):
        stop = min(start + _PANEL, len(matrix))
        panel = matrix[start:, start:stop] - lower[start:, :start] @ lower[start:stop, :start].T
        for j in range(start, stop):
            column = panel[j - start :, j - start] - lower[j:, start:j] @ lower[j, start:j]
            if column[0] > floor[j]:
                lower[j:, j] = column / np.sqrt(column[0])
    return lower


def from_triangle(triangle: Floats, noise: Floats) -> tuple[Factor, Floats]:
    """From the R of a QR decomposition. Columns past those that `noise` covers are right-hand sides: they are
    returned rotated, their first rows to be solved for and the others the residual.

    A column goes when under 1e-7 of its length is left, as in R. But where the columns before it are nearly
    collinear themselves, as powers are, that is no sign of an exact relation, and it stays down to 1e-10.
    """
    work, kept = triangle.copy(), np.zeros(len(noise), bool)
    lengths, rank, smallest = np.linalg.norm(triangle, axis=0), 0, 1.0
    for j in range(len(noise)):
        rows = work[rank : j + 1, j:]
        left = float(np.linalg.norm(rows[:, 0]))
        if left <= max(np.clip(1e-3 * smallest, 1e-10, 1e-7) * lengths[j], noise[j]):
            continue
        if len(rows) > 1:  # A Householder reflection closes the gap that the dropped columns left.
            mirror = rows[:, 0].copy()
            mirror[0] += np.copysign(left, mirror[0])
            rows -= np.outer(mirror, 2 / (mirror @ mirror) * (mirror @ rows))
        kept[j], rank, smallest = True, rank + 1, min(smallest, left / lengths[j])
    return Factor(kept, np.triu(work[:rank, : len(noise)][:, kept])), work[:, len(noise) :]
