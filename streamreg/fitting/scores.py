"""The scores of a fitted model's rows, and the bread that turns their products into a covariance."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block, Columns
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family
from streamreg.fitting.aliasing import keep_aliased_zero, rounding_noise
from streamreg.kernels import sandwich as kernels
from streamreg.result import Result
from streamreg.solvers.factor import from_triangle
from streamreg.stats.meat import pairs

_FULL_LEVERAGE = 1e-10  # A leverage this near to 1 is 1.


@dataclass(frozen=True)
class Scorer:
    """What a task needs. Scores are over the rows of `frame`, and leave out a baseline class."""

    family: Family
    model_frame: Frame
    spread: Floats
    baseline: int
    frequency: bool
    frame: Frame
    # Ill-conditioned least squares: the products of the columns would lose the digits that the fit kept.
    # Scores are then taken over the orthonormal columns X @ whitening.
    whitening: Floats | None = None
    forms: Floats | None = None  # HC3: the bread's symmetric part, for each pair of predictors.

    @property
    def predictors(self) -> int:
        return int(self.spread.shape[1]) - self.baseline

    @property
    def tile_rows(self) -> int:
        return self.frame.tile_rows(self.predictors)

    def tile(self, block: Block) -> Tile:
        return self._whitened(Tile(block, self.model_frame))

    def slopes(self, block: Block) -> tuple[Tile, Floats]:
        """The derivative of each row's loss in its linear predictors, unweighted, as (rows, predictors)."""
        tile = Tile(block, self.model_frame)
        eta = tile.linear(self.spread)
        tile, slope = self._whitened(tile), self.family.row_losses(eta, block)[1][:, self.baseline :, 0]
        if self.forms is not None:
            slope = self._left_out(tile, eta[:, :, 0], slope, self.forms)
        return tile, np.ascontiguousarray(slope)

    def _whitened(self, tile: Tile) -> Tile:
        if self.whitening is None:
            return tile
        numbers = Columns.of_matrix(self.whitening.T @ tile.expanded().T)
        codes = np.empty((tile.block.n, 0), np.int32)
        return Tile(replace(tile.block, numbers=numbers, codes=codes, values=None), self.frame)

    def _left_out(self, tile: Tile, eta: Floats, slope: Floats, forms: Floats) -> Floats:
        """Each slope had its row been left out, after one Newton step: slope / (1 - leverage). With several
        predictors the leverage is a matrix. NaN where the row alone decides a coefficient."""
        information, weights, count = self.family.information(eta), tile.block.weights, self.predictors
        if weights is not None and not self.frequency:
            information = information * weights[:, None]
        variance = np.empty((len(eta), count, count))
        for (k, other), form in zip(pairs(count), forms):
            variance[:, k, other] = variance[:, other, k] = _quadratic(tile, form)
        contrasts = self.family.contrasts(eta.shape[1])[:, self.baseline :]
        if count == 1:
            rest = 1 - information * variance[:, 0]
            return np.asarray(slope / np.where(rest > _FULL_LEVERAGE, rest, np.nan))
        rest = (
            np.eye(count)
            - np.tensordot(information, contrasts[:, :, None] * contrasts[:, None], 1) @ variance
        )
        return np.asarray(np.linalg.solve(rest, slope[:, :, None])[:, :, 0], np.float64)


def _quadratic(tile: Tile, form: Floats) -> Floats:
    x, block = tile.x, tile.block
    out: Floats = np.einsum("ji,ji->i", form[: len(x), : len(x)] @ x, x)
    if len(tile.frame.starts):
        kernels.add_level_forms(x, block.codes, block.slot_values, tile.frame.starts, form, out)
    return out


def scorer_and_bread(result: Result) -> tuple[Scorer, Floats]:
    """The covariance is bread @ meat @ bread.T, with the meat as in `stats.meat`, flattened."""
    assert result.cov is not None
    frame, baseline = Frame(result.layout), int(result.has_baseline)
    spread = frame.spread(result.coef[None])
    scorer = Scorer(result.family, frame, spread, baseline, result.design.frequency, frame)
    if result.triangle is not None and result.dispersion > 0:
        return _orthonormal(result, result.triangle, scorer)
    # Without residuals the classical covariance is 0 or NaN, and so is any other.
    inverse = (result.cov / result.dispersion if result.dispersion > 0 else result.cov).reshape(
        result.coef.shape * 2
    )
    bread = np.zeros((*result.coef.shape, scorer.predictors, len(frame.columns)))
    bread[..., frame.rows] = inverse[:, :, baseline:]
    if result.spec.cov == "HC3":
        forms = np.zeros((len(pairs(scorer.predictors)), len(frame.columns), len(frame.columns)))
        for form, (k, other) in zip(forms, pairs(scorer.predictors)):
            form[frame.rows] = bread[baseline + k, :, other] / 2
            form += form.T.copy()
        scorer = replace(scorer, forms=forms)
    return scorer, bread.reshape(result.coef.size, -1)


def _orthonormal(result: Result, triangle: Floats, scorer: Scorer) -> tuple[Scorer, Floats]:
    from scipy.linalg import solve_triangular

    factor, _ = from_triangle(triangle, rounding_noise(result.layout, result.census.weight))
    rank, frame = len(factor.upper), copy.copy(scorer.frame)
    whitening = np.zeros((frame.size, rank))
    whitening[factor.kept] = solve_triangular(factor.upper, np.eye(rank))
    frame.centre, frame.columns = np.zeros(rank), np.arange(-1, rank)
    frame.size, frame.starts, frame.sizes = rank, frame.starts[:0], []
    mover = keep_aliased_zero(result.layout, factor, triangle[:, :-1].T @ triangle[:, :-1])
    bread = np.pad(whitening if mover is None else mover @ whitening, ((0, 0), (1, 0)))
    forms = np.diag([0.0] + [1.0] * rank)[None] if result.spec.cov == "HC3" else None
    return replace(scorer, frame=frame, whitening=whitening, forms=forms), bread
