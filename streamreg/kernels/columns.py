"""Loops over float64 columns that are given by their addresses."""

import numpy as np
from numba import carray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import kernel
from streamreg.kernels.pointers import doubles


@kernel("i8[1] i8[1] f8[2]!")
def gather(addresses: Ints, rows: Ints, out: Floats) -> None:
    """out[j, i] = column j at rows[i]."""
    for j in range(len(addresses)):
        column, target = doubles(addresses[j]), out[j]
        for i in range(len(rows)):
            target[i] = column[np.uint64(rows[i])]


@kernel("i8[1] i8[1] f8[2]!")
def scatter(addresses: Ints, places: Ints, out: Floats) -> None:
    """out[j, places[i]] = column j at i. It reads in order, which memory serves much faster than `gather`."""
    for j in range(len(addresses)):
        column, target = doubles(addresses[j]), out[j]
        for i in range(len(places)):
            target[np.uint64(places[i])] = column[i]


@kernel("i8[1] i8 f8[1]! i8[1]!")
def measure(addresses: Ints, n: int, first: Floats, reach: Ints) -> None:
    """Each column's first value, and the bits of the largest distance from it: not finite if a value is not.

    Doubles without a sign order as their bits do, NaN last, and an integer maximum vectorises.
    """
    for j in range(len(addresses)):
        column = carray(doubles(addresses[j]), n)
        origin, top = column[0], np.int64(0)
        for i in range(n):
            top = max(top, np.float64(abs(column[i] - origin)).view(np.int64))
        first[j], reach[j] = origin, top


@kernel("i8[1] f8[1] f8[1] f8[2]!")
def centre_into(addresses: Ints, anchor: Floats, scale: Floats, out: Floats) -> None:
    """out[0] = scale and out[1 + j] = (column j - anchor[j]) * scale. An empty scale is all ones."""
    n = out.shape[1]
    for i in range(n):
        out[0, i] = scale[i] if len(scale) else 1.0
    for j in range(len(addresses)):
        column, target, origin, factor = carray(doubles(addresses[j]), n), out[j + 1], anchor[j], out[0]
        for i in range(n):
            target[i] = (column[i] - origin) * factor[i]
