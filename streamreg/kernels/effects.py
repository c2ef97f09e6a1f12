"""One model's linear predictors, straight from the decoded columns."""

from numba import carray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import kernel
from streamreg.kernels.pointers import doubles


@kernel("i8[1] f8[1] f8[2] f8[2]!")
def dense_effects(addresses: Ints, centre: Floats, coef: Floats, eta: Floats) -> None:
    """eta[k, i] = coef[0, k] + sum over j of coef[1 + j, k] * (column j at i - centre[j])."""
    n = eta.shape[1]
    for start in range(0, n, 2048):
        size = min(2048, n - start)
        eta[:, start : start + size] = 0.0
        for j in range(len(addresses)):
            column, origin = carray(doubles(addresses[j] + 8 * start), size), centre[j]
            for k in range(len(eta)):
                slope, target = coef[1 + j, k], eta[k, start : start + size]
                if slope != 0.0:
                    for i in range(size):
                        target[i] += slope * (column[i] - origin)
        for k in range(len(eta)):
            constant, target = coef[0, k], eta[k, start : start + size]
            for i in range(size):
                target[i] += constant
