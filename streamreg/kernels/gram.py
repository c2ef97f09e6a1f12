"""Weighted cross-products of columns and of level codes. Empty `weights` or `values` mean all ones."""

from typing import Any

import numpy as np
from numba import carray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel
from streamreg.kernels.pointers import LANES, add_lanes, doubles

_LINES = 64  # Of cache, in each column of a tile.
_FOLD_ROWS = 384
_PANEL = 128  # Columns whose part of a tile stays in the cache while all the others pass by.


@helper
def _add_block(tile: Floats, i: int, j: int, m: int, gram: Floats) -> None:
    """Four by four products, whose sixteen running sums stay in registers.

    This is faster than BLAS `syrk`, which first packs its input, and by far so on few columns.
    """
    a0, a1, a2, a3 = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
    b0, b1, b2, b3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = tile.dtype.type(0)
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = tile.dtype.type(0)
    for k in range(m):
        u0, u1, u2, u3, v0, v1, v2, v3 = a0[k], a1[k], a2[k], a3[k], b0[k], b1[k], b2[k], b3[k]
        s00, s01, s02, s03 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2, s03 + u0 * v3
        s10, s11, s12, s13 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2, s13 + u1 * v3
        s20, s21, s22, s23 = s20 + u2 * v0, s21 + u2 * v1, s22 + u2 * v2, s23 + u2 * v3
        s30, s31, s32, s33 = s30 + u3 * v0, s31 + u3 * v1, s32 + u3 * v2, s33 + u3 * v3
    sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
    for k in range(16):
        gram[np.uint64(i + k // 4), np.uint64(j + k % 4)] += sums[k]


@helper
def _add_products(tile: Floats, m: int, gram: Floats) -> None:
    """gram += tile tile', up to the diagonal."""
    for panel in range(0, len(tile), _PANEL):
        for i in range(panel, len(tile), 4):
            for j in range(panel, min(i + 1, panel + _PANEL), 4):
                _add_block(tile, i, j, m, gram)


@kernel("i8[1] i8 f8[1] f8[1] f8[2]!")
def add_dense(addresses: Ints, n: int, anchor: Floats, weights: Floats, gram: Floats) -> None:
    """gram += z' W z, where z is a column of ones and then the columns less their anchors."""
    _add_dense(addresses, n, anchor, weights, gram, np.empty(0, np.float64))


@kernel("i8[1] i8 f8[1] f8[1] f8[2]!")
def add_dense_roughly(addresses: Ints, n: int, anchor: Floats, weights: Floats, gram: Floats) -> None:
    """The same in half the time and to seven digits, for Hessians that set the pace but not the answer."""
    _add_dense(addresses, n, anchor, weights, gram, np.empty(0, np.float32))


@helper
def _aligned(size: int, kind: Any) -> Any:
    space = np.empty(size + 64, kind.dtype)
    skip = (64 - np.int64(space.ctypes.data) % 64) % 64 // kind.itemsize
    return space[skip : skip + size]


@helper
def _add_mirrored(gram: Floats, lower: Floats) -> None:
    for first in range(0, len(gram), 32):  # In strips, since the mirror image is read down the columns.
        for i in range(len(gram)):
            for j in range(first, min(first + 32, len(gram))):
                gram[np.uint64(i), np.uint64(j)] += lower[np.uint64(max(i, j)), np.uint64(min(i, j))]


@helper
def _add_dense(addresses: Ints, n: int, anchor: Floats, weights: Floats, gram: Floats, kind: Any) -> None:
    p, line = len(addresses) + 1, 64 // kind.itemsize
    padded, rows = (p + 3) // 4 * 4, _LINES * line
    stride = rows + line  # The slack keeps the tile's rows in distinct cache sets.
    tile = _aligned(padded * stride, kind).reshape(padded, stride)
    tile[p:] = 0.0
    sums, root = np.zeros((padded, padded)), np.empty(rows)
    for start in range(0, n, rows):
        m = min(rows, n - start)
        whole, scale = (m + 63) // 64 * 64, weights[start:]  # Zeros spare the vector loops a remainder.
        for i in range(whole):
            root[i] = 0.0 if i >= m else np.sqrt(scale[i]) if len(weights) else 1.0
            tile[0, i] = root[i]
        for j in range(p - 1):
            column, target, origin = carray(doubles(addresses[j] + 8 * start), m), tile[j + 1], anchor[j]
            for i in range(m):
                target[i] = (column[i] - origin) * root[i]
            for i in range(m, whole):
                target[i] = 0.0
        _add_products(tile, whole, sums)
    _add_mirrored(gram, sums)


@kernel("i8[1] i4[1] f8[2] f8[1] f8[3]!")
def add_dense_by_fold(addresses: Ints, folds: Ints, anchors: Floats, weights: Floats, grams: Floats) -> None:
    """`add_dense` for each fold. Rows are dealt into a tile for each, until one is full."""
    count, p = len(anchors), len(addresses) + 1
    padded, stride = (p + 3) // 4 * 4, _FOLD_ROWS + LANES
    flat = _aligned(count * padded * stride, anchors)
    flat[:] = 0.0
    tiles, sums = flat.reshape(count, padded, stride), np.zeros((count, padded, padded))
    places, filled, start = np.empty(count * _FOLD_ROWS, np.uint32), np.zeros(count, np.int64), 0
    while start < len(folds):
        m = 0
        while start + m < len(folds) and filled[folds[start + m]] < _FOLD_ROWS:
            fold = folds[start + m]
            places[m] = fold * padded * stride + filled[fold]
            flat[places[m]] = np.sqrt(weights[start + m]) if len(weights) else 1.0
            filled[fold] += 1
            m += 1
        for j in range(p - 1):
            column, target = doubles(addresses[j] + 8 * start), flat[(j + 1) * stride :]
            for i in range(m):
                target[places[i]] = column[i]
        for fold in range(count):
            tile, whole = tiles[fold], (filled[fold] + 31) // 32 * 32
            root = tile[0]
            root[filled[fold] : whole] = 0.0  # This also blanks what earlier rows left in the tile.
            for j in range(p - 1):
                target, origin = tile[j + 1], anchors[fold, j]
                for i in range(whole):
                    target[i] = (target[i] - origin) * root[i]
            if whole:
                _add_products(tile, whole, sums[fold])
            filled[fold] = 0
        start += m
    for fold in range(count):
        _add_mirrored(grams[fold], sums[fold])


@kernel("i8[1] f8[1] f8[1] i4[2] f8[2] i8[1] i8")
def add_crossed(
    addresses: Ints, anchor: Floats, weights: Floats, codes: Ints, values: Floats, tables: Ints, width: int
) -> None:
    """For each slot, tables[slot][code] += w v (1, columns less their anchors, v), with v its value."""
    n, p = len(codes), len(addresses) + 1
    rows = np.zeros((128, width))
    for start in range(0, n, len(rows)):
        m = min(len(rows), n - start)
        for i in range(m):
            rows[i, 0] = rows[i, p] = 1.0
        for j in range(p - 1):
            column, origin = doubles(addresses[j] + 8 * start), anchor[j]
            for i in range(m):
                rows[i, j + 1] = column[i] - origin
        for slot in range(len(tables)):
            for i in range(m):
                row = np.uint64(start + i)
                scale = weights[row] if len(weights) else 1.0
                if len(values):
                    rows[i, p] = values[row, slot]
                    scale *= values[row, slot]
                target = tables[slot] + 8 * width * codes[row, slot]
                source = np.int64(rows.ctypes.data) + 8 * width * i
                for lane in range(0, 8 * width, 8 * LANES):
                    add_lanes(target + lane, source + lane, scale)


@kernel("f8[1] i4[2] f8[2] i8[1] i8[1]")
def add_pairs(weights: Floats, codes: Ints, values: Floats, tables: Ints, sizes: Ints) -> None:
    """For each pair of slots s < t, in order, tables[pair][code s, code t] += w v_s v_t."""
    n, slots = codes.shape
    for start in range(0, n, 4096):
        pair = 0
        for s in range(slots):
            for t in range(s + 1, slots):
                table, size = doubles(tables[pair]), sizes[t]
                for row in range(np.uint64(start), np.uint64(min(start + 4096, n))):
                    scale = weights[row] if len(weights) else 1.0
                    if len(values):
                        scale *= values[row, s] * values[row, t]
                    table[codes[row, s] * size + codes[row, t]] += scale
                pair += 1


@kernel("f8[2]! f8[2] i8[1] i8[1] f8")
def add_placed(out: Floats, table: Floats, rows: Ints, columns: Ints, scale: float) -> None:
    """out[rows[i], columns[j]] += scale * table[i, j], passing over negative places."""
    for i in range(len(rows)):
        if rows[i] >= 0:
            target, source = out[rows[i]], table[i]
            for j in range(len(columns)):
                if columns[j] >= 0:
                    target[np.uint64(columns[j])] += scale * source[j]
