"""The look of every plot, and how users' text is kept as text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, LIGHT = "#222222", "#777777", "#CCCCCC"
COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#5B3A8C", "#8C564B")

# Control characters, line separators, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, width: int | None = None) -> str:
    """One line that cannot steer a terminal. Past `width` characters it loses its middle."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    if width is None or len(line) <= width:
        return line
    tail = (width - 3) // 2
    return f"{line[: width - 3 - tail]}...{line[-tail:]}"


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
