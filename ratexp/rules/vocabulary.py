"""Where rules may cut each column, and translating between values, the search's bins and named conditions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Condition, Rows, Value
from ratexp.rules.search.grid import BinnedRows, BinTest
from ratexp.rules.search.kernels import MOST_VALUES
from ratexp.rules.search.naming import contexts_in, nameable
from ratexp.tables import Reading
from ratexp.tables.encoding import Column, amounts_of, cut_between, digits_of, uncut_columns, with_thresholds

BitTests = Sequence[tuple[int, bool]]  # a path in a tree: bits, each with the value that it must have

_ROUGH_THRESHOLDS = 15  # enough to tell which of very many columns matter
_FINE_THRESHOLDS = 255
_MOST_CATEGORIES = 250
_TREE_LEAVES, _TREE_ROWS = 32, 30_000


@dataclass(frozen=True)
class Vocabulary:
    """The columns that rules may test. Flags are named bits, each a column with one threshold.

    A column's bins are first its *steps*: one between each two thresholds or, for text, a single one for all
    the texts that have no bin of their own. The *unordered* bins follow: one for each category or special
    code, and last one for missing cells, if training had any.
    """

    columns: Sequence[Column]
    are_flags: bool = False

    @classmethod
    def of_values(cls, features: Sequence[Reading], rows: Rows) -> Vocabulary:
        """The features that vary in these training rows, with rough thresholds."""
        uncut = uncut_columns(features, rows.values, _MOST_CATEGORIES)
        columns = [with_thresholds(column, rows.values[column.name], _ROUGH_THRESHOLDS) for column in uncut]
        return cls([column for column in columns if column.bit_names])

    @classmethod
    def of_flags(cls, names: Sequence[str]) -> Vocabulary:
        return cls([Column(name, True, [0.0]) for name in names], are_flags=True)

    def take(self, columns: Sequence[int] | np.ndarray) -> Vocabulary:
        """Only the columns at these places."""
        return replace(self, columns=[self.columns[column] for column in columns])

    def nameable(self, rows: Rows, classes: np.ndarray) -> Vocabulary:
        """Only the categories whose effect is more than chance, and the columns that still have a bin."""
        if not any(column.categories for column in self.columns):
            return self
        grid, columns = self.grid(rows), []
        contexts = cache(partial(contexts_in, grid, classes))
        for bins, column in zip(grid.bins.T, self.columns, strict=True):
            if column.categories:
                is_named = nameable(bins.astype(int) - 1, len(column.categories), classes, contexts)
                if is_named.any() and np.sum(~is_named) == 1:  # "yes" reads better than 'not "no"'
                    is_named[:] = True
                column = replace(column, categories=list(compress(column.categories, is_named)))
            columns.append(column)
        return replace(self, columns=[column for column in columns if column.bit_names])

    def with_categories_of(self, other: Vocabulary) -> Vocabulary:
        """These columns, each with the categories that it has in the other vocabulary."""
        categories = {column.name: column.categories for column in other.columns}
        return replace(
            self, columns=[replace(each, categories=categories[each.name]) for each in self.columns]
        )

    def finely_cut(self, rows: Rows, classes: np.ndarray) -> Vocabulary:
        """Cut each column at a round number near each 256th of its rows, and wherever a small tree cuts it.

        The tree finds the exact limits of a policy, which seldom lie on a quantile.
        """
        if self.are_flags or not self.columns:
            return self
        columns = list(self.columns)
        for place, limits in enumerate(self._tree_limits(rows, classes)):
            if columns[place].is_numeric:
                columns[place] = _finely_cut(columns[place], rows.values[columns[place].name], limits)
        return replace(self, columns=columns)

    def grid(self, rows: Rows) -> BinnedRows:
        """Each row's bin in each column."""
        steps = np.array([_step_count(column) for column in self.columns], np.int64)
        sizes = steps + [len(_unordered(column)) for column in self.columns]
        bins = np.zeros((len(rows), len(self.columns)), np.uint16)
        for place, column in enumerate(self.columns):
            cells = rows.values[column.name]
            if column.is_numeric:
                bins[:, place] = np.searchsorted(np.asarray(column.thresholds, float), cells)
            if named := _unordered(column):
                found = pd.Index(named, dtype=cells.dtype).get_indexer(cells)
                bins[:, place] = np.where(found < 0, bins[:, place], steps[place] + found)
        return BinnedRows(bins, steps, sizes)

    def rounded(self, tests: Sequence[BinTest], grids: Sequence[BinnedRows]) -> list[BinTest]:
        """The tests, each at the roundest threshold with which their rule has the same rows in every grid."""
        tests = list(tests)
        for place, test in enumerate(tests):
            thresholds = self.columns[test.column].thresholds
            cut = test.low or test.high  # cut c lies at thresholds[c - 1]
            if 0 < cut <= len(thresholds):
                others = tests[:place] + tests[place + 1 :]
                alike = set.intersection(*(set(grid.same_cuts(test, others)) for grid in grids))
                digits = {
                    other: digits_of(self.columns[test.column], thresholds[other - 1]) for other in alike
                }
                _, _, best = min((digits[other], abs(other - cut), other) for other in alike)
                tests[place] = test._replace(low=best) if test.low else test._replace(high=best)
        return tests

    def conditions(self, grid: BinnedRows, tests: Sequence[BinTest]) -> tuple[Condition, ...]:
        """Tests of bins as conditions on values. The tests of one column are said together.

        Where the grid's rows cannot tell `is not "no"` from `is "yes"`, it is the second, so it has one code.
        """
        admitted: dict[int, np.ndarray] = {}
        for test in tests:
            admitted[test.column] = grid.admitted(test) & admitted.get(test.column, True)
        conditions = []
        for place, admits in admitted.items():
            if self.columns[place].categories and admits[1:].sum() == 1 and grid.bins[:, place].all():
                admits[0] = False
            conditions += self._conditions(self.columns[place], admits, np.flatnonzero(~admits), MOST_VALUES)
        return tuple(conditions)

    def conditions_of_paths(self, paths: Sequence[BitTests]) -> list[tuple[Condition, ...]]:
        """Each path's tests of these columns' bits as conditions, less those that others imply."""
        owners = [  # for each bit, the place of its column and its own place among that column's bits
            (place, own_bit)
            for place, column in enumerate(self.columns)
            for own_bit in range(len(column.bit_names))
        ]
        described = []
        for path in paths:
            by_column: defaultdict[int, dict[int, bool]] = defaultdict(dict)
            for bit, value in path:
                place, own_bit = owners[bit]
                by_column[place][own_bit] = value
            conditions = []
            for place, tests in by_column.items():
                conditions += self._conditions_of_bits(self.columns[place], tests)
            described.append(tuple(conditions))
        return described

    def _tree_limits(self, rows: Rows, classes: np.ndarray) -> list[np.ndarray]:
        """For each column, the values just below the places where a small tree for the classes cuts it."""
        from sklearn.tree import DecisionTreeClassifier  # slow to load, and applying rules needs none

        stride = math.ceil(len(rows) / _TREE_ROWS)
        ranked = [pd.factorize(rows.values[column.name][::stride], sort=True) for column in self.columns]
        ranks = np.column_stack([places for places, _ in ranked])  # -1 for a missing cell
        grower = DecisionTreeClassifier(max_leaf_nodes=_TREE_LEAVES, random_state=0)
        tree = grower.fit(ranks, classes[::stride]).tree_
        limits = []
        for place, (_, distinct) in enumerate(ranked):
            cuts = tree.threshold[(tree.feature == place) & (tree.threshold >= 0)]
            limits.append(distinct[cuts.astype(int)])
        return limits

    def _conditions_of_bits(self, column: Column, tests: dict[int, bool]) -> list[Condition]:
        """Conditions for the rows whose bits in one column have these values, by the bits' places in it."""
        steps = _step_count(column)
        bins = np.arange(steps + len(_unordered(column)))
        admits = np.ones(len(bins), bool)
        for bit, value in tests.items():
            is_threshold = bit < len(column.thresholds)
            has_bit = (bins > bit) & (bins < steps) if is_threshold else bins == bit + 1
            admits &= has_bit == value
        missing_bit = len(bins) - 2 if column.missing_bit else None
        tested_bins = np.array(sorted(tests, key=lambda bit: bit == missing_bit)) + 1
        conditions = self._conditions(column, admits, tested_bins, 1)
        if self.are_flags or not column.is_numeric or column.missing_bit or any(tests.values()):
            return conditions
        # A missing cell sets no threshold's bit, so it passes `<=` even where training had none.
        return [
            replace(each, missing=True, missing_unseen=not column.has_gaps) if each.has_range else each
            for each in conditions
        ]

    def _conditions(
        self, column: Column, admits: np.ndarray, shut_out: np.ndarray, most_listed: int
    ) -> list[Condition]:
        """Conditions that hold in just the bins of a column that `admits` marks. Its steps are adjacent.

        If all steps are admitted, the conditions are negations. They list the bins in `shut_out`, in that
        order, with at most `most_listed` in each.
        """
        if self.are_flags:
            return [Condition(column.name, 0.0, negated=not admits[1], is_flag=True)]
        steps = _step_count(column)
        admitted_steps = np.flatnonzero(admits[:steps])
        if len(admitted_steps) == steps:
            lists = [shut_out[first : first + most_listed] for first in range(0, len(shut_out), most_listed)]
            return [replace(_one_of(column, bins), negated=True) for bins in lists]
        listed = _one_of(column, steps + np.flatnonzero(admits[steps:]))
        if not len(admitted_steps):
            return [listed]
        first, last = admitted_steps[0], admitted_steps[-1]
        above = float(column.thresholds[first - 1]) if first > 0 else None
        at_most = float(column.thresholds[last]) if last < steps - 1 else None
        # A special code is a number too, so the range must spell out those that it would get wrong.
        codes = np.array(column.codes, float)
        in_range = set(codes[Condition(column.name, above, at_most).holds(codes)].tolist())
        also = tuple(code for code in listed.values if code not in in_range)
        except_for = tuple(sorted(in_range - set(listed.values)))
        return [Condition(column.name, above, at_most, except_for, also, listed.missing).worded_as(column)]


