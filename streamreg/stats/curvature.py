"""The Hessian of a family's loss, at one set of coefficients."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.tile import Frame, Tile
from streamreg.families.base import Family
from streamreg.families.conditional import Conditional
from streamreg.stats.moments import Moments, add_weighted


@dataclass(frozen=True)
class Scope:
    """Which Hessian: of this family, among `terms` (increasing; all if None) of each predictor."""

    frame: Frame
    family: Family
    predictors: int
    terms: Ints | None = None
    rough: bool = False  # Seven digits will do: see `Problem.roughly`.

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
        """Which of a tile's numbers are needed."""
        return np.flatnonzero(self._places[0][1:] >= 0)

    @cached_property
    def places(self) -> list[Ints]:
        return [self._places[0][np.append(0, self.numbers + 1)], *self._places[1:]]

    @property
    def bytes(self) -> int:
        if self.family.grouped:
            return 8 * self.size**2
        return len(self.contrasts) * Moments.bytes_for(len(self.numbers), self.frame.sizes)

    def moments(self) -> list[Moments]:
        return [Moments.empty(self.frame.anchor[self.numbers], self.frame.sizes) for _ in self.contrasts]

    def assemble(self, parts: list[Moments]) -> Floats:
        if self.predictors == 1:
            return parts[0].matrix(self.places, self.size)
        grams = (moments.matrix(self.places, self.size) for moments in parts)
        return over_contrasts(self.contrasts, grams, self.size).reshape(self.predictors * self.size, -1)


def over_contrasts(contrasts: Floats, grams: Iterable[Floats], size: int) -> Floats:
    """The Hessian as (predictors, terms, predictors, terms), from the cross-products for each contrast."""
    hessian = np.zeros((contrasts.shape[1], size) * 2)
    for contrast, gram in zip(contrasts, grams):
        for first, second in itertools.product(np.flatnonzero(contrast), repeat=2):
            hessian[first, :, second] += contrast[first] * contrast[second] * gram
    return hessian


@dataclass
class Curvature:
    """The moments under each contrast's working weights or, for a likelihood of strata, the matrix itself."""

    scope: Scope
    convex: list[Moments] = field(default_factory=list)
    concave: list[Moments] = field(default_factory=list)  # Of the rows, if any, whose weight is negative.
    direct: Floats | float = 0.0

    def add(self, tile: Tile, eta: Floats, expected: bool = False) -> None:
        """`eta` is (rows, predictors). The `expected` Hessian is the Fisher information."""
        scope, block = self.scope, tile.block
        if isinstance(scope.family, Conditional):
            x = tile.expanded() if scope.terms is None else tile.expanded()[:, scope.terms]
            x = x if block.weights is None else x * np.sqrt(block.weights)[:, None]
            self.direct = self.direct + scope.family.hessian(eta, block, x)
            return
        assert block.y is not None
        bends = scope.family.information(eta) if expected else scope.family.curvature(eta, block.y)
        bends = bends if block.weights is None else bends * block.weights[:, None]
        if not scope.family.canonical and bends.min() < 0:
            self._add(self.concave, tile, np.maximum(-bends, 0.0))
            bends = np.maximum(bends, 0.0)
        self._add(self.convex, tile, bends)

    def _add(self, parts: list[Moments], tile: Tile, bends: Floats) -> None:
        parts[:] = parts or self.scope.moments()
        numbers = tile.numbers.select(self.scope.numbers)
        add_weighted(parts, numbers, tile.block, bends.T, self.scope.rough)

    def __add__(self, other: "Curvature") -> "Curvature":
        pairs = (self.convex, other.convex), (self.concave, other.concave)
        convex, concave = (list(map(Moments.merge, ours, theirs)) or ours or theirs for ours, theirs in pairs)
        return Curvature(self.scope, convex, concave, self.direct + other.direct)

    def matrix(self) -> Floats:
        """With (predictors, terms) flattened. Negative weights count only while it stays definite."""
        if isinstance(self.direct, np.ndarray):
            return self.direct
        hessian = self.scope.assemble(self.convex)
        if self.concave:
            concave, floor = self.scope.assemble(self.concave), np.diag(1e-9 * np.diag(hessian) + 1e-300)
            for share in (1.0, 0.7, 0.4):
                with contextlib.suppress(np.linalg.LinAlgError):
                    np.linalg.cholesky(hessian + floor - 1.01 * share * concave)
                    return hessian - share * concave
        return hessian
