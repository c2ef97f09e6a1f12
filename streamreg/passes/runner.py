"""The one place where passes run, on local threads or on a cluster."""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from streamreg import limits
from streamreg.data.base import Glimpse, Scan
from streamreg.data.space import Space
from streamreg.errors import OptionError
from streamreg.kernels.cores import lent
from streamreg.passes import progress as bars
from streamreg.passes import tasks, threads
from streamreg.passes.cluster import Cluster, WorkerSite
from streamreg.passes.tasks import Job, Outcome

S = TypeVar("S")
T = TypeVar("T")

QUIET_SECONDS = 0.3  # Unless it was asked for, a bar appears only in passes that last longer.
SMALL_CHUNK = 4 * limits.MB  # Not worth a second thread.


class _Size(NamedTuple):
    """Of a statistic."""

    least: int
    grows: bool


class Runner:
    """Runs the passes of one job. It works with any `Scan`, whose docstring says what one must supply."""

    def __init__(self, client: Any = None, progress: bool | None = None, checksums: bool = True) -> None:
        """A job that makes no model needs no `checksums` of the files that it reads."""
        self._checksums = checksums
        self.client = _active_client() if client is None else _checked(client)
        self.passes = 0
        self.cluster = None if self.client is None else Cluster(self.client)
        self._shown = bars.is_watched() if progress is None else bool(progress)
        self._delay = QUIET_SECONDS if progress is None else 0.0
        self._note = ""
        self._bar: bars.Bar | None = None

    @staticmethod
    def within_task() -> "Runner":
        """For work in memory, on the cores that were lent to the task."""
        runner = Runner(progress=False)
        runner.client, runner.cluster, runner.threads = None, None, lent()
        return runner

    @cached_property
    def threads(self) -> int:
        """Local threads: Dask's `num_workers`, or else the usable cores."""
        return threads.usable_threads()

    @property
    def statistic_budget(self) -> int:
        """The most bytes that one task's statistic may take."""
        return limits.STATISTIC_BYTES if self.cluster is None else self.cluster.statistic_budget()

    def note(self, text: str) -> None:
        """Show this after the progress bar, from now on."""
        self._note = text
        if self._bar is not None:
            self._bar.note(text)

    def run(
        self,
        scan: Scan,
        reduce: Callable[[Iterator[Any]], S],
        merge: Callable[[S, S], S],
        label: str = "",
        statistic_bytes: int = 0,
        grows: bool = False,
    ) -> S:
        """Reduce each chunk's batches, and merge the results pairwise in chunk order.

        Both functions must pickle and leave their inputs alone. A chunk may have no batch. `reduce` should
        drop each batch before it asks for the next, or both are in memory at once. A statistic that
        `grows` with the levels or folds found may go past `statistic_bytes`, up to the budget.
        """
        result: S = self._pass(
            scan, partial(_unnumbered, reduce), merge, label, _Size(statistic_bytes, grows)
        )
        return result

    def each(self, scan: Scan, function: Callable[[int, Iterator[Any]], T], label: str = "") -> list[T]:
        """`function(chunk number, batches)` for every chunk, in order. A cluster may run one twice."""
        results: list[T] = self._pass(scan, partial(_listed, function), operator.add, label, _Size(0, False))
        return results

    def map(self, items: Iterable[T], function: Callable[[T], S]) -> list[S]:
        """Apply a function to things in memory, on local threads. This is not a pass."""
        items = list(items)
        with threads.limit_blas(1):
            if len(items) < 2 or self.threads == 1:
                return [function(item) for item in items]
            from dask.task_spec import Task

            graph = {("map", n): Task(("map", n), partial(function, item)) for n, item in enumerate(items)}
            return list(threads.compute(graph, list(graph), self.threads, threads.LocalSite()))

    def _pass(self, scan: Scan, function: Any, merge: Any, label: str, size: _Size) -> Any:
        job = partial(Job, function, merge, self._checksums and scan.wants_checksums)
        self.passes += not isinstance(scan, Glimpse)
        if self.cluster is None or scan.local:
            result, receipt = self._locally(scan, job, label, size.least)
        else:
            result, receipt = self._remotely(self.cluster, scan, job, label, size)
        if receipt.whole:
            scan.finish(receipt)
        return result

    def _locally(
        self, scan: Scan, job: Callable[[tasks.Site], Job], label: str, statistic_bytes: int
    ) -> Outcome:
        workers, cores = self._share_cores(scan, statistic_bytes)
        total = scan.n_rows if scan.rows_read is None else scan.rows_read
        with self._progress(label, total, "rows") as report, threads.limit_blas(1):
            site = threads.LocalSite(cores, report)
            site.space = Space(reading := max(chunk.memory for chunk in scan.chunks))
            if reading > limits.READ_BYTES:  # What Arrow kept from the last pass, new threads may not reuse.
                pa.default_memory_pool().release_unused()
            if workers > 1 and len(scan.chunks) < 4 * workers:  # The last chunks would leave cores idle.
                site.kernel_cores = 2
            if len(scan.chunks) == 1 and not scan.dependencies()[1]:
                return tasks.run_chunk(job(site), 0, scan.chunks[0])
            from streamreg.passes.graph import build_graph

            graph = build_graph(scan, job(site))
            outcome: Outcome = threads.compute(graph.tasks, graph.root, workers, site)
            return outcome

    def _share_cores(self, scan: Scan, statistic_bytes: int) -> tuple[int, int]:
        """How many tasks fit in memory at once, and the cores that this leaves to each."""
        reading = max(chunk.memory for chunk in scan.chunks)
        if len(scan.chunks) == 1 and reading < SMALL_CHUNK:
            return 1, 1
        fitting = min(
            threads.read_budget(self.threads) // max(1, reading),
            limits.STATISTIC_BYTES * max(2, self.threads) // 2 // max(1, statistic_bytes),
        )
        workers = max(1, min(self.threads, len(scan.chunks), fitting))
        return workers, self.threads // workers

    def _remotely(
        self, cluster: Cluster, scan: Scan, job: Callable[[tasks.Site], Job], label: str, size: _Size
    ) -> Outcome:
        from streamreg.passes.graph import build_graph

        cluster.require_room(max(chunk.memory for chunk in scan.chunks), size.least)
        span = cluster.span(len(scan.chunks), None if size.grows else size.least)
        graph = build_graph(scan, job(WorkerSite(size.least)), span)
        with self._progress(label, len(graph.leaves), "tasks") as report:
            outcome: Outcome = cluster.compute(graph, report)
        return outcome

    @contextmanager
    def _progress(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None] | None]:
        if not self._shown:
            yield None
            return
        bar = self._bar = bars.Bar(label or f"pass {self.passes}", total, unit, self._note, self._delay)
        try:
            yield bar.advance
        finally:
            self._bar = None
            bar.close()


def _unnumbered(reduce: Callable[[Iterator[Any]], S], number: int, batches: Iterator[Any]) -> S:
    return reduce(batches)


def _listed(function: Callable[[int, Iterator[Any]], T], number: int, batches: Iterator[Any]) -> list[T]:
    return [function(number, batches)]


def _active_client() -> Any:
    """A job that is itself a task on a worker stays there: waiting for other tasks could deadlock."""
    distributed = sys.modules.get("distributed")
    if distributed is None or hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def _checked(client: Any) -> Any:
    if not isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
        raise OptionError(
            f"client must be a distributed.Client, not {type(client).__name__}. Use Client(address)."
        )
    return client
