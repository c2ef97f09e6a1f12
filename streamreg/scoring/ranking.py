"""How well scores rank the classes, in each group: the sketches behind AUC, KS and ROC curves."""

from dataclasses import dataclass

import numpy as np

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.families.labels import has_fractions
from streamreg.stats.grouped import Groups
from streamreg.stats.ranks import Ranks

# Points for each side of each class in each group. With the fewest, a point holds under 1e-4 of the weight.
FEWEST_POINTS, MOST_POINTS = 2**14, 2**16


@dataclass(frozen=True)
class Ranking:
    sides: list[Ranks]  # For each class in turn: the other rows, and its own.

    @staticmethod
    def of(
        rankings: list[tuple[Floats, Floats]],
        weights: Floats | None,
        groups: Groups,
        wanted: Bools | None = None,
    ) -> "Ranking":
        """See `Measures.rankings`. `wanted` chooses among the rows."""
        capacity, sides = _capacity(2 * len(rankings) * len(groups.keys)), []
        for scores, inside in rankings:
            whole = weights is None and not has_fractions(inside)
            for shares in (1 - inside, inside):
                rows = np.flatnonzero(shares > 0 if wanted is None else (shares > 0) & wanted)
                places = None if groups.places is None else groups.places[rows]
                weighed = None if whole else shares[rows] * (1.0 if weights is None else weights[rows])
                sides.append(Ranks.of(groups.keys, places, scores[rows], weighed, capacity))
        return Ranking(sides)

    def __len__(self) -> int:
        return sum(map(len, self.sides))

    def merge(self, other: "Ranking", n_groups: int = 1) -> "Ranking":
        capacity = _capacity(len(self.sides) * n_groups)
        return Ranking([ours.merge(theirs, capacity) for ours, theirs in zip(self.sides, other.sides)])

    @property
    def pairs(self) -> list[tuple[Ranks, Ranks]]:
        return list(zip(self.sides[::2], self.sides[1::2]))

    def auc_and_ks(self, keys: Ints) -> Floats:
        """For each group, the mean over the classes that it has, each against the rest."""
        each = np.stack([others.compared(own, keys) for others, own in self.pairs])
        known = (~np.isnan(each)).sum(axis=0)
        return np.asarray(np.nansum(each, axis=0) / np.where(known > 0, known, np.nan))


def _capacity(n_sketches: int) -> int:
    return int(np.clip(limits.RANKED_SCORES // max(2 * n_sketches, 1), FEWEST_POINTS, MOST_POINTS))


def shifts(n_rows: Floats, n_classes: int) -> list[slice]:
    """Runs of groups whose sketches fit in memory together."""
    points = np.cumsum(n_classes * np.minimum(n_rows, 2 * FEWEST_POINTS))
    cuts = np.flatnonzero(np.diff(points // limits.RANKED_SCORES)) + 1
    return [slice(*bounds) for bounds in zip([0, *cuts], [*cuts, len(points)])]
