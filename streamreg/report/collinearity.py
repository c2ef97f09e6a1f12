"""Variance inflation and correlation among the columns as the user wrote them, from stored statistics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.basis import to_data_units, translate
from streamreg.errors import NotApplicableError
from streamreg.fitting.aliasing import keep_aliased_zero
from streamreg.options import SGD
from streamreg.report.tables import term_index
from streamreg.result import Result
from streamreg.solvers.factor import Factor, cholesky, from_triangle

if TYPE_CHECKING:
    import pandas as pd


def has_statistics(result: Result) -> bool:
    return result.moments is not None or result.quadratic is not None


def vif(result: Result) -> pd.Series[float]:
    import pandas as pd

    start = int(result.design.intercept)
    return pd.Series(inflation(result)[start:], term_index(result)[start:], name="vif")


def correlation(result: Result) -> pd.DataFrame:
    import pandas as pd

    start = int(result.design.intercept)
    products = _as_written(result, _products(result)[1])[start:, start:]
    length = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), np.nan))
    matrix = np.clip(products / np.outer(length, length), -1, 1)
    np.fill_diagonal(matrix, length / length)
    return pd.DataFrame(matrix, term_index(result)[start:], term_index(result)[start:])


def inflation(result: Result) -> Floats:
    """By column. NaN if aliased or constant; infinite if a penalty keeps one that those before it explain."""
    gram, centred = _products(result)
    factor, to_data = _factor(result, gram), to_data_units(result.layout)
    inverse = factor.inverse
    if (mover := keep_aliased_zero(result.layout, factor, gram)) is not None:
        inverse = mover @ inverse @ mover.T
    variance = to_data.multiply(to_data @ inverse).sum(axis=1)
    squares = np.diag(_as_written(result, centred if result.design.intercept else gram))
    found = np.where(factor.kept, np.maximum(variance * squares, 1.0), np.inf)
    return np.where(result.aliased | (squares <= 0), np.nan, found)


def spreads(result: Result) -> Floats | None:
    """Each column's standard deviation, where the model knows it."""
    if result.deviations is not None:
        return result.deviations
    if result.moments is None:
        return None
    squares = np.diag(_as_written(result, _products(result)[1]))
    return np.asarray(np.sqrt(np.maximum(squares, 0.0) / result.census.weight))


def _products(result: Result) -> tuple[Floats, Floats]:
    """The weighted cross-products of the working columns: as they are, and about their means."""
    layout = result.layout
    if result.moments is not None:
        from streamreg.stats.squares import Spread

        places = layout.places(result.census)
        total = Spread.pooled([Spread.of(m, layout, places, compiled=False) for m in result.moments.values()])
        centre = np.zeros(layout.size + 1)
        centre[layout.dense_columns] = layout.centre
        return total.about(centre)[:-1, :-1], total.products[:-1, :-1]
    if result.quadratic is None:
        raise _no_statistics(result)
    gram = np.einsum("kikj->ij", result.quadratic.hessian.reshape(result.coef.shape * 2))
    if not result.design.intercept:
        return gram, gram
    centred = gram - np.outer(gram[0], gram[0] / gram[0, 0])
    constant = np.diag(centred) <= 1e-13 * np.diag(gram)
    centred[constant] = centred[:, constant] = 0.0
    return gram, centred


def _no_statistics(result: Result) -> NotApplicableError:
    if isinstance(result.spec.solver, SGD):
        return NotApplicableError("SGD keeps no cross-products of the columns. Fit with the exact solver.")
    return NotApplicableError(
        "This model holds no cross-products of its columns. Fit it again, and save it with its statistics."
    )


def _factor(result: Result, gram: Floats) -> Factor:
    if result.triangle is None:
        return cholesky(gram, free=~result.aliased)
    return from_triangle(result.triangle, np.where(result.aliased, np.inf, 0.0))[0]


def _as_written(result: Result, products: Floats) -> Any:
    layout = result.layout
    written = layout.as_written()
    if not layout.centre.any() and written.design.terms == layout.design.terms:
        return products
    to_working = translate(written, layout)
    return to_working.T @ (to_working.T @ products).T
