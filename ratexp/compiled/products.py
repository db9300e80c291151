"""The heart of a dense product of int16 matrices, whose sums are exact and so the same on every CPU.

An x86 CPU multiplies two neighbouring int16s by two others and adds the results in one instruction. Both
matrices therefore hold the terms of a sum in pairs, each pair as one int32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ratexp.compiled.simd import LANES, primitive, repeat

ROWS = 4  # of the result, in one call

# The CPU's feature, the instruction, the int32s in a register, and the registers that a row's sums can have.
_INSTRUCTIONS = (
    ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", 16, 4),
    ("+avx2", "llvm.x86.avx2.pmadd.wd", 8, 2),
    ("+sse2", "llvm.x86.sse2.pmadd.wd", 4, 2),
)


@primitive(lambda left, right, sums, chosen: types.none)
def add_products(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """add_products(left, right, sums, chosen): `sums[:ROWS] += left[:ROWS, k] @ right[k]`.

    k are the set bits of the uint64 `chosen`. `left` is (rows, pairs) with any strides. `right` is
    (pairs, 64) and `sums` is (rows, 64) in float32, both contiguous. The product must fit in int32.
    """
    features = context.codegen().magic_tuple()[2].split(",")
    _, instruction, lanes, registers = next(
        (each for each in _INSTRUCTIONS if each[0] in features), (None, None, 4, 4)
    )
    left, right, sums = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(3))
    integers, floats = ir.VectorType(ir.IntType(32), lanes), ir.VectorType(ir.FloatType(), lanes)
    number = ir.IntType(64)

    # The 64 columns are taken in strips, each as wide as the CPU has registers for its sums.
    with cgutils.for_range(builder, number(LANES // lanes // registers)) as strip:

        def addresses(array: Any, row: Any, vector: Any) -> list[Any]:
            skipped = builder.mul(strip.index, number(lanes * registers))
            first = builder.gep(array.data, [builder.add(builder.mul(row, number(LANES)), skipped)])
            first = builder.bitcast(first, vector.as_pointer())
            return [builder.gep(first, [number(register)]) for register in range(registers)]

        totals = [
            [cgutils.alloca_once_value(builder, integers(None)) for _ in range(registers)]
            for _ in range(ROWS)
        ]
        with _each_set_bit(builder, values[3]) as pair:
            columns = [builder.load(place, align=1) for place in addresses(right, pair, integers)]
            for row in range(ROWS):
                place = cgutils.get_item_pointer(
                    context, builder, signature.args[0], left, [number(row), pair]
                )
                factors = repeat(builder, builder.load(place), lanes)
                for column, total in zip(columns, totals[row], strict=True):
                    product = _pair_products(builder, instruction, factors, column)
                    builder.store(builder.add(builder.load(total), product), total)
        for row in range(ROWS):
            for place, total in zip(addresses(sums, number(row), floats), totals[row], strict=True):
                addition = builder.sitofp(builder.load(total), floats)
                builder.store(builder.fadd(builder.load(place, align=1), addition), place, align=1)


@contextmanager
def _each_set_bit(builder: Any, word: Any) -> Iterator[Any]:
    """A loop over the positions of a word's set bits."""
    remaining = cgutils.alloca_once_value(builder, word)
    with cgutils.for_range(builder, builder.ctpop(word)):
        bits = builder.load(remaining)
        builder.store(builder.and_(bits, builder.sub(bits, word.type(1))), remaining)
        yield builder.cttz(bits, cgutils.true_bit)


def _pair_products(builder: Any, instruction: str | None, first: Any, second: Any) -> Any:
    """In each lane, the product of the low halves plus the product of the high halves."""
    if instruction:
        halves = ir.VectorType(ir.IntType(16), 2 * first.type.count)
        kind = ir.FunctionType(first.type, [halves, halves])
        function = cgutils.get_or_insert_function(builder.module, kind, instruction)
        return builder.call(function, [builder.bitcast(each, halves) for each in (first, second)])
    half = first.type([16] * first.type.count)
    low = (builder.ashr(builder.shl(each, half), half) for each in (first, second))
    high = (builder.ashr(each, half) for each in (first, second))
    return builder.add(builder.mul(*low), builder.mul(*high))
