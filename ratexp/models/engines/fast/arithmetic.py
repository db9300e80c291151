"""Arithmetic on vectors: sums of table rows, the sigmoid, rounding and random numbers."""

from typing import Any

import numpy as np
from numpy import float32, int16, int32, uint64

from ratexp.compiled.compiling import kernel
from ratexp.compiled.simd import LANES, convert, filled, larger, load, smaller, view

LEVELS = 2047  # a table's entries lie within ±LEVELS ...
_RUN = 16  # ... so this many can be added in 16 bits
_ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves the nearest integer in the low bits
_LANE_KEYS = (np.arange(LANES, dtype=np.uint32) * np.uint32(0x9E3779B9)).view(int32)


@kernel
def sum_rows(table: Any, tile: int, lists: Any, lengths: Any, which: int) -> Any:
    """The sum of `table[tile, i]` over the entries i of one list: a binary row times an int16 matrix."""
    total = filled(int32(0))
    length, position = uint64(lengths[which]), uint64(0)
    while position < length:
        part = filled(int16(0))
        stop = position + uint64(_RUN)
        if stop <= length:
            for offset in range(_RUN):
                part = part + load(table, tile, lists[uint64(which), position + uint64(offset)])
        else:
            while position < length:
                part = part + load(table, tile, lists[uint64(which), position])
                position += uint64(1)
        position = stop
        total = total + convert(part, int32)
    return convert(total, float32)


@kernel
def rounded(x: Any) -> Any:
    """The nearest int16."""
    return convert(view(x + _ROUNDER, int32), int16)


@kernel
def magnitude(x: Any) -> Any:
    return view(view(x, int32) & 0x7FFFFFFF, float32)


@kernel
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)), with a relative error of about 4e-6, for any x."""
    power = smaller(larger(x * -1.4426950408889634, -60.0), 60.0)
    shifted = power + _ROUNDER
    rest = power - (shifted - _ROUNDER)
    two_to_rest = (((rest * 0.00958285 + 0.05590642) * rest + 0.24024099) * rest + 0.69312419) * rest + 1.0
    exponential = view(view(two_to_rest, int32) + (view(shifted, int32) << 23), float32)
    return filled(float32(1)) / (exponential + 1.0)


@kernel
def uniform(key: int, counter: int) -> Any:
    """64 draws from (0, 1) that depend on the arguments alone.

    SplitMix64 turns the counter into two 32-bit keys, which enter a 32-bit hash of the lane's number.
    """
    mixed = uint64(key) + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    mixed = mixed ^ (mixed >> uint64(31))
    bits = load(_LANE_KEYS) + mixed
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D + (mixed >> uint64(32))
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return view((bits >> 9) ^ 0x3F800000, float32) - (1 - 2.0**-24)
