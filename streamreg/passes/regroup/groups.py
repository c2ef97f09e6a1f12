"""What makes a group, and the scan whose batches hold whole ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamreg.arrays import Ints
from streamreg.data.base import Batch, Chunk, FileRecord, Scan
from streamreg.design.values import as_keys
from streamreg.passes.regroup.tables import Origins

_ALONE = np.uint64(0xA5A5A5A5A5A5A5A5)  # Keeps the ids of rows away from small whole numbers.


@dataclass(frozen=True)
class Grouping:
    column: str
    split: Ints = field(default_factory=lambda: np.empty(0, np.uint64))  # Groups that need not stay whole.
    origins: Origins = field(default_factory=dict)

    def keys(self, batch: Batch) -> Ints:
        """A row that need not meet any other has a key of its own."""
        keys, alone = as_keys(batch.columns[self.column])
        if len(self.split):
            alone = alone | np.isin(keys, self.split)
        return np.where(alone, batch.row_ids() ^ _ALONE, keys) if alone.any() else np.asarray(keys)


def run_starts(keys: Ints) -> Ints:
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])


class DerivedScan(Scan):
    """Other chunks for the rows of a scan. `needs` are their keys in `graph`, by default that of the scan."""

    def __init__(
        self,
        base: Scan,
        chunks: Sequence[Chunk],
        needs: Sequence[Any] = (),
        graph: Mapping[Any, Any] | None = None,
    ) -> None:
        self.base, self.chunks, self._needs = base, chunks, needs
        self._graph = base.dependencies()[0] if graph is None else graph
        self.columns, self.n_rows, self.local = base.columns, base.n_rows, base.local

    def dependencies(self) -> tuple[Mapping[Any, Any], Sequence[Any]]:
        return (self._graph, self._needs) if self._needs else ({}, ())

    def peek(self) -> Batch | None:
        return self.base.peek()

    def files(self) -> tuple[FileRecord, ...]:
        return self.base.files()


class GroupedScan(DerivedScan):
    grouping: Grouping
