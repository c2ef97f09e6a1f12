"""The pass of an epoch: every model's loss, gradient and curvature, and a fresh draw of rows to step on."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.block import NO_VALUES, NONE, Block
from streamreg.design.encoder import Encoder
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family, weighted_sum
from streamreg.fitting.sgd.replay import bends
from streamreg.kernels.codes import add_level_slopes
from streamreg.passes.rows import Reader
from streamreg.stats.null import null_sums

_MOST_EMPHASIS = 20.0


@dataclass(frozen=True)
class DrawingReader(Reader):
    """Gives each row a uniform draw, which follows from the seed and the row's place in its file."""

    seed: int = 0

    def encoder(self) -> Encoder:
        return replace(super().encoder(), sample_seed=self.seed)


@dataclass(frozen=True)
class Draw:
    """Half of the rows are drawn in proportion to their weight, and half to their curvature."""

    per_weight: float  # Rows wanted, per unit of weight.
    bend: float  # The mean curvature, per unit of weight.

    def rows(self, block: Block, second: Floats) -> Block:
        weights = 1.0 if block.weights is None else block.weights
        emphasis = np.fmin(second.reshape(block.n, -1).mean(axis=1) / self.bend, _MOST_EMPHASIS * weights)
        rates = np.minimum(self.per_weight * (weights + emphasis) / 2, 1.0)
        kept = np.flatnonzero(block.draws < rates)
        return replace(block[kept], weights=(weights / rates)[kept], draws=None, rows=None)


@dataclass
class Sums:
    loss: Floats  # Of each model, on its training rows.
    gradient: Floats  # (the frame's rows, predictors, models), or empty.
    curvature: Floats
    null: Floats  # The loss and two derivatives of the model without terms.
    powers: dict[int, Floats]  # By fold: (2, the frame's rows), the weighted sums of columns and of squares.
    weights: dict[int, float]
    drawn: list[Block]

    def merge(self, other: "Sums") -> "Sums":
        folds = self.weights | other.weights
        return Sums(
            self.loss + other.loss,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
            self.null + other.null,
            {f: self.powers.get(f, 0.0) + other.powers.get(f, 0.0) for f in self.powers | other.powers},  # type: ignore[misc]
            {f: self.weights.get(f, 0.0) + other.weights.get(f, 0.0) for f in folds},
            self.drawn + other.drawn,
        )

    @staticmethod
    def gathered(parts: Sequence["Sums"], places: Sequence[Ints], frame: Frame) -> "Sums":
        """The total of sums without folds, whose rows lie at their `places` in the frame."""
        total = functools.reduce(
            Sums.merge, (replace(p, gradient=NONE, curvature=NONE, powers={}) for p in parts)
        )
        total.gradient = gathered([part.gradient for part in parts], places, frame)
        total.curvature = gathered([part.curvature for part in parts], places, frame)
        if powers := [(part.powers[0].T, rows) for part, rows in zip(parts, places) if part.powers]:
            total.powers = {0: gathered([p for p, _ in powers], [r for _, r in powers], frame).T.copy()}
        return total


def gathered(parts: Sequence[Floats], places: Sequence[Ints], frame: Frame) -> Floats:
    out = np.zeros((len(frame.columns), *parts[0].shape[1:]))
    for part, rows in zip(parts, places):
        flat = np.ascontiguousarray(part).reshape(len(part), -1)
        add_level_slopes(rows[:, None], NO_VALUES, np.zeros(1, np.int64), flat, out.reshape(len(out), -1))
    return out


@dataclass(frozen=True)
class Measure:
    frame: Frame
    family: Family
    spread: Floats  # See `Frame.spread`. The models of one training set are consecutive.
    held_out: tuple[int | None, ...] = (None,)  # The fold that each training set lacks.
    derivatives: bool = True
    powers: bool = False
    null: float | None = None  # The intercept of the model without terms, if its loss is wanted.
    draw: Draw | None = None

    def reduce(self, blocks: Iterator[Block]) -> Sums:
        sums = self.zeros()
        for block in blocks:
            self.add(sums, block)
            del block
        sums.drawn = [Block.join(sums.drawn)] if sums.drawn else []
        return sums

    def zeros(self) -> Sums:
        shape, loss = self.spread.shape if self.derivatives else 0, np.zeros(self.spread.shape[2])
        return Sums(loss, np.zeros(shape), np.zeros(shape), np.zeros(3), {}, {}, [])

    def add(self, sums: Sums, block: Block) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for fold, part in block.by_fold():
                for piece in part.pieces(self.frame.tile_rows(self.spread[0].size)):
                    self._add(sums, fold, Tile(piece, self.frame))

    def _add(self, sums: Sums, fold: int, tile: Tile) -> None:
        block, eta = tile.block, tile.linear(self.spread)
        sums.weights[fold] = sums.weights.get(fold, 0.0) + float(weighted_sum(1.0, block))
        absent = self._models_without(fold)
        loss, slope = self.family.evaluate(eta, block)
        loss[absent] = slope[:, :, absent] = 0.0
        sums.loss += loss
        if self.null is not None:
            sums.null += null_sums(self.family, self.null, block)
        if self.powers:
            if fold not in sums.powers:
                sums.powers[fold] = np.zeros((2, len(self.spread)))
            tile.add_powers(sums.powers[fold])
        if self.derivatives:
            second = bends(self.family, eta, block)
            if self.draw is not None:
                sums.drawn.append(self.draw.rows(block, second))
            second[:, :, absent] = 0.0
            tile.add_transposed(slope, sums.gradient)
            tile.add_transposed(second, sums.curvature, squared=True)

    def _models_without(self, fold: int) -> slice:
        if fold not in self.held_out:
            return slice(0)
        points, place = self.spread.shape[2] // len(self.held_out), self.held_out.index(fold)
        return slice(place * points, (place + 1) * points)
