"""Coefficients and their inference, as pandas objects in the data's units."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import NotApplicableError, OptionError
from streamreg.options import SGD
from streamreg.result import Result

if TYPE_CHECKING:
    import pandas as pd


def classes(result: Result) -> list[Any]:
    if not result.family.labelled:
        raise NotApplicableError(f"A {result.family.name} model predicts numbers, so it has no classes.")
    return list(result.outcome.classes)


def aliased_terms(result: Result) -> list[str]:
    return [result.layout.names[column] for column in np.flatnonzero(result.aliased)]


def require_cov(result: Result, what: str) -> Floats:
    if result.cov is not None:
        return result.cov
    raise NotApplicableError(f"{what} needs standard errors. {why_estimates_only(result)}")


def why_estimates_only(result: Result) -> str:
    if result.spec.penalty is not None:
        return "Under a penalty, standard errors would mislead: fit without one to get them."
    if isinstance(result.spec.solver, SGD):
        return "SGD gives estimates only: fit with the exact solver to get standard errors."
    return "This model has estimates only: fit it afresh on all its rows to get standard errors."


def estimates(result: Result) -> Floats:
    """(predictors, terms), NaN where aliased."""
    return np.where(result.aliased, np.nan, result.in_data_units(result.coef))


def first_free(result: Result) -> int:
    """Where the flattened coefficients start, once those of a baseline class are left out."""
    return result.layout.size * result.has_baseline


def term_index(result: Result) -> pd.Index[Any]:
    import pandas as pd

    index: pd.Index[Any] = pd.Index(result.layout.names_for_index(), name="term")
    return index


def flat_index(result: Result) -> pd.Index[Any]:
    """Terms, or (class, term), for the coefficients that were estimated."""
    import pandas as pd

    if len(result.coef) == 1:
        return term_index(result)
    labels = result.outcome.classes[result.has_baseline :]
    # `from_product` would sort the levels, and pandas would then warn at each look-up.
    codes: Any = np.divmod(np.arange(len(labels) * result.layout.size), result.layout.size)
    return pd.MultiIndex([list(labels), result.layout.names], list(codes), names=["class", "term"])


def coefficients(result: Result) -> pd.Series[float] | pd.DataFrame:
    import pandas as pd

    values = estimates(result)
    if len(values) == 1:
        return pd.Series(values[0], term_index(result), name="estimate")
    values[: result.has_baseline] = 0.0
    return pd.DataFrame(values.T, term_index(result), pd.Index(result.outcome.classes, name="class"))


def covariance(result: Result) -> pd.DataFrame:
    import pandas as pd

    require_cov(result, "`cov`")
    aliased, start = np.tile(result.aliased, len(result.coef)), first_free(result)
    cov = np.where(aliased | aliased[:, None], np.nan, result.cov_in_data_units())
    return pd.DataFrame(cov[start:, start:], flat_index(result), flat_index(result))


def inference(result: Result, level: float = 0.95) -> dict[str, Floats]:
    """The columns of `table`, in the order of `flat_index`."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise OptionError(f"`level` is a number between 0 and 1, such as 0.95; got {level!r}.")
    estimate = estimates(result).ravel()[first_free(result) :]
    if result.cov is None:
        return {"estimate": estimate}
    variance = np.maximum(np.diag(result.cov_in_data_units())[first_free(result) :], 0.0)
    error = np.where(np.isnan(estimate), np.nan, np.sqrt(variance))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / error
    p_value, quantile = _two_sided(result, statistic, level)
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": estimate - quantile * error,
        "conf_high": estimate + quantile * error,
    }


def _two_sided(result: Result, statistic: Floats, level: float) -> tuple[Floats, float]:
    """The p-values, and how many standard errors an interval reaches to each side."""
    from scipy import special

    tail = (1 - level) / 2
    if result.family.dispersed:
        return 2 * special.stdtr(result.df_resid, -np.abs(statistic)), -special.stdtrit(result.df_resid, tail)
    return 2 * special.ndtr(-np.abs(statistic)), -special.ndtri(tail)


def exponentiated(columns: dict[str, Floats]) -> dict[str, Floats]:
    scaled = ("estimate", "conf_low", "conf_high")
    with np.errstate(over="ignore"):
        return {name: np.exp(values) if name in scaled else values for name, values in columns.items()}


def table(result: Result, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
    import pandas as pd

    columns = inference(result, level)
    return pd.DataFrame(exponentiated(columns) if exponentiate else columns, flat_index(result))


def has_odds(result: Result) -> bool:
    return result.family.link == "logit"


def odds_ratios(result: Result, level: float = 0.95) -> pd.DataFrame:
    if not has_odds(result):
        raise NotApplicableError(
            f"Odds ratios need the logit link, but this model's is {result.family.link}. Use `table()`."
        )
    odds = table(result, level, exponentiate=True).rename(columns={"estimate": "odds_ratio"})
    if result.cov is None:
        return odds
    effect = np.select([odds["conf_low"] > 1, odds["conf_high"] < 1], ["risk", "protective"], "unclear")
    return odds[["odds_ratio", "conf_low", "conf_high", "p_value"]].assign(effect=effect)
