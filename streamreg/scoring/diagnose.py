"""Tests of a model's assumptions, each with the size of the departure in words."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.design import spans_constant
from streamreg.errors import OptionError
from streamreg.result import Result
from streamreg.scoring import readings
from streamreg.scoring.binned import Binned
from streamreg.scoring.observed import Observed, observed
from streamreg.scoring.residuals import Run, Summer, products
from streamreg.solvers.factor import cholesky

_LINEAR_TESTS = ("breusch_pagan", "jarque_bera", "durbin_watson", "reset")


class _Test(NamedTuple):
    statistic: float
    p_value: float
    reading: str

    @staticmethod
    def untestable(why: str, more: str = "") -> "_Test":
        return _Test(math.nan, math.nan, f"Cannot be tested: {why}.{more}")


def diagnose(result: Result, data: Any, **access: Any) -> Any:
    """A DataFrame with a row for each test, from one pass. The residuals are those of the model as it is."""
    import pandas as pd

    family = result.family
    if not family.linear and (family.grouped or not family.labelled or len(result.coef) > 1):
        plot = "" if family.grouped else ' or plot("calibration", data)'
        raise OptionError(
            f"`diagnose` tests Gaussian and binomial models, not {family.name}. Use evaluate(data){plot}."
        )
    with observed(result, data, **access) as rows:
        tests = (
            _linear(result, rows) if family.linear else {"hosmer_lemeshow": _hosmer_lemeshow(result, rows)}
        )
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="test"))


def _linear(result: Result, rows: Observed) -> dict[str, _Test]:
    summer = Summer.of(result, rows)
    total = summer.run(result, rows)
    n, errors, constant = total.errors.weight, products(total.errors, True), spans_constant(result.design)
    plain = total.weighted or total.errors
    gram = errors if constant and total.weighted is None else products(plain, constant)
    if gram[-2, -2] <= plain.weight * summer.rounding**2 or errors[-2, -2] <= 0:
        tests = [_Test.untestable("the residuals do not vary")] * 4
    else:
        bias = plain.weight * plain.mean[-2] ** 2 * constant
        mean, mean_square = total.errors.mean[-2:]
        tests = [
            _breusch_pagan(errors, n, mean_square),
            _jarque_bera(errors[-2:, -2:] / n, n, mean),
            _durbin_watson(total.run),
            _reset(gram, n, bias),
        ]
    tests[-1] = tests[-1]._replace(reading=f"{tests[-1].reading} {readings.EXOGENEITY}")
    return dict(zip(_LINEAR_TESTS, tests))


def _explained(gram: Floats, size: int, target: int) -> tuple[Any, Floats]:
    """Which of the first columns count, and the sum of squares that each of those explains in turn."""
    from scipy.linalg import solve_triangular

    factor = cholesky(gram[:size, :size])
    return factor.kept, solve_triangular(factor.upper, gram[:size, target][factor.kept], trans="T") ** 2


def _chi_squared(statistic: float, df: int, effect: readings.Effect) -> _Test:
    from scipy.special import chdtrc

    p_value = float(chdtrc(df, statistic))
    return _Test(statistic, p_value, effect.reading(p_value))


def _breusch_pagan(gram: Floats, n: float, mean_square: float) -> _Test:
    """Koenker's (1981) studentised form: n R² of the squared residuals on the terms."""
    explained = _explained(gram, len(gram) - 4, -1)[1][1:]
    if not len(explained) or gram[-1, -1] <= 1e-24 * n * mean_square**2:
        return _Test.untestable("the terms or the squared residuals do not vary")
    beyond_chance = max(explained.sum() - len(explained) * gram[-1, -1] / n, 0.0)
    effect = readings.variance(math.sqrt(beyond_chance / n) / mean_square)
    return _chi_squared(n * explained.sum() / gram[-1, -1], len(explained), effect)


def _jarque_bera(cov: Floats, n: float, mean: float) -> _Test:
    """From the covariances of the residual and its square."""
    second = cov[0, 0]
    third = cov[0, 1] - 2 * mean * second
    fourth = cov[1, 1] - 4 * mean * third - 4 * mean**2 * second + second**2
    skewness, excess = third / second**1.5, fourth / second**2 - 3
    return _chi_squared(n * (skewness**2 / 6 + excess**2 / 24), 2, readings.shape(skewness, excess))


def _durbin_watson(run: Run) -> _Test:
    """Against positive autocorrelation, as in R, with the large-sample mean 2 and variance 4 / n."""
    from scipy.special import ndtr

    statistic = run.steps / run.squares
    correlation = 1 - statistic / 2
    p_value = float(ndtr(-correlation * math.sqrt(run.n)))
    return _Test(statistic, p_value, readings.sequence(correlation).reading(2 * min(p_value, 1 - p_value)))


def _reset(gram: Floats, n: float, bias: float) -> _Test:
    """Ramsey (1969). On new rows the terms explain some of the residuals too, and that part is set aside."""
    from scipy.special import fdtrc

    kept, explained = _explained(gram, len(gram) - 2, -2)
    powers, df, total = int(kept[-2:].sum()), n - kept.sum(), gram[-2, -2]
    linear, curved = (part.sum() for part in np.split(explained, [len(explained) - powers]))
    shifted = readings.shift((linear + bias) / (total + bias), (len(explained) - powers) / n)
    if not powers or df <= 0:
        why = "there are too few rows" if powers else "the terms already fit any curve in the predictions"
        return _Test.untestable(why, shifted)
    statistic = curved / powers / (max(total - linear - curved, 1e-16 * total) / df)
    effect = readings.curvature(min(curved / max(total - linear, 1e-16 * total), 1.0))
    p_value = float(fdtrc(powers, df, statistic))
    return _Test(statistic, p_value, effect.reading(p_value) + shifted)


def _hosmer_lemeshow(result: Result, rows: Observed) -> _Test:
    """On deciles of risk. The rows of the fit lose two degrees of freedom; new rows lose none."""
    binned = Binned.of(result, rows, "diagnosing")
    bins = binned.bins(10)
    same_size = rows.census.n_rows == result.census.n_rows
    df = len(bins.weight) - 2 * (same_size and math.isclose(binned.deviance, result.deviance, rel_tol=1e-6))
    if df < 1:
        return _Test.untestable("the predictions fall into fewer than three groups")
    gaps, variance = bins.observed - bins.predicted, np.maximum(bins.predicted * (1 - bins.predicted), 1e-200)
    statistic = float(bins.effective_rows @ (gaps**2 / variance))
    return _chi_squared(statistic, df, readings.calibration(bins.weight, bins.predicted, bins.observed))
