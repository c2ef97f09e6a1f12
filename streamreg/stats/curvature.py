"""The Hessian of a family's loss, at one set of coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.block import Columns
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family
from streamreg.families.conditional import Conditional
from streamreg.stats.moments import Moments


@dataclass(frozen=True)
class Scope:
    """Which Hessian: of this family, among `terms` (increasing; all if None) of each predictor."""

    frame: Frame
    family: Family
    predictors: int
    terms: Ints | None = None

    @cached_property
    def contrasts(self) -> Floats:
        return self.family.contrasts(self.predictors)

    @property
    def size(self) -> int:
        return self.frame.size if self.terms is None else len(self.terms)

    @cached_property
    def _places(self) -> list[Ints]:
        columns = self.frame.columns
        if self.terms is not None:
            renumbered = np.full(self.frame.size + 1, -1)
            renumbered[self.terms] = np.arange(len(self.terms))
            columns = renumbered[columns]
        return np.split(columns, self.frame.starts)

    @cached_property
    def numbers(self) -> Ints:
        """The rows of a tile's `x` that are needed, besides the constant."""
        return np.flatnonzero(self._places[0][1:] >= 0) + 1

    @cached_property
    def places(self) -> list[Ints]:
        return [self._places[0][np.append(0, self.numbers)], *self._places[1:]]

    @property
    def bytes(self) -> int:
        if self.family.grouped:
            return 8 * self.size**2
        return len(self.contrasts) * Moments.bytes_for(len(self.numbers), self.frame.sizes)

    def empty(self) -> "Curvature":
        if self.family.grouped:
            return Curvature(self, [], np.zeros((self.size, self.size)))
        return Curvature(
            self, [Moments.empty(np.zeros(len(self.numbers)), self.frame.sizes) for _ in self.contrasts]
        )


@dataclass(frozen=True)
class Curvature:
    """The moments under each contrast's working weights or, for a likelihood of strata, the matrix itself."""

    scope: Scope
    moments: list[Moments]
    direct: Floats | None = None

    def add(self, tile: Tile, eta: Floats, expected: bool = False) -> None:
        """`eta` is (rows, predictors). The `expected` Hessian is the Fisher information."""
        scope, block = self.scope, tile.block
        if isinstance(scope.family, Conditional):
            x = tile.expanded() if scope.terms is None else tile.expanded()[:, scope.terms]
            x = x if block.weights is None else x * np.sqrt(block.weights)[:, None]
            np.add(self.direct, scope.family.hessian(eta, block, x), out=self.direct)  # type: ignore[arg-type]
            return
        assert block.y is not None
        bends = scope.family.information(eta) if expected else scope.family.curvature(eta, block.y)
        numbers = Columns.of_matrix(tile.x).select(scope.numbers)
        for moments, bend in zip(self.moments, bends.T):
            moments.add(numbers, block, bend if block.weights is None else bend * block.weights)

    def __add__(self, other: "Curvature") -> "Curvature":
        direct = None if self.direct is None else self.direct + other.direct  # type: ignore[operator]
        return replace(self, moments=list(map(Moments.merge, self.moments, other.moments)), direct=direct)

    def matrix(self) -> Floats:
        """With (predictors, terms) flattened."""
        if self.direct is not None:
            return self.direct
        scope, size = self.scope, self.scope.size
        if scope.predictors == 1:
            return self.moments[0].matrix(scope.places, size)
        hessian = np.zeros((scope.predictors, size, scope.predictors, size))
        for contrast, moments in zip(scope.contrasts, self.moments):
            gram, used = moments.matrix(scope.places, size), np.flatnonzero(contrast)
            for first in used:
                for second in used:
                    hessian[first, :, second] += contrast[first] * contrast[second] * gram
        return hessian.reshape(scope.predictors * size, -1)
