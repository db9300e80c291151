"""Arithmetic on vectors of 64 numbers: sums of table rows, the sigmoid, rounding and random numbers."""

from typing import Any

import numpy as np
from numpy import float32, int8, int16, int32, uint64

from ratexp.compiled.compiling import kernel
from ratexp.compiled.simd import LANES, convert, filled, larger, load, smaller, view

LEVELS = 2047  # a table's entries lie within ±LEVELS,
_ROWS_IN_16_BITS = 16  # so this many can be added without overflow
_ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves the nearest integer in the low bits
_LOG2_E = 1.4426950408889634
_FRACTION_BITS = 23  # of a float32, below its exponent
_ALL_BUT_SIGN = 0x7FFFFFFF
_BITS_OF_ONE = 0x3F800000  # the float32 1.0
_LANE_KEYS = (np.arange(LANES, dtype=np.uint32) * np.uint32(0x9E3779B9)).view(int32)


@kernel
def sum_rows(table: Any, tile: int, lists: Any, lengths: Any, which: int) -> Any:
    """A binary row times an int16 matrix: the sum of `table[tile, i]` over the entries i of a list.

    Parameters
    ----------
    table : int16 (tiles, rows, 64), within ±LEVELS
    tile : int
    lists, lengths : uint16 (lists, room) and int (lists,)
    which : int
        The list is `lists[which, :lengths[which]]`.

    Returns
    -------
    float32 vector
        The sum is taken in integers, so it does not depend on the list's order.
    """
    # Unsigned indices spare Numba its test for negative ones.
    total = filled(int32(0))
    length, position = uint64(lengths[which]), uint64(0)
    while position < length:
        part = filled(int16(0))
        stop = position + uint64(_ROWS_IN_16_BITS)
        if stop <= length:  # a loop of a fixed length, which is unrolled
            for offset in range(_ROWS_IN_16_BITS):
                part = part + load(table, tile, lists[uint64(which), position + uint64(offset)])
        else:
            while position < length:
                part = part + load(table, tile, lists[uint64(which), position])
                position += uint64(1)
        position = stop
        total = total + convert(part, int32)
    return convert(total, float32)


@kernel
def transpose_bits(words: Any, count: int, target: Any) -> None:
    """Set the uint64 `target[i]` to bit i of each of 64 `words`, for at least each i below `count`."""
    for first_bit in range(0, count, 8):
        low_bytes = convert(words >> first_bit, int8)
        for bit in range(8):
            target[uint64(first_bit + bit)] = (low_bytes << (7 - bit)) < 0  # the bit is moved into the sign


@kernel
def rounded(x: Any) -> Any:
    """A float32 vector as the nearest int16s, which it must fit."""
    return convert(view(x + _ROUNDER, int32), int16)


@kernel
def magnitude(x: Any) -> Any:
    """The absolute values of a float32 vector."""
    return view(view(x, int32) & _ALL_BUT_SIGN, float32)


@kernel
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)) for any float32 vector, with a relative error of about 4e-6.

    exp(-x) is 2 to a power. A polynomial gives 2 to the power's fraction, and its whole part is then added
    to that float's exponent.
    """
    power = smaller(larger(x * -_LOG2_E, -60.0), 60.0)
    whole_in_low_bits = power + _ROUNDER
    rest = power - (whole_in_low_bits - _ROUNDER)  # within ±1/2
    two_to_rest = (((rest * 0.00958285 + 0.05590642) * rest + 0.24024099) * rest + 0.69312419) * rest + 1.0
    whole_as_exponent = view(whole_in_low_bits, int32) << _FRACTION_BITS
    exponential = view(view(two_to_rest, int32) + whole_as_exponent, float32)
    return filled(float32(1)) / (exponential + 1.0)


@kernel
def uniform(key: int, counter: int) -> Any:
    """A float32 vector of draws from (0, 1) that depend on the two 64-bit arguments alone."""
    # SplitMix64 turns the counter into 64 random bits.
    mixed = uint64(key) + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    mixed = mixed ^ (mixed >> uint64(31))
    # Their low half, and then their high half, enter a 32-bit hash of each lane's number.
    bits = load(_LANE_KEYS) + mixed
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D + (mixed >> uint64(32))
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    from_one_to_two = view((bits >> (32 - _FRACTION_BITS)) ^ _BITS_OF_ONE, float32)
    return from_one_to_two - (1 - 2.0**-24)
