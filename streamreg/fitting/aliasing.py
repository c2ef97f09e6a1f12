"""What least squares and Newton's method share about columns that others explain."""

from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import to_data_units
from streamreg.design.layout import Layout
from streamreg.design.tile import Frame
from streamreg.families.base import weighted_sum
from streamreg.passes.rows import KeptRows
from streamreg.solvers.factor import EPSILON, Factor, from_triangle
from streamreg.stats.triangle import stack, triangle


def rounding_noise(layout: Layout, weight: float) -> Floats:
    """The length of the rounding error in each column: a spread below it is no spread at all."""
    noise = np.zeros(layout.size)
    noise[layout.dense_columns] = 2 * EPSILON * np.abs(layout.centre) * np.sqrt(weight)
    return noise


def keep_aliased_zero(layout: Layout, factor: Factor, gram: Floats) -> Floats | None:
    """Undoing a shift can move part of a coefficient into an aliased term. If so, this matrix moves it on to
    the terms that explain that one, without changing the fit."""
    if factor.kept.all():
        return None
    into_aliased = to_data_units(layout)[np.flatnonzero(~factor.kept)].toarray()
    if not into_aliased[:, factor.kept].any():
        return None
    nulls = factor.nulls(gram)
    return np.asarray(np.eye(layout.size) - nulls @ np.linalg.solve(into_aliased @ nulls, into_aliased))


def whitening(layout: Layout, rows: KeptRows) -> tuple[Floats, Floats]:
    """A mixing for `Frame` that makes the numbers uncorrelated on these rows, and the matrix that turns the
    coefficients of the mixed columns back. A number that those before it explain stays as it is."""
    from scipy.linalg import solve_triangular

    upper = rows.run(partial(triangle, Frame(layout), None), stack)
    columns = layout.places()[0]
    upper, weight = stack(upper[:, columns[columns >= 0]], upper[:0, columns[columns >= 0]]), _weight(rows)
    factor = from_triangle(upper, rounding_noise(layout, weight)[columns[columns >= 0]])[0]
    kept = np.flatnonzero(columns >= 0)[factor.kept]
    mixing, change = np.eye(len(columns)), np.eye(layout.size)
    inverse = solve_triangular(
        factor.upper * np.sign(np.diag(factor.upper))[:, None], np.eye(len(kept))
    ) * np.sqrt(weight)
    if layout.design.intercept:
        inverse[0, 0] = 1.0
    mixing[np.ix_(kept, kept)], change[np.ix_(columns[kept], columns[kept])] = inverse.T, inverse
    return mixing, change


def _weight(rows: KeptRows) -> float:
    return float(sum(weighted_sum(1.0, block) for block in rows.blocks))
