"""Each row scored by the models that were fitted without its fold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family, Outcome, weighted_sum
from streamreg.stats.histogram import Histogram

_AUC_BUCKETS = 2048
_AUC_ORIGIN = 768.0  # Doubles near this are evenly spaced, and so are the buckets.


@dataclass
class HeldOut:
    """By fold: its weight, and for each model the sum of a metric or, for the AUC, the ranks."""

    weights: dict[int, float] = field(default_factory=dict)
    sums: dict[int, Floats] = field(default_factory=dict)
    ranks: dict[int, list[Histogram]] = field(default_factory=dict)

    def merge(self, other: "HeldOut") -> "HeldOut":
        total = HeldOut(dict(self.weights), dict(self.sums), dict(self.ranks))
        for fold, weight in other.weights.items():
            total.weights[fold] = self.weights.get(fold, 0.0) + weight
        for fold, sums in other.sums.items():
            total.sums[fold] = self.sums.get(fold, 0.0) + sums
        for fold, ranks in other.ranks.items():
            total.ranks[fold] = (
                list(map(Histogram.merge, self.ranks[fold], ranks)) if fold in self.ranks else ranks
            )
        return total

    def means(self, fold: int) -> Floats:
        if fold in self.ranks:
            return np.array([ranks.auc() for ranks in self.ranks[fold]])
        return self.sums[fold] / self.weights[fold]


@dataclass(frozen=True)
class Scorer:
    frame: Frame
    family: Family
    outcome: Outcome
    metric: str
    spreads: Mapping[int, Floats]  # Each fold's models; see `Frame.spread`.

    def reduce(self, blocks: Iterator[Block]) -> HeldOut:
        held = HeldOut()
        for block in blocks:
            self._add_block(held, block)
            del block
        return held

    def _add_block(self, held: HeldOut, block: Block) -> None:
        for fold, part in block.by_fold(self.family.grouped):
            for piece in part.pieces(self.frame.tile_rows(), self.family.grouped):
                self.add(held, fold, Tile(piece, self.frame))

    def add(self, held: HeldOut, fold: int, tile: Tile) -> None:
        for piece in tile.pieces(self.frame.tile_rows(self.spreads[fold][0].size), self.family.grouped):
            self._add_piece(held, fold, piece)

    def _add_piece(self, held: HeldOut, fold: int, tile: Tile) -> None:
        block, eta = tile.block, tile.linear(self.spreads[fold])
        assert block.y is not None
        held.weights[fold] = held.weights.get(fold, 0.0) + weighted_sum(1.0, block)
        if self.metric != "auc":
            scores = self.family.scores(self.metric, eta, block, self.outcome)
            held.sums[fold] = held.sums.get(fold, 0.0) + weighted_sum(scores, block)
            return
        weights = np.column_stack([1 - block.y, block.y]) * (
            1.0 if block.weights is None else block.weights[:, None]
        )
        if fold not in held.ranks:
            held.ranks[fold] = [Histogram(_AUC_BUCKETS) for _ in range(eta.shape[2])]
        for ranks, linear in zip(held.ranks[fold], eta[:, 0].T):
            ranks.add(linear + _AUC_ORIGIN, weights)
