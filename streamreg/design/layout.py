"""The columns of the model, once the levels are known: their order, names and centres."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.design.census import Cell, Census
from streamreg.design.design import Design
from streamreg.design.formula import Term, Variable
from streamreg.design.texts import MANY, TextNumbers, Texts, listed
from streamreg.errors import DataError, LimitError

UNSEEN = -1


@dataclass(frozen=True)
class Levels:
    """A factor's levels, the reference first. Those too rare for a column share one more, at the end."""

    kept: tuple[Any, ...] | Texts
    pooled: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.kept) + bool(self.pooled)

    @cached_property
    def ranks(self) -> dict[Any, int]:
        return dict(zip(self.kept, itertools.count())) | dict.fromkeys(self.pooled, len(self.kept))

    @cached_property
    def _text_ranks(self) -> tuple[TextNumbers, Ints | None]:
        """The levels that are strings; and the rank of each of their numbers and of -1, if those differ."""
        if isinstance(self.kept, Texts):
            return TextNumbers(self.kept), None
        ranks = {level: rank for level, rank in self.ranks.items() if isinstance(level, str)}
        return TextNumbers(Texts.of(ranks)), np.array([*ranks.values(), UNSEEN], np.int32)

    def find(self, found: Sequence[Any]) -> Ints:
        """Each one's rank, or UNSEEN."""
        if not isinstance(found, Texts):
            return np.fromiter(map(self.ranks.get, found, itertools.repeat(UNSEEN)), np.int32, len(found))
        texts, ranks = self._text_ranks
        return texts.find(found) if ranks is None else ranks.take(texts.find(found))


