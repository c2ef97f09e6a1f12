"""Sandwich covariances, as R's sandwich package defines them in vcovHC and vcovCL."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.data.base import Batch, Chunk, Reading, Scan
from streamreg.design.block import Block
from streamreg.design.encoder import Encoder
from streamreg.design.tile import Tile
from streamreg.design.values import as_keys, as_numbers
from streamreg.errors import DataError, LimitError, warn
from streamreg.fitting.scores import Scorer, scorer_and_bread
from streamreg.options import Cluster
from streamreg.passes.regroup import regrouped
from streamreg.passes.regroup.groups import DerivedScan
from streamreg.passes.rows import Reader, StreamedRows
from streamreg.passes.runner import Runner
from streamreg.result import Result
from streamreg.stats.lanes import in_lanes
from streamreg.stats.meat import ClusterMeat, OpenClusters, RowMeat, TooManyClusters

_LABEL = "robust covariance"
_HEAVY = 48  # Numbers.
_SLOPE = "\0slope"  # A column that no data has.


def with_robust_cov(result: Result, scan: Scan, runner: Runner) -> Result:
    """The result with `spec.cov` in place of its classical covariance. `scan` holds the rows of the fit."""
    if result.spec.cov == "classical" or result.cov is None:
        return result
    scorer, bread = scorer_and_bread(result)
    meat = _meat(result, scorer, bread.shape[1], scan, runner)
    products = meat.matrix(scorer.frame).reshape(bread.shape[1], bread.shape[1])
    if np.isnan(products).any() and result.df_resid > 0:
        warn(
            "A row has a leverage of 1, such as the only row of a level, so HC3 is undefined. "
            'Pool rare levels with C(..., min_count=), or use cov="HC1".'
        )
    extra = dict(result.extra)
    if isinstance(result.spec.cov, Cluster) and isinstance(meat, ClusterMeat):
        extra["n_clusters"] = meat.n_clusters
    half = bread @ products @ bread.T * (_correction(result, extra.get("n_clusters", 0)) / 2)
    return replace(result, cov=half + half.T, extra=extra)


def _meat(result: Result, scorer: Scorer, width: int, scan: Scan, runner: Runner) -> RowMeat | ClusterMeat:
    """The products of the scores of each cluster, or else of each stratum, or else of each row."""
    reader, size = Reader(result.layout, result.family, result.outcome), 8 * width**2
    if size > runner.statistic_budget:
        raise LimitError(
            f"A robust covariance of {width:,} terms needs {size // limits.MB:,} MB a task, "
            f'of {runner.statistic_budget // limits.MB:,} MB allowed. Use fewer terms, or cov="classical".'
        )
    column = result.spec.cov.column if isinstance(result.spec.cov, Cluster) else result.design.strata
    if column is not None:
        return _cluster_meat(_Clusters(reader, scorer, column), scan, runner, size)
    rows = StreamedRows(scan, reader, runner)
    return rows.run(partial(_row_meat, scorer, size), RowMeat.merge, _LABEL, size)


def _correction(result: Result, n_clusters: float) -> float:
    """For the degrees of freedom. A conditional model's observations are its informative strata."""
    kind, k = result.spec.cov, result.n_parameters
    n = result.totals.n_strata if result.totals and result.family.grouped else result.n_observations
    if not isinstance(kind, Cluster):
        return 1.0 if kind != "HC1" else n / (n - k) if n > k else np.nan
    if n_clusters < 2:
        raise DataError(
            f"Every usable row has the same {kind.column!r}, but a clustered covariance needs many clusters. "
            'Choose another column, or cov="HC1".'
        )
    return n_clusters / (n_clusters - 1) * (n - 1) / (n - k) if n > k else np.nan


def _row_meat(scorer: Scorer, size: int, blocks: Iterator[Block]) -> RowMeat:
    def add(meat: RowMeat, block: Block) -> None:
        for piece in block.pieces(scorer.tile_rows):
            tile, slope = scorer.slopes(piece)
            if piece.weights is not None:  # A frequency stands for w rows; any other weight scales the score.
                slope *= (np.sqrt(piece.weights) if scorer.frequency else piece.weights)[:, None]
            meat.add(tile, slope)

    empty, heavy = partial(RowMeat.empty, scorer.frame, scorer.predictors), len(scorer.frame.centre) > _HEAVY
    return reduce(RowMeat.merge, in_lanes(empty, add, blocks, heavy, size))


