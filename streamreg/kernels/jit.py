"""All Numba policy: one signature per kernel, no GIL, cached where a cache can be written.

Numba's cache does not notice edits in other files, so a kernel calls only helpers from its own file, and
the instructions of `pointers` and `registers`.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums vectorise, but keeps tests for NaN and infinity, which `fastmath=True` would remove.
_FLAGS = {"reassoc", "contract", "nsz"}
_COMPILING = threading.Lock()


def kernel(signature: str) -> Callable[[F], F]:
    """Compile a function on its first call, for the argument types in `signature`.

    Types are Numba's, separated by spaces: `f8` is a scalar, `f8[2]` a C-contiguous matrix that is only
    read, and `f8[2]!` one that is written.
    """

    def decorate(function: F) -> F:
        compiled: list[Any] = []

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if not compiled:
                with _COMPILING:
                    compiled.append(compiled[0] if compiled else _compile(function, signature))
            return compiled[0](*arguments)

        return cast(F, call)

    return decorate


def helper(function: F) -> F:
    """Make a function callable from the kernels of its file."""
    from numba.extending import register_jitable

    return cast(F, register_jitable(fastmath=_FLAGS, error_model="numpy")(function))


def strict(function: F) -> F:
    """A helper whose arithmetic is done exactly as written."""
    from numba.extending import register_jitable

    return cast(F, register_jitable(fastmath=False, error_model="numpy")(function))


def _compile(function: Callable[..., Any], signature: str) -> Any:
    import numba

    def parse(word: str) -> Any:
        name, _, shape = word.partition("[")
        scalar = getattr(numba.types, name)
        return numba.types.Array(scalar, int(shape[0]), "C", readonly=word[-1] != "!") if shape else scalar

    dispatcher = numba.njit(nogil=True, fastmath=_FLAGS, error_model="numpy")(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder can be written: compile in every process.
        dispatcher = numba.njit(nogil=True, fastmath=_FLAGS, error_model="numpy")(function)
    dispatcher.compile(tuple(map(parse, signature.split())))
    dispatcher.disable_compile()
    return dispatcher
