"""Rows as the search sees them: each cell is a bin's number, and a test admits some of a column's bins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

_REMEMBERED_TESTS = 4096


class BinTest(NamedTuple):
    """Admits the ordered bins from `low` up to but not including `high`, and the unordered bins in `values`.

    A test that admits every ordered bin is a negation: it admits the unordered bins that are not in `values`.
    """

    column: int
    low: int
    high: int
    values: tuple[int, ...] = ()


class BinRule(NamedTuple):
    """The tests that a row must all pass, and the class that they imply."""

    tests: tuple[BinTest, ...]
    decision: int


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """`bins[row, column]` lies below `sizes[column]`. The first `steps[column]` bins are in order.

    A column of numbers has a step between each two thresholds, and then a bin for missing cells. A column of
    text has one step, for the values too rare to name, and then a bin for each category.
    """

    bins: np.ndarray
    steps: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.bins)

    def is_negation(self, test: BinTest) -> bool:
        return bool(test.high - test.low == self.steps[test.column])

    def opposite(self, test: BinTest) -> BinTest:
        column, steps = test.column, int(self.steps[test.column])
        if test.high - test.low in (0, steps):
            return BinTest(column, 0, steps - test.high, test.values)
        others = tuple(value for value in range(steps, self.sizes[column]) if value not in test.values)
        return BinTest(column, 0, test.low, others) if test.low else BinTest(column, test.high, steps, others)

    def admitted(self, test: BinTest) -> np.ndarray:
        """Whether the test admits each bin of its column."""
        admits = np.full(self.sizes[test.column], negated := self.is_negation(test))
        admits[test.low : test.high] = True
        admits[list(test.values)] = not negated
        return admits

    def simplified(self, tests: Sequence[BinTest]) -> tuple[BinTest, ...]:
        """The tests in the order of their columns, less those that another implies."""
        kept = sorted(set(tests))
        if len({test.column for test in kept}) == len(kept):
            return tuple(kept)
        for test in kept[:]:
            rivals = (other for other in kept if other.column == test.column and other != test)
            if any((self.admitted(other) <= self.admitted(test)).all() for other in rivals):
                kept.remove(test)
        return tuple(kept)

    def cover(self, tests: Sequence[BinTest]) -> np.ndarray:
        """The rows that pass every test, as bits."""
        rows = self.everyone
        for test in tests:
            rows = rows & self.passing(test)
        return rows

    def same_cuts(self, test: BinTest, others: Sequence[BinTest]) -> range:
        """Where the test could cut its column, and admit the same of the rows that pass the other tests."""
        passes = np.unpackbits(self.cover(others).view(np.uint8), count=len(self), bitorder="little").view(
            bool
        )
        bins, cut, steps = self.bins[passes, test.column], test.low or test.high, self.steps[test.column]
        return range(
            int(bins[bins < cut].max(initial=0)) + 1, int(bins[bins >= cut].min(initial=steps - 1)) + 1
        )

    def count_first_passed(self, rules: Sequence[BinRule]) -> np.ndarray:
        """How many rows each rule is given, and last how many pass none."""
        covers = [*(self.cover(rule.tests) for rule in rules), self.everyone]
        return np.diff(np.bitwise_count(np.bitwise_or.accumulate(covers)).sum(axis=1, dtype=int), prepend=0)

    @cached_property
    def everyone(self) -> np.ndarray:
        return pack(np.ones(len(self), bool))

    @cached_property
    def passing(self) -> Callable[[BinTest], np.ndarray]:
        """The rows that pass a test, as bits."""
        columns = np.ascontiguousarray(self.bins.T)
        return lru_cache(_REMEMBERED_TESTS)(lambda test: pack(self.admitted(test).take(columns[test.column])))


def pack(chosen: np.ndarray) -> np.ndarray:
    """A choice of rows as bits, 64 to a word."""
    words = np.zeros(-(-len(chosen) // 64), np.uint64)
    packed = np.packbits(chosen, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words
