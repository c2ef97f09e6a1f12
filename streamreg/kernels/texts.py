"""A hash table that numbers 64-bit keys, which are already well mixed.

`table` has a power of two of places, each 0 or one more than a key's number; `known` has the keys by number.
"""

import numpy as np

from streamreg.arrays import Ints
from streamreg.kernels.jit import helper, kernel
from streamreg.kernels.registers import prefetch

_AHEAD = 16


@helper
def _place(table: Ints, known: Ints, keys: Ints, i: int) -> np.uint64:
    """Where key i is, or would go. The places of later keys are fetched meanwhile."""
    mask, last = np.uint64(len(table) - 1), len(keys) - 1
    prefetch(np.int64(table.ctypes.data) + 4 * np.int64(keys[np.uint64(min(i + 2 * _AHEAD, last))] & mask))
    prefetch(np.int64(known.ctypes.data) + 8 * (table[keys[np.uint64(min(i + _AHEAD, last))] & mask] - 1))
    key = keys[np.uint64(i)]
    at: np.uint64 = key & mask
    while table[at] and known[np.uint32(table[at] - 1)] != key:
        at = (at + np.uint64(1)) & mask
    return at


@kernel("i4[1] u8[1] u8[1] i4[1]!")
def find(table: Ints, known: Ints, keys: Ints, out: Ints) -> None:
    """Each key's number, or -1."""
    for i in range(len(keys)):
        out[i] = table[_place(table, known, keys, i)] - 1


@kernel("i4[1]! u8[1]! i8 u8[1] i4[1]! i4[1]!")
def number(table: Ints, known: Ints, count: int, keys: Ints, out: Ints, fresh: Ints) -> int:
    """Each key's number. New ones follow the `count` known and are listed in `fresh`. Returns how many."""
    added = 0
    for i in range(len(keys)):
        at = _place(table, known, keys, i)
        if not table[at]:
            known[np.uint64(count + added)], fresh[np.uint64(added)] = keys[i], i
            added += 1
            table[at] = count + added
        out[i] = table[at] - 1
    return added


@kernel("i4[1]! u8[1]")
def insert(table: Ints, known: Ints) -> None:
    """Enter distinct keys in an empty table."""
    mask = np.uint64(len(table) - 1)
    for i in range(len(known)):
        prefetch(np.int64(table.ctypes.data) + 4 * np.int64(known[min(i + _AHEAD, len(known) - 1)] & mask))
        at = known[i] & mask
        while table[at]:
            at = (at + np.uint64(1)) & mask
        table[at] = i + 1
