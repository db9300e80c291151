"""What Numba cannot say well: listing set bits, transposing, prefetching, and atomic counters."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ratexp.compiled.simd import LANES, pointer, primitive, repeat, shuffle

CACHE_LINE = 64
SQUARE = 32  # the side of the blocks that `transpose` turns
LIST_SLACK = 8  # `append_set_bits` writes this many entries past the end of a list

_SET_BITS = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.uint16)


@primitive(lambda word, first, lists, row, length: types.intp)
def append_set_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """append_set_bits(word, first, lists, row, length) -> the new length.

    For each set bit b of the uint64, append first + b to `lists[row, :length]`, a byte at a time and
    without a branch.
    """
    word, first, _, _, length = values
    eight = ir.VectorType(ir.IntType(16), 8)
    table = context.insert_unique_const(
        builder.module, ".set_bits", cgutils.make_bytearray(_SET_BITS.tobytes())
    )
    table = builder.bitcast(table, eight.as_pointer())
    start = pointer(context, builder, signature.args[2:4], values[2:4])
    offset = repeat(builder, context.cast(builder, first, signature.args[1], types.uint16), 8)
    length = context.cast(builder, length, signature.args[4], types.intp)
    for shift in range(0, LANES, 8):
        byte = builder.and_(builder.lshr(word, word.type(shift)), word.type(255))
        entries = builder.add(builder.load(builder.gep(table, [byte]), align=1), offset)
        builder.store(entries, builder.bitcast(builder.gep(start, [length]), eight.as_pointer()), align=1)
        offset = builder.add(offset, eight([8] * 8))
        length = builder.add(length, builder.ctpop(byte))
    return length


@primitive(lambda *arguments: types.none)
def transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """transpose(source, tile, row, lane, target, tile, row, lane), for int16 tables of vectors.

    Copy the SQUARE x SQUARE block that starts at the first place, transposed, to the second.
    """

    def rows(place: slice) -> list[Any]:
        corner = pointer(context, builder, signature.args[place], values[place])
        row = ir.VectorType(ir.IntType(16), SQUARE).as_pointer()
        return [builder.bitcast(builder.gep(corner, [ir.IntType(32)(i * LANES)]), row) for i in range(SQUARE)]

    half = SQUARE // 2
    interleaved = [lane + side for lane in range(SQUARE) for side in (0, SQUARE)]
    block = [builder.load(row, align=1) for row in rows(slice(4))]
    for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the row into the column
        block = [
            shuffle(builder, block[i], block[i + half], lanes)
            for i in range(half)
            for lanes in (interleaved[:SQUARE], interleaved[SQUARE:])
        ]
    for value, row in zip(block, rows(slice(4, 8)), strict=True):
        builder.store(value, row, align=1)


def _prefetch(to_write: bool) -> Any:
    @primitive(lambda table, tile, row: types.none)
    def fetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(pointer(context, builder, signature.args, values), cgutils.voidptr_t)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [start.type, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        write_locality_data = [number(value) for value in ((1, 3, 1) if to_write else (0, 2, 1))]
        for line in range(0, signature.args[0].dtype.bitwidth * LANES // 8, CACHE_LINE):
            builder.call(hint, [builder.gep(start, [number(line)]), *write_locality_data])

    return fetch


prefetch = _prefetch(to_write=False)  # (table, tile, row): a hint, harmless beyond the table's end
prefetch_to_write = _prefetch(to_write=True)


def _atomic(operation: str) -> Any:
    @primitive(lambda counters, index, value: types.int64)
    def change(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = pointer(context, builder, signature.args[:2], values[:2])
        return builder.atomic_rmw(operation, counter, values[2], "acq_rel")

    return change


atomic_add = _atomic("add")  # (counters, index, value) -> the value before
atomic_max = _atomic("max")


@primitive(lambda counters, index: types.int64)
def atomic_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load_atomic(pointer(context, builder, signature.args, values), "acquire", 8)
