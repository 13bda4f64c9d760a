"""Explicit vectors for Numba, with one row in each lane.

Numba's own vectoriser cannot hold a sum in registers across an outer loop, or select by the bits
of an integer. These few operations emit plain LLVM vector code, which LLVM lowers to AVX-512, AVX2
or NEON. Vectors do arithmetic with each other and with scalars. Indices count whole
vectors from the start of a contiguous array, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function, voidptr_t
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

from daskshap.arrays import Array

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument

WORD = 64  # rows whose yes-or-no answers fill one integer


AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
# Several registers to a vector: they share each broadcast and hide each other's latency.
VECTOR_BYTES = 256 if AVX512 else 128


def zeros(*shape: int, dtype: DTypeLike) -> Array:
    """An array of vectors, aligned so that no load straddles two cache lines."""
    size = math.prod(shape) * VECTOR_BYTES
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(*shape, lanes(dtype))


def lanes(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int = 0) -> None:
        self.dtype = dtype
        self.width = width or min(WORD, VECTOR_BYTES * 8 // dtype.bitwidth)
        super().__init__(f"Vector({dtype}, {self.width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _address(context: Any, builder: Any, array: Any, vector: Vector, args: Any) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    first = builder.bitcast(data, context.get_value_type(vector).as_pointer())
    return builder.gep(first, [args[1]])


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if given == wanted:
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    every_lane = ir.Constant(ir.VectorType(ir.IntType(32), wanted.width), None)
    return builder.shuffle_vector(first, blank, every_lane)


def _operands(context: Any, builder: Any, signature: Any, args: Any, wanted: Vector) -> list[Any]:
    last_two = zip(args[-2:], signature.args[-2:], strict=True)
    return [_as_vector(context, builder, value, given, wanted) for value, given in last_two]


def _common(a: Any, b: Any) -> Vector:
    return next((kind for kind in (a, b) if isinstance(kind, Vector)), None) or Vector(a)


def accessors(vector_of: Callable[[Any], Vector]) -> tuple[Any, Any, Any]:
    """`load`, `store` and `blank`, for one kind of vector of each element type."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        vector = vector_of(array.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, vector, args), align=1)

        return vector(array, types.intp), emit

    @intrinsic
    def store(_: Any, array: Any, index: Any, value: Any) -> Any:
        vector = vector_of(array.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            filled = _as_vector(context, builder, args[2], value, vector)
            builder.store(filled, _address(context, builder, array, vector, args), align=1)

        return types.void(array, types.intp, value), emit

    @intrinsic
    def blank(_: Any, array: Any) -> Any:
        """A vector of zeros, of the array's type."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return ir.Constant(context.get_value_type(signature.return_type), None)

        return vector_of(array.dtype)(array), emit

    return load, store, blank


load, store, blank = accessors(Vector)


@intrinsic
def select(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Lane i takes `yes` if bit i of the mask is set. Scalars fill every lane."""
    vector = _common(yes, no)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(args[0], ir.IntType(vector.width))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.width))
        return builder.select(flags, *_operands(context, builder, signature, args, vector))

    return vector(types.uint64, yes, no), emit


def _comparison(symbol: str) -> Any:
    @intrinsic
    def compare(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            flags = builder.fcmp_ordered(symbol, *_operands(context, builder, signature, args, a))
            return builder.zext(builder.bitcast(flags, ir.IntType(a.width)), ir.IntType(WORD))

        return types.uint64(a, b), emit

    return compare


# Each gives one bit per lane, clear where the lane is NaN.
at_most = _comparison("<=")
above = _comparison(">")


@intrinsic
def are_zero(_: Any, whole: Any) -> Any:
    """One bit per lane, of a vector of integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("==", args[0], ir.Constant(args[0].type, None))
        return builder.zext(builder.bitcast(flags, ir.IntType(whole.width)), ir.IntType(WORD))

    return types.uint64(whole), emit


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        vector = _common(a, b)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = _operands(context, builder, signature, args, vector)
            if isinstance(vector.dtype, types.Integer):
                return getattr(builder, instruction)(*operands)
            return getattr(builder, "f" + instruction)(*operands, flags=["contract"])

        return vector(a, b), emit

    def implement(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)
        return None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(implement)


_define_arithmetic("add", operator.add, operator.iadd)
_define_arithmetic("sub", operator.sub)
_define_arithmetic("mul", operator.mul)
_define_arithmetic("div", operator.truediv)
_define_arithmetic("and_", operator.and_)
_define_arithmetic("xor", operator.xor)


@intrinsic
def prefetch(_: Any, array: Any, cell: Any) -> Any:
    """Start to fetch a cell of a contiguous array into the L2 cache. It may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address, flag = builder.bitcast(builder.gep(data, [args[1]]), voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, flag, flag, flag])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(2), flag(1)])

    return types.void(array, types.intp), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit
