"""Plots of a model against data. Each takes one pass, and draws summaries, never rows."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.errors import DataError, OptionError
from streamreg.report import style
from streamreg.result import Result
from streamreg.scoring.binned import Binned
from streamreg.scoring.curves import normal_quantiles, roc_curves
from streamreg.scoring.observed import Observed, observed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.96
_QUARTILE = 0.6744897501960817  # Of the standard normal.
_MOST_IN_LEGEND = 12
_REFERENCE: dict[str, Any] = {"color": style.GREY, "linewidth": 1, "linestyle": "--", "zorder": 1.5}


def plot_with_data(result: Result, kind: str, data: Any, ax: Axes, **access: Any) -> None:
    family = result.family
    suited = {
        "residuals": len(result.coef) == 1,
        "qq": not family.labelled,
        "roc": family.labelled,
        "calibration": True,
    }
    kinds = [name for name, suits in suited.items() if suits and not family.grouped]
    if kind not in kinds:
        remedy = f"With data it has {', '.join(map(repr, kinds))}." if kinds else "Use evaluate(data)."
        raise OptionError(f"A {family.name} model has no {kind!r} plot. {remedy}")
    with observed(result, data, **access) as rows:
        _PLOTS[kind](result, rows, ax)


def _residuals(result: Result, rows: Observed, ax: Axes) -> None:
    """For a target of labels the spread says nothing, so only the means are drawn."""
    bins = Binned.of(result, rows, "binning").bins(_bin_count(rows, 30))
    family, fitted, mean = result.family, bins.predicted, bins.residual
    for width in () if family.labelled else (1, 2):
        low, high = mean - width * bins.deviation, mean + width * bins.deviation
        text = "Within 1 and 2 standard deviations" if width == 1 else None
        ax.fill_between(fitted, low, high, color=style.BLUE, alpha=0.12, linewidth=0, label=text)
    ax.axhline(0, **_REFERENCE)
    reach = _Z * bins.deviation / np.sqrt(bins.effective_rows)
    _points(ax, fitted, mean, reach, style.BLUE, "Mean of a bin, with 95% interval")
    name = (
        "Observed less predicted" if family.labelled else "Residual" if family.linear else "Pearson residual"
    )
    style.label(ax, _title("Residuals", rows), f"Predicted {_quantity(result)}", name)
    ax.margins(y=0.15)  # Room for the legend.
    ax.legend(frameon=False, fontsize=9, loc="upper left", ncols=2)


def _qq(result: Result, rows: Observed, ax: Axes) -> None:
    normal, found, (lower, upper) = normal_quantiles(result, rows)
    line = (lower + upper) / 2 + (upper - lower) / (2 * _QUARTILE) * normal
    ax.plot(normal, line, label="Normal, through the quartiles", **_REFERENCE)
    ax.plot(normal, found, "o", color=style.BLUE, markersize=3, label="Residuals")
    name = "Residual" if result.family.linear else "Deviance residual"
    style.label(ax, _title("Normal Q-Q", rows), "Standard normal quantile", name)
    ax.legend(frameon=False, fontsize=9, loc="upper left")


def _roc(result: Result, rows: Observed, ax: Axes) -> None:
    curves = roc_curves(result, rows)
    if not any(curves):
        raise DataError(
            "A ROC curve needs two classes, but the data has only one. Check `where` and the data."
        )
    for curve, name, colour in zip(curves, _series(result), itertools.cycle(style.COLOURS)):
        if curve is not None:
            ax.plot(curve.false_rate, curve.true_rate, color=colour, label=f"AUC {curve.auc:.3f}: {name}")
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    style.label(ax, _title("ROC", rows), "False positive rate", "True positive rate")
    _legend(ax, len(curves), "lower right")


def _calibration(result: Result, rows: Observed, ax: Axes) -> None:
    binned, names = Binned.of(result, rows, "binning"), _series(result)
    ends = []
    for predictor, (name, colour) in enumerate(zip(names, itertools.cycle(style.COLOURS))):
        bins = binned.bins(_bin_count(rows, 20), predictor)
        text = name if len(names) > 1 else "Mean of a bin, with 95% interval"
        _points(ax, bins.predicted, bins.observed, _Z * bins.error, colour, text)
        ends += [bins.predicted[0], bins.predicted[-1]]
    ax.plot([min(ends), max(ends)], [min(ends), max(ends)], label="Perfect calibration", **_REFERENCE)
    quantity = _quantity(result)
    style.label(ax, _title("Calibration", rows), f"Predicted {quantity}", f"Observed {quantity}")
    _legend(ax, len(names), "upper left")


def _points(ax: Axes, x: Any, y: Any, reach: Any, colour: str, text: str) -> None:
    ax.errorbar(x, y, reach, fmt="o-", color=colour, markersize=3.5, linewidth=1, elinewidth=0.8, label=text)


def _legend(ax: Axes, series: int, place: Any) -> None:
    if series <= _MOST_IN_LEGEND:
        ax.legend(frameon=False, fontsize=9, loc=place)


def _bin_count(rows: Observed, most: int) -> int:
    return int(np.clip(np.sqrt(rows.census.n_rows) / 2, 4, most))


def _title(name: str, rows: Observed) -> str:
    return f"{name}, {rows.census.n_rows:,} rows"


def _series(result: Result) -> list[str]:
    """A name for each linear predictor."""
    target, outcome = result.design.formula.target.name, result.outcome
    if not result.family.labelled or (len(result.coef) == 1 and outcome.event == 1 and not outcome.numbers):
        return [style.plain(target, 40)]
    labels = outcome.classes if len(result.coef) > 1 else [outcome.event]
    prefix = style.plain(target, 20).lstrip("_")  # Legends skip labels that start with an underscore.
    return [f"{prefix} = {style.plain(label, 24)}" for label in labels]


def _quantity(result: Result) -> str:
    if len(result.coef) > 1:
        return "rate of the class"
    return "rate of " * result.family.labelled + _series(result)[0]


_PLOTS = {"residuals": _residuals, "qq": _qq, "roc": _roc, "calibration": _calibration}
