"""What least squares and Newton's method share about columns that others explain."""

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import to_data_units
from streamreg.design.layout import Layout
from streamreg.solvers.factor import EPSILON, Factor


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
