"""Lookups in small float32 tables by AVX-512's shuffles, which serve 16 rows at once.

In float64 a shuffle reaches half the entries for half the rows, and plain loads are as quick.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from daskshap.kernels import simd

PAGE = 32  # entries that one shuffle picks from: two registers
_MOST_PAGES = 8  # each costs a shuffle, so past this plain loads win
_REGISTER = 16
_LANES = simd.lanes(np.float32)


def add_shuffled(table: Any, places: Any, into: Any) -> bool:
    """Add `table[places]` if shuffles can, and say so. Takes whole pages and whole vectors."""
    raise TypeError("only compiled code can call this")


@overload(add_shuffled)
def _add_shuffled(table, places, into):  # type: ignore[no-untyped-def]  # as in simd
    if not simd.AVX512 or table.dtype != types.float32:
        return lambda table, places, into: False

    def add(table, places, into):  # type: ignore[no-untyped-def]
        if len(table) > _MOST_PAGES * PAGE:
            return False
        for vector in range(len(into) // _LANES):
            found = simd.blank(into)
            for page in range(len(table) // PAGE):
                found = _from_page(table, page, places, vector, found)
            simd.store(into, vector, simd.load(into, vector) + found)
        return True

    return add


@simd.intrinsic
def _from_page(_: Any, table: Any, page: Any, places: Any, vector: Any, earlier: Any) -> Any:
    """Lanes whose place is on this page or past it take the page's entry. Others keep `earlier`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def load(array: int, element: Any, width: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            first = builder.bitcast(data, ir.VectorType(element, width).as_pointer())
            return builder.load(builder.gep(first, [args[array + 1]]), align=1)

        def pick(low: Any, high: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(low, high, _integers(len(lanes))(list(lanes)))

        def registers(whole: Any) -> list[Any]:
            starts = range(0, whole.type.count, _REGISTER)
            return [pick(whole, whole, range(at, at + _REGISTER)) for at in starts]

        wanted = builder.zext(load(2, ir.IntType(16), _LANES), _integers(_LANES))
        low, high = registers(load(0, ir.FloatType(), PAGE))
        kind = ir.FunctionType(low.type, [low.type, _integers(_REGISTER), low.type])
        name = "llvm.x86.avx512.vpermi2var.ps.512"
        shuffle = cgutils.get_or_insert_function(builder.module, kind, name)
        a, b, c, d = (builder.call(shuffle, [low, each, high]) for each in registers(wanted))
        halves = pick(a, b, range(_LANES // 2)), pick(c, d, range(_LANES // 2))

        start = builder.trunc(builder.mul(args[1], args[1].type(PAGE)), ir.IntType(32))
        start = builder.insert_element(wanted, start, start.type(0))
        reached = builder.icmp_signed(">=", wanted, pick(start, start, [0] * _LANES))
        return builder.select(reached, pick(*halves, range(_LANES)), args[4])

    return earlier(table, types.intp, places, types.intp, earlier), emit


def _integers(width: int) -> Any:
    return ir.VectorType(ir.IntType(32), width)
