"""The innermost loops of matrix products, as vector instructions whose sums stay in registers.

Unlike BLAS they need no packed copy of their input, which on a few columns costs as much as the product.
Arguments are addresses and strides in bytes.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

DOT_BLOCK = 4
PANEL_ROWS = 6
PANEL_WIDTH = 32

_INDEX, _ADDRESS = ir.IntType(32), ir.IntType(64)


class _Vectors:
    """Emits instructions on the widest vectors that the processor has."""

    def __init__(self, context: Any, builder: Any, number: Any) -> None:
        features = context.codegen().magic_tuple()[2].split(",")
        self.bytes = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
        self.roomy = "+avx512f" in features or "+sse2" not in features  # 32 registers, not 16.
        self.builder, self.lanes = builder, self.bytes * 8 // number.bitwidth
        self.type = ir.VectorType(context.get_value_type(number), self.lanes)
        self._suffix = f"v{self.lanes}f{number.bitwidth}"

    def at(self, address: Any, stride: Any, count: Any) -> Any:
        stride, count = (_ADDRESS(n) if isinstance(n, int) else n for n in (stride, count))
        return self.builder.add(address, self.builder.mul(stride, count))

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def load(self, address: Any, mask: Any = None) -> Any:
        pointer = self.builder.inttoptr(address, self.type.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"llvm.masked.load.{self._suffix}.p0"
        return self.call(name, self.type, pointer, _INDEX(4), mask, self.type(None))

    def store(self, value: Any, address: Any, mask: Any = None) -> None:
        pointer = self.builder.inttoptr(address, value.type.as_pointer())
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.{self._suffix}.p0", ir.VoidType(), value, pointer, _INDEX(4), mask)

    def pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(list(lanes)))

    def repeated(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, self.lanes)(None)
        return self.pick(self.builder.insert_element(empty, value, _INDEX(0)), empty, [0] * self.lanes)

    def sums(self, starts: Sequence[Any], steps: Any, factors: Callable[[Any], Any]) -> list[Any]:
        """A loop, whose every step adds to each sum the product of one pair of `factors(step)`."""
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, steps) as loop:
            for total, pair in zip(sums, factors(loop.index), strict=True):
                name = f"llvm.fmuladd.{self._suffix}"
                builder.store(self.call(name, self.type, *pair, builder.load(total)), total)
        return [builder.load(total) for total in sums]

    def totals(self, vectors: list[Any]) -> list[Any]:
        """Vectors that hold, in order, the sum of the lanes of each of these."""
        even, odd = (range(first, 2 * self.lanes, 2) for first in (0, 1))
        for _ in range(self.lanes.bit_length() - 1):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.builder.fadd(self.pick(u, v, even), self.pick(u, v, odd)) for u, v in pairs]
        return vectors


def _add_dots(context: Any, tile: Any, left: Any, right: Any, shape: Any, out: Any) -> Any:
    """out[4 i + j] += the dot product of rows i from `left` and j from `right`, for i and j below 4.

    Rows have the type of `tile`, and `out` is float64. The `shape` is the number of rows from `left` that
    matter, the stride of rows, and their size: a multiple of 64. If `left` is `right`, j stops at i.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v, (_, left, right, shape, out) = _Vectors(context, builder, tile.dtype), arguments
        height, stride, size = cgutils.unpack_tuple(builder, shape)
        zero, doubles = v.type(None), ir.VectorType(ir.DoubleType(), v.lanes)
        every = list(itertools.product(range(DOT_BLOCK), range(DOT_BLOCK)))

        def dots(pairs: list[tuple[int, int]], right: Any) -> Iterator[tuple[tuple[int, int], Any]]:
            def factors(step: Any) -> Any:
                a, b = (
                    [v.load(v.at(v.at(first, stride, i), v.bytes, step)) for i in range(DOT_BLOCK)]
                    for first in (left, right)
                )
                return [(a[i], b[j]) for i, j in pairs]

            return zip(pairs, v.sums([zero] * len(pairs), builder.udiv(size, _ADDRESS(v.bytes)), factors))

        def add(pairs: list[tuple[int, int]], right: Any) -> None:
            parts = [pairs] if v.roomy or len(pairs) <= 12 else [pairs[:8], pairs[8:]]
            found = {pair: total for part in parts for pair, total in dots(part, right)}
            for number, total in enumerate(v.totals([found.get(pair, zero) for pair in every])):
                address = v.at(out, 8 * v.lanes, number)
                held = builder.load(builder.inttoptr(address, doubles.as_pointer()), align=8)
                total = total if v.type == doubles else builder.fpext(total, doubles)
                v.store(builder.fadd(held, total), address)

        with builder.if_else(builder.icmp_signed("==", left, right)) as (diagonal, otherwise):
            with diagonal:
                add([(i, j) for i, j in every if j <= i], left)
            with otherwise:
                for rows in range(1, DOT_BLOCK + 1):
                    with builder.if_then(builder.icmp_signed("==", height, _ADDRESS(rows))):
                        add(every[: rows * DOT_BLOCK], right)
        return context.get_dummy_value()

    return types.void(tile, types.int64, types.int64, types.UniTuple(types.int64, 3), types.int64), generate


