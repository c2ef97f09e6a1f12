"""A few rows of the model matrix, ready to multiply."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.design.block import Block, Columns
from streamreg.design.layout import Layout
from streamreg.kernels import codes as kernels
from streamreg.kernels.columns import combine, project
from streamreg.kernels.products import multiply


class Frame:
    """How a layout's coefficients meet a block that has its codes.

    Products are taken over *rows*: the constant, each number, then each code of each slot.
    """

    def __init__(self, layout: Layout, mixing: Floats | None = None) -> None:
        """A tile's constant and numbers are multiplied by `mixing`, if given."""
        places, self.mixing = layout.places(), mixing
        self.centre, self.size = layout.centre, layout.size
        self.anchor = layout.centre if mixing is None else np.zeros_like(layout.centre)
        self.columns = np.concatenate(places)  # The model's column for each row, or -1.
        self.starts = np.cumsum([len(part) for part in places], dtype=np.int64)[:-1]
        self.sizes = layout.sizes

    def resized(self, sizes: Sequence[int]) -> "Frame":
        """For blocks with so many codes in each slot. Its rows are no model's columns."""
        frame, bounds = copy.copy(self), np.cumsum([len(self.centre) + 1, *sizes])
        frame.starts, frame.sizes, frame.columns = bounds[:-1], list(sizes), np.broadcast_to(-1, bounds[-1])
        return frame

    @cached_property
    def rows(self) -> Ints:
        """The row of each of the model's columns."""
        rows = np.empty(self.size, np.int64)
        rows[self.columns[self.columns >= 0]] = np.flatnonzero(self.columns >= 0)
        return rows

    def spread(self, coef: Floats) -> Floats:
        """From (models, predictors, terms) to (rows, predictors, models)."""
        out = np.zeros((len(self.columns), coef.shape[1], coef.shape[0]))
        out[self.rows] = coef.T
        return out

    def collect(self, sums: Floats) -> Floats:
        """From (rows, predictors, models) to (models, predictors, terms)."""
        return np.ascontiguousarray(sums[self.rows].T)

    def tile_rows(self, models: int = 1) -> int:
        """As many rows as keep a tile and its predictions in cache."""
        return max(4 * limits.MB // (8 * (len(self.centre) + 2 * models + 6)), 256, 2 * len(self.centre))


class Tile:
    """One model works straight from the block's columns. Several share a centred copy."""

    def __init__(self, block: Block, frame: Frame, x: Floats | None = None) -> None:
        self.block, self.frame, self._x = block, frame, x
        self._in_place = x is None and frame.mixing is None

    @property
    def x(self) -> Floats:
        """The constant and the centred numbers, a row for each."""
        if self._x is None:
            x = self.block.numbers.centred(self.frame.centre)
            self._x = x if self.frame.mixing is None else self.frame.mixing @ x
        return self._x

    @property
    def numbers(self) -> Columns:
        """Less the frame's `anchor`, these are `x` without its constant."""
        return self.block.numbers if self.frame.mixing is None else Columns.of_matrix(self.x[1:])

    def pieces(self, size: int, whole_groups: bool = False) -> Iterator["Tile"]:
        start = 0
        for piece in self.block.pieces(size, whole_groups):
            x = None if self._in_place else self.x[:, start : start + piece.n]
            yield self if piece is self.block else Tile(piece, self.frame, x)
            start += piece.n

    def linear(self, spread: Floats, offset: bool = True) -> Floats:
        """The linear predictors, as (rows, predictors, models)."""
        block, frame, coef = self.block, self.frame, spread.reshape(len(spread), -1)
        if self._in_place and coef.shape[1] == 1:
            eta = np.empty((block.n, 1))
            combine(block.numbers.addresses, frame.centre, np.ascontiguousarray(coef).ravel(), eta.ravel())
        else:
            eta = multiply(
                self.x.T, np.ascontiguousarray(coef[: len(self.x)]), np.empty((block.n, coef.shape[1]))
            )
        if len(frame.starts):
            kernels.add_level_effects(block.codes, block.slot_values, frame.starts, coef, eta)
        if offset and block.offset is not None:
            eta += block.offset[:, None]
        return eta.reshape(block.n, *spread.shape[1:])

    def add_transposed(self, slope: Floats, sums: Floats, squared: bool = False) -> None:
        """sums += X' slope, with the shapes of `linear`; or the same for the squares of X."""
        block, frame = self.block, self.frame
        flat, total = np.ascontiguousarray(slope).reshape(len(slope), -1), sums.reshape(len(sums), -1)
        if self._in_place and flat.shape[1] == 1:
            project(block.numbers.addresses, frame.centre, flat.ravel(), squared, total[:, 0])
        else:
            multiply(np.square(self.x) if squared else self.x, flat, total[: len(self.x)], add=True)
        if len(frame.starts):
            values = np.square(block.slot_values) if squared else block.slot_values
            kernels.add_level_slopes(block.codes, values, frame.starts, flat, total)

    def add_powers(self, sums: Floats) -> None:
        """To (2, the frame's rows), add the weighted sums of each and of its square."""
        weights = np.ones(self.block.n) if self.block.weights is None else self.block.weights
        self.add_transposed(weights, sums[0])
        self.add_transposed(weights, sums[1], squared=True)

    def powers(self) -> Floats:
        """The same for the model's columns alone."""
        sums = np.zeros((2, len(self.frame.columns)))
        self.add_powers(sums)
        return sums[:, self.frame.rows]

    def expanded(self) -> Floats:
        """(rows, terms) with dummy columns, for the few jobs that cannot do without."""
        block, columns = self.block, self.frame.columns
        matrix, every = np.zeros((block.n, self.frame.size)), np.arange(block.n)
        dense = columns[: len(self.x)]
        matrix[:, dense[dense >= 0]] = self.x[dense >= 0].T
        for slot, start in enumerate(self.frame.starts):
            rows = every[block.codes[:, slot] > 0]
            value = 1.0 if block.values is None else block.values[rows, slot]
            matrix[rows, columns[start + block.codes[rows, slot]]] = value
        return matrix
