"""Translating between a table's values, its bits, the search's bins and named conditions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ratexp.contracts import Dataset, Samples
from ratexp.rules.conditions import Condition, Rows, Value
from ratexp.rules.search.grid import BinnedRows, BinTest
from ratexp.rules.search.kernels import MOST_VALUES
from ratexp.tables.encoding import Column, Encoding

Path = Sequence[tuple[int, bool]]  # bits, each with the value that it must have


@dataclass(frozen=True)
class Vocabulary:
    """The columns that rules may test. Flags are named bits, each a column with one threshold.

    A column's bins are its steps between thresholds, or one for all unnamed texts; then one for each category
    or special code; and last one for missing cells, if training had any.
    """

    columns: Sequence[Column]
    are_flags: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> Vocabulary | None:
        """None for data whose inputs have no names or are not bits."""
        if dataset.feature_names is None or not (
            dataset.train_samples.is_binary and dataset.test_samples.is_binary
        ):
            return None
        if dataset.encoding is not None and Encoding.describes(dataset.encoding):
            return cls(Encoding.from_json(dataset.encoding).columns)
        return cls.of_flags(dataset.feature_names)

    @classmethod
    def of_flags(cls, names: Sequence[str]) -> Vocabulary:
        if len(set(names)) < len(names):
            names = [f"{name} [{bit}]" for bit, name in enumerate(names)]
        return cls([Column(name, True, [0.0]) for name in names], are_flags=True)

    def take(self, columns: Sequence[int] | np.ndarray) -> Vocabulary:
        return replace(self, columns=[self.columns[column] for column in columns])

    def rows_of_bits(self, samples: Samples) -> Rows:
        """For each cell a value that has its bits, and so meets the same conditions."""
        ends = np.cumsum([_steps(column) - 1 + len(_unordered(column)) for column in self.columns])
        bins = np.empty((len(self.columns), len(samples)), np.uint16)
        done = 0
        for bits in samples.chunks():
            for own, column, block in zip(bins, self.columns, np.split(bits, ends[:-1], axis=1), strict=True):
                cuts = len(column.thresholds)
                named = block[:, cuts:] @ np.arange(cuts + 1, block.shape[1] + 1, dtype=np.uint16)
                own[done : done + len(bits)] = block[:, :cuts].sum(axis=1, dtype=np.uint16) + named
            done += len(bits)
        values = {column.name: _examples(column)[own] for column, own in zip(self.columns, bins, strict=True)}
        return Rows(values, len(samples))

    def grid(self, rows: Rows) -> BinnedRows:
        steps = np.array([_steps(column) for column in self.columns], np.int64)
        sizes = steps + [len(_unordered(column)) for column in self.columns]
        bins = np.empty((len(rows), len(self.columns)), np.uint16)
        for number, column in enumerate(self.columns):
            cells, named = rows.values[column.name], _unordered(column)
            step = np.searchsorted(np.asarray(column.thresholds, float), cells) if column.is_numeric else 0
            place = pd.Index(named, dtype=cells.dtype).get_indexer(cells) if named else -1
            bins[:, number] = np.where(place < 0, step, steps[number] + place)
        return BinnedRows(bins, steps, sizes)

    def rounded(self, tests: Sequence[BinTest], grids: Sequence[BinnedRows]) -> list[BinTest]:
        """The tests, each at the roundest threshold with which their rule has the same rows in every grid."""
        tests = list(tests)
        for place, test in enumerate(tests):
            thresholds, now = self.columns[test.column].thresholds, test.low or test.high
            if 0 < now <= len(thresholds):
                others = tests[:place] + tests[place + 1 :]
                cuts = set.intersection(*(set(grid.same_cuts(test, others)) for grid in grids))
                _, _, cut = min((_digits(thresholds[cut - 1]), abs(cut - now), cut) for cut in cuts)
                tests[place] = test._replace(low=cut) if test.low else test._replace(high=cut)
        return tests

    def conditions(self, grid: BinnedRows, tests: Sequence[BinTest]) -> tuple[Condition, ...]:
        """Tests of bins as conditions on values. The tests of one column are said together."""
        admitted: dict[int, np.ndarray] = {}
        for test in tests:
            admitted[test.column] = grid.admitted(test) & admitted.get(test.column, True)
        return tuple(
            condition
            for number, admits in admitted.items()
            for condition in self._conditions(
                self.columns[number], admits, np.flatnonzero(~admits), MOST_VALUES
            )
        )

    def conditions_of_paths(self, paths: Sequence[Path]) -> list[tuple[Condition, ...]]:
        """Each path's tests of bits as conditions, less those that others imply."""
        places = [(column, place) for column in self.columns for place in range(len(column.bit_names))]
        described = []
        for path in paths:
            by_column: defaultdict[int, dict[int, bool]] = defaultdict(dict)
            for bit, value in path:
                by_column[bit - places[bit][1]][places[bit][1]] = value
            parts = (self._of_bits(places[first][0], tests) for first, tests in by_column.items())
            described.append(tuple(condition for part in parts for condition in part))
        return described

    def _of_bits(self, column: Column, tests: dict[int, bool]) -> list[Condition]:
        """A missing cell sets no threshold's bit, so that it passes `<=` even where training had none."""
        steps, bins = _steps(column), np.arange(_steps(column) + len(_unordered(column)))
        admits = np.ones(len(bins), bool)
        for place, value in tests.items():
            has_bit = (bins > place) & (bins < steps) if place < steps - 1 else bins == place + 1
            admits &= has_bit == value
        missing_last = sorted(tests, key=lambda place: column.missing_bit and place == len(bins) - 2)
        conditions = self._conditions(column, admits, np.array(missing_last) + 1, 1)
        if column.is_numeric and not (self.are_flags or column.missing_bit or any(tests.values())):
            unseen = {"missing": True, "missing_unseen": not column.has_gaps}
            return [replace(each, **unseen) if each.has_range else each for each in conditions]  # type: ignore[arg-type]
        return conditions

    def _conditions(
        self, column: Column, admits: np.ndarray, shut_out: np.ndarray, most: int
    ) -> list[Condition]:
        """`shut_out` orders the bins that a negation lists, at most `most` of them in each condition."""
        steps, named = _steps(column), _unordered(column)
        if self.are_flags:
            return [Condition(column.name, 0.0, negated=not admits[1], is_flag=True)]

        def listing(bins: np.ndarray, negated: bool = False) -> Condition:
            values = [named[place - steps] for place in bins]
            filled = tuple(value for value in values if value != "" and value == value)
            return Condition(column.name, values=filled, missing=len(filled) < len(values), negated=negated)

        ordered, listed = np.flatnonzero(admits[:steps]), listing(steps + np.flatnonzero(admits[steps:]))
        if len(ordered) == steps:
            return [listing(shut_out[first : first + most], True) for first in range(0, len(shut_out), most)]
        if not len(ordered):
            return [listed]
        above = float(column.thresholds[ordered[0] - 1]) if ordered[0] else None
        at_most = float(column.thresholds[ordered[-1]]) if ordered[-1] < steps - 1 else None
        codes = np.array(column.codes, float)
        inside = set(codes[Condition(column.name, above, at_most).holds(codes)].tolist())
        outside = tuple(code for code in listed.values if code not in inside)
        except_for = tuple(sorted(inside - set(listed.values)))
        return [Condition(column.name, above, at_most, except_for, outside, listed.missing)]


def _digits(number: float) -> int:
    return len(f"{abs(number):.14e}".partition("e")[0].replace(".", "").rstrip("0"))


def _steps(column: Column) -> int:
    return len(column.thresholds) + 1


def _unordered(column: Column) -> list[Value]:
    missing: Value = np.nan if column.is_numeric else ""
    return [*column.categories, *map(float, column.codes), *[missing] * column.missing_bit]


def _examples(column: Column) -> np.ndarray:
    """A value in each bin. No category holds a line break, and a step's value must be no special code."""
    if not column.is_numeric:
        return np.array(["\n", *_unordered(column)], dtype=object)
    steps = np.array([*column.thresholds, np.inf])
    return np.append(
        np.where(np.isin(steps, column.codes), np.nextafter(steps, -np.inf), steps), _unordered(column)
    )
