"""How the groups lie in the data, from one read of their keys."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from streamreg import limits
from streamreg.arrays import Ints
from streamreg.data.base import POSITION_BITS, Batch, Scan
from streamreg.design.values import is_text
from streamreg.passes.regroup.groups import Grouping, run_starts
from streamreg.passes.regroup.tables import Origins, to_table
from streamreg.passes.runner import Runner

SAMPLE_EVERY = 4099  # Rows. A prime, so that it seldom keeps step with a pattern in the data.


@dataclass
class Runs:
    """The runs of equal keys in some consecutive rows."""

    n_rows: int = 0
    first: int = 0  # Keys.
    last: int = 0
    head: int = 0  # Rows in the first run.
    lowest: Any = None  # The first and last value, while values only rise. Then no run can come back.
    highest: Any = None
    keys: list[Ints] | None = field(default_factory=list)  # Of each run, while there is room for them.
    count: int = 0

    def continues(self, other: "Runs") -> bool:
        """Whether these rows begin in the group with which the other's end."""
        return bool(self.n_rows and other.n_rows and self.first == other.last)

    def extend(self, other: "Runs", most: float) -> None:
        if not self.n_rows:
            self.first, self.lowest, self.highest = other.first, other.lowest, other.lowest
        if not other.n_rows:
            return
        joins = other.continues(self)
        if not self.n_rows or (joins and self.head == self.n_rows):
            self.head += other.head
        alike = self.highest is not None and type(self.highest) is type(other.lowest)
        rises = alike and self.highest <= other.lowest
        self.lowest, self.highest = (self.lowest, other.highest) if rises else (None, None)
        self.n_rows, self.last = self.n_rows + other.n_rows, other.last
        self.count += other.count - joins
        if self.keys is None or other.keys is None or self.count > most:
            self.keys = None
        else:
            self.keys += [other.keys[0][joins:], *other.keys[1:]]

    def all_differ(self) -> bool:
        """Whether it is known that no two runs have the same key."""
        if self.highest is not None or not self.n_rows:
            return True
        if self.keys is None:
            return False
        keys = np.concatenate(self.keys)
        keys.sort()
        return not (keys[1:] == keys[:-1]).any()


@dataclass(frozen=True)
class Survey:
    chunks: Sequence[Runs]
    row_bytes: int
    sample: Ints  # Of the rows' keys.
    origins: Origins

    @property
    def n_rows(self) -> int:
        return sum(runs.n_rows for runs in self.chunks)

    def keys_over(self, size: int) -> Ints:
        """The groups whose rows seem to take more bytes than this."""
        keys, counts = np.unique(self.sample, return_counts=True)
        return keys[(counts - 1) * SAMPLE_EVERY * self.row_bytes > size]


def survey(scan: Scan, column: str, runner: Runner) -> Survey:
    most = 2 * limits.BUCKET_BYTES // 8 // len(scan.chunks)
    found = runner.each(scan.only(column), partial(_survey_chunk, Grouping(column), most), "finding groups")
    runs, samples, origins = zip(*found)
    batch = scan.peek()
    return Survey(
        runs,
        8 if batch is None else -(-to_table(batch).nbytes // batch.n_rows),
        np.concatenate([np.empty(0, np.uint64), *itertools.chain(*samples)]),
        {file: origin for some in origins for file, origin in some.items()},
    )


def _survey_chunk(
    grouping: Grouping, most: int, number: int, batches: Iterator[Batch]
) -> tuple[Runs, list[Ints], Origins]:
    runs, sample, origins = Runs(), [], dict[int, str]()
    for batch in batches:
        keys, files = grouping.keys(batch), batch.row_ids() >> np.uint64(POSITION_BITS)
        sample.append(keys[-runs.n_rows % SAMPLE_EVERY :: SAMPLE_EVERY].copy())
        origins |= {int(files[row]): batch.origin(row) for row in run_starts(files).tolist()}
        runs.extend(_runs(keys, batch.columns[grouping.column]), most)
        del batch
    return runs, sample, origins


def _runs(keys: Ints, column: Any) -> Runs:
    starts = run_starts(keys)
    head = int(starts[1]) if len(starts) > 1 else len(keys)
    ends = _text_ends(column.take(starts)) if is_text(column) else _number_ends(keys[starts].view(np.int64))
    return Runs(len(keys), int(keys[0]), int(keys[-1]), head, *ends, [keys[starts]], len(starts))


def _number_ends(values: Ints) -> tuple[Any, Any]:
    return (int(values[0]), int(values[-1])) if (values[1:] > values[:-1]).all() else (None, None)


def _text_ends(values: Any) -> tuple[Any, Any]:
    values = values.cast("string")
    rises = not values.null_count and not pc.less(values[:-1], values[1:]).false_count
    return (values[0].as_py(), values[-1].as_py()) if rises else (None, None)
