"""What reading the rows found out about them: counts, levels and labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.design.design import Design
from streamreg.design.texts import listed, numbered
from streamreg.kernels.codes import tally

# A level of the slot's one factor, or a tuple with a level of each. Null is None.
Cell = Any


@dataclass
class Census:
    """Cells are numbered as they are met, so finding the levels costs no pass; merging aligns them."""

    cells: list[dict[Cell, int]]  # For each slot. Many strings come as `TextNumbers`, which reads the same.
    counts: list[Floats]  # Rows in each cell; with frequency weights, their sum.
    low: Floats  # Bounds on each of the block's numbers, within a factor of two of their range.
    high: Floats
    n_rows: int = 0
    n_dropped: int = 0
    n_unseen: int = 0
    weight: float = 0.0
    log_weight: float = 0.0
    missing: dict[str, int] = field(default_factory=dict)
    orders: dict[str, list[Any]] = field(default_factory=dict)  # Of the factors that are ordered.
    labels: dict[Any, float] = field(default_factory=dict)  # The weight of each value of a target of labels.
    many_labels: bool = False  # There were too many to list.

    @staticmethod
    def empty(design: Design) -> "Census":
        far = np.full(len(design.dense), np.inf)
        return Census([{} for _ in design.slots], [np.zeros(0) for _ in design.slots], far, -far)

    @property
    def mean_weight(self) -> float:
        return self.weight / self.n_rows

    @property
    def sizes(self) -> list[int]:
        return [len(cells) for cells in self.cells]

    @property
    def most_missing(self) -> list[tuple[str, int]]:
        """Columns and their numbers of missing values, the worst first."""
        return sorted(self.missing.items(), key=lambda entry: -entry[1])

    def count(self, slot: int, cells: Sequence[Cell], counts: Floats) -> Ints:
        """Add to the counts of cells, and return their numbers."""
        known, numbers = numbered(self.cells[slot], cells)
        self.cells[slot] = known
        self.counts[slot] = np.concatenate([self.counts[slot], np.zeros(len(known) - len(self.counts[slot]))])
        tally(numbers, counts, self.counts[slot])
        return numbers

    def note_order(self, name: str, order: list[Any]) -> None:
        """Files may each list only some levels: a new one goes before the known one that follows it."""
        known = self.orders.get(name, [])
        if not set(order) <= set(known):
            place, pending = {level: i for i, level in enumerate(known)}, list[Any]()
            before: dict[int, list[Any]] = {}
            for level in order:
                if level in place:
                    before[place[level]], pending = pending, []
                else:
                    pending.append(level)
            merged = [level for i, old in enumerate(known) for level in (*before.get(i, ()), old)]
            self.orders[name] = merged + pending

    def merge(self, other: "Census", sign: int = 1) -> tuple["Census", list[Ints]]:
        """The census of both, or with `sign` -1 of this less the other; and where the other's cells went.

        This one's cells keep their numbers.
        """
        total = replace(
            self,
            cells=[cells.copy() for cells in self.cells],
            counts=list(self.counts),
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            missing=_added(self.missing, other.missing, sign),
            labels=_added(self.labels, other.labels, sign),
            orders=dict(self.orders),
            many_labels=self.many_labels or other.many_labels,
        )
        for name in ("n_rows", "n_dropped", "n_unseen", "weight", "log_weight"):
            setattr(total, name, getattr(self, name) + sign * getattr(other, name))
        for name, order in other.orders.items():
            total.note_order(name, order)
        found = enumerate(zip(other.cells, other.counts))
        return total, [total.count(slot, listed(cells), sign * counts) for slot, (cells, counts) in found]


def _added(first: dict[Any, Any], second: dict[Any, Any], sign: int) -> dict[Any, Any]:
    total = Counter(first)
    total.update({key: sign * value for key, value in second.items()})
    return {key: value for key, value in total.items() if value}