def _cluster_meat(clusters: "_Clusters", scan: Scan, runner: Runner, size: int) -> ClusterMeat:
    """Sums for each cluster while they fit in memory. Past that, each cluster's rows are brought together."""
    strata, scorer = clusters.reader.layout.design.strata, clusters.scorer
    room = min(limits.CLUSTER_BYTES, runner.statistic_budget)
    most = max(room // (8 * scorer.predictors * len(scorer.frame.columns) + 32), 1)
    with ExitStack() as stack:
        if strata is not None:
            scan = stack.enter_context(regrouped(scan, strata, runner))
        if strata not in (None, clusters.column):
            chunks = [_WithSlopes(chunk, clusters) for chunk in scan.chunks]
            scan = DerivedScan(scan, chunks, scan.dependencies()[1])
        if strata != clusters.column:
            try:
                return runner.run(scan, partial(clusters.reduce, None, most), ClusterMeat.merge, _LABEL, room)
            except TooManyClusters:
                runner.passes -= 1  # It stopped early, and counts with the regrouping.
            gc.collect()  # The traceback holds a batch.
        grouped = stack.enter_context(regrouped(scan, clusters.column, runner, strata != clusters.column))
        split = grouped.grouping.split
        return runner.run(
            grouped, partial(clusters.reduce, split, len(split)), ClusterMeat.merge, _LABEL, size
        )


@dataclass(frozen=True)
class _Clusters:
    reader: Reader
    scorer: Scorer
    column: str

    def reduce(self, split: Ints | None, most: int, batches: Iterator[Batch]) -> ClusterMeat:
        """Batches hold whole clusters, but for those in `split`. Without it, any cluster may be split."""
        scorer, encoder = self.scorer, self.reader.encoder()
        meat = ClusterMeat(0.0, 0, OpenClusters.empty(scorer.frame, scorer.predictors, most))
        for batch in batches:
            block = self.reader.block(encoder, batch)
            if given := _SLOPE in batch.columns:
                slopes = _kept(as_numbers(batch.columns[_SLOPE]), block)
                block = replace(block, y=slopes, groups=self.keys(batch, block))
            self._add(meat, block, split, given)
            del batch, block
        return meat

    def keys(self, batch: Batch, block: Block) -> Ints:
        return np.asarray(_kept(as_keys(batch.columns[self.column])[0], block))

    def _add(self, meat: ClusterMeat, block: Block, split: Ints | None, given: bool) -> None:
        assert block.groups is not None
        if split is None:
            return self._add_open(meat.open, block, given)
        if len(split) and (loose := np.isin(block.groups, split)).any():
            self._add_open(meat.open, block[np.flatnonzero(loose)], given)
            block = block[np.flatnonzero(~loose)]
        for piece in block.pieces(self.scorer.tile_rows, whole_groups=True):
            meat.add_whole(*self._weighted(piece, given), piece.group_starts())

    def _add_open(self, clusters: OpenClusters, block: Block, given: bool) -> None:
        assert block.groups is not None
        places, done = clusters.places(block.groups), 0
        for piece in block.pieces(self.scorer.tile_rows):
            clusters.add(*self._weighted(piece, given), places[done : (done := done + piece.n)])

    def _weighted(self, block: Block, given: bool) -> tuple[Tile, Floats]:
        """Slopes that are `given` stand in the place of y."""
        assert block.y is not None
        tile, slope = (self.scorer.tile(block), block.y[:, None]) if given else self.scorer.slopes(block)
        return tile, slope if block.weights is None else slope * block.weights[:, None]


def _kept(values: Any, block: Block) -> Any:
    return values if block.rows is None else values[block.rows]


@dataclass(frozen=True)
class _WithSlopes:
    """Whole strata, with each row's slope as one more column: after that, the rows may be parted."""

    chunk: Chunk
    clusters: _Clusters

    @property
    def memory(self) -> int:
        return self.chunk.memory

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        return map(partial(self._with_slopes, self.clusters.reader.encoder()), self.chunk.read(reading))

    def _with_slopes(self, encoder: Encoder, batch: Batch) -> Batch:
        clusters, slopes = self.clusters, np.zeros(batch.n_rows)
        block = clusters.reader.block(encoder, batch)
        assert block.groups is not None
        keys = clusters.keys(batch, block)
        if ((keys[1:] != keys[:-1]) & (block.groups[1:] == block.groups[:-1])).any():
            raise DataError(
                f"Rows of one {encoder.design.strata!r} differ in {clusters.column!r}, but a cluster "
                'must hold whole strata. Choose another column, or cov="HC1".'
            )
        if block.n:
            pieces = block.pieces(clusters.scorer.tile_rows, whole_groups=True)
            found = np.concatenate([clusters.scorer.slopes(piece)[1][:, 0] for piece in pieces])
            slopes[slice(None) if block.rows is None else block.rows] = found
        return replace(batch, columns={**batch.columns, _SLOPE: slopes})
