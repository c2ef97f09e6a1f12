"""Wald tests. They are worked out in the working basis, where columns far from zero cost no digits."""

import math
from typing import Any

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.basis import to_data_units
from streamreg.errors import DataError, FormulaError
from streamreg.report.constraints import parse_hypothesis
from streamreg.report.tables import require_cov
from streamreg.result import Result

_SINGULAR = 1e-15


def wald_test(result: Result, hypothesis: str) -> dict[str, Any]:
    from scipy import special

    require_cov(result, "A test")
    if not isinstance(hypothesis, str):
        raise FormulaError(f'A hypothesis is text, such as "x" or "a = b"; got {type(hypothesis).__name__}.')
    rows, values = parse_hypothesis(result, hypothesis)
    statistic, df = _chi_square(result, rows, values), len(rows)
    if math.isnan(statistic):
        raise DataError(
            f"The covariance of {hypothesis[:80]!r} is singular or unknown, as with an exact fit or fewer "
            "clusters than constraints. Test fewer terms, or use more data."
        )
    if result.family.dispersed:
        statistic /= df
        return {"statistic": statistic, "df": df, "p_value": f_p_value(statistic, df, result.df_resid)}
    return {"statistic": statistic, "df": df, "p_value": float(special.chdtrc(df, statistic))}


def f_p_value(statistic: float, df: float, df_resid: float) -> float:
    from scipy import special

    return float(special.fdtrc(df, df_resid, statistic))


def slopes_statistic(result: Result) -> float:
    """The chi-square for all of one predictor's coefficients but the intercept. They vanish together in any
    basis."""
    assert result.cov is not None
    slopes = np.flatnonzero(~result.aliased)[int(result.design.intercept) :]
    return _quadratic_form(result, result.coef[0, slopes], result.cov[np.ix_(slopes, slopes)])


def _chi_square(result: Result, rows: Floats, values: Floats) -> float:
    """For rows @ coefficients = values, in the data's units. Rows that a large shift made nearly parallel
    are made orthogonal before they meet the covariance."""
    from scipy.linalg import solve_triangular

    assert result.cov is not None
    working = (rows.reshape(-1, result.layout.size) @ to_data_units(result.layout)).reshape(rows.shape)
    error = np.sqrt(np.maximum(np.diag(result.cov), 0.0))
    used = np.flatnonzero(working.any(axis=0) & (error > 0))
    if len(used) < len(rows):
        return math.nan
    basis, upper = np.linalg.qr((working[:, used] * error[used]).T)
    if not np.diag(upper).all():
        return math.nan
    basis /= error[used, None]
    gap = result.coef.ravel()[used] @ basis - solve_triangular(upper, values, trans="T", check_finite=False)
    if result.triangle is not None and result.spec.cov == "classical" and not result.aliased.any():
        return _from_triangle(result.triangle[:-1, :-1], used, basis, gap) / result.dispersion
    return _quadratic_form(result, gap, basis.T @ result.cov[np.ix_(used, used)] @ basis)


def _from_triangle(triangle: Floats, used: Ints, basis: Floats, gap: Floats) -> float:
    """For ill-conditioned least squares, whose covariance has lost twice the digits that its R has."""
    from scipy.linalg import solve_triangular

    columns = np.zeros((len(triangle), len(gap)))
    columns[used] = basis
    root = np.linalg.qr(solve_triangular(triangle, columns, trans="T"), mode="r")
    return float((solve_triangular(root, gap, trans="T") ** 2).sum())


def _quadratic_form(result: Result, gap: Floats, cov: Floats) -> float:
    """NaN where the covariance is singular."""
    if len(gap) >= result.extra.get("n_clusters", math.inf) or not (np.diag(cov) > 0).all():
        return math.nan
    error = np.sqrt(np.diag(cov))
    variances, axes = np.linalg.eigh(cov / np.outer(error, error))
    if variances[0] <= _SINGULAR * variances[-1]:
        return math.nan
    return float((((gap / error) @ axes) ** 2 / variances).sum())
