"""Which coefficients to show, when there is no room for all."""

from collections.abc import Mapping

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.report.collinearity import spreads
from streamreg.report.page import counted
from streamreg.result import Result


def leading(
    result: Result, columns: Mapping[str, Floats], most: int, intercept: bool = True
) -> tuple[Ints, str]:
    """Up to `most` rows of the table, and a sentence on the others. A penalty's zeros are left out."""
    estimate = columns["estimate"]
    is_intercept = np.arange(len(estimate)) % max(result.layout.size, 1) < result.design.intercept
    zero = (estimate == 0) & ~is_intercept & (result.spec.penalty is not None)
    rows = np.flatnonzero(~zero & (intercept | ~is_intercept))
    omitted = [f"{counted(int(zero.sum()), 'coefficient')} at zero"] * bool(zero.any())
    if len(rows) > most:
        merit = np.where(is_intercept, np.inf, _merit(result, columns))[rows]
        reason = "a weaker test" if "statistic" in columns else "a smaller effect"
        omitted.append(f"{counted(len(rows) - most, 'coefficient')} with {reason}")
        rows = np.sort(rows[np.argpartition(-merit, most)[:most]])
    return rows, f"Not shown: {' and '.join(omitted)}." * bool(omitted)


def _merit(result: Result, columns: Mapping[str, Floats]) -> Floats:
    if "statistic" in columns:
        return np.abs(columns["statistic"])
    effects, scale = np.abs(columns["estimate"]).reshape(-1, result.layout.size), spreads(result)
    if scale is None:  # Units differ, so numbers cannot be ranked against levels.
        effects[:, result.layout.dense_columns] += np.nanmax(effects)
    return np.ravel(effects if scale is None else effects * scale)
