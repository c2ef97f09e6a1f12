"""Taking rows out of the sums, and knowing how many digits that leaves.

A sum that was once P carries a rounding error near eps P for ever. So each diagonal's peak is kept: one array
for the one, the numbers and y, and one for the cells of each slot. By Cauchy-Schwarz they bound all the other
sums.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.errors import DataError, ModelFileError
from streamreg.result import Result
from streamreg.solvers.factor import EPSILON
from streamreg.stats.moments import Moments
from streamreg.stats.squares import Squares

Peaks = list[Floats]

_NINE_DIGITS = 1e-9 / (2 * EPSILON)
_NOISE = 64 * EPSILON


def peaks_of(result: Result) -> Peaks:
    """There are none until a row has been taken out. Cells that came later have none either."""
    if "peaks.0" not in result.state:
        return []
    peaks = []
    for number, size in enumerate([len(result.design.dense) + 2, *result.census.sizes]):
        stored = result.state.get(f"peaks.{number}")
        if stored is None or stored.ndim != 1 or len(stored) > size or not (stored >= 0).all():
            raise ModelFileError("The model's record of its rounding errors is damaged. Fit again.")
        peaks.append(_padded(stored, size))
    return peaks


def as_state(peaks: Peaks) -> dict[str, Floats]:
    return {f"peaks.{number}": part for number, part in enumerate(peaks)}


def merged_peaks(ours: Peaks, theirs: Peaks, cells: Sequence[Ints], sizes: Sequence[int]) -> Peaks:
    """`cells` gives our numbers for their cells, and `sizes` counts those of both."""
    if not theirs:
        return ours
    total = [
        _padded(part, size)
        for part, size in zip(ours or [np.zeros(0)] * len(theirs), [len(theirs[0]), *sizes])
    ]
    for part, added, places in zip(total, theirs, [np.arange(len(theirs[0])), *cells]):
        part[places] += added
    return total


def _padded(values: Floats, size: int) -> Floats:
    return np.concatenate([values, np.zeros(size - len(values))])


@dataclass(frozen=True)
class Difference:
    squares: Squares
    peaks: Peaks
    loss: float  # How many times larger the rounding errors are than those of a fresh fit.
    # Columns that now look constant, and the least spread in each that would have shown.
    flattened: dict[str, float]


def subtract(result: Result, removed: Squares) -> Difference:
    assert result.moments is not None
    design, left = result.design, Squares(result.census, result.moments).merge(removed, -1)
    _check_counts(result.census, left.census)
    sizes = left.census.sizes
    before = [sum(parts) for parts in zip(*(_diagonals(one, sizes) for one in result.moments.values()))]
    peaks = [
        np.hypot(now, was) for now, was in itertools.zip_longest(before, peaks_of(result), fillvalue=0.0)
    ]
    folds = {fold: _cleaned(one, peaks, sizes) for fold, one in left.folds.items() if _has_rows(one, peaks)}
    if not folds:
        raise too_few_digits("the weights")
    kept = [now > 1e-9 * was for now, was in zip(left.census.counts, result.census.counts)]
    squares = Squares(_without_cells(left.census, kept), {f: _selected(m, kept) for f, m in folds.items()})
    return _judged(design, squares, [peaks[0], *(part[cells] for part, cells in zip(peaks[1:], kept))])


def _check_counts(before: Census, after: Census) -> None:
    negative = before.sizes != after.sizes or any(
        (now < -1e-9 * was).any() for now, was in zip(after.counts, before.counts)
    )
    if negative or min(after.n_rows, after.n_dropped, *after.missing.values()) < 0:
        raise not_held()
    if after.n_rows == 0:
        raise DataError("That would forget every row of the model. Keep some, or fit again on other data.")


def not_held() -> DataError:
    return DataError(
        "The model cannot have held all of these rows. Give `forget` exactly the rows that were added."
    )


def too_few_digits(cause: str) -> DataError:
    return DataError(
        f"Subtracting these rows would leave under nine digits, because of {cause}. Fit again on the rows "
        "that stay."
    )


def _diagonals(moments: Moments, sizes: Sequence[int]) -> Peaks:
    p = len(moments.dense)
    return [np.diag(moments.dense), *(_padded(table[:, p], n) for table, n in zip(moments.crossed, sizes))]


def _has_rows(moments: Moments, peaks: Peaks) -> bool:
    if moments.weight < -_NOISE * peaks[0][0]:
        raise not_held()
    return bool(moments.weight > _NOISE * peaks[0][0])


def _cleaned(moments: Moments, peaks: Peaks, sizes: Sequence[int]) -> Moments:
    """About its own mean, with exact zeros for a column or a cell of which only rounding is left."""
    lengths, p = [np.sqrt(part) for part in peaks], len(moments.dense)
    dense = lengths[0] * (1 + lengths[0][0] / math.sqrt(moments.weight)) / 2
    clean = moments.moved(moments.mean)
    clean.pairs = [table.copy() for table in clean.pairs]
    clean.grow(sizes)
    centred = clean.dense - np.outer(clean.dense[0], clean.dense[0] / clean.weight)
    constant = (np.abs(centred) <= _NOISE * np.outer(dense, dense)).all(axis=1)
    for j in np.flatnonzero(constant[1:]) + 1:
        clean.anchor[j - 1] = _roundest(
            clean.mean[j - 1], _NOISE * lengths[0][j] * lengths[0][0] / clean.weight
        )
        clean.dense[j] = clean.dense[:, j] = 0.0
        for table in clean.crossed:
            table[:, j] = 0.0
    gone = [
        (np.abs(table[:, : p + 1]) <= _NOISE * length[:, None] * _beside(dense, length)).all(axis=1)
        for table, length in zip(clean.crossed, lengths[1:])
    ]
    for table, rows in zip(clean.crossed, gone):
        table[rows] = 0.0
    for table, (rows, columns) in zip(clean.pairs, itertools.combinations(gone, 2)):
        table[rows] = table[:, columns] = 0.0
    return clean


def _beside(shared: Floats, own: Floats) -> Floats:
    return np.column_stack([np.broadcast_to(shared, (len(own), len(shared))), own])


def _roundest(value: float, error: float) -> float:
    """The number with the fewest digits that is within `error`: a constant such as 0 or 2024 comes back
    whole."""
    tries = (0.0, *(float(f"{value:.{digits}e}") for digits in range(17)))
    return next(number for number in tries if abs(number - value) <= error)


def _without_cells(census: Census, kept: Sequence[Bools]) -> Census:
    cells = [
        dict(zip(itertools.compress(one, keep), itertools.count())) for one, keep in zip(census.cells, kept)
    ]
    return replace(census, cells=cells, counts=[counts[keep] for counts, keep in zip(census.counts, kept)])


def _selected(moments: Moments, kept: Sequence[Bools]) -> Moments:
    pairs = [table[np.ix_(*both)] for table, both in zip(moments.pairs, itertools.combinations(kept, 2))]
    return replace(moments, crossed=[table[keep] for table, keep in zip(moments.crossed, kept)], pairs=pairs)


def _judged(design: Design, squares: Squares, peaks: Peaks) -> Difference:
    total = functools.reduce(Moments.merge, squares.folds.values())
    now = _diagonals(total, squares.census.sizes)
    now[0] = np.append(total.weight, now[0][1:] - total.dense[0, 1:] ** 2 / total.weight)
    filled = [np.abs(total.dense).any(axis=1), *(table.any(axis=1) for table in total.crossed)]
    loss, flattened = 1.0, {}
    for names, sums, peak, used in zip(_names(design), now, peaks, filled):
        if (sums < -1e-9 * peak).any():
            raise not_held()
        if (lost := used & (peak > _NINE_DIGITS * sums)).any():
            raise too_few_digits(f"their size in {names[int(np.argmax(lost)) % len(names)]!r}")
        loss = max(loss, float((peak[used & (sums > 0)] / sums[used & (sums > 0)]).max(initial=1.0)))
        for j in np.flatnonzero(~used & (peak > 0)):
            flattened[names[j % len(names)]] = _NOISE * math.sqrt(peak[j])
    return Difference(squares, [peak * used for peak, used in zip(peaks, filled)], loss, flattened)


def _names(design: Design) -> Iterable[list[str]]:
    dense = [design.weights or "the rows", *(term.name for term in design.dense), design.formula.target.name]
    return [dense, *([term.name] for term in design.slots)]
