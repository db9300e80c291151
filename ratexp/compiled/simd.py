"""A vector of 64 numbers as a Numba value. LLVM maps it onto whatever SIMD registers the CPU has.

An array whose last axis has 64 entries is an array of vectors: `load(table, i, j)` is `table[i, j, :]`.
In any other array, `load(array, 0, k)` or `load(array, k)` is the k-th 64 numbers of its memory.
Arrays must be contiguous, and indices are not checked.

Operators work lane by lane, with a vector on the left. A scalar on the right stands for 64 copies.

==========  =====================================================================
+ - *       floats and integers
/           floats
& ^ << >>   integers; >> shifts zeros in
<           gives one uint64, whose bit i is lane i's answer; integers are signed
==========  =====================================================================

Nothing is reordered or fused, so every CPU computes the same bits. All of it works in compiled code only.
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
    """The Numba type of LANES numbers of the Numba type `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to hold a Vector as one of LLVM's own vectors."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, LANES))


# Tools for emitting instructions. They run while a kernel is compiled, and their values are LLVM's.


def primitive(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function that emits LLVM instructions, so that compiled code can call those.

    Parameters
    ----------
    result_type : callable
        Takes the Numba types of a call's arguments, and gives that of its result. Its parameters show how
        the primitive is called.

    Notes
    -----
    The decorated function, `emit(context, builder, signature, values)`, runs once for each call in the
    source. `context` is Numba's, `builder` appends instructions, `signature` has the Numba types of the
    call, and `values` are its arguments. It returns the result's LLVM value, or None.
    """

    def register(emit: Callable[..., Any]) -> Any:
        @intrinsic
        def call(_typing_context: Any, *argument_types: Any) -> Any:
            # Numba hands over *arguments as one tuple, and `emit` wants them one by one.
            def emit_unpacked(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                flat_signature = signature.return_type(*argument_types)
                result = emit(context, builder, flat_signature, cgutils.unpack_tuple(builder, values[0]))
                return context.get_dummy_value() if result is None else result

            returned = result_type(*argument_types)
            return returned(types.StarArgTuple.from_types(argument_types)), emit_unpacked

        return call

    return register


def pointer(context: Any, builder: Any, numba_types: Any, values: Any) -> Any:
    """The address of `array[i, j, 0, ..., 0]`. `values` are (array, i, j), and `numba_types` their types."""
    array_type = numba_types[0]
    array = context.make_array(array_type)(context, builder, values[0])
    leading = _indices(context, builder, numba_types[1:], values[1:])
    zeros = [context.get_constant(types.intp, 0)] * (array_type.ndim - len(leading))
    return cgutils.get_item_pointer(context, builder, array_type, array, leading + zeros)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """A vector of the given `lanes`, where those of `second` are numbered on from those of `first`."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def joined(builder: Any, parts: list[Any]) -> Any:
    """Vectors of one type, end to end. Their number must be a power of two."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    first, second = joined(builder, parts[:middle]), joined(builder, parts[middle:])
    return shuffle(builder, first, second, list(range(2 * first.type.count)))


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    """A vector with the scalar in each of so many lanes."""
    empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    single = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffle(builder, single, empty, [0] * lanes)


def _indices(context: Any, builder: Any, numba_types: Any, values: Any) -> list[Any]:
    """Integers of any of Numba's types, each cast to the type of an index."""
    return [
        context.cast(builder, value, numba_type, types.intp)
        for value, numba_type in zip(values, numba_types, strict=True)
    ]


def _vector_pointer(context: Any, builder: Any, numba_types: Any, values: Any) -> Any:
    """The address of a vector in a contiguous array. The arguments are those of `pointer`.

    The position is counted in whole vectors, which saves multiplying by the length of the last axis.
    """
    array_type = numba_types[0]
    array = context.make_array(array_type)(context, builder, values[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    indices = _indices(context, builder, numba_types[1:], values[1:])
    position = context.get_constant(types.intp, 0)
    for length, index in zip(shape, indices, strict=False):
        position = builder.add(builder.mul(position, length), index)
    vector_type = context.get_value_type(Vector(array_type.dtype))
    first_vector = builder.bitcast(array.data, vector_type.as_pointer())
    return builder.gep(first_vector, [position])


# What kernels call. Each docstring starts with the call as a kernel writes it.


@primitive(lambda array, *index: Vector(array.dtype))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """load(array, *index): the vector at that index."""
    return builder.load(_vector_pointer(context, builder, signature.args, values), align=1)


@primitive(lambda vector, array, *index: types.none)
def store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """store(vector, array, *index): write the vector at that index. The dtypes must be the same."""
    builder.store(values[0], _vector_pointer(context, builder, signature.args[1:], values[1:]), align=1)


@primitive(lambda scalar: Vector(scalar))
def filled(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """filled(scalar): a vector of the scalar's type, with it in every lane."""
    return repeat(builder, values[0], LANES)


@primitive(lambda vector, dtype: Vector(dtype.instance_type))
def convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """convert(integers, dtype): the same numbers as floats, or as integers of another width.

    Integers count as signed, and lose their high bits in a narrower type.
    """
    source, target = signature.args[0].dtype, signature.return_type.dtype
    vector_type = context.get_value_type(signature.return_type)
    if isinstance(target, types.Float):
        return builder.sitofp(values[0], vector_type)
    if target.bitwidth > source.bitwidth:
        return builder.sext(values[0], vector_type)
    return builder.trunc(values[0], vector_type)


@primitive(lambda vector, dtype: Vector(dtype.instance_type))
def view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """view(vector, dtype): the same bits as another type of the same size."""
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


def _across_lanes(combine: Any) -> Any:
    """A primitive that reduces a vector to a scalar by `combine(builder, a, b)`, always in the same order."""

    @primitive(lambda vector: vector.dtype)
    def reduce(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while vector.type.count > 1:
            lanes = list(range(vector.type.count))
            half = len(lanes) // 2
            low = shuffle(builder, vector, vector, lanes[:half])
            high = shuffle(builder, vector, vector, lanes[half:])
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return reduce


lane_sum = _across_lanes(ir.IRBuilder.fadd)  # lane_sum(floats): the sum of the 64 lanes
lane_product = _across_lanes(ir.IRBuilder.fmul)  # lane_product(floats): their product


def larger(left: Any, right: Any) -> Any:
    """The larger float in each lane, and `right` where `left` is NaN. `_define_operation` gives it a body."""


def smaller(left: Any, right: Any) -> Any:
    """The smaller float in each lane, and `right` where `left` is NaN. Likewise."""


def _define_operation(operation: Any, on_floats: Any, on_integers: Any, compares: bool = False) -> None:
    """Teach Numba `operation(vector, vector or scalar)`.

    `on_floats` and `on_integers` emit it, given (builder, left, right), or are None where it has no meaning.
    The result is a vector like the left one or, if the operation `compares`, a uint64 with a bit a lane.
    """

    def result_type(left: Any, right: Any) -> Any:
        if not isinstance(left, Vector):
            return None  # Numba's own definitions apply
        return types.uint64 if compares else left

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        dtype, right_type = signature.args[0].dtype, signature.args[1]
        if not isinstance(right_type, Vector):
            right = repeat(builder, context.cast(builder, right, right_type, dtype), LANES)
        instruction = on_floats if isinstance(dtype, types.Float) else on_integers
        result = instruction(builder, left, right)
        return builder.bitcast(result, ir.IntType(LANES)) if compares else result

    type_callable(operation)(lambda _typing_context: result_type)
    lower_builtin(operation, Vector, Vector)(emit)
    lower_builtin(operation, Vector, types.Number)(emit)


_Builder = ir.IRBuilder
_define_operation(operator.add, _Builder.fadd, _Builder.add)
_define_operation(operator.sub, _Builder.fsub, _Builder.sub)
_define_operation(operator.mul, _Builder.fmul, _Builder.mul)
_define_operation(operator.truediv, _Builder.fdiv, None)
_define_operation(operator.and_, None, _Builder.and_)
_define_operation(operator.xor, None, _Builder.xor)
_define_operation(operator.lshift, None, _Builder.shl)
_define_operation(operator.rshift, None, _Builder.lshr)
_define_operation(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), None)
_define_operation(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), None)
_define_operation(
    operator.lt,
    lambda builder, a, b: builder.fcmp_ordered("<", a, b),
    lambda builder, a, b: builder.icmp_signed("<", a, b),
    compares=True,
)