@dataclass(frozen=True)
class Layout:
    """Coefficients are worked out for the columns less `centre`, and with the design's shifts: the working
    basis. `basis.to_data_units` turns them into those that the user sees."""

    design: Design
    levels: dict[str, Levels]  # By the name of the factor.
    centre: Floats  # Of each term without factors.

    def shape(self, term: Term) -> list[int]:
        """How many columns each factor of a term contributes."""
        return [len(self.levels[factor.name]) - (not full) for factor, full in zip(term.factors, term.full)]

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each term, and the number of columns."""
        widths = (math.prod(self.shape(term)) if term.factors else 1 for term in self.design.terms)
        return list(itertools.accumulate(widths, initial=int(self.design.intercept)))

    @property
    def size(self) -> int:
        return self.starts[-1]

    @cached_property
    def spans(self) -> list[tuple[Term, range]]:
        return [(t, range(a, b)) for t, a, b in zip(self.design.terms, self.starts, self.starts[1:])]

    @cached_property
    def dense_columns(self) -> Ints:
        return np.array([span.start for term, span in self.spans if not term.factors], np.int64)

    @cached_property
    def slot_spans(self) -> list[range]:
        return [span for term, span in self.spans if term.factors]

    @cached_property
    def indicators(self) -> Bools:
        """The columns that are 1 in a cell of factors and 0 elsewhere."""
        found = np.zeros(self.size, bool)
        for term, span in zip(self.design.slots, self.slot_spans):
            found[span.start : span.stop] = not term.numbers
        return found

    @cached_property
    def sizes(self) -> list[int]:
        """How many codes each slot has: 0 for the cells without a column, then one per column."""
        return [len(span) + 1 for span in self.slot_spans]

    def codes(self, slot: int, cells: Sequence[Cell], as_reference: bool = False) -> Ints:
        """The code of each cell. One with a level that the fit never saw is UNSEEN, unless `as_reference`."""
        term = self.design.slots[slot]
        if len(term.factors) == 1:
            ranks = self.ranks(term.factors[0], cells)
            ranks = np.maximum(ranks, 0) if as_reference else ranks
            return ranks + (ranks != UNSEEN) if term.full[0] else ranks
        parts = list(zip(*cells)) or [()] * len(term.factors)
        column, stride = np.zeros(len(cells), np.int64), 1
        absent, unseen = np.zeros(len(cells), bool), np.zeros(len(cells), bool)
        for factor, full, width, part in zip(term.factors, term.full, self.shape(term), parts):
            ranks = self.ranks(factor, part)
            unseen |= ranks == UNSEEN
            ranks = np.maximum(ranks, 0) - (not full)
            absent |= ranks < 0
            column, stride = column + stride * ranks, stride * width
        codes = np.where(absent, 0, column + 1)
        return codes if as_reference else np.where(unseen, UNSEEN, codes)

    def ranks(self, factor: Variable, found: Sequence[Any]) -> Ints:
        levels = self.levels[factor.name]
        ranks = levels.find(found)
        if factor.min_count:
            ranks[ranks == UNSEEN] = len(levels.kept) if levels.pooled else 0
        return ranks

    def places(self, census: Census | None = None) -> list[Ints]:
        """The model's column for each row of a statistic, or -1: first for the constant and the numbers, then
        for each slot. The statistic is over this layout's codes, or over the cells of `census`."""
        places = [np.concatenate([[0 if self.design.intercept else -1], self.dense_columns])]
        for slot, span in enumerate(self.slot_spans):
            codes: Ints = np.arange(len(span) + 1)
            if census is not None:
                codes = self.codes(slot, listed(census.cells[slot]))
                codes[census.counts[slot] <= 0] = 0
            places.append(np.where(codes > 0, codes + np.int64(span.start - 1), -1))
        return places

    @cached_property
    def names(self) -> list[str]:
        return _distinct(list(itertools.chain(*self._names_by_term())))

    def names_for_index(self) -> Any:
        """The `names`, kept in Arrow if they are many: Python strings would cost as much as the fit."""
        if self.size < MANY or not any(isinstance(levels.kept, Texts) for levels in self.levels.values()):
            return self.names
        parts = [part if isinstance(part, Texts) else Texts.of(part) for part in self._names_by_term()]
        if not np.diff(np.sort(np.concatenate([part.keys for part in parts]))).all():
            return self.names
        return pa.chunked_array([part.strings for part in parts]).to_pandas()

    def _names_by_term(self) -> Iterator[Sequence[str]]:
        yield ["Intercept"] * self.design.intercept
        for term in self.design.terms:
            full = dict(zip(term.factors, term.full))
            parts = [self._names(v, full[v]) if v.factor else [v.name] for v in reversed(term.variables)]
            yield parts[0] if len(parts) == 1 else [":".join(p[::-1]) for p in itertools.product(*parts)]

    def _names(self, factor: Variable, full: bool) -> Sequence[str]:
        prefix = f"{factor.name}[" if full else f"{factor.name}[T."
        if isinstance(texts := self.levels[factor.name].kept, Texts):
            return texts.between(prefix, "]", skip=int(not full))
        return [f"{prefix}{label}]" for label in self.labels(factor)[not full :]]

    def labels(self, factor: Variable) -> list[str]:
        levels = self.levels[factor.name]
        labels = [level if type(level) is str else level_label(factor, level) for level in levels.kept]
        return labels + ["<other>"] * bool(levels.pooled)

    def columns_of(self, name: str) -> list[int]:
        """The columns that a name means: one column, a term, or all that use a column of the data."""
        of_data = [j for term, span in self.spans if name in term.columns for j in span]
        if of_data:
            return of_data
        term_name = respelled(name, {term.name for term in self.design.terms})
        if of_term := [j for term, span in self.spans if term.name == term_name for j in span]:
            return of_term
        column_name = respelled(name, self.names)
        return [] if column_name is None else [self.names.index(column_name)]

    def as_written(self) -> "Layout":
        """The user's own columns: neither centred nor shifted."""
        return Layout(self.design.unshifted(), self.levels, np.zeros_like(self.centre))


def respelled(name: str, known: Collection[str]) -> str | None:
    """The name if it is known, or else the one known interaction that joins its parts in another order."""
    if name in known:
        return name
    parts = sorted(name.split(":"))
    alike = (other for other in known if len(other) == len(name)) if len(parts) > 1 else ()
    found = [other for other in alike if sorted(other.split(":")) == parts]
    return found[0] if len(found) == 1 else None


def level_label(factor: Variable, level: Any) -> str:
    if isinstance(level, str):
        return level
    if level is None:
        return "<missing>"
    if factor.edges is not None:
        bounds = ["-inf", *_shortest(factor.edges), "inf"]
        return f"({bounds[level]}, {bounds[level + 1]}" + (")" if level == len(factor.edges) else "]")
    whole = isinstance(level, float) and level.is_integer() and abs(level) < 1e16
    return str(int(level) if whole else level)