def _finely_cut(column: Column, cells: np.ndarray, limits: np.ndarray) -> Column:
    """A column of numbers with many thresholds, among them one just above each of the `limits`."""
    amounts = amounts_of(column, cells)
    distinct, thresholds = (
        np.unique(amounts),
        list(with_thresholds(column, cells, _FINE_THRESHOLDS).thresholds),
    )
    # Gap i lies between distinct[i - 1] and distinct[i].
    uncut_gaps = np.setdiff1d(
        distinct.searchsorted(limits, "right"), distinct.searchsorted(thresholds, "right")
    )
    thresholds += [
        cut_between(column, distinct[gap - 1], distinct[gap]) for gap in uncut_gaps if 0 < gap < len(distinct)
    ]
    return replace(column, thresholds=sorted(thresholds))


def _one_of(column: Column, bins: np.ndarray) -> Condition:
    """The condition that a cell lies in one of these unordered bins."""
    named, steps = _unordered(column), _step_count(column)
    missing_bin = steps + len(named) - 1 if column.missing_bit else -1
    values = tuple(named[place - steps] for place in bins if place != missing_bin)
    return Condition(column.name, values=values, missing=missing_bin in bins).worded_as(column)


def _step_count(column: Column) -> int:
    return len(column.thresholds) + 1


def _unordered(column: Column) -> list[Value]:
    """The value in each of a column's unordered bins. That of a missing cell is NaN, or "" among texts."""
    values: list[Value] = [*column.categories, *map(float, column.codes)]
    if column.missing_bit:
        values.append(np.nan if column.is_numeric else "")
    return values
