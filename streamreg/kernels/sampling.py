"""Counting draws by group, and turning the groups' sampling rates into the rows'.

A row is in the group of its kind and, for each slot with a `start` that is not negative, in that of its kind
and cell: (start + code) * kinds + kind.
"""

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import kernel

DEPTHS = 64
# A draw has depth d or more when it is below THRESHOLDS[d]: 1, 3/4, 1/2, 3/8, and so on.
_ONE = int(np.float64(1.0).view(np.int64)) >> 51
THRESHOLDS = ((_ONE - np.arange(DEPTHS)) << 51).view(np.float64)


@kernel("f8[1] i4[1] i8 i4[2] i8[1] i4[2]!")
def count_depths(draws: Floats, kinds: Ints, n_kinds: int, codes: Ints, starts: Ints, counts: Ints) -> None:
    for i in range(len(draws)):
        depth = np.uint64(np.minimum(_ONE - 1 - (np.float64(draws[i]).view(np.int64) >> 51), DEPTHS - 1))
        counts[np.uint32(kinds[i]), depth] += 1
        for slot in range(len(starts)):
            if starts[slot] >= 0:
                counts[np.uint64((starts[slot] + codes[i, slot]) * n_kinds + kinds[i]), depth] += 1


@kernel("f8[1] i4[1] i8 i4[2] i8[1] f8[1]!")
def largest_rate(rates: Floats, kinds: Ints, n_kinds: int, codes: Ints, starts: Ints, out: Floats) -> None:
    for i in range(len(out)):
        rate = rates[np.uint32(kinds[i])]
        for slot in range(len(starts)):
            if starts[slot] >= 0:
                rate = max(rate, rates[np.uint64((starts[slot] + codes[i, slot]) * n_kinds + kinds[i])])
        out[i] = rate
