"""The meat of a sandwich covariance: the sum of s s' over the scores s of rows, or of clusters.

A row's score is its slope, for each predictor, times its row of the model matrix. Matrices here are
(predictors, rows, predictors, rows), over the rows of a `Frame`: the constant, the numbers, then every code.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.tile import Frame, Tile
from streamreg.design.values import number_keys
from streamreg.kernels import sandwich as kernels
from streamreg.stats.moments import Moments

_NO_SLOTS = np.empty(0, np.int64)


class TooManyClusters(Exception):
    """Their sums do not fit in memory."""


def pairs(predictors: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(predictors), 2))


@dataclass
class RowMeat:
    """For predictors k < l the weights are (s_k - s_l)^2, since s_k s_l itself may be negative."""

    predictors: int
    parts: Sequence[Moments]

    @staticmethod
    def empty(frame: Frame, predictors: int) -> "RowMeat":
        return RowMeat(predictors, [Moments.empty(frame.centre, frame.sizes) for _ in pairs(predictors)])

    def add(self, tile: Tile, slope: Floats) -> None:
        for (k, other), moments in zip(pairs(self.predictors), self.parts):
            difference = slope[:, k] if k == other else slope[:, k] - slope[:, other]
            moments.add(tile.block.numbers, tile.block, difference**2)

    def merge(self, other: "RowMeat") -> "RowMeat":
        return RowMeat(self.predictors, list(map(Moments.merge, self.parts, other.parts)))

    def matrix(self, frame: Frame) -> Floats:
        size = len(frame.columns)
        places = np.split(np.arange(size), frame.starts)
        sums = dict(zip(pairs(self.predictors), (moments.matrix(places, size) for moments in self.parts)))
        out = np.empty((self.predictors, size) * 2)
        for (k, other), total in sums.items():
            out[k, :, other] = out[other, :, k] = (
                total if k == other else (sums[k, k] + sums[other, other] - total) / 2
            )
        return out


@dataclass
class OpenClusters:
    """The sum of scores in each cluster, for clusters whose rows may turn up anywhere."""

    keys: Ints
    sums: Floats  # (at least as many as keys, predictors, rows)
    most: int

    @staticmethod
    def empty(frame: Frame, predictors: int, most: int) -> "OpenClusters":
        return OpenClusters(np.empty(0, np.uint64), np.zeros((0, predictors, len(frame.columns))), most)

    def places(self, keys: Ints) -> Ints:
        """Where each key's sum lies, making room for new ones."""
        known = len(self.keys)
        numbered = number_keys(np.concatenate([self.keys, keys]), min(self.most, known + len(keys)))
        if numbered is None:
            raise TooManyClusters
        self.keys = numbered[0].copy()
        if len(self.keys) > len(self.sums):
            grown = np.zeros((min(self.most, len(self.keys) * 5 // 4), *self.sums.shape[1:]))
            grown[:known] = self.sums[:known]
            self.sums = grown
        return numbered[1][known:]

    def add(self, tile: Tile, slope: Floats, places: Ints) -> None:
        block = tile.block
        kernels.add_scores(
            tile.x, block.codes, block.slot_values, tile.frame.starts, slope, places, self.sums
        )

    def merge(self, other: "OpenClusters") -> "OpenClusters":
        total = OpenClusters(self.keys, self.sums.copy(), self.most)
        places = total.places(other.keys)
        total.sums[places] += other.sums[: len(places)]
        return total

    def matrix(self) -> Floats:
        return _products(self.sums)


@dataclass
class ClusterMeat:
    """Clusters that were seen whole are multiplied out at once. The others stay open."""

    closed: Floats | float
    n_closed: int
    open: OpenClusters

    def add_whole(self, tile: Tile, slope: Floats, starts: Ints) -> None:
        """`starts` are the first row of each cluster, and the end of the last."""
        count, block, frame = len(starts) - 1, tile.block, tile.frame
        places = np.repeat(np.arange(count, dtype=np.int32), np.diff(starts))
        if isinstance(self.closed, float):
            self.closed = np.zeros(self.open.sums.shape[1:] * 2)
        # With many levels, a small cluster has few of them.
        sparse = count * (len(frame.columns) - len(tile.x)) > 16 * block.codes.size
        width = len(tile.x) if sparse else len(frame.columns)
        sums, slots = np.zeros((count, slope.shape[1], width)), _NO_SLOTS if sparse else frame.starts
        kernels.add_scores(tile.x, block.codes, block.slot_values, slots, slope, places, sums)
        self.closed[:, :width, :, :width] += _products(sums)
        if sparse:
            _add_level_products(self.closed, sums, _level_sums(tile, slope, places, count))
        self.n_closed += count

    def merge(self, other: "ClusterMeat") -> "ClusterMeat":
        return ClusterMeat(
            self.closed + other.closed, self.n_closed + other.n_closed, self.open.merge(other.open)
        )

    @property
    def n_clusters(self) -> int:
        return self.n_closed + len(self.open.keys)

    def matrix(self, frame: Frame) -> Floats:
        return self.closed + self.open.matrix()


def _products(sums: Floats) -> Floats:
    flat = sums.reshape(len(sums), sums.shape[1] * sums.shape[2])
    return np.asarray(flat.T @ flat).reshape(sums.shape[1:] * 2)


def _level_sums(tile: Tile, slope: Floats, places: Ints, count: int) -> Any:
    """Sparse, as (clusters, predictors and rows)."""
    from scipy import sparse

    block, size, predictors = tile.block, len(tile.frame.columns), slope.shape[1]
    columns = (block.codes + tile.frame.starts)[:, None] + size * np.arange(predictors)[:, None]
    scores = (
        slope[:, :, None] * (np.ones(block.codes.shape) if block.values is None else block.values)[:, None]
    )
    clusters = np.repeat(places, columns[0].size)
    return sparse.csr_array((scores.ravel(), (clusters, columns.ravel())), shape=(count, predictors * size))


def _add_level_products(total: Floats, dense: Floats, levels: Any) -> None:
    predictors, width = dense.shape[1:]
    crossed = (levels.T @ dense.reshape(len(dense), -1)).reshape(predictors, -1, predictors, width)
    total[..., :width] += crossed
    total[:, :width] += crossed.transpose(2, 3, 0, 1)
    among = (levels.T @ levels).tocoo()
    total.reshape(among.shape)[among.row, among.col] += among.data
