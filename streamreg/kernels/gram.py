"""Weighted cross-products of columns and of level codes. Empty `weights` or `values` mean all ones."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numba import carray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel
from streamreg.kernels.pointers import LANES, add_lanes, doubles
from streamreg.kernels.registers import DOT_BLOCK, add_dots, prefetch

_TILE_BYTES = 2048  # In each column.
_FOLD_ROWS = 384
_STRIP = 32
_PANEL = 128  # Columns whose part of a tile stays in the cache while all the others pass by.


@helper
def _block_number(i: int, j: int) -> int:
    """Sums are kept in square blocks, row by row up to the diagonal."""
    row = i // DOT_BLOCK
    return row * (row + 1) // 2 + j // DOT_BLOCK


@helper
def _zero_sums(count: int, padded: int) -> Floats:
    return np.zeros((count, _block_number(padded, 0), DOT_BLOCK, DOT_BLOCK))


@helper
def _add_products(tile: Floats, m: int, sums: Floats, addresses: Ints, first: int, coming: int) -> None:
    """sums += tile tile', over m rows. Meanwhile the `coming` rows from `first` on are fetched."""
    start, stride, out = np.int64(tile.ctypes.data), tile.strides[0], np.int64(sums.ctypes.data)
    share, column, done = -(-len(addresses) * coming // (8 * len(sums))) * 8, 0, 0
    for panel in range(0, len(tile), _PANEL):
        for i in range(panel, len(tile), DOT_BLOCK):
            shape = min(len(addresses) + 1 - i, DOT_BLOCK), stride, m * tile.itemsize
            for j in range(panel, min(i + 1, panel + _PANEL), DOT_BLOCK):
                if column < len(addresses):
                    for row in range(done, min(done + share, coming), 8):
                        prefetch(addresses[column] + 8 * (first + row))
                    column, done = (column + 1, 0) if done + share >= coming else (column, done + share)
                block = out + sums.strides[0] * _block_number(i, j)
                add_dots(tile, start + i * stride, start + j * stride, shape, block)


def _tiles(count: int, columns: int, rows: int, kind: type) -> Any:
    """From Arrow's pool, which aligns and reuses memory. Under Dask, malloc gives fresh pages every time."""
    # A line of slack keeps the columns in distinct cache sets.
    shape = count, (columns + DOT_BLOCK) // DOT_BLOCK * DOT_BLOCK, rows + 64 // kind().itemsize
    return np.ndarray(shape, kind, pa.allocate_buffer(math.prod(shape) * kind().itemsize))


def add_dense(
    addresses: Ints, n: int, anchor: Floats, weights: Floats, grams: Floats, rough: bool = False
) -> None:
    """grams[k] += z' diag(weights[k]) z, where z is a column of ones and the columns less their anchors.

    `rough` sums take half the time and have seven digits, for Hessians that set the pace but not the answer.
    """
    add, kind = (_add_singles, np.float32) if rough else (_add_doubles, np.float64)
    (tile,) = _tiles(1, len(addresses), _TILE_BYTES // kind().itemsize, kind)
    add(addresses, n, anchor, weights, grams, tile)


def add_dense_by_fold(addresses: Ints, folds: Ints, anchors: Floats, weights: Floats, grams: Floats) -> None:
    """`add_dense` for each fold. Rows are dealt into a tile for each, until one is full."""
    tiles = _tiles(len(anchors), len(addresses), _FOLD_ROWS, np.float64)
    _add_by_fold(addresses, folds, anchors, weights, grams, tiles)


@kernel("i8[1] i8 f8[1] f8[2] f8[3]! f8[2]!")
def _add_doubles(addresses: Ints, n: int, anchor: Floats, weights: Floats, grams: Floats, tile: Any) -> None:
    _add_dense(addresses, n, anchor, weights, grams, tile)


@kernel("i8[1] i8 f8[1] f8[2] f8[3]! f4[2]!")
def _add_singles(addresses: Ints, n: int, anchor: Floats, weights: Floats, grams: Floats, tile: Any) -> None:
    _add_dense(addresses, n, anchor, weights, grams, tile)


@helper
def _add_mirrored(gram: Floats, sums: Floats) -> None:
    p = len(gram)
    for strip in range(0, p, _STRIP):  # The mirror image is written down the columns.
        for j in range(0, min(strip + _STRIP, p), DOT_BLOCK):
            for i in range(max(strip, j), min(strip + _STRIP, p), DOT_BLOCK):
                block = sums[_block_number(i, j)]
                for a in range(min(DOT_BLOCK, p - i)):
                    for b in range(min(DOT_BLOCK, i + a + 1 - j)):
                        row, column = np.uint64(i + a), np.uint64(j + b)
                        gram[row, column] += block[a, b]
                        if row != column:
                            gram[column, row] += block[a, b]


@helper
def _add_dense(addresses: Ints, n: int, anchor: Floats, weights: Floats, grams: Floats, tile: Any) -> None:
    p, line, rows = len(addresses) + 1, 64 // tile.itemsize, _TILE_BYTES // tile.itemsize
    tile[p:] = 0.0
    sums, root = _zero_sums(len(grams), len(tile)), np.empty(rows)
    for start in range(0, n, rows):
        m = min(rows, n - start)
        whole, root[m:] = -(-m // line) * line, 0.0
        for k in range(len(grams)):
            scale = weights[k, start:]
            for i in range(m):
                root[i] = np.sqrt(scale[i]) if len(scale) else 1.0
            for i in range(whole):
                tile[0, i] = root[i]
            for j in range(p - 1):
                column, target, origin = carray(doubles(addresses[j] + 8 * start), m), tile[j + 1], anchor[j]
                for i in range(m):
                    target[i] = (column[i] - origin) * root[i]
                for i in range(m, whole):
                    target[i] = 0.0
            coming = min(rows, n - start - m) if k == len(grams) - 1 else 0
            _add_products(tile, whole, sums[k], addresses, start + m, coming)
    for k in range(len(grams)):
        _add_mirrored(grams[k], sums[k])


@kernel("i8[1] i4[1] f8[2] f8[1] f8[3]! f8[3]!")
def _add_by_fold(
    addresses: Ints, folds: Ints, anchors: Floats, weights: Floats, grams: Floats, tiles: Floats
) -> None:
    (count, padded, stride), p = tiles.shape, len(addresses) + 1
    flat, sums = tiles.reshape(-1), _zero_sums(count, padded)
    flat[:] = 0.0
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
            tile, whole = tiles[fold], -(-filled[fold] // LANES) * LANES
            root = tile[0]
            root[filled[fold] : whole] = 0.0  # This also blanks what earlier rows left in the tile.
            for j in range(p - 1):
                target, origin = tile[j + 1], anchors[fold, j]
                for i in range(whole):
                    target[i] = (target[i] - origin) * root[i]
            if whole:
                _add_products(tile, whole, sums[fold], addresses, 0, 0)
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
