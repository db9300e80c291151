"""The heart of a dense product of int16 matrices, whose sums are exact and so the same on every CPU.

An x86 CPU multiplies two neighbouring int16s by two others and adds the results in one instruction. Both
matrices therefore hold the terms of a sum in *pairs*, each pair as one int32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ratexp.compiled.simd import LANES, primitive, repeat

ROWS = 4  # of the result, in one call

_INT64 = ir.IntType(64)


class _InstructionSet(NamedTuple):
    """How one kind of CPU multiplies pairs."""

    instruction: str | None  # LLVM's name for it; None where ordinary arithmetic must do
    lanes: int  # int32s in a register
    registers: int  # that the sums of each of the ROWS rows can have


_BY_CPU_FEATURE = {  # the fastest first
    "+avx512bw": _InstructionSet("llvm.x86.avx512.pmaddw.d.512", lanes=16, registers=4),
    "+avx2": _InstructionSet("llvm.x86.avx2.pmadd.wd", lanes=8, registers=2),
    "+sse2": _InstructionSet("llvm.x86.sse2.pmadd.wd", lanes=4, registers=2),
}
_ANY_CPU = _InstructionSet(None, lanes=4, registers=4)


@primitive(lambda left, right, sums, chosen: types.none)
def add_products(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """add_products(left, right, sums, chosen): `sums[:ROWS] += left[:ROWS, k] @ right[k]`.

    Parameters
    ----------
    left : int32 (rows, pairs), with any strides
    right : int32 (pairs, 64), contiguous
    sums : float32 (rows, 64), contiguous, added to
    chosen : uint64
        Its set bits are the pairs k to sum over. Each such sum must fit in an int32.
    """
    instruction, lanes, registers = _instruction_set(context)
    left, right, sums = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(3))
    left_type, chosen = signature.args[0], values[3]
    integers, floats = ir.VectorType(ir.IntType(32), lanes), ir.VectorType(ir.FloatType(), lanes)

    # The 64 columns are taken in strips, each as wide as the CPU has registers for its sums.
    strip_width = lanes * registers
    with cgutils.for_range(builder, _INT64(LANES // strip_width)) as strip:

        def strip_pointers(array: Any, row: Any, vector_type: Any) -> list[Any]:
            """The address of each register's part of this strip, in one row of an array of 64 columns."""
            first_column = builder.mul(strip.index, _INT64(strip_width))
            offset = builder.add(builder.mul(row, _INT64(LANES)), first_column)
            first = builder.bitcast(builder.gep(array.data, [offset]), vector_type.as_pointer())
            return [builder.gep(first, [_INT64(register)]) for register in range(registers)]

        zeros = integers(None)
        totals = [[cgutils.alloca_once_value(builder, zeros) for _ in range(registers)] for _ in range(ROWS)]
        with _each_set_bit(builder, chosen) as pair:
            right_parts = [builder.load(place, align=1) for place in strip_pointers(right, pair, integers)]
            for row in range(ROWS):
                left_place = cgutils.get_item_pointer(context, builder, left_type, left, [_INT64(row), pair])
                left_pair = repeat(builder, builder.load(left_place), lanes)
                for right_part, total in zip(right_parts, totals[row], strict=True):
                    product = _pair_products(builder, instruction, left_pair, right_part)
                    builder.store(builder.add(builder.load(total), product), total)
        for row in range(ROWS):
            for place, total in zip(strip_pointers(sums, _INT64(row), floats), totals[row], strict=True):
                addition = builder.sitofp(builder.load(total), floats)
                builder.store(builder.fadd(builder.load(place, align=1), addition), place, align=1)


def _instruction_set(context: Any) -> _InstructionSet:
    """The fastest that the CPU has for which Numba is compiling."""
    _triple, _cpu_name, features = context.codegen().magic_tuple()
    for feature, instruction_set in _BY_CPU_FEATURE.items():
        if feature in features.split(","):
            return instruction_set
    return _ANY_CPU


@contextmanager
def _each_set_bit(builder: Any, word: Any) -> Iterator[Any]:
    """Emit a loop around the body of the `with`, which gets the position of each set bit of `word`."""
    remaining = cgutils.alloca_once_value(builder, word)
    with cgutils.for_range(builder, builder.ctpop(word)):
        bits = builder.load(remaining)
        without_lowest = builder.and_(bits, builder.sub(bits, word.type(1)))
        builder.store(without_lowest, remaining)
        yield builder.cttz(bits, cgutils.true_bit)


def _pair_products(builder: Any, instruction: str | None, first: Any, second: Any) -> Any:
    """In each int32 lane of two vectors, the product of the low int16s plus that of the high ones."""
    if instruction:
        as_int16s = ir.VectorType(ir.IntType(16), 2 * first.type.count)
        function_type = ir.FunctionType(first.type, [as_int16s, as_int16s])
        function = cgutils.get_or_insert_function(builder.module, function_type, instruction)
        return builder.call(function, [builder.bitcast(first, as_int16s), builder.bitcast(second, as_int16s)])
    sixteen = first.type([16] * first.type.count)
    lows = [builder.ashr(builder.shl(pairs, sixteen), sixteen) for pairs in (first, second)]
    highs = [builder.ashr(pairs, sixteen) for pairs in (first, second)]
    return builder.add(builder.mul(*lows), builder.mul(*highs))
