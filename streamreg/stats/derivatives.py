"""One pass's worth of losses, gradients and Hessians, for any number of models at once."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.block import Block, too_many_folds
from streamreg.design.tile import Tile
from streamreg.families.base import weighted_sum
from streamreg.stats.curvature import Curvature, Scope
from streamreg.stats.held_out import HeldOut, Scorer
from streamreg.stats.lanes import in_lanes
from streamreg.stats.null import null_sums

K = TypeVar("K")

ALL = -1  # In place of a fold.
_HEAVY = 3  # Linear predictors.
_NUMBERS_PER_PREDICTOR = 24  # A Hessian of so many numbers counts as one more.
_WIDEST_BYTES = 2**22  # Of a tile's expanded columns, or of the linear predictors kept for its Hessians.


class Wanted(NamedTuple):
    """A Hessian to take: at which model, and on which rows."""

    model: int
    without: int = ALL  # A fold to leave out.
    by_fold: bool = False
    expected: bool = False


@dataclass
class Derivatives:
    """Sums by fold; all under ALL, unless the request was `by_fold`."""

    weight: dict[int, float] = field(default_factory=dict)
    loss: dict[int, Floats] = field(default_factory=dict)  # (models,)
    gradient: dict[int, Floats] = field(default_factory=dict)  # (models, predictors, terms)
    own: dict[int, Floats] = field(default_factory=dict)  # The same, of the models that leave the fold out.
    powers: dict[int, Floats] = field(default_factory=dict)  # (2, terms): the sums of w x and of w x^2.
    best_loss: dict[int, float] = field(default_factory=dict)  # Of a perfect fit.
    curvature: dict[tuple[Wanted, int], Curvature] = field(default_factory=dict)
    held_out: HeldOut = field(default_factory=HeldOut)
    # "pearson": chi-squared of the first model. "null": the loss and two derivatives of the null model.
    # "strata": how many have both a case and a control, and how many do not.
    others: dict[str, Any] = field(default_factory=dict)

    def merge(self, other: "Derivatives") -> "Derivatives":
        sums = {
            name: _added(value, getattr(other, name))
            for name, value in vars(self).items()
            if name != "held_out"
        }
        if len(sums["weight"]) > limits.FOLDS:
            raise too_many_folds()
        return Derivatives(held_out=self.held_out.merge(other.held_out), **sums)


def _added(first: Mapping[K, Any], second: Mapping[K, Any]) -> dict[K, Any]:
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}


def _add(sums: dict[K, Any], key: K, value: Any) -> None:
    sums[key] = sums[key] + value if key in sums else value


def _add_gradient(sums: dict[int, Floats], fold: int, tile: Tile, slope: Floats) -> None:
    if fold not in sums:
        sums[fold] = np.zeros((len(tile.frame.columns), *slope.shape[1:]))
    tile.add_transposed(slope, sums[fold])


@dataclass(frozen=True)
class Request:
    scope: Scope
    coef: Floats  # (models, predictors, terms); there may be no models.
    hessians: tuple[Wanted, ...] = ()
    by_fold: bool = False
    # The models that leave each fold out. Their gradients are under ALL, but for that fold's in `own`.
    owners: Mapping[int, slice] | None = None
    powers: bool = False
    pearson: bool = False
    null: float | None = None  # The intercept of a model with no other terms.
    scorer: Scorer | None = None
    best_loss: bool = False

    @functools.cached_property
    def spread(self) -> Floats:
        return self.scope.frame.spread(self.coef)

    @property
    def bytes(self) -> int:
        """About the size of the result, for ten folds."""
        folds = 10 if self.by_fold else 1
        return (folds if self.owners is None else 2) * self.coef.nbytes + sum(
            self.scope.bytes * (folds if h.by_fold else 1) for h in self.hessians
        )

    def reduce(self, blocks: Iterator[Block]) -> Derivatives:
        frame, grouped = self.scope.frame, self.scope.family.grouped
        work = self.spread[0].size + len(self.hessians) * len(frame.centre) / _NUMBERS_PER_PREDICTOR
        lanes = in_lanes(Derivatives, self._add_block, blocks, work > _HEAVY, self.bytes, grouped)
        found = functools.reduce(Derivatives.merge, lanes)
        found.gradient = {fold: frame.collect(sums) for fold, sums in found.gradient.items()}
        found.own = {fold: frame.collect(sums) for fold, sums in found.own.items()}
        return found

    def _add_block(self, found: Derivatives, block: Block) -> None:
        frame, grouped = self.scope.frame, self.scope.family.grouped
        widest = max(frame.size * grouped, len(self.hessians) * self.scope.predictors // 2, 1)
        size = min(frame.tile_rows(), max(_WIDEST_BYTES // (8 * widest), 256))
        with np.errstate(over="ignore", invalid="ignore"):  # A step too far gives a loss that is not finite.
            for fold, part in block.by_fold(grouped) if self.by_fold else [(ALL, block)]:
                for piece in part.pieces(size, grouped):
                    self._add_tile(found, fold, Tile(piece, frame))

    def _add_tile(self, found: Derivatives, fold: int, tile: Tile) -> None:
        _add(found.weight, fold, float(weighted_sum(1.0, tile.block)))
        if len(self.coef):
            pieces = tile.pieces(tile.frame.tile_rows(self.spread[0].size), self.scope.family.grouped)
            etas = [self._add_models(found, fold, piece) for piece in pieces]
            self._add_hessians(found, fold, tile, etas[0] if len(etas) == 1 else np.concatenate(etas))
        if self.best_loss and tile.block.y is not None:
            best = self.scope.family.best_losses(tile.block.y)
            _add(found.best_loss, fold, float(weighted_sum(best, tile.block)))
        if self.powers:
            _add(found.powers, fold, tile.powers())
        if self.null is not None:
            self._add_null(found, tile.block, self.null)
        if self.scorer is not None:
            self.scorer.add(found.held_out, fold, tile)

    def _add_models(self, found: Derivatives, fold: int, tile: Tile) -> Floats:
        """Returns the linear predictors of the models whose Hessians are wanted."""
        family, block = self.scope.family, tile.block
        eta = tile.linear(self.spread)
        loss, slope = family.evaluate(eta, block)
        _add(found.loss, fold, loss)
        if self.owners is not None and fold in self.owners:
            _add_gradient(found.own, fold, tile, slope[:, :, self.owners[fold]])
            slope[:, :, self.owners[fold]] = 0.0  # One wild held-out row would swamp the rest.
        _add_gradient(found.gradient, fold if self.owners is None else ALL, tile, slope)
        if self.pearson:
            weights = 1.0 if block.weights is None else block.weights
            variance = family.information(eta[:, :, 0])[:, 0] * weights
            _add(found.others, "pearson", float(np.nansum(slope[:, 0, 0] ** 2 / variance)))
        models = [wanted.model for wanted in self.hessians]
        return eta if len(models) == len(self.coef) == 1 else eta[:, :, models]

    def _add_hessians(self, found: Derivatives, fold: int, tile: Tile, etas: Floats) -> None:
        for number, wanted in enumerate(self.hessians):
            if wanted.without == ALL or wanted.without != fold:
                key = wanted, fold if wanted.by_fold else ALL
                if key not in found.curvature:
                    found.curvature[key] = Curvature(self.scope)
                found.curvature[key].add(tile, etas[:, :, number], wanted.expected)

    def _add_null(self, found: Derivatives, block: Block, intercept: float) -> None:
        _add(found.others, "null", null_sums(self.scope.family, intercept, block))
        if self.scope.family.grouped and block.y is not None:
            starts = block.group_starts()
            cases = np.add.reduceat(block.y, starts[:-1])
            mixed = np.count_nonzero((cases > 0) & (cases < np.diff(starts)))
            _add(found.others, "strata", np.array([mixed, len(cases) - mixed]))
