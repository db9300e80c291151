"""What Numba cannot say well: listing set bits, transposing, prefetching, and atomic counters.

Each is a `simd.primitive`, for compiled code only. Its docstring starts with the call as a kernel writes it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ratexp.compiled.simd import LANES, joined, pointer, primitive, repeat, shuffle

CACHE_LINE = 64  # bytes
SQUARE = 32  # the side of the blocks that `transpose` turns
LIST_SLACK = 8  # `append_set_bits` writes this many entries past the end of a list

_INT32 = ir.IntType(32)
_PIECE = 8  # int16s in 128 bits, within which every CPU interleaves quickly


def _set_bits_first(byte: int) -> list[int]:
    """The positions 0 to 7: first those of the byte's set bits, rising, and then the others as filler."""
    set_bits = [bit for bit in range(8) if (byte >> bit) & 1]
    return set_bits + [bit for bit in range(8) if bit not in set_bits]


_SET_BITS = np.array([_set_bits_first(byte) for byte in range(256)], np.uint16)


@primitive(lambda word, first, lists, row, length: types.intp)
def append_set_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """append_set_bits(word, first, lists, row, length) -> the new length.

    For each set bit b of the uint64 `word`, append first + b to the list `lists[row, :length]`, of uint16.

    It needs no branch. For each byte, eight entries from a table are written, and the length grows by the
    number of set bits only, so that the next byte's entries overwrite the filler.
    """
    word, first, _, _, length = values
    eight_entries = ir.VectorType(ir.IntType(16), 8)
    table_bytes = cgutils.make_bytearray(_SET_BITS.tobytes())
    table = context.insert_unique_const(builder.module, ".set_bits", table_bytes)
    table = builder.bitcast(table, eight_entries.as_pointer())
    list_start = pointer(context, builder, signature.args[2:4], values[2:4])
    offset = repeat(builder, context.cast(builder, first, signature.args[1], types.uint16), 8)
    length = context.cast(builder, length, signature.args[4], types.intp)
    for shift in range(0, LANES, 8):
        byte = builder.and_(builder.lshr(word, word.type(shift)), word.type(255))
        positions = builder.load(builder.gep(table, [byte]), align=1)
        entries = builder.add(positions, offset)
        list_end = builder.bitcast(builder.gep(list_start, [length]), eight_entries.as_pointer())
        builder.store(entries, list_end, align=1)
        offset = builder.add(offset, eight_entries([8] * 8))
        length = builder.add(length, builder.ctpop(byte))
    return length


@primitive(lambda *arguments: types.none)
def transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """transpose(source, tile, row, lane, target, tile, row, lane), for int16 tables of (tiles, rows, 64).

    Copy the SQUARE x SQUARE block that starts at `source[tile, row, lane]`, transposed, to the block that
    starts at the place in `target`.
    """
    source = pointer(context, builder, signature.args[:4], values[:4])
    target = pointer(context, builder, signature.args[4:], values[4:])

    def place(corner: Any, row: int, lane: int, count: int) -> Any:
        """The address of so many int16s in a row of a block."""
        start = builder.gep(corner, [_INT32(row * LANES + lane)])
        return builder.bitcast(start, ir.VectorType(ir.IntType(16), count).as_pointer())

    # A strip of 8 columns is four squares of 8 x 8. They are loaded side by side, and each is then turned.
    for column in range(0, SQUARE, _PIECE):
        rows = []
        for first_row in range(_PIECE):
            places = [place(source, row, column, _PIECE) for row in range(first_row, SQUARE, _PIECE)]
            rows.append(joined(builder, [builder.load(each, align=1) for each in places]))
        for offset, turned in enumerate(_turned_squares(builder, rows)):
            builder.store(turned, place(target, column + offset, 0, SQUARE), align=1)


def _turned_squares(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each of the 8 x 8 squares that lie side by side in 8 vectors of SQUARE lanes.

    Interleaving the upper rows with the lower ones moves one bit of each entry's row number into its
    column number, and one the other way. After three rounds, the two have changed places.
    """
    half = _PIECE // 2
    left_lanes = [lane for lane in range(SQUARE) if lane % _PIECE < half]
    left_halves = [lane + side for lane in left_lanes for side in (0, SQUARE)]  # a0, b0, a1, b1, ...
    right_halves = [lane + half for lane in left_halves]
    for _ in range(3):
        interleaved = []
        for upper, lower in zip(rows[:half], rows[half:], strict=True):
            interleaved.append(shuffle(builder, upper, lower, left_halves))
            interleaved.append(shuffle(builder, upper, lower, right_halves))
        rows = interleaved
    return rows


def _prefetch(to_write: bool) -> Any:
    """A primitive (table, tile, row) that asks the CPU to fetch the vector `table[tile, row]` ahead of use.

    It is only a hint, and harmless beyond the table's end.
    """
    locality = 3 if to_write else 2  # 3 is the nearest cache, and 2 the next
    is_data = 1  # as opposed to instructions

    @primitive(lambda table, tile, row: types.none)
    def fetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(pointer(context, builder, signature.args, values), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        vector_bytes = signature.args[0].dtype.bitwidth * LANES // 8
        for offset in range(0, vector_bytes, CACHE_LINE):
            line = builder.gep(start, [_INT32(offset)])
            builder.call(hint, [line, _INT32(int(to_write)), _INT32(locality), _INT32(is_data)])

    return fetch


prefetch = _prefetch(to_write=False)
prefetch_to_write = _prefetch(to_write=True)


def _atomic(operation: str) -> Any:
    """A primitive (counters, index, value) that applies an operation of LLVM's to an int64 in one step.

    It returns `counters[index]` as it was before. A thread that sees the change also sees everything that
    this thread wrote before it.
    """

    @primitive(lambda counters, index, value: types.int64)
    def change(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = pointer(context, builder, signature.args[:2], values[:2])
        return builder.atomic_rmw(operation, counter, values[2], "acq_rel")

    return change


atomic_add = _atomic("add")
atomic_max = _atomic("max")


@primitive(lambda counters, index: types.int64)
def atomic_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """atomic_load(counters, index): an int64 that other threads change, read afresh each time."""
    return builder.load_atomic(pointer(context, builder, signature.args, values), "acquire", 8)
