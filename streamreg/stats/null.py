"""The model without terms: an intercept and the offset."""

from collections.abc import Sequence

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.families.base import Family, weighted_sum

_STEPS = 200
_LONGEST_STEP = 8.0


def null_sums(family: Family, intercept: float, block: Block) -> Floats:
    """The loss and its two derivatives in the intercept."""
    assert block.y is not None
    eta = (np.full(block.n, intercept) if block.offset is None else block.offset + intercept)[:, None]
    loss, slope = family.evaluate(eta[:, :, None], block)
    bend = 0.0 if family.grouped else weighted_sum(family.curvature(eta, block.y), block)[0]
    return np.array([loss[0], slope.sum(), bend])


def mean_offset(blocks: Sequence[Block]) -> float:
    total = sum(weighted_sum(block.offset, block) for block in blocks if block.offset is not None)
    return float(total / sum(weighted_sum(1.0, block) for block in blocks))


def best_intercept(family: Family, blocks: Sequence[Block], without_offset: float) -> float:
    """By Newton's method, kept between the points where the slope has had either sign."""
    if blocks[0].offset is None:
        return without_offset
    intercept, low, high = without_offset - mean_offset(blocks), -np.inf, np.inf
    longest = np.inf if family.linear else _LONGEST_STEP
    for _ in range(_STEPS):
        with np.errstate(over="ignore", invalid="ignore"):
            _, slope, bend = np.sum([null_sums(family, intercept, block) for block in blocks], axis=0)
            step = float(np.clip(-slope / max(bend, 1e-300), -longest, longest))
        if abs(step) < 1e-9 * (1 + abs(intercept)):
            break
        low, high = (intercept, high) if slope < 0 else (low, intercept)
        intercept = intercept + step if low < intercept + step < high else (low + high) / 2
    return intercept
