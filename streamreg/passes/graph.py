"""The graph of a pass: tasks that read chunks, and a narrow tree that merges their results."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from dask.task_spec import Task, TaskRef

from streamreg.data.base import Chunk, Scan
from streamreg.passes.tasks import Job, Outcome, merge, run_chunk

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class Graph:
    tasks: dict[Any, Any]
    leaves: list[Any]
    root: Any
    token: str


class _Read(Task):
    """A scheduler gives such tasks to idle workers. A few others would all go to the one that has the job."""

    data_producer = True


def build_graph(scan: Scan, job: Job, span: int = 1) -> Graph:
    """A task reads `span` chunks, unless they come from other tasks. Any power of two gives the same sums."""
    token = uuid.uuid4().hex  # A cluster answers a key that it has seen with the old result.
    inputs, needs = scan.dependencies()
    tasks = dict(inputs)

    def add(kind: type[Task], name: str, function: Any, *arguments: Any) -> TaskRef:
        key = (f"{name}-{token}", len(tasks))
        tasks[key] = kind(key, function, *arguments)
        return TaskRef(key)

    shared, numbered = add(Task, "job", _identity, job), list(enumerate(scan.chunks))
    if needs:
        leaves = [add(Task, "read", run_chunk, shared, n, chunk, TaskRef(needs[n])) for n, chunk in numbered]
    else:
        leaves = [
            add(_Read, "read", _run_chunks, shared, *numbered[n : n + span]) for n, _ in numbered[::span]
        ]
    root = _pairwise(leaves, _identity, partial(add, Task, "merge", merge, shared))
    return Graph(tasks, [leaf.key for leaf in leaves], root.key, token)


def _run_chunks(job: Job, *chunks: tuple[int, Chunk]) -> Outcome:
    outcome: Outcome = _pairwise(chunks, lambda numbered: run_chunk(job, *numbered), partial(merge, job))
    return outcome


def _pairwise(items: Sequence[T], leaf: Callable[[T], S], join: Callable[[S, S], S]) -> S:
    """Neighbours are joined in pairs, then pairs of pairs, and so on."""
    if len(items) == 1:
        return leaf(items[0])
    half = 2 ** ((len(items) - 1).bit_length() - 1)
    return join(_pairwise(items[:half], leaf, join), _pairwise(items[half:], leaf, join))


def _identity(value: T) -> T:
    return value
