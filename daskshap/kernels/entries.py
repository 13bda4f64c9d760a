"""Vectors of eight *columns*, such as players, for tables that are looked up a whole entry at once.

The entries of several rows make one long vector, a *stack*, which stays in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.simd import Vector, intrinsic

WIDTH = 8
_STACK_BYTES = 2 * simd.VECTOR_BYTES  # eight registers, which is enough to hide an add's latency

load_entry, store_entry, blank_entry = simd.accessors(lambda dtype: Vector(dtype, WIDTH))


def zeros(count: int, dtype: DTypeLike) -> Array:
    """As (count, WIDTH), aligned to cache lines."""
    return simd.zeros(-(-count * WIDTH // simd.lanes(dtype)), dtype=dtype).reshape(-1, WIDTH)[
        :count
    ]


def blank_sums(lines: int, rows: int, dtype: DTypeLike) -> Array:
    """Zeros for `add_columns`, with a last line for spare columns.

    Lines are a little longer than need be: a power of two apart, they would share cache sets.
    """
    vectors = -(-rows // simd.lanes(dtype)) + 1
    return simd.zeros(lines + 1, vectors, dtype=dtype).reshape(lines + 1, -1)


def _stack(dtype: Any) -> Vector:
    return Vector(dtype, _STACK_BYTES * 8 // dtype.bitwidth)


load_stack = simd.accessors(_stack)[0]


@intrinsic
def narrowed(_: Any, entry: Any) -> Any:
    """In float32."""
    narrow = Vector(types.float32, entry.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(narrow))

    return narrow(entry), emit


@intrinsic
def widened_halves(_: Any, pair: Any) -> Any:
    """Two entries in float64, from one vector of both in float32."""
    wide = Vector(types.float64, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = np.arange(2 * WIDTH).reshape(2, WIDTH)
        halves = (builder.shuffle_vector(args[0], args[0], _mask(each)) for each in places)
        entries = [builder.fpext(half, context.get_value_type(wide)) for half in halves]
        return context.make_tuple(builder, signature.return_type, entries)

    return types.UniTuple(wide, 2)(pair), emit


@intrinsic
def stack_rows(_: Any, table: Any) -> Any:
    """How many rows' entries a stack holds."""
    rows = _stack(table.dtype).width // WIDTH
    return types.intp(table), lambda context, *_: context.get_constant(types.intp, rows)


@intrinsic
def look_up(_: Any, table: Any, keys: Any, first: Any) -> Any:
    """The stack of the rows whose keys start at `first`. A key is an entry's number × WIDTH."""
    stack = _stack(table.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry = context.get_value_type(Vector(table.dtype, WIDTH))
        numbers = context.make_array(table)(context, builder, args[0]).data
        start = builder.gep(context.make_array(keys)(context, builder, args[1]).data, [args[2]])
        found = []
        for row in range(stack.width // WIDTH):
            key = builder.load(builder.gep(start, [args[2].type(row)]))
            address = builder.gep(numbers, [builder.zext(key, args[2].type)])
            found.append(builder.load(builder.bitcast(address, entry.as_pointer()), align=1))
        while len(found) > 1:
            both = np.arange(2 * found[0].type.count)
            pairs = zip(found[::2], found[1::2], strict=True)
            found = [builder.shuffle_vector(low, high, _mask(both)) for low, high in pairs]
        return found[0]

    return stack(table, keys, types.intp), emit


@intrinsic
def add_columns(_: Any, stack: Any, sums: Any, starts: Any, row: Any) -> Any:
    """Add each column of the stack to consecutive cells of `sums`, from its start plus `row` on."""
    rows = stack.width // WIDTH

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, order = _transposed(builder, args[0], rows)
        cells = builder.gep(context.make_array(sums)(context, builder, args[1]).data, [args[3]])
        first = context.make_array(starts)(context, builder, args[2]).data
        for column in range(WIDTH):
            part = builder.shuffle_vector(vector, vector, _mask(order[column::WIDTH]))
            start = builder.load(builder.gep(first, [args[3].type(column)]))
            address = builder.bitcast(builder.gep(cells, [start]), part.type.as_pointer())
            builder.store(builder.fadd(builder.load(address, align=1), part), address, align=1)

    return types.void(stack, sums, starts, types.intp), emit


def _transposed(builder: Any, vector: Any, rows: int) -> tuple[Any, Array]:
    """With each column's cells side by side; and where each cell went.

    Each round swaps one bit of the row's number with one of the column's, which processors do
    in one instruction per register. LLVM would merge the rounds into far slower code.
    """
    places = order = np.arange(rows * WIDTH)
    for bit in (each for each in (1, 2, 4) if each < rows):
        differ = (places // bit ^ places // (bit * WIDTH)) & 1
        swapped = places ^ differ * (bit + bit * WIDTH)
        vector = _fenced(builder, builder.shuffle_vector(vector, vector, _mask(swapped)))
        order = swapped[order]
    return vector, order


def _fenced(builder: Any, vector: Any) -> Any:
    """The same vector, which LLVM can no longer see through."""
    bits = 64 if isinstance(vector.type.element, ir.DoubleType) else 32
    name = f"llvm.arithmetic.fence.v{vector.type.count}f{bits}"
    kind = ir.FunctionType(vector.type, [vector.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _mask(places: Array) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places.tolist())
