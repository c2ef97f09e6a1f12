"""The distribution of a score in each of many groups, to a small error in rank whatever its shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels import ranks as kernels


@dataclass(frozen=True)
class Ranks:
    """Weighted points, sorted by group and then by score.

    A group with at most `capacity` distinct scores is exact. In a larger one, neighbours that together hold
    under 1.5 / `capacity` of its weight become their centroid, so heavy ties stay as they are. Unlike buckets
    of fixed width, this resolves a tight cluster of scores beside a wide one.
    """

    keys: Ints
    scores: Floats
    weights: Floats

    @staticmethod
    def of(keys: Ints, places: Ints | None, scores: Floats, weights: Floats | None, capacity: int) -> "Ranks":
        """Each row is in the group `keys[place]`; the keys increase. Without `places` there is one."""
        if places is None and weights is None:
            scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            if places is not None:  # NumPy sorts 16 bits by radix.
                narrow = places.astype(np.uint16) if len(keys) <= 2**16 else places
                order = order[np.argsort(narrow[order], kind="stable")]
                places = places[order]
            scores, weights = scores[order], None if weights is None else weights[order]
        rows = Ranks(
            np.repeat(keys, len(scores)) if places is None else keys[places],
            scores,
            np.ones(len(scores)) if weights is None else weights,
        )
        return rows.merge(Ranks(keys[:0], np.empty(0), np.empty(0)), capacity)

    def __len__(self) -> int:
        return len(self.keys)

    def merge(self, other: "Ranks", capacity: int) -> "Ranks":
        size = len(self) + len(other)
        out: list[Any] = [np.empty(size, np.uint64), np.empty(size), np.empty(size)]
        n = kernels.merge_sorted(
            self.keys, self.scores, self.weights, other.keys, other.scores, other.weights, capacity, *out
        )
        keys, scores, weights = (array[:n].copy() if n < 0.8 * size else array[:n] for array in out)
        return Ranks(keys, scores, weights)

    def compared(self, events: "Ranks", keys: Ints) -> Floats:
        """Taking these as the non-events: AUC and KS for each key, or NaN where either side has no row."""
        out = np.empty((len(keys), 2))
        kernels.compare(*self._spans(keys), *events._spans(keys), out)
        return out

    def _spans(self, keys: Ints) -> tuple[Ints, Floats, Floats]:
        bounds = np.searchsorted(self.keys, keys, "left"), np.searchsorted(self.keys, keys, "right")
        return np.column_stack(bounds), self.scores, self.weights

    def share_from(self, thresholds: Floats) -> Floats:
        """With one group: the share of the weight at or above each threshold."""
        tails = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        return np.asarray(tails[np.searchsorted(self.scores, thresholds)] / tails[0])

    def quantiles(self, levels: Floats) -> Floats:
        """With one group: the first score by which each share of the weight is reached."""
        below = np.cumsum(self.weights)
        return np.asarray(self.scores[np.searchsorted(below, levels * below[-1])])
