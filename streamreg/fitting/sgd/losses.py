"""How the kernel of the steps gets a family's slopes."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.families.base import Family
from streamreg.families.binomial import Binomial
from streamreg.families.gaussian import Gaussian
from streamreg.families.multinomial import Multinomial
from streamreg.families.tweedie import PowerFamily
from streamreg.kernels.sgd import LINKS

Loss = tuple[int, float, int, Floats]  # The `link`, `power`, `function` and `board` of the kernel.

_COMPILED = {family.losses for family in (Gaussian, Binomial, Multinomial, PowerFamily)}
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


def with_loss(sweep: Callable[[Loss], float], family: Family, block: Block, predictors: int) -> float:
    """The common losses are compiled in, since a call to Python for each batch costs tens of microseconds."""
    if type(family).losses in _COMPILED and family.link in LINKS:
        return sweep((LINKS.index(family.link), getattr(family, "power", 0.0), 0, np.empty((0, 0))))
    board, failures = np.empty((block.n, predictors)), list[BaseException]()

    def slopes(start: int, stop: int) -> None:
        try:
            if not failures:
                _, slope = family.row_losses(board[start:stop, :, None], block[start:stop])
                board[start:stop] = slope[:, :, 0]
        except BaseException as error:  # It cannot pass through the kernel.
            failures.append(error)

    def run() -> float:
        function = _CALLBACK(slopes)  # Here it lives as long as the kernel runs, whoever stops waiting.
        return sweep((-1, 0.0, ctypes.cast(function, ctypes.c_void_p).value or 0, board))

    # On the main thread, Ctrl-C could strike `slopes` before its `try`, and be lost.
    with ThreadPoolExecutor(1) as pool:
        try:
            promise = pool.submit(copy_context().run, run).result()
        except BaseException as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return promise
