"""The plots that need no data, and the choice among all plots."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import NotApplicableError, OptionError
from streamreg.options import check_choice
from streamreg.report import paths, tables
from streamreg.report.collinearity import spreads
from streamreg.report.page import number
from streamreg.report.ranking import leading
from streamreg.report.style import BLUE, COLOURS, GREY, INK, LIGHT, RED, label, new_axes, plain
from streamreg.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WITH_DATA = ("residuals", "qq", "roc", "calibration")
_MOST_LINES = 300
_MOST_COEFFICIENTS = 40


def plot(result: Result, kind: str, data: Any, ax: Axes | None, **access: Any) -> Axes:
    from matplotlib import axes, pyplot

    check_choice("kind", kind, (*_WITHOUT_DATA, *WITH_DATA))
    if not isinstance(ax, axes.Axes | None):
        raise OptionError(f"`ax` is a matplotlib Axes; got {type(ax).__name__}.")
    if kind in WITH_DATA and data is None:
        raise OptionError(f"The {kind!r} plot reads rows. Give it the data too.")
    if kind not in WITH_DATA and (data is not None or access.get("where") is not None):
        raise OptionError(f"The {kind!r} plot is drawn from the model alone. Leave the data and `where` out.")
    drawn = new_axes(*_figure_size(result, kind)) if ax is None else ax
    try:
        if kind in WITH_DATA:
            from streamreg.report.data_plots import plot_with_data

            plot_with_data(result, kind, data, drawn, **access)
        else:
            _WITHOUT_DATA[kind](result, drawn)
    except BaseException:
        if ax is None:
            pyplot.close()
        raise
    return drawn


def _figure_size(result: Result, kind: str) -> tuple[float, ...]:
    if kind != "coef":
        return ()
    rows = np.count_nonzero(result.coef[:, int(result.design.intercept) :])
    return 7.2, 1.6 + 0.22 * max(4, min(int(rows), _MOST_COEFFICIENTS))


def _cv(result: Result, ax: Axes) -> None:
    curve, path = paths.require_curve(result), paths.require_path(result)
    penalty = paths.require_penalty(result, "a path")
    ax.errorbar(path.values, curve.mean, curve.std_error, fmt="o", ms=3, color=BLUE, ecolor="#A9B8C2", lw=1)
    for rule, point, dashes in (("min", curve.best, "--"), ("1se", curve.within_one_se, ":")):
        text = f"{rule}: {penalty.strength} = {number(path.values[point], 3)}"
        text += f", {result.nonzero(path.coef[point]):,} non-zero" * (penalty.strength != "size")
        ax.axvline(path.values[point], color=RED if point == path.chosen else GREY, ls=dashes, label=text)
    _strength_axes(result, ax)
    title = f"{curve.folds}-fold cross-validation of the {penalty.name}"
    label(ax, title, penalty.strength, f"{paths.metric_name(result)} ± 1 standard error")
    ax.legend(fontsize=9, edgecolor=LIGHT, framealpha=1)


def _path(result: Result, ax: Axes) -> None:
    path, penalty = paths.require_path(result), paths.require_penalty(result, "a path")
    if len(path.values) < 2:
        raise NotApplicableError(f"This path has one point. Leave `{penalty.strength}` out, or give a list.")
    scale = spreads(result)
    coef = result.in_data_units(path.coef) * (1.0 if scale is None else scale)
    coef[..., : result.design.intercept] = 0.0
    coef = coef.reshape(len(coef), -1)
    reach = np.abs(coef).mean(axis=0)
    order = np.argsort(-reach)[: min(np.count_nonzero(reach), _MOST_LINES)]
    ax.plot(path.values, coef[:, order[len(COLOURS) :]], color=LIGHT, lw=0.8)
    lines = [ax.plot(path.values, coef[:, j], color=colour, lw=1.6)[0] for j, colour in zip(order, COLOURS)]
    names = [_coefficient_name(result, j) for j in order[: len(lines)]]
    chosen = ax.axvline(path.values[path.chosen], color=INK, ls="--", lw=1)
    _strength_axes(result, ax)
    units = "coefficient" if scale is None else "coefficient × standard deviation of its column"
    label(ax, f"Coefficients along the {penalty.name} path", penalty.strength, units)
    _legend_beside(ax, [*lines, chosen], [*names, f"chosen {penalty.strength}"])


def _coefficient_name(result: Result, place: int) -> str:
    predictor, column = divmod(place, result.layout.size)
    name = result.layout.names[column]
    return plain(name if len(result.coef) == 1 else f"{result.outcome.classes[predictor]}: {name}", 36)


def _legend_beside(ax: Axes, handles: list[Any], names: list[str], title: str | None = None) -> None:
    """Names are set afterwards, since matplotlib hides those that start with an underscore."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    legend = ax.legend(handles, [" "] * len(handles), title=title, frameon=False, fontsize=9, **place)
    for text, name in zip(legend.get_texts(), names):
        text.set_text(name)