def _add_panel(context: Any, out: Any, left: Any, right: Any, shape: Any, fresh: Any) -> Any:
    """out += left @ right or, if `fresh`, out = left @ right, in float64.

    `out` and `right` are (address, stride of rows); `left` has the stride of its columns too. The `shape` is
    (rows, inner, columns), with at most PANEL_ROWS rows and PANEL_WIDTH columns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(context, builder, types.float64)
        out, left, right, (height, inner, width) = (cgutils.unpack_tuple(builder, a) for a in arguments[:4])
        last = builder.sub(height, _ADDRESS(1))  # Missing rows repeat it, and store the same sums.
        rows = [v.call("llvm.umin.i64", _ADDRESS, last, _ADDRESS(i)) for i in range(PANEL_ROWS)]
        kept = v.repeated(builder.not_(arguments[4]))

        def strip(first: Any, count: int, columns: Any) -> None:
            lanes = ir.VectorType(_ADDRESS, v.lanes)(list(range((count - 1) * v.lanes, count * v.lanes)))
            masks = [*[None] * (count - 1), builder.icmp_signed("<", lanes, v.repeated(columns))]
            target, source = v.at(out[0], 8, first), v.at(right[0], 8, first)
            places = [
                (v.at(v.at(target, out[1], i), v.bytes, j), masks[j]) for i in rows for j in range(count)
            ]

            def factors(step: Any) -> Any:
                b = [v.load(v.at(v.at(source, right[1], step), v.bytes, j), masks[j]) for j in range(count)]
                for i in rows:
                    pointer = v.at(v.at(left[0], left[1], i), left[2], step)
                    a = v.repeated(builder.load(builder.inttoptr(pointer, v.type.element.as_pointer())))
                    yield from ((a, part) for part in b)

            starts = [v.load(at, kept if mask is None else builder.and_(kept, mask)) for at, mask in places]
            for total, place in zip(v.sums(starts, inner, factors), places):
                v.store(total, *place)

        most = 4 if v.roomy else 2
        with cgutils.for_range_slice(builder, _ADDRESS(0), width, _ADDRESS(most * v.lanes)) as (first, _):
            columns = v.call("llvm.umin.i64", _ADDRESS, builder.sub(width, first), _ADDRESS(most * v.lanes))
            needed = builder.udiv(builder.add(columns, _ADDRESS(v.lanes - 1)), _ADDRESS(v.lanes))
            for count in range(1, most + 1):
                with builder.if_then(builder.icmp_signed("==", needed, _ADDRESS(count))):
                    strip(first, count, columns)
        return context.get_dummy_value()

    pair, triple = (types.UniTuple(types.int64, count) for count in (2, 3))
    return types.void(pair, triple, pair, triple, types.boolean), generate


def _prefetch(context: Any, address: Any) -> Any:
    """Ask for a line to be brought to the second-level cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        v = _Vectors(context, builder, types.float64)
        v.call("llvm.prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(2), _INDEX(1))
        return context.get_dummy_value()

    return types.void(types.int64), generate


add_dots = intrinsic(_add_dots)
add_panel = intrinsic(_add_panel)
prefetch = intrinsic(_prefetch)
