"""Hessians along a path: taken at a few knots, and interpolated between."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from streamreg.arrays import Floats
from streamreg.stats.derivatives import ALL

_PLACES = 100  # Along the path, at which Hessians are interpolated. Fits at one place share theirs.


@dataclass
class Knots:
    """Per unit weight: on all the rows and, if small, on each training set."""

    distances: Floats  # Of each point from the first, along the path.
    hessians: dict[int, dict[int, Floats]] = field(default_factory=dict)  # By fold left out, then by point.

    def spaced(self, count: int, midway: bool = False) -> list[int]:
        """Closer near the start, where the curve's standard error can be tiny."""
        shares = ((np.arange(count) + 0.5) / count if midway else np.linspace(1, 0, count)) ** 1.5
        return sorted(
            {int(np.argmin(np.abs(self.distances - share * self.distances[-1]))) for share in shares}
        )

    def leaders(self, knots: list[int], reach: float) -> list[int]:
        """For each point, one within `reach` whose gradient it can start from. Knots lead themselves."""
        chosen = {0, *knots}
        for distance in self.distances:
            if np.abs(self.distances[list(chosen)] - distance).min() > reach:
                chosen.add(int(np.searchsorted(self.distances, distance + reach, "right")) - 1)
        return [
            min(chosen, key=lambda leader: (abs(self.distances[leader] - distance), abs(leader - point)))
            for point, distance in enumerate(self.distances)
        ]

    def blended(self, knots: list[int], values: Floats) -> Floats:
        """For each point, the knots' rows of `values` in the shares that its Hessian has of theirs."""
        shares = [np.interp(self.distances, self.distances[knots], one) for one in np.eye(len(knots))]
        return np.asarray(np.transpose(shares) @ values)

    def key(self, fold: int, distance: float) -> Hashable:
        share = distance / (self.distances[-1] or 1.0)
        return fold if fold in self.hessians else ALL, round(share * _PLACES) / _PLACES

    def __call__(self, key: Hashable) -> Floats:
        assert isinstance(key, tuple)
        hessians, distance = self.hessians[key[0]], key[1] * self.distances[-1]
        points = sorted(hessians)
        place = float(np.interp(distance, self.distances[points], np.arange(len(points))))
        below = hessians[points[int(place)]]
        if place == int(place):
            return below
        between = hessians[points[int(place) + 1]] - below
        between *= place % 1
        return np.asarray(np.add(between, below, out=between))
