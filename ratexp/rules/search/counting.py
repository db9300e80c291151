"""What the rule search asks of its rows, answered by the compiled loops in `kernels`."""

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


class RowGroups(NamedTuple):
    """The rows, grouped by the rule that they are given and by their class.

    Attributes
    ----------
    of_row : int32 array of shape (rows,)
        Each row's group, as an index into `counts.ravel()`.
    counts : int64 array of shape (rules + 1, classes)
        The size of each group. The last row is for the rows that pass no rule.
    """

    of_row: np.ndarray
    counts: np.ndarray


class Prices(NamedTuple):
    """What one rule costs, in errors.

    Attributes
    ----------
    by_rows : array of shape (rows + 1,)
        The cost of giving the rule to 0, 1, 2, ... rows.
    condition : float
        The cost of each of its tests.
    condition_per_row : float
        The cost of each unit of its length, for each row that is given it.
    """

    by_rows: np.ndarray
    condition: float
    condition_per_row: float


_NO_PRICES = Prices(np.zeros(0), 0.0, 0.0)  # the kernels then score a test by the variance that it explains


class ColumnSplits(NamedTuple):
    """`scores[column]` says how well the column's best test parts some rows, and `test_of(column)` is it."""

    scores: np.ndarray
    test_of: Callable[[int], BinTest]


