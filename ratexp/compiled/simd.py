"""A vector of 64 numbers as a Numba value. LLVM maps it onto whatever SIMD registers the CPU has.

An array whose last axis has 64 entries is an array of vectors: `load(table, i, j)` is `table[i, j, :]`.
In any other array, `load(array, 0, k)` or `load(array, k)` is the k-th 64 numbers of its memory.
Operators work lane by lane, and a scalar on the right stands for 64 copies. A comparison gives one uint64
with a bit for each lane. Nothing is reordered or fused, so every CPU computes the same bits.
Indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def primitive(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(context, builder, signature, values)` callable from Numba, with `typer`'s result type."""

    def register(emit: Callable[..., Any]) -> Any:
        @intrinsic
        def call(_: Any, *arguments: Any) -> Any:
            def unpacked(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                flat = signature.return_type(*arguments)
                result = emit(context, builder, flat, cgutils.unpack_tuple(builder, values[0]))
                return context.get_dummy_value() if result is None else result

            return typer(*arguments)(types.StarArgTuple.from_types(arguments)), unpacked

        return call

    return register


def pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of `array[i, j, ..., 0]`, given the types and values of the array and leading indices."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [context.cast(builder, *each, types.intp) for each in zip(values[1:], kinds[1:], strict=True)]
    index += [context.get_constant(types.intp, 0)] * (kinds[0].ndim - len(index))
    return cgutils.get_item_pointer(context, builder, kinds[0], array, index)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    )


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, ir.IntType(32)(0)), empty, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    return (
        value
        if isinstance(kind, Vector)
        else repeat(builder, context.cast(builder, value, kind, dtype), LANES)
    )


def _vector_pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Like `pointer`, but with the last axis known to be 64 long, which saves a multiplication."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    position = context.get_constant(types.intp, 0)
    for length, value, kind in zip(cgutils.unpack_tuple(builder, array.shape), values[1:], kinds[1:]):  # noqa: B905
        position = builder.add(builder.mul(position, length), context.cast(builder, value, kind, types.intp))
    vector = context.get_value_type(Vector(kinds[0].dtype))
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [position])


@primitive(lambda array, *index: Vector(array.dtype))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """load(array, *index)"""
    return builder.load(_vector_pointer(context, builder, signature.args, values), align=1)


@primitive(lambda vector, array, *index: types.none)
def store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """store(vector, array, *index)"""
    builder.store(values[0], _vector_pointer(context, builder, signature.args[1:], values[1:]), align=1)


@primitive(lambda scalar: Vector(scalar))
def filled(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """filled(scalar)"""
    return repeat(builder, values[0], LANES)


@primitive(lambda vector, dtype: Vector(dtype.instance_type))
def convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """convert(integers, dtype). Integers count as signed, and lose their high bits in a narrower type."""
    source, target = signature.args[0].dtype, signature.return_type.dtype
    resize = builder.sext if target.bitwidth > source.bitwidth else builder.trunc
    change = builder.sitofp if isinstance(target, types.Float) else resize
    return change(values[0], context.get_value_type(signature.return_type))


@primitive(lambda vector, dtype: Vector(dtype.instance_type))
def view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """view(vector, dtype): the same bits as another type of the same size."""
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


def _across_lanes(combine: Any) -> Any:
    @primitive(lambda vector: vector.dtype)
    def reduce(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while (half := vector.type.count // 2) > 0:
            halves = (shuffle(builder, vector, vector, list(range(i, i + half))) for i in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return reduce


lane_sum = _across_lanes(ir.IRBuilder.fadd)
lane_product = _across_lanes(ir.IRBuilder.fmul)


def _lanewise(operation: Any, on_floats: Any, on_integers: Any, result: Any = None) -> None:
    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda left, right: (result or left) if isinstance(left, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        right = _as_vector(context, builder, values[1], signature.args[1], dtype)
        value = (on_floats if isinstance(dtype, types.Float) else on_integers)(builder, values[0], right)
        return builder.bitcast(value, ir.IntType(LANES)) if result else value

    for right in (Vector, types.Number):
        lower_builtin(operation, Vector, right)(lower)


def larger(left: Any, right: Any) -> Any:
    """The larger float in each lane, and `right` where `left` is NaN. For compiled code only."""


def smaller(left: Any, right: Any) -> Any:
    """The smaller float in each lane, and `right` where `left` is NaN. For compiled code only."""


_Builder = ir.IRBuilder
_lanewise(operator.add, _Builder.fadd, _Builder.add)
_lanewise(operator.sub, _Builder.fsub, _Builder.sub)
_lanewise(operator.mul, _Builder.fmul, _Builder.mul)
_lanewise(operator.truediv, _Builder.fdiv, None)
_lanewise(operator.and_, None, _Builder.and_)
_lanewise(operator.xor, None, _Builder.xor)
_lanewise(operator.lshift, None, _Builder.shl)
_lanewise(operator.rshift, None, _Builder.lshr)
_lanewise(larger, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b), None)
_lanewise(smaller, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b), None)
_lanewise(
    operator.lt,
    lambda build, a, b: build.fcmp_ordered("<", a, b),
    lambda build, a, b: build.icmp_signed("<", a, b),
    types.uint64,
)
