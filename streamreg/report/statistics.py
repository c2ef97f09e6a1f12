"""Counts and measures of fit, with R's conventions."""

import math
from typing import Any

import numpy as np

from streamreg.report.hypotheses import f_p_value, slopes_statistic
from streamreg.result import Result


def statistics(result: Result) -> dict[str, Any]:
    """Plain Python numbers."""
    census = result.census
    found = {
        "n_rows": int(census.n_rows),
        "n_dropped": int(census.n_dropped),
        "passes": int(result.passes),
        "converged": bool(result.converged),
        "exact": is_exact(result),
        "df_resid": _count(result.df_resid),
        "deviance": float(result.deviance),
        "null_deviance": float(result.null_deviance),
    }
    found |= _counts(result)
    found |= _likelihood(result, found["n_events"] if result.family.grouped else result.n_observations)
    if result.family.linear:
        found |= _least_squares(result)
    return found | {name: np.asarray(value).item() for name, value in result.extra.items()}


def is_exact(result: Result) -> bool:
    return bool(result.exact and (result.path is None or result.path.exact[result.path.chosen]))


def _count(value: float) -> float:
    """Weights can make a count fractional."""
    return int(value) if float(value).is_integer() else float(value)


def _counts(result: Result) -> dict[str, float]:
    totals, counts = result.totals, {}
    if result.family.labelled and len(result.coef) == 1:
        counts["n_events"] = math.nan if totals is None else _count(totals.observed[0])
    if result.family.grouped and totals is not None:
        counts |= {"n_strata": int(totals.n_strata), "n_strata_dropped": int(totals.n_strata_dropped)}
    return counts


def _likelihood(result: Result, n: float) -> dict[str, float]:
    family, penalty = result.family, result.spec.penalty
    constant = math.nan if result.totals is None else result.totals.constant
    loglik = float(family.log_likelihood(result.deviance, constant, result.census, result.design.frequency))
    counted = penalty is None or penalty.counts_terms
    parameters = result.n_parameters + family.dispersed if counted else math.nan
    return {
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": (math.log(n) if n > 0 else math.nan) * parameters - 2 * loglik,
    }


def _least_squares(result: Result) -> dict[str, float]:
    intercept, df = result.design.intercept, result.df_resid
    slopes = result.n_parameters - intercept
    unexplained = float(result.deviance / result.null_deviance) if result.null_deviance > 0 else math.nan
    if not slopes:
        unexplained = 1.0
    f = _overall_f(result, slopes) if slopes and df > 0 and result.cov is not None else math.nan
    return {
        "r2": 1 - unexplained,
        "adj_r2": float(1 - unexplained * (result.n_observations - intercept) / df) if df > 0 else math.nan,
        "sigma": math.sqrt(max(result.deviance, 0.0) / df) if df > 0 else math.nan,
        "f": f,
        "f_p_value": math.nan if math.isnan(f) else f_p_value(f, slopes, df),
    }


def _overall_f(result: Result, slopes: int) -> float:
    if result.spec.cov != "classical":
        return slopes_statistic(result) / slopes
    explained = max(result.null_deviance - result.deviance, 0.0) / slopes
    if result.dispersion > 0:
        return float(explained / result.dispersion)
    return math.inf if explained else math.nan
