"""Scattered groups, partitioned by a hash of their keys into buckets that each fit in memory.

Each round cuts every bucketful of rows into at most `FAN_OUT` pieces, by the next digit of the hash, so they
stay large however much data there is. Pieces are Arrow IPC buffers. Here they go to a spool on disk; on a
cluster they are results of tasks, which Dask moves between workers, spills, and computes again if lost.
"""

import functools
import operator
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from streamreg import limits
from streamreg.arrays import Ints
from streamreg.data.base import Batch, Reading, Receipt, Scan
from streamreg.data.batches import deserialise, serialise
from streamreg.data.spool import Fetch, Spool
from streamreg.design.values import draws, number_keys
from streamreg.kernels.codes import sort_codes
from streamreg.passes import tasks
from streamreg.passes.cluster import Cluster, WorkerSite
from streamreg.passes.regroup.groups import GroupedScan, Grouping
from streamreg.passes.regroup.survey import Survey
from streamreg.passes.regroup.tables import joined, to_batch, to_table
from streamreg.passes.runner import Runner

T = TypeVar("T")

FAN_OUT = 64
_FEWEST_BUCKETS = 8  # Unless they would be tiny: later passes run one task for each.
_SEED = 0x5EED_6209  # Not a seed that folds or samples are likely to use.


def shuffled(
    scan: Scan, grouping: Grouping, found: Survey, runner: Runner, cleanup: ExitStack
) -> GroupedScan:
    size = found.n_rows * found.row_bytes
    rounds = _rounds(grouping, size)
    if runner.cluster is None or scan.local:
        grouped = _on_disk(scan, rounds, runner, size, cleanup)
    else:
        grouped = _on_workers(scan, rounds, runner.cluster, found.row_bytes, cleanup)
    grouped.grouping, grouped.rows_read = grouping, found.n_rows
    return grouped


@dataclass(frozen=True)
class _Round:
    grouping: Grouping
    number: int
    fan_out: int
    bucket_bytes: int
    last: bool

    def cuts(self, batches: Iterator[Batch]) -> Iterator[list[Any]]:
        """For each bucketful of rows, a buffer for each digit."""
        tables, digits, size = [], [], 0
        for batch in batches:
            tables.append(to_table(batch))
            digits.append(draws(self.grouping.keys(batch), _SEED + self.number) * self.fan_out)
            del batch
            if (size := size + tables[-1].nbytes) >= self.bucket_bytes:
                yield self._cut(tables, digits)
                size = 0
        if tables:
            yield self._cut(tables, digits)

    def _cut(self, tables: list[Any], digits: list[Any]) -> list[Any]:
        """Empties both lists, to free their memory early."""
        order, ends = _sorted(np.concatenate(digits).astype(np.int32), self.fan_out)
        table = joined(tables)
        tables.clear()
        digits.clear()
        return [serialise(table.take(rows)) for rows in np.split(order, ends[:-1])]

    def gather(self, families: Sequence[Sequence[Sequence[T]]]) -> list[list[Sequence[T]]]:
        """A family, the cuts of rows whose hashes agree so far, becomes one of buckets for each digit."""
        gathered = []
        for cuts in families:
            step = max(len(cuts), 1) if self.last else self.fan_out
            for digit in range(self.fan_out):
                pieces: Sequence[T] = [cut[digit] for cut in cuts]
                gathered.append([pieces[start : start + step] for start in range(0, len(pieces), step)])
        return gathered


