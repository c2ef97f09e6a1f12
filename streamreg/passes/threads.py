"""Running a graph on the threads of this process."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from streamreg import limits
from streamreg.data.base import Chunk
from streamreg.passes.tasks import Cancelled, Site

# From this many columns, the solvers between passes may use all of BLAS's threads.
BLAS_COLUMNS = 1500
POLL = 0.2  # Seconds between looks for an interrupt.


def usable_threads() -> int:
    import dask.config
    from dask.system import CPU_COUNT

    return max(1, int(dask.config.get("num_workers", None) or CPU_COUNT))


def read_budget(threads: int) -> int:
    return limits.READ_BYTES * max(2, threads) // 2


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which is found only once loaded.)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimit:
    """BLAS has one thread count for the whole process: the lowest that any running pass asks for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked: list[int] = []
        self._original: list[int] = []

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._asked:
                self._original = [library.get_num_threads() for library in _blas_libraries()]
            asked = self._asked
            asked.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                asked.remove(threads)
                self._apply()

    def _apply(self) -> None:
        for library, original in zip(_blas_libraries(), self._original):
            library.set_num_threads(min([original, *self._asked]))
            # From version 3.8, threadpoolctl ignores other threads until the one that set a limit lets go.
            getattr(library, "clear_controlling_thread", lambda: None)()

    def join(self) -> None:
        """Apply the limit in a new thread, for the builds of BLAS that have a count per thread."""
        with self._lock:
            self._apply()

    def after_fork(self) -> None:
        """The passes of other threads do not go on in a child."""
        self._lock = threading.Lock()
        if self._asked:
            self._asked = []
            self._apply()


limit_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=limit_blas.after_fork)


def quiet_blas(columns: int) -> AbstractContextManager[None]:
    """For a job on few columns: after each call, idle BLAS threads spin on the cores that tasks need."""
    return limit_blas(1) if columns < BLAS_COLUMNS else nullcontext()


class LocalSite(Site):
    def __init__(self, cores: int = 1, report: Callable[[int], None] | None = None) -> None:
        self._cores, self._report = cores, report
        self.cancelled = False

    def admit(self, chunk: Chunk) -> AbstractContextManager[int]:
        return nullcontext(self._cores)

    def advance(self, n_rows: int) -> None:
        if self.cancelled:
            raise Cancelled
        if self._report is not None:
            self._report(n_rows)


def compute(tasks: Mapping[Any, Any], keys: Any, workers: int, site: LocalSite) -> Any:
    """No task is still running when this returns or raises."""
    from dask.threaded import get

    pool = ThreadPoolExecutor(workers, thread_name_prefix="streamreg", initializer=limit_blas.join)
    with ThreadPoolExecutor(1, thread_name_prefix="streamreg") as scheduler:
        try:
            # Dask's global callbacks are left out: it swaps them without a lock.
            outcome = scheduler.submit(get, tasks, keys, pool=pool, callbacks=[], chunksize=1)
            # Dask waits without a timeout, which Ctrl-C does not end once Polars has set its signal handler.
            while not wait([outcome], POLL).done:
                pass
            return outcome.result()
        finally:
            site.cancelled = True
            pool.shutdown(cancel_futures=True)
