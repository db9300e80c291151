"""What the rule search asks of its rows, answered by the compiled loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ratexp.compiled.compiling import compiled
from ratexp.rules.search import kernels
from ratexp.rules.search.grid import BinnedRows, BinTest

_COMPILED: dict[Callable[..., None], Callable[..., None]] = {}
_LEAST_GAIN = 0.01  # in errors; less is rounding
_OVERHEAD = 150_000  # what a call costs in Python, in cells that could have been counted meanwhile


class Groups(NamedTuple):
    """The rows, grouped by first rule and class. `counts` has a last row for those with no rule."""

    of_row: np.ndarray
    counts: np.ndarray


class Prices(NamedTuple):
    """In errors: a rule that is given to m rows costs `by_rows[m]`, and each of its conditions costs more."""

    by_rows: np.ndarray
    condition: float
    condition_per_row: float


_NO_PRICES = Prices(np.zeros(0), 0.0, 0.0)


class RowCounter:
    """A grid with each row's class and each class's weight. `work` adds up the cells visited, as a clock."""

    def __init__(self, grid: BinnedRows, classes: np.ndarray, weights: np.ndarray) -> None:
        self.grid, self.classes, self.weights = grid, classes.astype(np.int32), weights
        self.totals = np.bincount(classes, minlength=len(weights))
        self.starts = np.concatenate([[0], np.cumsum(grid.sizes)]).astype(np.uint32)
        self.work = 0

    def group(self, covers: Sequence[np.ndarray]) -> Groups:
        groups = Groups(np.empty_like(self.classes), np.zeros((len(covers) + 1, len(self.weights)), np.int64))
        _call(kernels.group_rows, self._stacked(covers), self.grid.everyone, self.classes, *groups)
        self.work += _OVERHEAD + 4 * len(self.grid) + 4 * groups.counts.size
        return groups

    def count(self, cover: np.ndarray, groups: Groups | None = None) -> np.ndarray:
        """The rows of `cover` in each group, or in each class."""
        counts = np.zeros_like(self.totals if groups is None else groups.counts)
        _call(kernels.count_groups, cover, self.classes if groups is None else groups.of_row, counts.ravel())
        return counts

    def near_misses(self, tests: Sequence[BinTest], rows: np.ndarray) -> int:
        """How many of the rows fail exactly one of the tests."""
        once = np.zeros_like(rows)
        for passing in map(self.grid.passing, tests):
            once, rows = (once & passing) | (rows & ~passing), rows & passing
        self.work += _OVERHEAD // 8
        return int(np.bitwise_count(once).sum())

    def best_splits(
        self, cover: np.ndarray, worth: np.ndarray
    ) -> tuple[np.ndarray, Callable[[int], BinTest]]:
        """For each column, how well its best test parts the rows by their class's `worth`; and that test.

        The worth of all the rows in `cover` must add up to 0.
        """
        scores, found, _ = self._score((), cover, self.classes, _tallies(worth, True), _NO_PRICES)
        kinds = scores[0].argmax(axis=1)
        return scores[0].max(axis=1, initial=0), lambda column: self._test(
            column, found[0, column, kinds[column]]
        )

    def improve(
        self,
        tests: tuple[BinTest, ...],
        groups: Groups,
        worth: np.ndarray,
        is_given: np.ndarray | bool,
        prices: Prices,
        most_tests: int,
        changes: int,
    ) -> tuple[BinTest, ...]:
        """Add, replace or drop one test at a time, while that raises the worth of the rows less their price.

        `worth` and `is_given` say for each group what a row is worth, and whether it would get this rule.
        """
        tallies = _tallies(worth, is_given)
        for _ in range(changes):
            scores, found, bare = self._score(tests, self.grid.everyone, groups.of_row, tallies, prices)
            scores[0] -= prices.condition if len(tests) < most_tests else np.inf
            bare[1:] += prices.condition if len(tests) > 1 else -np.inf
            slot, column, kind = np.unravel_index(scores.argmax(), scores.shape)
            if tests and max(bare.max(), scores[slot, column, kind]) < bare[0] + _LEAST_GAIN:
                break
            if tests and bare.max() >= scores[slot, column, kind]:
                slot, added = bare.argmax(), []
            elif np.isfinite(scores[slot, column, kind]):
                added = [self._test(int(column), found[slot, column, kind])]
            else:
                break
            tests = self.grid.simplified([test for at, test in enumerate(tests, 1) if at != slot] + added)
        return tests

    def _score(
        self,
        tests: Sequence[BinTest],
        within: np.ndarray,
        groups: np.ndarray,
        tallies: np.ndarray,
        prices: Prices,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        grid, slots = self.grid, len(tests) + 1
        passing = self._stacked([grid.passing(test) for test in tests])
        histograms = np.zeros((slots, self.starts[-1]), np.int64)
        _call(kernels.tally_bins, grid.bins, self.starts, passing, within, groups, tallies, histograms)
        own = [0.0, *map(_length, tests)]
        lengths = sum(own) - np.array(own)
        scores, bare = np.empty((slots, len(grid.steps), 3)), np.empty(slots)
        found = np.full((*scores.shape, 2 + kernels.MOST_VALUES), -1, np.int32)
        costs = (prices.by_rows, float(prices.condition_per_row))
        _call(kernels.score_tests, histograms, self.starts, grid.steps, costs, lengths, scores, found, bare)
        visited = int(np.bitwise_count(within).sum()) // (2 if tests else 1)
        self.work += _OVERHEAD + visited * len(grid.steps) + 6 * histograms.size
        return scores, found, bare

    def _stacked(self, covers: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(covers, np.uint64).reshape(len(covers), len(self.grid.everyone))

    def _test(self, column: int, found: np.ndarray) -> BinTest:
        low, high, *values = found.tolist()
        if values[0] == kernels.ALL_EXTRAS:
            values = list(range(self.grid.steps[column], self.grid.sizes[column]))
        return BinTest(column, low, high, tuple(sorted(value for value in values if value >= 0)))


def length_of(tests: Sequence[BinTest]) -> float:
    """The conditions that a reader meets, with a little more for each further value in a list."""
    return sum(map(_length, tests))


def _length(test: BinTest) -> float:
    return 1 + kernels.VALUE_LENGTH * (len(test.values) - 1) if test.values else 1


def _tallies(worth: np.ndarray, is_counted: np.ndarray | bool) -> np.ndarray:
    fixed = np.rint(worth / kernels.WORTH_UNIT).astype(np.int64)
    return ((fixed << kernels.COUNT_BITS) + is_counted).ravel()


def _call(loop: Callable[..., None], *arguments: Any) -> None:
    """Each loop always gets the same types, so they are looked up once."""
    if loop not in _COMPILED:
        _COMPILED[loop] = compiled(loop, *arguments)
    _COMPILED[loop](*arguments)
