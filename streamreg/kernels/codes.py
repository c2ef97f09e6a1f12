"""Loops over level codes and row keys."""

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel
from streamreg.kernels.pointers import word


@helper
def _mix(x: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def _salt(seed: int) -> np.uint64:
    return _mix(np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15))


@kernel("u8[1] i8 f8[1]!")
def uniform(keys: Ints, seed: int, out: Floats) -> None:
    """A number in [0, 1) that looks random, but follows from the key and the seed."""
    salt = _salt(seed)
    for i in range(len(keys)):
        out[i] = np.int64(_mix(keys[i] ^ salt) >> np.uint64(11)) * 2.0**-53


@kernel("u8[1] i8 i8 i8 u8[1]!")
def deal(ids: Ints, position_bits: int, seed: int, folds: int, out: Ints) -> None:
    """Each run of `folds` positions in a file gets its own permutation of the folds."""
    salt, mask, size = _salt(seed), np.uint64((1 << position_bits) - 1), np.uint64(folds)
    order, first = np.zeros(folds, np.uint64), np.uint64(0)
    for i in range(len(ids)):
        if i == 0 or ids[i] - first >= size:
            first = ids[i] - (ids[i] & mask) % size
            state = _mix(first ^ salt)
            for k in range(folds):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
                order[k] = order[other]
                order[other] = k
        out[i] = order[ids[i] - first]


@helper
def _bytes_before(data: Ints, stop: int, count: int) -> np.uint64:
    """Up to eight bytes as a number, with the first as the most significant."""
    if stop >= 8 and count > 0:
        mask = ~np.uint64(0) >> np.uint64(64 - 8 * count)
        return np.uint64(word(np.int64(data.ctypes.data) + stop - 8) & mask)
    value = np.uint64(0)
    for k in range(stop - count, stop):
        value = (value << np.uint64(8)) | np.uint64(data[k])
    return value


@kernel("u1[1] i4[1] u8[1]!")
def hash_text(data: Ints, offsets: Ints, out: Ints) -> None:
    """A 64-bit hash of each string. Model files hold some, so it must not change."""
    for i in range(len(out)):
        start, stop = offsets[i], offsets[i + 1]
        state = _salt(stop - start)
        for end in range(start + 8, stop + 1, 8):
            state = _mix(state ^ _bytes_before(data, end, 8))
        out[i] = _mix(state ^ _bytes_before(data, stop, min(stop - start, 8)))


@kernel("u1[1] i8[1] u8[1]!")
def text_heads(data: Ints, offsets: Ints, out: Ints) -> None:
    """Numbers that sort as do the eight bytes of each string after those that all of them share."""
    skip = len(data)
    for i in range(len(out)):
        most, skip = min(skip, offsets[i + 1] - offsets[i]), 0
        while skip < most and data[offsets[i] + skip] == data[offsets[0] + skip]:
            skip += 1
    for i in range(len(out)):
        count = min(offsets[i + 1] - offsets[i] - skip, 8)
        out[i] = _bytes_before(data, offsets[i] + skip + count, count) << np.uint64(8 * (8 - count) % 64)


@kernel("u8[1] u8[1]! i4[1]!")
def number_keys(keys: Ints, distinct: Ints, out: Ints) -> int:
    """Number the keys in order of appearance. Returns their count, or -1 if `distinct` is too short."""
    bits = 4
    while (1 << bits) < 4 * len(distinct):
        bits += 1
    table, count = np.zeros(1 << bits, np.int32), 0
    for i in range(len(keys)):
        at = (keys[i] * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)
        while table[at] and distinct[table[at] - 1] != keys[i]:
            at = (at + np.uint64(1)) & np.uint64(len(table) - 1)
        if not table[at]:
            if count == len(distinct):
                return -1
            distinct[count] = keys[i]
            count += 1
            table[at] = count
        out[i] = table[at] - 1
    return count


@kernel("i4[1] i8[1]! i8[1]! i8[1]!")
def sort_codes(codes: Ints, ends: Ints, order: Ints, places: Ints) -> None:
    """A stable counting sort: `order` and its inverse. `ends`, zeros at first, is where codes end."""
    for code in codes:
        ends[np.uint32(code)] += 1
    total = 0
    for k in range(len(ends)):
        ends[k], total = total, total + ends[k]
    for i in range(len(codes)):
        code = np.uint32(codes[i])
        order[np.uint64(ends[code])], places[i] = i, ends[code]
        ends[code] += 1


@kernel("i4[1] f8[1] f8[1]!")
def tally(codes: Ints, weights: Floats, out: Floats) -> None:
    """out[code] += weight, or 1 if there are no weights."""
    for i in range(len(codes)):
        out[np.uint32(codes[i])] += weights[i] if len(weights) else 1.0


@kernel("i4[1] i4[1] i4[2]! i8")
def renumber(codes: Ints, lookup: Ints, out: Ints, slot: int) -> None:
    """out[:, slot] = lookup[codes]."""
    for i in range(len(codes)):
        out[i, np.uint64(slot)] = lookup[np.uint32(codes[i])]


@kernel("i4[2] f8[2] i8[1] f8[2] f8[2]!")
def add_level_effects(codes: Ints, values: Floats, starts: Ints, coef: Floats, eta: Floats) -> None:
    """eta[row] += value * coef[starts[slot] + code], for every slot. Each model is a column."""
    if eta.shape[1] == 1 and not len(values):
        for slot in range(len(starts)):
            effects, linear = coef.reshape(coef.size)[starts[slot] :], eta.reshape(eta.size)
            for i in range(len(codes)):
                linear[i] += effects[np.uint32(codes[i, slot])]
        return
    for i in range(len(codes)):
        for slot in range(len(starts)):
            value, level = values[i, slot] if len(values) else 1.0, np.uint64(starts[slot] + codes[i, slot])
            for model in range(eta.shape[1]):
                eta[i, model] += value * coef[level, model]


@kernel("i4[2] f8[2] i8[1] f8[2] f8[2]!")
def add_level_slopes(codes: Ints, values: Floats, starts: Ints, slope: Floats, gradient: Floats) -> None:
    """The transpose of `add_level_effects`."""
    if slope.shape[1] == 1 and not len(values):
        for slot in range(len(starts)):
            sums, slopes = gradient.reshape(gradient.size)[starts[slot] :], slope.reshape(slope.size)
            for i in range(len(codes)):
                sums[np.uint32(codes[i, slot])] += slopes[i]
        return
    for i in range(len(codes)):
        for slot in range(len(starts)):
            value, level = values[i, slot] if len(values) else 1.0, np.uint64(starts[slot] + codes[i, slot])
            for model in range(slope.shape[1]):
                gradient[level, model] += value * slope[i, model]
