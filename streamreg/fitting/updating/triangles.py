"""Carrying an ill-conditioned model's rows, as the R of their QR decomposition, into another layout."""

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import NotSpanned, constant_columns, translate
from streamreg.design.design import spans_constant
from streamreg.design.layout import Layout
from streamreg.fitting.aliasing import rounding_noise
from streamreg.fitting.linear.fit import ERROR_WORTH_A_PASS
from streamreg.result import Result
from streamreg.solvers.factor import cholesky
from streamreg.stats.squares import Spread
from streamreg.stats.triangle import stack


def carried_triangle(result: Result, layout: Layout, y_centre: float) -> Floats | None:
    """The R of a model's rows for another layout's columns and y less `y_centre`, if its digits are known."""
    upper = _from_moments(result) if result.triangle is None else result.triangle
    if upper is None or (y_centre != result.y_centre and not spans_constant(result.design)):
        return None
    try:
        columns = upper[:, :-1] @ translate(layout, result.layout)
    except NotSpanned:
        return None
    ones = upper[:, list(constant_columns(result.layout))].sum(axis=1)
    rows = np.column_stack([columns, upper[:, -1] + (result.y_centre - y_centre) * ones])
    return stack(rows, np.zeros((layout.size + 1,) * 2))


def _from_moments(result: Result) -> Floats | None:
    """Rows that are well-conditioned among themselves lose nothing in their cross-products."""
    from scipy.linalg import solve_triangular

    assert result.moments is not None
    layout, places = result.layout, result.layout.places(result.census)
    centre = np.append(np.zeros(layout.size), result.y_centre)
    centre[layout.dense_columns] = layout.centre
    sums = Spread.pooled([Spread.of(one, layout, places) for one in result.moments.values()]).about(centre)
    factor = cholesky(sums, np.append(rounding_noise(layout, result.census.weight), 0.0))
    if factor.error > ERROR_WORTH_A_PASS:
        return None
    return np.asarray(solve_triangular(factor.upper, sums[factor.kept], trans="T"))
