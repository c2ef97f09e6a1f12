"""Running a graph on a `distributed.Client`, and saying why when it cannot be done."""

import math
import operator
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from streamreg import limits
from streamreg.data.base import Chunk
from streamreg.errors import ClusterError, LimitError
from streamreg.passes import threads
from streamreg.passes.tasks import Cancelled, Site
from streamreg.version import __version__

if TYPE_CHECKING:
    from streamreg.passes.graph import Graph

IDLE_BYTES = 300 * limits.MB  # A worker with our imports and no data.
SPILL_SHARE = 0.6  # Of its memory limit, at which a worker starts to spill results to disk.
PAUSE_SHARE = 0.8  # Of its memory limit, at which Dask pauses a worker.
PATIENCE = 20.0  # Seconds without a worker that can work; Dask's config `streamreg.patience` overrides it.
CHECK_EVERY = 1.0
TICKS = 100  # Tasks that report to the progress bar.
SPANS = (1, 2, 4)
UNEVEN = 1.05

_INSTALL = f"Install streamreg {__version__} on the scheduler and on every worker."
_MORE_MEMORY = "Give the workers more memory or fewer threads, or write the data in smaller row groups."


def _room(memory_limit: int) -> int:
    return max(int(PAUSE_SHARE * memory_limit) - IDLE_BYTES, memory_limit // 10)


def _release_if_short(memory_limit: int | None) -> None:
    """Arrow keeps freed memory for later, which Dask would count against the worker until it paused it."""
    import psutil

    if memory_limit and psutil.Process().memory_info().rss > SPILL_SHARE * memory_limit:
        pa.default_memory_pool().release_unused()


class _Guard:
    """Lets the tasks of one worker start while their memory fits. One may always run."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._held = 0

    @contextmanager
    def hold(self, size: int, budget: int, check: Callable[[], None]) -> Iterator[None]:
        with self._changed:
            while self._held and self._held + size > budget:
                self._changed.wait(threads.POLL)
                check()
            self._held += size
        try:
            yield
        finally:
            with self._changed:
                self._held -= size
                self._changed.notify_all()


_guard = _Guard()


class WorkerSite(Site):
    def __init__(self, statistic_bytes: int) -> None:
        self._statistic_bytes, self._version = statistic_bytes, __version__

    @contextmanager
    def admit(self, chunk: Chunk) -> Iterator[int]:
        from distributed import get_worker

        worker = get_worker()
        if self._version != __version__:  # It joined after the workers were checked.
            raise ClusterError(
                f"Worker {worker.address} has streamreg {__version__}, and the client {self._version}. "
                "Install the same version everywhere."
            )
        cores, limit = worker.state.nthreads, worker.memory_manager.memory_limit
        budget = threads.read_budget(cores) + cores * self._statistic_bytes
        budget = min(budget, _room(limit)) if limit else budget
        size = max(1, chunk.memory + self._statistic_bytes)
        spare = cores // max(1, min(cores, budget // size))
        with _guard.hold(size, budget, lambda: self.advance(0)), threads.limit_blas(1):
            try:
                yield spare
            finally:
                _release_if_short(limit)

    def advance(self, n_rows: int) -> None:
        from distributed import get_worker

        worker = get_worker()
        task = worker.state.tasks.get(worker.get_current_task())
        if task is None or task.state == "cancelled":
            raise Cancelled


class _Named(dict[Any, Any]):
    """A graph's tasks. Without a token Dask would hash every chunk, which costs far more than sending it."""

    def __init__(self, graph: "Graph") -> None:
        from dask.tokenize import normalize_token

        super().__init__(graph.tasks)
        self.token = graph.token
        normalize_token.register(_Named, operator.attrgetter("token"))


def _tick(outcome: object) -> None:
    """Stands for a finished task, without keeping its result alive."""


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._checked = False
        self._known: Mapping[str, Any] = {}

    def _known_workers(self) -> Mapping[str, Any]:
        """Asked once for each pass."""
        self._known = self._known or self._workers()
        return self._known

    def _workers(self) -> Mapping[str, Any]:
        if self._client.status != "running":
            raise ClusterError(f"The Dask client is {self._client.status}. Connect a new one.")
        try:
            identity = self._client.sync(self._client.scheduler.identity, n_workers=-1)
        except OSError as error:
            raise ClusterError(
                f"The scheduler does not answer ({error}). Check that it is running."
            ) from None
        return dict(identity["workers"])

    def statistic_budget(self) -> int:
        """Each thread holds a statistic and its scratch; a merge holds two more."""
        limited = [worker for worker in self._known_workers().values() if worker["memory_limit"]]
        shares = [_room(worker["memory_limit"]) // (2 * worker["nthreads"] + 2) for worker in limited]
        return int(min([limits.STATISTIC_BYTES, *shares]))

    def require_room(self, reading: int, statistic: int) -> None:
        limit = min(
            (one["memory_limit"] for one in self._known_workers().values() if one["memory_limit"]), default=0
        )
        if limit and reading + statistic > max(limit - IDLE_BYTES, limit // 4):
            raise LimitError(
                f"A task needs {(reading + statistic) // limits.MB:,} MB, too much for a worker limited to "
                f"{limit // limits.MB:,} MB. Give it more, or use smaller row groups or fewer terms."
            )

    def span(self, n_chunks: int, statistic_bytes: int | None) -> int:
        """How many chunks a task reads. Tasks cost milliseconds each, but long ones share out unevenly.

        A task holds as many statistics, so they must be known to be small.
        """
        if statistic_bytes is None or statistic_bytes * max(SPANS) > self.statistic_budget():
            return 1
        count = max(1, sum(worker["nthreads"] for worker in self._known_workers().values()))
        longest = {span: span * math.ceil(n_chunks / span / count) for span in SPANS}
        return max(span for span in SPANS if longest[span] <= UNEVEN * longest[1])

    def _check_versions(self) -> None:
        def version() -> str | None:  # Nested, so that it travels by value to where streamreg is missing.
            import importlib

            try:
                return str(importlib.import_module("streamreg.version").__version__)
            except ImportError:
                return None

        answers = self._client.run(version, on_error="ignore")
        found = {f"Worker {address}": answer for address, answer in answers.items()}
        found["The scheduler"] = self._client.run_on_scheduler(version)
        for who, answer in found.items():
            if answer != __version__:
                has = f"has streamreg {answer}" if answer else "lacks streamreg"
                raise ClusterError(f"{who} {has}. {_INSTALL}")
        self._checked = True

    def compute(
        self,
        graph: "Graph",
        report: Callable[[int], None] | None,
        kept: Sequence[Any] = (),
        until: ExitStack | None = None,
    ) -> Any:
        """The value of the root. `report` is told of finished tasks.

        The values of the keys in `kept` stay on the workers, for other graphs to name, `until` that closes.
        """
        from distributed import KilledWorker

        futures, self._known = [], {}
        try:
            if not self._checked:
                self._check_versions()
            weights = _add_ticks(graph) if report else {}
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = self._client.get(_Named(graph), [graph.root, *weights, *kept], sync=False)
            while until is not None and len(futures) > 1 + len(weights):
                until.callback(futures.pop().release)
            return self._wait(futures[0], dict(zip(futures[1:], weights.values())), report)
        except KilledWorker as error:
            raise ClusterError(
                f"Workers died {error.allowed_failures + 1} times on one task, perhaps out of memory. "
                + _MORE_MEMORY
            ) from None
        except ModuleNotFoundError as error:
            raise ClusterError(f"A worker lacks the module {error.name!r}. {_INSTALL}") from None
        except CancelledError as error:
            raise ClusterError(
                f"The cluster cancelled the job ({error}). Check its scheduler's log."
            ) from None
        finally:
            for future in futures:  # The scheduler drops every task that nobody wants.
                future.release()

    def _wait(self, root: Any, ticks: dict[Any, int], report: Callable[[int], None] | None) -> Any:
        import dask.config
        from distributed import LocalCluster

        patience = float(dask.config.get("streamreg.patience", PATIENCE))
        done = threading.Event()
        root.add_done_callback(lambda _: done.set())
        healthy = checked = time.monotonic()
        while not done.wait(threads.POLL):
            if report is not None:
                report(sum(ticks.pop(tick) for tick in list(ticks) if tick.done()))
            if (now := time.monotonic()) - checked >= CHECK_EVERY:
                checked, trouble = now, self._trouble()
                if trouble is None:
                    healthy = now
                elif now - healthy > patience:
                    raise ClusterError(trouble)
        # Going through the scheduler is four times slower, but remote workers may be out of our reach.
        return self._client.gather(root, direct=isinstance(self._client.cluster, LocalCluster) or None)

    def _trouble(self) -> str | None:
        workers = self._workers()
        if not workers:
            return "The cluster has no workers. Start some, or wait for them with client.wait_for_workers(1)."
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        if paused and not any(
            one["metrics"].get("task_counts", {}).get("executing") for one in workers.values()
        ):
            return (
                f"Worker {paused[0]} is paused at its memory limit, and the job cannot go on. {_MORE_MEMORY}"
            )
        return None


def _add_ticks(graph: "Graph") -> dict[Any, int]:
    """Keys that finish with some of the tasks that read, and how many of those each stands for."""
    from dask.task_spec import Task, TaskRef

    step, weights = -(-len(graph.leaves) // TICKS), {}
    for number in range(0, len(graph.leaves), step):
        key = (f"tick-{graph.token}", number)
        graph.tasks[key] = Task(key, _tick, TaskRef(graph.leaves[number]))
        weights[key] = min(step, len(graph.leaves) - number)
    return weights
