"""Loops over float64 columns that are given by their addresses."""

import numpy as np
from numba import carray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import kernel, strict
from streamreg.kernels.pointers import doubles


@strict
def _less(value: float, anchor: float) -> float:
    """Fast arithmetic could otherwise move the anchor out of a sum, and lose the digits that it saves."""
    return value - anchor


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


@kernel("i8[1] f8[1] f8[1] f8[1]!")
def combine(addresses: Ints, anchor: Floats, coef: Floats, out: Floats) -> None:
    """out = coef[0] + the sum of coef[1 + j] (column j - anchor[j]), four columns to a sweep."""
    n, p = len(out), len(addresses)
    for i in range(n):
        out[i] = coef[0]
    for j in range(0, p, 4):
        k, m, q = min(j + 1, p - 1), min(j + 2, p - 1), min(j + 3, p - 1)
        x0 = doubles(addresses[j])
        x1 = doubles(addresses[k])
        x2 = doubles(addresses[m])
        x3 = doubles(addresses[q])
        a0, a1, a2, a3 = anchor[j], anchor[k], anchor[m], anchor[q]
        b0, b1, b2, b3 = coef[j + 1], coef[k + 1] * (k > j), coef[m + 1] * (m > k), coef[q + 1] * (q > m)
        for i in range(n):
            out[i] += (
                b0 * _less(x0[i], a0) + b1 * _less(x1[i], a1) + b2 * _less(x2[i], a2) + b3 * _less(x3[i], a3)
            )


@kernel("i8[1] f8[1] f8[1] b1 f8[1]!")
def project(addresses: Ints, anchor: Floats, weights: Floats, squared: bool, out: Floats) -> None:
    """The transpose of `combine`, added to `out`; or that for the squares of the centred columns."""
    n, total = len(weights), 0.0
    for i in range(n):
        total += weights[i]
    out[0] += total
    for j in range(len(addresses)):
        column, origin, total = doubles(addresses[j]), anchor[j], 0.0
        for i in range(n):
            value = _less(column[i], origin)
            total += (value * value if squared else value) * weights[i]
        out[j + 1] += total
