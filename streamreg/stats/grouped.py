"""Sums by group."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.data.base import Column
from streamreg.design.values import as_keys, as_levels
from streamreg.errors import LimitError

_NULL_KEY = np.uint64(0x7FF8_0000_0BAD_C0DE)  # The bits of a NaN, which no value has as its key.


@dataclass(frozen=True)
class Groups:
    """The group of each of some rows."""

    keys: Ints  # Increasing.
    labels: Any  # An array of objects.
    places: Ints | None  # None when all the rows are in one.

    @staticmethod
    def single() -> "Groups":
        return Groups(np.zeros(1, np.uint64), np.array([None]), None)

    @staticmethod
    def of(column: Column, rows: Ints | None) -> "Groups":
        """Missing values are a group, whose label is None."""
        coded = as_levels(column)
        indices, size = coded.indices if rows is None else coded.indices[rows], len(coded.dictionary)
        used = np.flatnonzero(np.bincount(indices))
        present = coded.dictionary.take(used[used < size])
        keys = np.append(as_keys(present)[0], _NULL_KEY)[: len(used)]
        found = Groups.distinct(keys, np.array([*present.to_pylist(), None], object))
        lookup = np.zeros(size + 1, np.intp)
        lookup[used] = np.searchsorted(found.keys, keys)
        return Groups(found.keys, found.labels, lookup[indices])

    @staticmethod
    def distinct(keys: Ints, labels: Any) -> "Groups":
        keys, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        if len(keys) > limits.GROUPS:
            raise LimitError(f"The `by` column has over {limits.GROUPS:,} values. Group by a coarser one.")
        return Groups(keys, labels[firsts], places)

    def sum(self, values: Floats, weights: Floats | None = None) -> Floats:
        if self.places is None:
            return np.array([values.sum() if weights is None else weights @ values], np.float64)
        weighted = values if weights is None else values * weights
        return np.asarray(np.bincount(self.places, weighted, len(self.keys)), np.float64)

    def spread(self, values: Floats, weights: Floats | None, weight: Floats) -> tuple[Floats, Floats]:
        """Each group's mean, and its sum of squares about that. `weight` is its total weight."""
        places, anchor = 0 if self.places is None else self.places, values[:1].repeat(len(self.keys))
        if self.places is not None:
            anchor[places] = values
        gaps = values - anchor[places]
        shift = self.sum(gaps, weights) / weight
        gaps -= shift[places]
        return anchor + shift, self.sum(gaps * gaps, weights)


@dataclass(frozen=True)
class GroupSums:
    keys: Ints
    labels: Any
    sums: Mapping[str, Floats]  # Among them "n_rows" and "weight".
    spread: tuple[Floats, Floats] | None  # Of one variable: see `Groups.spread`.

    @staticmethod
    def of(
        groups: Groups, values: Mapping[str, Floats], weights: Floats | None, varying: Floats | None = None
    ) -> "GroupSums":
        n = len(next(iter(values.values())))
        n_rows = np.asarray([n] if groups.places is None else np.bincount(groups.places), np.float64)
        weight = n_rows if weights is None else groups.sum(weights)
        sums = {name: groups.sum(column, weights) for name, column in values.items()}
        spread = None if varying is None else groups.spread(varying, weights, weight)
        return GroupSums(groups.keys, groups.labels, sums | {"n_rows": n_rows, "weight": weight}, spread)

    def merge(self, other: "GroupSums") -> "GroupSums":
        groups = Groups.distinct(np.append(self.keys, other.keys), np.append(self.labels, other.labels))
        joined = {name: np.append(column, other.sums[name]) for name, column in self.sums.items()}
        sums, spread = {name: groups.sum(column) for name, column in joined.items()}, None
        if self.spread is not None and other.spread is not None:
            means, within = map(np.append, self.spread, other.spread)
            mean, between = groups.spread(means, joined["weight"], sums["weight"])
            spread = mean, between + groups.sum(within)
        return GroupSums(groups.keys, groups.labels, sums, spread)
