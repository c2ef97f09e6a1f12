"""Shuffled rows in memory, from which mini-batches are cut."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.block import Block, Columns
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family
from streamreg.kernels import codes as code_kernels
from streamreg.kernels import sgd as kernels
from streamreg.stats.curvature import over_contrasts
from streamreg.stats.moments import Moments

# The core's size over all predictors: numbers may fill the first, and levels top it up to the second.
_CORE = 1024
_CORE_WITH_LEVELS = 400
_FREQUENT = 20  # Fewer rows of a sample say too little about a level's curvature.


class Replay:
    """Its coordinates are those rows of the frame that its steps may move: the numbers, the levels from the
    most frequent down, and a last one for all other levels. The first `core` are scaled together."""

    def __init__(
        self,
        blocks: Sequence[Block],
        frame: Frame,
        predictors: int,
        complete: bool,
        rng: np.random.Generator,
        core_levels: Ints | None = None,
    ) -> None:
        block = Block.join(blocks, rng.permutation(sum(block.n for block in blocks)))
        weights = np.ones(block.n) if block.weights is None else block.weights
        self.block = replace(block, numbers=Columns.of([], block.n), weights=weights)
        self.tile = Tile(self.block, frame, Tile(block, frame).x)
        self.frame, self.complete, self.weights = frame, complete, weights
        numbers = np.flatnonzero(frame.columns[: len(self.tile.x)] >= 0)
        self.x = self.tile.x[len(self.tile.x) - len(numbers) :]
        places = block.codes + frame.starts.astype(np.int32)
        counts = np.bincount(places.ravel(), minlength=len(frame.columns)) * (frame.columns >= 0)
        levels = np.flatnonzero(counts >= (1 if complete else _FREQUENT))
        if core_levels is None:
            room = max(_CORE_WITH_LEVELS // predictors - len(numbers), 0)
            core_levels = levels[np.argsort(-counts[levels], kind="stable")[:room]]
        self.core = min(len(numbers) + len(core_levels), max(_CORE // predictors, 1))
        self.rows = np.concatenate([numbers, core_levels, levels[~np.isin(levels, core_levels)]])
        self.counts = np.append(counts[self.rows], 0.0)
        lookup = np.full(len(frame.columns), len(self.rows), np.int32)
        lookup[self.rows] = np.arange(len(self.rows))
        self.codes, self._starts = lookup[places], np.zeros(len(frame.starts), np.int64)

    @property
    def n(self) -> int:
        return self.block.n

    def local(self, values: Floats) -> Floats:
        """From the frame's rows to the coordinates."""
        return np.concatenate([values[self.rows], np.zeros((1, *values.shape[1:]))])

    def training(self, held_out: int | None) -> Block:
        """The rows, with no weight in a fold that is held out."""
        if held_out is None:
            return self.block
        return replace(self.block, weights=self.weights * (self.block.folds != np.uint64(held_out)))

    def eta(self, coef: Floats, offset: bool = True) -> Floats:
        """(rows, predictors), for coefficients over the frame's rows."""
        return self.tile.linear(coef[:, :, None], offset)[:, :, 0]

    def times(self, move: Floats) -> Floats:
        """X move."""
        eta: Floats = self.x.T @ move[: len(self.x)]
        code_kernels.add_level_effects(self.codes, self.block.slot_values, self._starts, move, eta)
        return eta

    def transposed(self, slope: Floats, squared: bool = False) -> Floats:
        """X' slope, or the same for the squares of X."""
        sums, values = np.zeros((len(self.counts), slope.shape[1])), self.block.slot_values
        sums[: len(self.x)] = squares_times(self.x, slope) if squared else self.x @ slope
        code_kernels.add_level_slopes(self.codes, values**2 if squared else values, self._starts, slope, sums)
        sums[-1] = 0.0
        return sums

    def hessian(self, family: Family, eta: Floats, block: Block) -> Floats:
        """Of the loss in the core, with (coordinates, predictors) flattened."""
        assert block.y is not None and block.weights is not None
        if eta.shape[1] == 1:
            return self._gram(np.ascontiguousarray(bends(family, eta[:, :, None], block)[:, 0, 0]))
        grams = map(self._gram, np.ascontiguousarray(family.curvature(eta, block.y).T * block.weights))
        hessian = over_contrasts(family.contrasts(eta.shape[1]), grams, self.core)
        return hessian.transpose(1, 0, 3, 2).copy().reshape(self.core * eta.shape[1], -1)

    def _gram(self, weights: Floats) -> Floats:
        x, gram = self.x[: self.core], np.zeros((self.core, self.core))
        moments = Moments.empty(np.zeros(len(x)), ())
        moments.add(Columns.of_matrix(x), self.block, weights)
        gram[: len(x), : len(x)] = moments.dense[1:, 1:]
        if self.core > len(x):
            kernels.add_level_products(x, self.codes, self.block.slot_values, weights, gram)
            gram[: len(x), len(x) :] = gram[len(x) :, : len(x)].T
        return gram


def bends(family: Family, eta: Floats, block: Block) -> Floats:
    """The weighted second derivative of each row's loss in each eta of (rows, predictors, models)."""
    assert block.y is not None
    if eta.shape[1] == 1:
        second = family.curvature(eta[:, 0], block.y)[:, None]
        if not family.canonical and second.min() < 0:  # The loss is not convex here.
            second = family.information(eta[:, 0])[:, None]
    else:
        second = family.mean(eta)
        second *= 1 - second
    return second if block.weights is None else second * block.weights[:, None, None]


def thinned(blocks: Sequence[Block], size: int, rng: np.random.Generator) -> list[Block]:
    """About `size` of the rows, weighted to stand for all of them."""
    rate = min(size / sum(block.n for block in blocks), 1.0)
    kept = [block[np.flatnonzero(rng.random(block.n) < rate)] for block in blocks]
    return [replace(b, weights=(np.ones(b.n) if b.weights is None else b.weights) / rate) for b in kept]


def squares_times(x: Floats, weights: Floats) -> Floats:
    """x**2 @ weights."""
    if weights.shape[1] > 1:
        return np.square(x) @ weights
    out = np.empty((len(x), 1))
    kernels.weigh_squares(x, np.ascontiguousarray(weights[:, 0]), out)
    return out
