"""Steps for levels that mini-batches reach too seldom: each moves once an epoch, on all of its own rows."""

from typing import NamedTuple

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.design.block import Block
from streamreg.design.layout import Layout
from streamreg.families.base import AfterShift, Family
from streamreg.fitting.sgd.replay import Replay, bends

_STEPS = 8


class Reference(NamedTuple):
    span: slice  # The frame's rows for the other levels; its own comes just before.
    whole: dict[int, float]  # The combination of rows that equals the sum of all the levels' columns.


def jumped(
    coef: Floats, gradient: Floats, curvature: Floats, l1: Floats, l2: Floats,
    replay: Replay, block: Block, family: Family, references: list[Reference], shiftable: Bools, rate: float,
) -> Floats:  # fmt: skip
    """After a proximal step for the levels that the replay leaves still or, if it has every row, for all
    outside its core; and for the `references`. A `shiftable` level adds one number to all its rows.

    A reference has no coefficient: it moves when the intercept, or a slope, moves against every other level
    of its factor, a direction that steps on single levels would hardly find.
    """
    frame, bend = replay.frame, curvature + l2[:, None]
    still = frame.columns >= 0
    still[replay.rows[: max(replay.core, len(replay.x))] if replay.complete else replay.rows] = False
    step = _step(coef, gradient + l2[:, None] * coef, bend * still[:, None], l1[:, None])
    for span, _ in references:
        moved, first = coef[span] + step[span], span.start - 1
        bend[first] += l2[span].sum()
        slopes = gradient[first] - l2[span] @ moved
        step[first] = [_shift(*each, l1[span]) for each in zip(slopes, bend[first], moved.T)]
    if not step.any():
        return coef
    if not family.linear:  # The quadratic holds only for changes of about 1 in the linear predictor.
        reach = 1.0 if block.values is None else _reach(replay)[:, None]
        step = np.where(coef + step == 0, step, np.arcsinh(step * reach) / reach)
        if family.after_shift is not None:
            rows = np.flatnonzero(still & shiftable)
            step[rows] = _solved(
                family.after_shift, *(a[rows] for a in (step, coef, gradient, curvature, l1, l2))
            )
    zeroed = (coef + step == 0) & (step != 0)
    overlap = _overlap(replay, block, family, coef, step) - 1
    length = 1 / (1 + max(overlap, 0.0) * np.vdot(step * step, curvature) / np.vdot(step * step, bend))
    coef = np.where(zeroed, 0.0, coef + rate * length * step)
    for span, whole in references:
        for row, share in whole.items():
            coef[row] += share * coef[span.start - 1]
        coef[span] -= coef[span.start - 1]
        coef[span.start - 1] = 0.0
    return coef


def _solved(
    after_shift: AfterShift, step: Floats, coef: Floats, slope: Floats, bend: Floats, l1: Floats, l2: Floats
) -> Floats:
    """Further steps on each level's own loss. Newton's alone gain 1 in the linear predictor at a time."""
    l1, l2 = l1[:, None], l2[:, None]
    for _ in range(_STEPS):
        there = after_shift(slope, bend, step)
        more = _step(coef + step, there[0] + l2 * (coef + step), there[1] + l2, l1)
        step = np.where(coef + step + more == 0, -coef, step + np.arcsinh(more))
    return step


def _step(coef: Floats, slope: Floats, bend: Floats, l1: Floats) -> Floats:
    pull = coef * bend - slope
    if l1.any():
        pull -= np.clip(pull, -l1, l1)
    return np.divide(pull, bend, out=coef.copy(), where=bend > 0) - coef


def _shift(slope: float, bend: float, kinks: Floats, l1: Floats) -> float:
    """The t that minimises slope t + bend t^2 / 2 + sum(l1 |kinks - t|)."""
    if bend <= 0:
        return 0.0
    if not l1.any():
        return -slope / bend
    if abs(slope - l1 @ np.sign(kinks)) <= l1 @ (kinks == 0):
        return 0.0
    order = np.argsort(kinks)
    roots = (l1.sum() - 2 * np.append(0.0, np.cumsum(l1[order])) - slope) / bend  # Of each piece.
    return float(np.minimum(roots, np.append(kinks[order], np.inf)).max())


def references(layout: Layout, replay: Replay, free: Bools) -> list[Reference]:
    """Of each term with levels outside the core, if the `free` columns can make what its levels multiply."""
    core, found = replay.rows[: replay.core], []
    numbers = {term.key: row for row, term in enumerate(layout.design.dense, 1) if not any(term.shifts)}
    for term, start, size in zip(layout.design.slots, replay.frame.starts.tolist(), layout.sizes):
        if (
            not layout.design.intercept
            or np.count_nonzero((core > start) & (core < start + size)) == size - 1
        ):
            continue
        span, row = slice(start + 1, start + size), numbers.get(frozenset(term.numbers))
        if not term.numbers:
            found.append(Reference(span, {0: 1.0}))
        elif len(term.numbers) == 1 and row is not None and free[row]:
            found.append(Reference(span, {row: 1.0, 0: layout.centre[row - 1] - term.shifts[0]}))
    return found


def _reach(replay: Replay) -> Floats:
    """The typical size of what multiplies each level."""
    sizes = np.sqrt(np.mean(replay.block.slot_values**2, axis=0))
    return np.repeat([1.0, *np.where(sizes > 0, sizes, 1.0)], [len(replay.tile.x), *replay.frame.sizes])


def _overlap(replay: Replay, block: Block, family: Family, coef: Floats, step: Floats) -> float:
    """The curvature along a step over the sum of its parts': 2 if two factors both correct the same error."""
    eta, change = replay.eta(coef), replay.eta(step, offset=False)
    second, apart = bends(family, eta[:, :, None], block)[:, :, 0], np.zeros_like(step)
    replay.tile.add_transposed(second, apart, squared=True)
    if eta.shape[1] > 1:
        p = family.mean(eta)
        change, second = change - (p * change).sum(axis=1, keepdims=True), p * block.weights[:, None]  # type: ignore[index]
    parts = float(np.vdot(apart, step * step))
    return float(np.vdot(second, change * change)) / parts if parts > 0 else 1.0