def _shortest(edges: tuple[float, ...]) -> list[str]:
    """Six digits, or as many more as tell the edges apart."""
    for digits in range(6, 18):
        texts = [str(int(e)) if e.is_integer() and abs(e) < 1e15 else f"{e:.{digits}g}" for e in edges]
        if len(set(texts)) == len(texts):
            break
    return texts


def _distinct(names: list[str]) -> list[str]:
    """A column or a level can be spelled like another term."""
    if len(set(names)) == len(names):
        return names
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return _distinct(names)


def make_layout(design: Design, census: Census, centre: Floats, most: int | None = None) -> Layout:
    """Raises if there are over `most` columns; by default, more than an exact solver takes."""
    layout = Layout(
        design, {factor.name: _levels(design, census, factor) for factor in design.factors}, centre
    )
    if not layout.size:
        name = next(name for name, levels in layout.levels.items() if len(levels) < 2)
        raise DataError(f"{name!r} has only one level, which leaves nothing to estimate. Add another term.")
    most = limits.TERMS if most is None else most
    if layout.size > most:
        term, span = max(layout.spans, key=lambda found: found[1].stop - found[1].start)
        raise too_wide(
            f"There are {layout.size:,} terms, {span.stop - span.start:,} of them from {term.name!r}", most
        )
    return layout


def too_wide(problem: str, most: int) -> LimitError:
    return LimitError(
        f"{problem}; the limit is {most:,} terms. Pool rare levels with C(..., min_count=), or use "
        "solver=sr.SGD()."
    )


def _levels(design: Design, census: Census, factor: Variable) -> Levels:
    slot = next(slot for slot, term in enumerate(design.slots) if factor in term.factors)
    in_order = factor.ref is None and not factor.min_count and factor.name not in census.orders
    if in_order and isinstance(cells := census.cells[slot], TextNumbers):
        used = census.counts[slot] > 0
        texts = cells.texts if used.all() else cells.texts.take(np.flatnonzero(used))
        check_dotted(design, factor, len(texts))
        return Levels(texts.sorted())
    counts = _level_counts(design, census, factor)
    check_dotted(design, factor, len(counts))
    order = [level for level in census.orders.get(factor.name, ()) if level in counts]
    order += sorted(counts.keys() - {None, *order}) + [None] * (None in counts)
    if factor.ref is not None:
        order.insert(0, order.pop(_reference(factor, order)))
    if not factor.min_count:
        return Levels(tuple(order))
    exempt = {None, *(order[:1] if factor.ref is not None else ())}
    kept = tuple(level for level in order if counts[level] >= factor.min_count or level in exempt)
    pooled = tuple(level for level in order if counts[level] < factor.min_count and level not in exempt)
    return Levels(kept, pooled)


def _reference(factor: Variable, levels: Sequence[Any]) -> int:
    """The place of the level that `ref` names, by its value or its label."""
    for place, level in enumerate(levels):
        if factor.ref in (level, level_label(factor, level)):
            return place
    shown = ", ".join(repr(level) for level in levels[:6])
    raise DataError(f"No usable row has {factor.name!r} = {factor.ref!r}. Choose ref= among {shown}.")


def _level_counts(design: Design, census: Census, factor: Variable) -> dict[Any, float]:
    slot, term = next((slot, term) for slot, term in enumerate(design.slots) if factor in term.factors)
    found = zip(census.cells[slot], census.counts[slot].tolist())
    if len(term.factors) == 1:
        return {level: count for level, count in found if count > 0}
    counts: dict[Any, float] = {}
    place = term.factors.index(factor)
    for cell, count in found:
        if count > 0:
            counts[cell[place]] = counts.get(cell[place], 0) + count
    return counts


def check_dotted(design: Design, factor: Variable, n_levels: int) -> None:
    if n_levels > limits.DOT_LEVELS and factor.node.columns[0] in design.formula.dotted:
        raise LimitError(
            f"`.` brought in {factor.name!r}, a text column of over {limits.DOT_LEVELS:,} levels. Subtract "
            f"it (`. - {factor.name}`) or, if it belongs in the model, name it (`. + {factor.name}`)."
        )