def _rounds(grouping: Grouping, size: int) -> list[_Round]:
    buckets = max(-(-size // limits.BUCKET_BYTES), min(_FEWEST_BUCKETS, size // (4 * limits.MB)), 1)
    count = next(n for n in range(1, 64) if FAN_OUT**n >= buckets)
    fan_out = next(n for n in range(1, FAN_OUT + 1) if n**count >= buckets)
    return [_Round(grouping, n, fan_out, limits.BUCKET_BYTES, n == count - 1) for n in range(count)]


def _sorted(codes: Ints, count: int) -> tuple[Ints, Ints]:
    order, ends = np.empty(len(codes), np.int64), np.zeros(count, np.int64)
    sort_codes(codes, ends, order, np.empty_like(order))
    return order, ends


@dataclass(frozen=True)
class _Bucket:
    """Pieces in a spool or, without those, the buffers that its task is given."""

    after: _Round
    pieces: Sequence[Fetch] | None = None

    @property
    def memory(self) -> int:
        return 3 * self.after.bucket_bytes

    def read(self, reading: Reading | None = None) -> Iterator[Batch]:
        if self.pieces is not None:
            buffers: Any = (fetch() for fetch in self.pieces)
        elif reading is None:
            raise TypeError("A bucket on a cluster is read only within a pass.")
        else:
            buffers = (buffer for piece in reading.needed for buffer in piece)
        tables, grouping = [t for t in map(deserialise, buffers) if t.num_rows], self.after.grouping
        if not tables:
            return
        table = joined(tables)
        del tables
        if self.after.last:
            numbered = number_keys(grouping.keys(to_batch(table, {})), table.num_rows)
            assert numbered is not None
            table = table.take(_sorted(numbered[1], len(numbered[0]))[0])
            del numbered
        yield to_batch(table, grouping.origins)


def _on_disk(
    scan: Scan, rounds: Sequence[_Round], runner: Runner, size: int, cleanup: ExitStack
) -> GroupedScan:
    source, counts, spools = scan, [len(scan.chunks)], list[Spool]()
    for one in rounds:
        spools.append(Spool("the regrouped rows", f"sort the data by {one.grouping.column!r}", size))
        cleanup.callback(spools[-1].close)
        written = iter(runner.each(source, functools.partial(_write, one, spools[-1]), "regrouping"))
        for spool in spools[:-1]:
            spool.close()
        families = one.gather([[cut for _ in range(count) for cut in next(written)] for count in counts])
        buckets = [_Bucket(one, pieces) for family in families for pieces in family]
        source = grouped = GroupedScan(scan, buckets or [_Bucket(one, ())])
        counts, source.local = [len(family) for family in families], True
    return grouped


def _write(one: _Round, spool: Spool, number: int, batches: Iterator[Batch]) -> list[list[Fetch]]:
    return [[spool.add(cut.pop(0)) for _ in range(one.fan_out)] for cut in one.cuts(batches)]


def _on_workers(
    scan: Scan, rounds: Sequence[_Round], cluster: Cluster, row_bytes: int, cleanup: ExitStack
) -> GroupedScan:
    from dask.task_spec import List, Task, TaskRef

    from streamreg.passes.graph import Graph

    token, size = uuid.uuid4().hex, rounds[0].bucket_bytes
    inputs, needs = scan.dependencies()
    graph, site = dict(inputs), WorkerSite(3 * size)

    def add(name: str, function: Any, *arguments: Any) -> Any:
        key = (f"{name}-{token}", len(graph))
        graph[key] = Task(key, function, *arguments)
        return TaskRef(key)

    parts = [
        (part, TaskRef(needs[number]) if needs else None)
        for number, chunk in enumerate(scan.chunks)
        for part in getattr(chunk, "parts", lambda _: [chunk])(size // row_bytes)  # noqa: B023
    ]
    cluster.require_room(max(part.memory for part, _ in parts), 3 * size)
    families, receipts = [parts], list[Any]()
    for one in rounds:
        job = tasks.Job(functools.partial(_by_digit, one), operator.add, scan.wants_checksums, site)
        shared = add("job", functools.partial, tasks.run_chunk, job, 0)
        cuts = [[add("cut", operator.call, shared, *part) for part in family] for family in families]
        receipts = receipts or [add("receipt", operator.itemgetter(1), cut) for cut in cuts[0]]
        pieces = [[[add("piece", _piece, c, digit) for digit in range(one.fan_out)] for c in f] for f in cuts]
        families = [[(_Bucket(one), add("bucket", list, List(*p))) for p in f] for f in one.gather(pieces)]
    buckets, references = zip(*(bucket for family in families for bucket in family))
    keys = [reference.key for reference in references]
    root = add("done", _total, List(*receipts), List(*(add("filled", len, one) for one in references)))
    scan.finish(cluster.compute(Graph(graph, [], root.key, token), None, keys, cleanup))
    return GroupedScan(scan, buckets, keys, {})


def _by_digit(one: _Round, number: int, batches: Iterator[Batch]) -> list[list[Any]]:
    """As bytes, whose size Dask can see, and whose memory goes back to the system when it spills them."""
    cuts = [[cut.pop(0).to_pybytes() for _ in range(one.fan_out)] for cut in one.cuts(batches)]
    return [[cut[digit] for cut in cuts] for digit in range(one.fan_out)]


def _piece(outcome: tasks.Outcome, digit: int) -> Any:
    return outcome[0][digit]


def _total(receipts: list[Receipt], filled: list[int]) -> Receipt:
    return sum(receipts, Receipt())