def _strength_axes(result: Result, ax: Axes) -> None:
    """The strength along the bottom, and the number of non-zero coefficients along the top."""
    from matplotlib.ticker import MaxNLocator

    path = paths.require_path(result)
    values = path.values
    if paths.require_penalty(result, "a path").strength == "size":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif values.min() > 0:
        ax.set_xscale("log")
    elif values.max() > 0:
        ax.set_xscale("symlog", linthresh=values[values > 0].min())
    points = np.unique(np.linspace(0, len(values) - 1, 12).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(values[points], [f"{count:,}" for count in result.nonzero(path.coef[points])])
    top.minorticks_off()
    top.tick_params(labelsize=8, color=GREY, labelcolor=GREY)
    top.spines["top"].set_color(GREY)
    top.set_xlabel("non-zero coefficients", fontsize=9, color=GREY)


def _coef(result: Result, ax: Axes) -> None:
    columns, size = tables.inference(result), result.layout.size
    shown, omitted = leading(result, columns, _MOST_COEFFICIENTS, intercept=False)
    shown = shown[~np.isnan(columns["estimate"][shown])]
    if not len(shown):
        raise NotApplicableError("The model has no non-zero coefficient to draw, the intercept aside.")
    odds = tables.has_odds(result) and (len(result.coef) == 1 or result.has_baseline)
    columns = tables.exponentiated(columns) if odds else columns
    predictors, terms = np.divmod(shown + tables.first_free(result), size)
    names, rows = np.unique(terms, return_inverse=True)
    groups, handles = np.unique(predictors), []
    for rank, predictor in enumerate(groups):
        chosen = predictors == predictor
        heights = rows[chosen] + 0.7 * ((rank + 0.5) / len(groups) - 0.5)
        handles.append(_intervals(ax, {k: v[shown[chosen]] for k, v in columns.items()}, heights, rank))
    ax.axvline(float(odds), color=GREY, lw=1, zorder=1)
    ax.set_yticks(range(len(names)), [plain(result.layout.names[column], 36) for column in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    _label_coef(result, ax, odds, omitted)
    if len(result.coef) > 1:
        _legend_beside(ax, handles, [plain(result.outcome.classes[k], 24) for k in groups], "class")


def _intervals(ax: Axes, columns: dict[str, Floats], heights: Floats, rank: int) -> Any:
    colour, marker = COLOURS[rank % len(COLOURS)], "osD^v"[rank // len(COLOURS) % 5]
    if "conf_low" in columns:
        ax.hlines(heights, columns["conf_low"], columns["conf_high"], color=colour, lw=1.5)
    return ax.plot(columns["estimate"], heights, marker, color=colour, ms=4.5)[0]


def _label_coef(result: Result, ax: Axes, odds: bool, omitted: str) -> None:
    target = result.design.formula.target.name
    if odds and result.has_baseline:
        subject = f"Odds ratios for {plain(target, 24)}, against {plain(result.outcome.classes[0], 20)}"
    elif odds:
        subject = f"Odds ratios for {plain(target, 24)} = {plain(result.outcome.event, 20)}"
    else:
        subject = f"Coefficients for {plain(target, 40)}"
    units = ("odds ratio" if odds else "estimate") + ", with 95% interval" * (result.cov is not None)
    label(ax, subject, units, "")
    if omitted:
        below: dict[str, Any] = {"xycoords": ax.xaxis.label, "xytext": (0, -5), "textcoords": "offset points"}
        ax.annotate(omitted, (0.5, 0), ha="center", va="top", fontsize=8, color=GREY, **below)
    if odds:
        _ratio_axis(ax)


def _ratio_axis(ax: Axes) -> None:
    """Logarithmic, with plain numbers."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    spaced = ticker.LogLocator(subs=(1, 2, 5) if decades < 4 else (1,))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6) if decades < 1 else spaced)
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _loss(result: Result, ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    if result.losses is None:
        raise NotApplicableError(
            "Only a model trained by SGD has a loss for each epoch. Use solver=sr.SGD()."
        )
    epochs = np.arange(1, len(result.losses) + 1)
    ax.plot(epochs, result.losses, "o-" if len(epochs) <= 50 else "-", color=BLUE, ms=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    label(ax, "Training loss", "epoch", "mean cross-entropy" if result.family.labelled else "mean loss")


_WITHOUT_DATA: dict[str, Callable[[Result, Axes], None]] = {
    "cv": _cv,
    "path": _path,
    "coef": _coef,
    "loss": _loss,
}
