"""Penalised paths and their cross-validation curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from streamreg.errors import NotApplicableError
from streamreg.penalties.base import Penalty
from streamreg.report.tables import flat_index
from streamreg.result import Curve, Path, Result

if TYPE_CHECKING:
    import pandas as pd

_METRICS = {
    "deviance": "mean deviance",
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "error": "misclassification rate",
    "auc": "AUC",
}


def require_penalty(result: Result, what: str) -> Penalty:
    if result.spec.penalty is None:
        raise NotApplicableError(f"Only a penalised model has {what}. Fit with one, such as sr.Lasso().")
    return result.spec.penalty


def require_path(result: Result, what: str = "a path") -> Path:
    require_penalty(result, what)
    if result.path is None:
        raise NotApplicableError("This model does not hold its path. Fit it again to get one.")
    return result.path


def require_curve(result: Result, what: str = "a cross-validation curve") -> Curve:
    strength = require_penalty(result, what).strength
    if result.path is None or result.path.curve is None:
        raise NotApplicableError(
            f"Only a cross-validated model has {what}. Leave `{strength}` out of the penalty, or give a list."
        )
    return result.path.curve


def strength(result: Result) -> float:
    """The chosen alpha, or size."""
    given = require_penalty(result, "a strength").given
    if result.path is None and isinstance(given, int | float):
        return given
    path = require_path(result)
    return float(path.values[path.chosen])


def alpha(result: Result) -> float:
    _require_alpha(result, "`alpha`")
    return strength(result)


def alpha_by_rule(result: Result, rule: str) -> float:
    _require_alpha(result, f"`alpha_{rule}`")
    curve = require_curve(result, f"`alpha_{rule}`")
    return float(require_path(result).values[curve.best if rule == "min" else curve.within_one_se])


def _require_alpha(result: Result, what: str) -> None:
    penalty = require_penalty(result, what)
    if penalty.strength != "alpha":
        raise NotApplicableError(
            f'A {penalty.name} has a size, not {what}. Use `size`, or `at("1se").size` for the other rule.'
        )


def size(result: Result) -> int:
    sized = require_penalty(result, "`size`").strength == "size"
    return int(strength(result) if sized else result.nonzero(result.coef))


def _strengths(result: Result) -> pd.Index[Any]:
    import pandas as pd

    name = require_penalty(result, "a path").strength
    values: list[float] = require_path(result).values.astype(int if name == "size" else float).tolist()
    return pd.Index(values, name=name)


def path_frame(result: Result) -> pd.DataFrame:
    import pandas as pd

    coef = result.in_data_units(require_path(result).coef)
    return pd.DataFrame(coef.reshape(len(coef), -1), _strengths(result), flat_index(result))


def cv_frame(result: Result) -> pd.DataFrame:
    import pandas as pd

    curve, nonzero = require_curve(result), result.nonzero(require_path(result).coef)
    columns = {"mean": curve.mean, "std_error": curve.std_error, "nonzero": nonzero}
    return pd.DataFrame(columns, _strengths(result), copy=True)


def metric_name(result: Result) -> str:
    metric = "deviance" if result.spec.cv is None else result.spec.cv.metric
    return _METRICS["mse" if metric == "deviance" and result.family.linear else metric]
