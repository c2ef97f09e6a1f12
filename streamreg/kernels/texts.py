"""A hash table that numbers 64-bit keys, which are already well mixed.

`table` has a power of two of places, each 0 or one more than a key's number; `known` has the keys by number.
"""

import numpy as np

from streamreg.arrays import Ints
from streamreg.kernels.jit import helper, kernel


@helper
def _place(table: Ints, known: Ints, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    at = key & mask
    while table[at] and known[np.uint32(table[at] - 1)] != key:
        at = (at + np.uint64(1)) & mask
    return at


@kernel("i4[1] u8[1] u8[1] i8[1]!")
def find(table: Ints, known: Ints, keys: Ints, out: Ints) -> None:
    """Each key's number, or -1."""
    # The first probes do not depend on each other, so their cache misses overlap.
    for i in range(len(keys)):
        out[i] = table[keys[i] & np.uint64(len(table) - 1)] - 1
    for i in range(len(keys)):
        if out[i] >= 0 and known[np.uint64(out[i])] != keys[i]:
            out[i] = table[_place(table, known, keys[i])] - 1


@kernel("i4[1]! u8[1] i8")
def insert(table: Ints, known: Ints, first: int) -> None:
    """Enter the keys from number `first` on, which are all new."""
    mask = np.uint64(len(table) - 1)
    for number in range(first, len(known)):
        at = known[number] & mask
        while table[at]:
            at = (at + np.uint64(1)) & mask
        table[at] = number + 1