class RowCounter:
    """Counts labelled rows, and finds the tests that suit them best.

    Parameters
    ----------
    grid : BinnedRows
    classes : int array of shape (rows,)
        The number of each row's class.
    weights : float array of shape (classes,)
        What it costs to decide a row of each class wrongly.

    Attributes
    ----------
    totals : int array of shape (classes,)
        The number of rows in each class.
    starts : uint32 array of shape (columns + 1,)
        Where each column's bins start when those of all columns stand in a row. The last is their number.
    work : int
        About how many cells have been visited so far. It is the search's clock, the same on any machine.
    """

    def __init__(self, grid: BinnedRows, classes: np.ndarray, weights: np.ndarray) -> None:
        self.grid = grid
        self.classes = classes.astype(np.int32)
        self.weights = weights
        self.totals = np.bincount(classes, minlength=len(weights))
        self.starts = np.concatenate([[0], np.cumsum(grid.sizes)]).astype(np.uint32)
        self.work = 0

    def group(self, covers: Sequence[np.ndarray]) -> RowGroups:
        """All rows, grouped by the first of the covers that holds them and by their class."""
        of_row = np.empty_like(self.classes)
        counts = np.zeros((len(covers) + 1, len(self.weights)), np.int64)
        _call(kernels.group_rows, self._stacked(covers), self.grid.everyone, self.classes, of_row, counts)
        self.work += _OVERHEAD + 4 * len(self.grid) + 4 * counts.size
        return RowGroups(of_row, counts)

    def count(self, cover: np.ndarray, groups: RowGroups | None = None) -> np.ndarray:
        """How many rows of `cover` are in each class, or in each group, shaped like `groups.counts`."""
        if groups is None:
            groups = RowGroups(self.classes, self.totals)
        counts = np.zeros_like(groups.counts)
        _call(kernels.count_groups, cover, groups.of_row, counts.ravel())
        return counts

    def near_misses(self, tests: Sequence[BinTest], cover: np.ndarray) -> int:
        """How many rows of `cover` fail exactly one of the tests."""
        fail_none, fail_one = cover, np.zeros_like(cover)
        for test in tests:
            passes = self.grid.passing(test)
            fail_one = (fail_one & passes) | (fail_none & ~passes)
            fail_none = fail_none & passes
        self.work += _OVERHEAD // 8
        return int(np.bitwise_count(fail_one).sum())

    def best_splits(self, cover: np.ndarray, worth: np.ndarray) -> ColumnSplits:
        """For each column, the test that explains most of the variance of worth among the rows of `cover`.

        `worth` has shape (classes,), and must add up to 0 over those rows. A column that explains nothing
        scores 0, and then has no test.
        """
        tallies = _tallies(worth, is_counted=True)
        scores, written, _ = self._score_slots((), cover, self.classes, tallies, _NO_PRICES)
        best_forms = scores[0].argmax(axis=1)

        def test_of(column: int) -> BinTest:
            return self._read_test(column, written[0, column, best_forms[column]])

        return ColumnSplits(scores[0].max(axis=1, initial=0), test_of)

    def improve(
        self,
        tests: tuple[BinTest, ...],
        groups: RowGroups,
        worth: np.ndarray,
        is_given: np.ndarray | bool,
        prices: Prices,
        most_tests: int,
        changes: int,
    ) -> tuple[BinTest, ...]:
        """Add, replace or drop one test at a time, while that raises a rule's worth less its price.

        Parameters
        ----------
        tests : tuple of BinTest
            The rule to start from. An empty rule gets its best test, whether or not that pays.
        groups : RowGroups
        worth : float array shaped like `groups.counts`
            What one row of each group is worth if it passes the rule, in errors.
        is_given : bool, or bool array that broadcasts to `worth`
            Whether such a row would be given the rule, and so counts toward its price.
        prices : Prices
        most_tests, changes : int
            The most tests in the rule, and the most changes to make.
        """
        tallies = _tallies(worth, is_given)
        for _ in range(changes):
            scores, written, unfilled = self._score_slots(
                tests, self.grid.everyone, groups.of_row, tallies, prices
            )
            # Adding a test costs its price, and dropping one saves it. The infinities forbid either.
            scores[0] -= prices.condition if len(tests) < most_tests else np.inf
            unfilled[1:] += prices.condition if len(tests) > 1 else -np.inf
            slot, column, form = np.unravel_index(scores.argmax(), scores.shape)
            now, by_dropping, by_new_test = unfilled[0], unfilled.max(), scores[slot, column, form]
            if tests and max(by_dropping, by_new_test) < now + _LEAST_GAIN:
                break
            if tests and by_dropping >= by_new_test:
                slot, added = unfilled.argmax(), []
            elif np.isfinite(by_new_test):
                added = [self._read_test(int(column), written[slot, column, form])]
            else:
                break
            kept = [test for own_slot, test in enumerate(tests, start=1) if own_slot != slot]
            tests = self.grid.simplified(kept + added)
        return tests

    def _score_slots(
        self,
        tests: Sequence[BinTest],
        within: np.ndarray,
        group_of_row: np.ndarray,
        tallies: np.ndarray,
        prices: Prices,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Score each change of one test in a rule, on the rows of the cover `within`.

        `tallies` has the tally of one row of each group. Returns the arrays `scores`, `tests` and `unfilled`
        of `kernels.score_tests`, which leave out `prices.condition`.
        """
        grid, starts = self.grid, self.starts
        slots, columns = len(tests) + 1, len(grid.steps)
        passing = self._stacked([grid.passing(test) for test in tests])
        histograms = np.zeros((slots, starts[-1]), np.int64)
        _call(kernels.tally_bins, grid.bins, starts, passing, within, group_of_row, tallies, histograms)

        length_in_slot = [0.0, *map(_test_length, tests)]
        lengths = sum(length_in_slot) - np.array(length_in_slot)
        costs = (prices.by_rows, float(prices.condition_per_row))
        scores = np.empty((slots, columns, kernels.FORMS))
        written = np.full((*scores.shape, 2 + kernels.MOST_VALUES), kernels.NO_VALUE, np.int32)
        unfilled = np.empty(slots)
        _call(kernels.score_tests, histograms, starts, grid.steps, costs, lengths, scores, written, unfilled)

        visited_rows = int(np.bitwise_count(within).sum())
        if tests:
            visited_rows //= 2  # a guess at those that fail at most one test
        self.work += _OVERHEAD + visited_rows * columns + 6 * histograms.size
        return scores, written, unfilled

    def _stacked(self, covers: Sequence[np.ndarray]) -> np.ndarray:
        """The covers as one uint64 array of shape (covers, words), even if there are none."""
        return np.array(covers, np.uint64).reshape(len(covers), len(self.grid.everyone))

    def _read_test(self, column: int, written: np.ndarray) -> BinTest:
        """The test that a kernel wrote as (low, high, values...)."""
        low, high, *values = written.tolist()
        if values[0] == kernels.ALL_UNORDERED:
            values = list(range(self.grid.steps[column], self.grid.sizes[column]))
        listed = sorted(value for value in values if value != kernels.NO_VALUE)
        return BinTest(column, low, high, tuple(listed))


def crossed_weights(indices: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """For every two of `size` bins, the weight of the rows that are in both. Each row's `indices` rise."""
    sums = np.zeros((size, size))
    _call(kernels.cross_weights, np.ascontiguousarray(indices, np.int32), weights, sums)
    return sums + np.triu(sums, 1).T


def length_of(tests: Sequence[BinTest]) -> float:
    """A rule's length: the conditions that a reader meets, and a little for each further value in a list."""
    return sum(map(_test_length, tests))


def _test_length(test: BinTest) -> float:
    """1 for the test, and VALUE_LENGTH for each value after its first."""
    return 1 + kernels.VALUE_LENGTH * (len(test.values) - 1) if test.values else 1


def _tallies(worth: np.ndarray, is_counted: np.ndarray | bool) -> np.ndarray:
    """The tally of one row of each group, as a flat int64 array: its worth, and a count of 1 or 0."""
    fixed_point = np.rint(worth / kernels.WORTH_UNIT).astype(np.int64)
    return ((fixed_point << kernels.COUNT_BITS) + is_counted).ravel()


def _call(loop: Callable[..., None], *arguments: Any) -> None:
    """Run a loop of `kernels` as machine code. Every call must have the types of the first."""
    if loop not in _COMPILED:
        _COMPILED[loop] = compiled(loop, *arguments)
    _COMPILED[loop](*arguments)
