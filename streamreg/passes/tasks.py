"""The work of a pass on one chunk, wherever it runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from streamreg.data.base import Chunk, Reading, Receipt
from streamreg.data.space import Space
from streamreg.kernels import cores

Outcome = tuple[Any, Receipt]


class Cancelled(Exception):
    """Ends a task whose pass has failed or was interrupted."""


class Site:
    """Where tasks run. This one is the caller's own thread."""

    kernel_cores = 1  # What a task's kernels may use, at least.
    space: Space | None = None  # What its tasks pass on to each other.

    def admit(self, chunk: Chunk) -> AbstractContextManager[int]:
        """Wait for room to read the chunk, and give the number of cores that it may use."""
        return nullcontext(1)

    def advance(self, n_rows: int) -> None:
        """Called after each batch. Raises `Cancelled` when the result is no longer wanted."""


@dataclass(frozen=True)
class Job:
    """What the tasks of a pass share: one node of the graph."""

    function: Callable[[int, Iterator[Any]], Any]
    merge: Callable[[Any, Any], Any]
    checksums: bool
    site: Site


class _Counted:
    """Batches, counted as they go by. Unlike a generator, it holds on to none."""

    def __init__(self, batches: Iterator[Any], site: Site) -> None:
        self._batches, self._site, self._last = batches, site, 0
        self.n_rows, self.whole = 0, False

    def __iter__(self) -> "_Counted":
        return self

    def __next__(self) -> Any:
        self._site.advance(self._last)
        self._last = 0
        batch = next(self._batches, None)
        if batch is None:
            self.whole = True
            raise StopIteration
        self._last = getattr(batch, "n_rows", 0)
        self.n_rows += self._last
        return batch


def run_chunk(job: Job, number: int, chunk: Chunk, needed: Any = None) -> Outcome:
    with job.site.admit(chunk) as threads, cores.lending(max(threads, job.site.kernel_cores)):
        reading = Reading(threads, needed, {} if job.checksums else None, job.site.space or Space())
        batches = iter(chunk.read(reading))
        counted = _Counted(batches, job.site)
        try:
            result = job.function(number, counted)
        finally:
            getattr(batches, "close", lambda: None)()
    return result, Receipt(counted.n_rows, reading.checksums or {}, counted.whole)


def merge(job: Job, first: Outcome, second: Outcome) -> Outcome:
    return job.merge(first[0], second[0]), first[1] + second[1]
