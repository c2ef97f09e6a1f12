"""The look of every plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamreg.report.page import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, LIGHT = "#222222", "#777777", "#CCCCCC"
COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#5B3A8C", "#8C564B")


def plain(text: object, width: int | None = 60) -> str:
    """Text that matplotlib draws as it is written, never as mathematics."""
    return printable(text, width).replace("$", r"\$")


def new_axes(width: float = 7.2, height: float = 4.5) -> Axes:
    """Axes on a new pyplot figure, of this size in inches."""
    from matplotlib import pyplot

    _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    ax.grid(color="#EBEBEB", linewidth=0.7)
    ax.set_axisbelow(True)
    ax.set_prop_cycle(color=COLOURS)
    return ax


def label(ax: Axes, title: str, x: str, y: str) -> None:
    """Pass users' text through `plain` first."""
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold")
    ax.set_xlabel(x)
    ax.set_ylabel(y)
