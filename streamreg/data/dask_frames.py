"""Dask DataFrames as a source. Their partitions are computed in the graph of each pass."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamreg.data import batches, memory
from streamreg.data.base import Batch, Kind, Reading, Scan
from streamreg.data.batches import Selection
from streamreg.data.columns import HOLDS, repeated, require_known, require_unique
from streamreg.data.frames import PandasFrame
from streamreg.errors import DataError


@dataclass(frozen=True)
class PartitionChunk:
    selection: Selection
    kinds: Mapping[str, Kind]
    width: int
    number: int
    salt: int
    fold: int = -1
    memory: int = 0  # Dask accounts for the partitions.

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        if reading is None:
            raise TypeError("A partition is read only within a pass.")
        frame = PandasFrame(reading.needed)
        if not frame.n_rows:
            return iter(())
        self._check(frame)
        blocks = memory.slices(
            frame.arrays(self.selection.needed), frame.n_rows, batches.batch_rows(self.width)
        )
        return memory.BlockChunk(
            self.selection, batches.first_id(self.salt, self.number), blocks, 0, self.fold
        ).read()

    def _check(self, frame: PandasFrame) -> None:
        origin = f"partition {self.number} of the Dask DataFrame"
        require_known(self.kinds, frame.kinds, origin)
        for name, kind in self.kinds.items():
            if frame.kinds[name] not in (kind, "null"):
                raise DataError(
                    f"Column {name!r} holds {HOLDS[frame.kinds[name]]} in {origin}, whose meta says "
                    f"{HOLDS[kind]}. Give it one type with astype."
                )


class DaskScan(Scan):
    chunks: list[PartitionChunk]

    def __init__(self, frame: Any, first: PartitionChunk) -> None:
        # Simplifying pushes the choice of columns down. Full optimisation would also merge partitions
        # according to that choice, and so change the ids of the rows.
        lowered = frame.simplify().lower_completely()
        self._graph, self._keys = dict(lowered.__dask_graph__()), list(lowered.__dask_keys__())
        self.columns, self.n_rows = first.selection.columns, None
        self.chunks = [replace(first, number=number) for number in range(len(self._keys))]

    def dependencies(self) -> tuple[Mapping[Any, Any], Sequence[Any]]:
        return self._graph, [self._keys[chunk.number] for chunk in self.chunks]

    def deal(self, folds: int, seed: int) -> "DaskScan":
        dealt = copy.copy(self)
        hands = batches.deal(self.chunks, folds, seed, "partitions")
        dealt.chunks = [replace(chunk, fold=fold) for fold, hand in enumerate(hands) for chunk in hand]
        return dealt

    def peek(self) -> Batch | None:
        from dask.base import get_scheduler
        from dask.delayed import Delayed
        from dask.threaded import get

        for chunk in self.chunks:
            # Through the active client if there is one: the partitions may live on its workers.
            partition = Delayed(self._keys[chunk.number], self._graph).compute(
                scheduler=get_scheduler() or get
            )
            if (batch := next(chunk.read(Reading(needed=partition)), None)) is not None:
                return batches.head(batch)
        return None


def _form(frame: Any) -> Any:
    """Two rows of the frame's types. Objects and unknown categories, which Dask guesses, are looked at."""
    from dask.dataframe.utils import has_known_categories

    form = frame._meta_nonempty.copy()
    guessed = [
        label
        for label, column in form.items()
        if column.dtype == object
        or (column.dtype == "category" and not has_known_categories(frame._meta[label]))
    ]
    if guessed:
        for label, column in frame[guessed].partitions[0].compute().items():
            if len(present := column.dropna()):
                form[label] = present.iloc[[0, 0]].set_axis(form.index)
    return form


class DaskSource(memory.FrameSource):
    def __init__(self, frame: Any, filters: Any, salt: int) -> None:
        self._collection, names = frame, list(map(str, frame.columns))
        require_unique(names, repeated(names), "the Dask DataFrame")  # Dask cannot tell them apart.
        super().__init__(PandasFrame(_form(frame)), filters, salt)

    def scan(self, columns: Sequence[str], *, by_partition: bool = False) -> Scan:
        selection, width = self._select(columns)
        labels = dict(zip(self.kinds, self._collection.columns))
        # With no columns at all, some readers lose count of the rows.
        chosen = [labels[name] for name in selection.needed] or list(labels.values())[:1]
        kinds = {name: self.kinds[name] for name in selection.needed}
        return DaskScan(self._collection[chosen], PartitionChunk(selection, kinds, width, 0, self._salt))
