"""A report's parts, laid out as text or as HTML. Whatever they hold is shown as text."""

import html
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

Facts = Sequence[tuple[str, str]]

WIDTH = 100
_CELL_WIDTH = 60
_DECIMAL = re.compile(r"-?[\d,]+(\.\d*)?")
# Control characters, line separators, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Grid:
    """The first `labels` columns are aligned to the left, and the others on the decimal point."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def text(self) -> str:
        body = [[printable(row[j], _CELL_WIDTH) for row in self.rows] for j in range(len(self.header))]
        body[self.labels :] = map(_on_the_point, body[self.labels :])
        cells = [[printable(name, _CELL_WIDTH) for name in self.header], *zip(*body)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        aligns = [str.ljust if j < self.labels else str.rjust for j in range(len(widths))]
        header, *rows = (
            "  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths)).rstrip()
            for row in cells
        )
        return "\n".join([header, "-" * (sum(widths) + 2 * len(widths) - 2), *rows])

    def html(self) -> str:
        body = "".join(_html_row(row, "td", self.labels) for row in self.rows)
        return (
            f"<table><thead>{_html_row(self.header, 'th', self.labels)}</thead><tbody>{body}</tbody></table>"
        )


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or leave it as the last line of a notebook cell."""

    title: str
    setting: Facts
    grid: Grid
    measures: Facts
    notes: Sequence[str]

    def __repr__(self) -> str:
        margin = max(len(name) for name, _ in (*self.setting, *self.measures))
        parts = [
            printable(self.title),
            facts_text(self.setting, margin),
            self.grid.text(),
            facts_text(self.measures, margin),
            "\n".join(wrapped("* ", note) for note in self.notes),
        ]
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{_escaped(note)}</li>" for note in self.notes)
        parts = [
            f"<p><strong>{_escaped(self.title)}</strong></p>",
            _facts_html(self.setting),
            self.grid.html(),
            _facts_html(self.measures),
            f"<ul>{notes}</ul>" if notes else "",
        ]
        # The classes keep a notebook from reading `$` in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up."""
    tails = [len(found[1] or "") if (found := _DECIMAL.fullmatch(cell)) else None for cell in cells]
    longest = max(filter(None, tails), default=0)
    return [cell if tail is None else cell + " " * (longest - tail) for cell, tail in zip(cells, tails)]


def facts_text(facts: Facts, margin: int = 0) -> str:
    margin = max([margin, *(len(name) for name, _ in facts)])
    return "\n".join(wrapped(printable(name).ljust(margin + 2), value) for name, value in facts)


def wrapped(prefix: str, text: str) -> str:
    wrapper = textwrap.TextWrapper(WIDTH, prefix, " " * len(prefix), break_on_hyphens=False)
    return wrapper.fill(printable(text))


def _facts_html(facts: Facts) -> str:
    return f"<table><tbody>{''.join(_html_row(fact, 'td', 2) for fact in facts)}</tbody></table>"


def _html_row(cells: Sequence[str], tag: str, labels: int) -> str:
    tagged = (
        f'<{tag} style="text-align:{"left" if j < labels else "right"}">{_escaped(cell)}</{tag}>'
        for j, cell in enumerate(cells)
    )
    return f"<tr>{''.join(tagged)}</tr>"


def printable(text: object, width: int | None = None) -> str:
    """One line that cannot steer a terminal. Past `width` characters it loses its middle."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    if width is None or len(line) <= width:
        return line
    tail = (width - 3) // 2
    return f"{line[: width - 3 - tail]}...{line[-tail:]}"


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def number(value: float, digits: int = 5, plain_below: float = 1e12) -> str:
    """At least `digits` significant digits, and every digit before the point of a plain number."""
    if isinstance(value, int):
        return f"{value:,}"
    if math.isfinite(value) and 10 ** (digits - 1) <= abs(value) < plain_below:
        return f"{value:,.0f}"
    return "NaN" if math.isnan(value) else f"{value + 0.0:,.{digits}g}"


def p_value(value: float) -> str:
    if value < 1e-16:
        return "<1e-16"
    return f"{value:.1e}" if value < 1e-4 else "NaN" if math.isnan(value) else f"{value:.4f}"


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{number(count)} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(printable(item, 2 * _CELL_WIDTH) for item in items[:most])
    return shown + f" and {len(items) - most:,} more" * (len(items) > most)
