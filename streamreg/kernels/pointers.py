"""Lets a kernel reach any number of arrays through their addresses, with one signature and no copy."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8


def _doubles(context: Any, address: Any) -> Any:
    """`carray(doubles(address), n)` is the array of n float64 at that address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(types.int64), generate


def _add_lanes(context: Any, target: Any, source: Any, scale: Any) -> Any:
    """target[:LANES] += scale * source[:LANES]. The compiler leaves so short a loop scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        into, read = (builder.inttoptr(address, vector.as_pointer()) for address in arguments[:2])
        factor = ir.Constant(vector, None)
        for lane in range(LANES):
            factor = builder.insert_element(factor, arguments[2], ir.IntType(32)(lane))
        product = builder.fmul(factor, builder.load(read, align=8))
        builder.store(builder.fadd(builder.load(into, align=8), product), into, align=8)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.float64), generate


def _word(context: Any, address: Any) -> Any:
    """The eight bytes at an address, with the first as the most significant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)
        return builder.bswap(word) if sys.byteorder == "little" else word

    return types.uint64(types.int64), generate


def _call(context: Any, address: Any, first: Any, second: Any) -> Any:
    """Call the C function at an address, which takes two int64 and returns nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 2)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


call = intrinsic(_call)
word = intrinsic(_word)
doubles = intrinsic(_doubles)
add_lanes = intrinsic(_add_lanes)
