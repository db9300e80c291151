"""The heart of a product of int16 matrices, whose sums are exact and so the same on every CPU.

An x86 CPU multiplies two neighbouring int16s by two others and adds the results in one instruction. Both
matrices therefore hold the terms of a sum in *pairs*, each pair as one int32.
"""

from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ratexp.compiled.simd import LANES, Vector, joined, pointer, primitive, repeat, shuffle

_SUMS_UNDER_WAY = 8  # registers of sums: every CPU has room for them, and fewer would wait for each other


class _InstructionSet(NamedTuple):
    """How one kind of CPU multiplies pairs."""

    instruction: str | None  # LLVM's name for it; None where ordinary arithmetic must do
    lanes: int  # int32s in a register


_BY_CPU_FEATURE = {  # the fastest first
    "+avx512bw": _InstructionSet("llvm.x86.avx512.pmaddw.d.512", lanes=16),
    "+avx2": _InstructionSet("llvm.x86.avx2.pmadd.wd", lanes=8),
    "+sse2": _InstructionSet("llvm.x86.sse2.pmadd.wd", lanes=4),
}
_ANY_CPU = _InstructionSet(None, lanes=4)


@primitive(lambda table, factors, chosen: Vector(types.float32))
def sum_products(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """sum_products(table, factors, chosen): a row times a matrix, as a float32 vector.

    Parameters
    ----------
    table : int32 (pairs, 64), contiguous
    factors : int32 (pairs,), with any stride
    chosen : uint64
        Its set bits are the pairs k for which `factors[k]` times `table[k]` is summed, in an int32.
    """
    instruction, lanes = _instruction_set(context)
    table, factors, chosen = values
    table_type, factors_type, _ = signature.args
    register, row_registers = ir.VectorType(ir.IntType(32), lanes), LANES // lanes
    table_start = builder.bitcast(pointer(context, builder, [table_type], [table]), register.as_pointer())

    def add_next_pair(remaining: Any, sums: dict[int, Any]) -> None:
        """Take a pair from the set bits at the address `remaining`. `sums` has each register's address."""
        pair = _pop_lowest_bit(builder, remaining)
        factor = builder.load(pointer(context, builder, [factors_type, types.intp], [factors, pair]))
        row = builder.gep(table_start, [builder.mul(pair, pair.type(row_registers))])
        for column, place in sums.items():
            terms = builder.load(builder.gep(row, [pair.type(column)]), align=1)
            product = _pair_products(builder, instruction, repeat(builder, factor, lanes), terms)
            builder.store(builder.add(builder.load(place), product), place)

    # Narrow registers take the 64 columns in several strips. With wide ones, several sets of sums take turns.
    strip_registers = min(row_registers, _SUMS_UNDER_WAY)
    turns = _SUMS_UNDER_WAY // strip_registers
    pairs = builder.ctpop(chosen)
    totals = []
    for first in range(0, row_registers, strip_registers):
        columns = range(first, first + strip_registers)
        by_turn = [
            {column: cgutils.alloca_once_value(builder, register(None)) for column in columns}
            for _ in range(turns)
        ]
        remaining = cgutils.alloca_once_value(builder, chosen)
        with cgutils.for_range(builder, builder.udiv(pairs, pairs.type(turns))):
            for sums in by_turn:
                add_next_pair(remaining, sums)
        with cgutils.for_range(builder, builder.urem(pairs, pairs.type(turns))):
            add_next_pair(remaining, by_turn[0])
        for column in columns:
            totals.append(reduce(builder.add, [builder.load(sums[column]) for sums in by_turn]))
    return builder.sitofp(joined(builder, totals), context.get_value_type(signature.return_type))


def _instruction_set(context: Any) -> _InstructionSet:
    """The fastest that the CPU has for which Numba is compiling."""
    _triple, _cpu_name, features = context.codegen().magic_tuple()
    for feature, instruction_set in _BY_CPU_FEATURE.items():
        if feature in features.split(","):
            return instruction_set
    return _ANY_CPU


def _pop_lowest_bit(builder: Any, address: Any) -> Any:
    """Clear the lowest set bit of the uint64 at this address, which must have one, and give its position."""
    bits = builder.load(address)
    without_lowest = builder.and_(bits, builder.sub(bits, bits.type(1)))
    builder.store(without_lowest, address)
    return builder.cttz(bits, cgutils.true_bit)


def _pair_products(builder: Any, instruction: str | None, first: Any, second: Any) -> Any:
    """In each int32 lane of two vectors, the product of the low int16s plus that of the high ones."""
    count = 2 * first.type.count
    int16s, int32s = (ir.VectorType(ir.IntType(bits), count) for bits in (16, 32))
    halves = [builder.bitcast(pairs, int16s) for pairs in (first, second)]
    if instruction:
        function_type = ir.FunctionType(first.type, [int16s, int16s])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, instruction), halves
        )
    products = builder.mul(*(builder.sext(each, int32s) for each in halves))
    lows, highs = (shuffle(builder, products, products, list(range(half, count, 2))) for half in (0, 1))
    return builder.add(lows, highs)
