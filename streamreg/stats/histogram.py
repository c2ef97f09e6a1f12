"""Weights in the order of a value: exact for few distinct values, and the same however rows are split."""

from dataclasses import dataclass, field

import numpy as np

from streamreg.arrays import Floats, Ints


@dataclass
class Histogram:
    """Values that agree in their leading bits share a bucket, which keeps the largest of them.

    As few trailing bits are ignored as leave at most `capacity` buckets.
    """

    capacity: int
    _tops: Floats = field(default_factory=lambda: np.empty(0))
    _weights: Floats | None = None
    _ignored: int = 0
    _pending: list[tuple[Floats, Floats]] = field(default_factory=list)
    _n_pending: int = 0

    def add(self, values: Floats, weights: Floats | None = None) -> None:
        """`weights` is (values, kinds of weight); left out, each value counts once."""
        if weights is None:
            values, counts = np.unique(values, return_counts=True)
            weights = counts[:, None].astype(np.float64)
        self._pending.append((values + 0.0, weights))
        self._n_pending += len(values)
        if self._n_pending > self.capacity:
            self._settle()

    def merge(self, other: "Histogram") -> "Histogram":
        pending = [
            *self._pending,
            *other._pending,
            *([] if other._weights is None else [(other._tops, other._weights)]),
        ]
        total = Histogram(
            self.capacity, self._tops, self._weights, max(self._ignored, other._ignored), pending
        )
        total._settle()
        return total

    def buckets(self) -> tuple[Floats, Floats]:
        """The largest value of each bucket, increasing, and its weights."""
        self._settle()
        return self._tops, np.empty((0, 1)) if self._weights is None else self._weights

    def quantiles(self, levels: Floats) -> Floats:
        """R's default quantiles, with weights as counts."""
        tops, weights = self.buckets()
        counts = np.cumsum(weights.sum(axis=1))
        place = (counts[-1] - 1) * levels
        below, above = (
            tops[np.searchsorted(counts, rank, "right")] for rank in (np.floor(place), np.ceil(place))
        )
        return np.asarray(below + (place - np.floor(place)) * (above - below))

    def auc(self) -> float:
        """For weights of non-events and events: the chance that an event ranks higher; ties count half."""
        others, events = self.buckets()[1].T
        pairs = others.sum() * events.sum()
        return float(events @ (np.cumsum(others) - others / 2) / pairs) if pairs > 0 else np.nan

    def _settle(self) -> None:
        parts = self._pending + ([] if self._weights is None else [(self._tops, self._weights)])
        if not self._pending or not sum(len(values) for values, _ in parts):
            return
        values, weights = (np.concatenate(part) for part in zip(*parts))
        order = np.argsort(values)
        values = values[order]
        ranks = _ranks(values)
        differing = (ranks[1:] ^ ranks[:-1]).view(np.uint64)
        if len(differing) >= self.capacity:
            cut = len(differing) - self.capacity
            self._ignored = max(self._ignored, int(np.partition(differing, cut)[cut]).bit_length())
        starts = np.concatenate([[0], np.flatnonzero(differing >> np.uint64(self._ignored)) + 1])
        self._tops = values[np.append(starts[1:], len(values)) - 1]
        self._weights = np.add.reduceat(weights.take(order, axis=0), starts)
        self._pending, self._n_pending = [], 0


def _ranks(values: Floats) -> Ints:
    """Integers in the order of the doubles."""
    bits = values.view(np.int64)
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))
