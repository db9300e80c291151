"""Rows as the search sees them: each cell is a bin's number, and a test admits some of a column's bins."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

_REMEMBERED_TESTS = 4096


class BinTest(NamedTuple):
    """A test of one column. With `steps` ordered bins in the column, it has one of three forms.

    ===========  ========================  ==================================================
    form         (low, high)               admits
    ===========  ========================  ==================================================
    a cut        (0, cut) or (cut, steps)  the ordered bins in range(low, high), and `values`
    a list       (0, 0)                    only `values`
    a negation   (0, steps)                every bin but `values`
    ===========  ========================  ==================================================

    `values` are unordered bins, sorted.
    """

    column: int
    low: int
    high: int
    values: tuple[int, ...] = ()


class BinRule(NamedTuple):
    """The tests that a row must all pass, and the number of the class that they imply."""

    tests: tuple[BinTest, ...]
    decision: int


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """A table in which each cell is the number of a bin.

    A column's first bins, its *steps*, are in order, and the others are not. A column of numbers has a step
    between each two thresholds, and then a bin for missing cells. A column of text has one step, for the
    values too rare to name, and then a bin for each category.

    Attributes
    ----------
    bins : uint16 array of shape (rows, columns)
        Each cell's bin, which lies below its column's size.
    steps, sizes : int64 arrays of shape (columns,)
        The number of ordered bins in each column, and of all its bins.
    """

    bins: np.ndarray
    steps: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.bins)

    def is_negation(self, test: BinTest) -> bool:
        """Whether the test's `values` are the bins that it shuts out."""
        return bool(test.high - test.low == self.steps[test.column])

    def opposite(self, test: BinTest) -> BinTest:
        """The test that admits exactly the bins that this one does not."""
        column, steps = test.column, int(self.steps[test.column])
        if test.low == test.high:
            return BinTest(column, 0, steps, test.values)
        if self.is_negation(test):
            return BinTest(column, 0, 0, test.values)
        other_values = tuple(value for value in range(steps, self.sizes[column]) if value not in test.values)
        if test.low > 0:
            return BinTest(column, 0, test.low, other_values)
        return BinTest(column, test.high, steps, other_values)

    def admitted(self, test: BinTest) -> np.ndarray:
        """Whether the test admits each bin of its column, as a bool array of the column's size."""
        is_negation = self.is_negation(test)
        admits = np.full(self.sizes[test.column], is_negation)
        admits[test.low : test.high] = True
        admits[list(test.values)] = not is_negation
        return admits

    def simplified(self, tests: Sequence[BinTest]) -> tuple[BinTest, ...]:
        """The tests in the order of their columns, less those that another implies. The same rows pass."""
        kept = sorted(set(tests))
        columns = {test.column for test in kept}
        if len(columns) == len(kept):
            return tuple(kept)
        for test in kept.copy():
            same_column = (other for other in kept if other.column == test.column and other != test)
            is_implied = any((self.admitted(other) <= self.admitted(test)).all() for other in same_column)
            if is_implied:
                kept.remove(test)
        return tuple(kept)

    def cover(self, tests: Sequence[BinTest]) -> np.ndarray:
        """The cover of the rows that pass every test."""
        rows = self.everyone
        for test in tests:
            rows = rows & self.passing(test)
        return rows

    def same_cuts(self, test: BinTest, others: Sequence[BinTest]) -> range:
        """The cuts to which `test` could move without changing which rows pass both it and `others`.

        `test` must be a cut. The range holds its own cut, and reaches across the empty bins on either side.
        """
        passes_others = _unpack(self.cover(others), len(self))
        bins = self.bins[passes_others, test.column]
        cut = test.low or test.high
        last_below = int(bins[bins < cut].max(initial=0))
        first_above = int(bins[bins >= cut].min(initial=self.steps[test.column] - 1))
        return range(last_below + 1, first_above + 1)

    def count_first_passed(self, rules: Sequence[BinRule]) -> np.ndarray:
        """How many rows each rule is given, and last how many pass none: shape (rules + 1,)."""
        covers = [self.cover(rule.tests) for rule in rules] + [self.everyone]
        covered_so_far = np.bitwise_or.accumulate(covers)
        rows_so_far = np.bitwise_count(covered_so_far).sum(axis=1, dtype=int)
        return np.diff(rows_so_far, prepend=0)

    @cached_property
    def everyone(self) -> np.ndarray:
        """The cover of all rows."""
        return pack(np.ones(len(self), bool))

    @cached_property
    def passing(self) -> Callable[[BinTest], np.ndarray]:
        """A function from a test to the cover of the rows that pass it. Covers are cached: change none."""
        columns = np.ascontiguousarray(self.bins.T)

        @lru_cache(_REMEMBERED_TESTS)
        def cover_of(test: BinTest) -> np.ndarray:
            return pack(self.admitted(test).take(columns[test.column]))

        return cover_of


def pack(chosen: np.ndarray) -> np.ndarray:
    """A bool for each row as a cover: row r is bit r % 64 of the uint64 word r // 64. Spare bits are 0."""
    words = np.zeros(math.ceil(len(chosen) / 64), np.uint64)
    packed = np.packbits(chosen, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


def _unpack(cover: np.ndarray, rows: int) -> np.ndarray:
    """The inverse of `pack`: a bool array of shape (rows,)."""
    return np.unpackbits(cover.view(np.uint8), count=rows, bitorder="little").view(bool)
