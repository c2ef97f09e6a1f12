"""Where tasks are too few or too large to keep every core busy, their kernels may use the idle ones."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

_cores = ContextVar("cores", default=1)


@contextmanager
def lending(cores: int) -> Iterator[None]:
    token = _cores.set(cores)
    try:
        yield
    finally:
        _cores.reset(token)


def lent() -> int:
    return _cores.get()


def shared(function: Callable[[T], S], items: Sequence[T]) -> Iterator[S]:
    """`map`, on the cores that were lent."""
    if _cores.get() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(_cores.get()) as pool:
        yield from pool.map(function, items)
