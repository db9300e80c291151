"""A rule's tests on bits: applying them, and putting them into words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ratexp.contracts import Dataset
from ratexp.errors import InputError
from ratexp.tables.encoding import Column, Encoding
from ratexp.tables.text import quote, show_number

Test = tuple[int, bool]  # a bit, and the value that it must have
Conjunction = Sequence[Test]


def match(
    paths: Sequence[Conjunction], count: int, read_bit: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each of `count` rows, the one path that it satisfies. `read_bit(bit, rows)` gives their bits."""
    matched, hits = np.zeros((2, count), dtype=np.int64)
    passing: dict[tuple[Test, ...], np.ndarray] = {(): np.arange(count)}  # paths share their beginnings
    for number, path in enumerate(paths):
        done: tuple[Test, ...] = ()
        for bit, value in path:
            rows, done = passing[done], (*done, (bit, value))
            if done not in passing:
                passing[done] = rows[read_bit(bit, rows) == value]
        matched[passing[done]] = number
        hits[passing[done]] += 1
    if (hits != 1).any():
        raise InputError(
            "A layer's paths must cover every row exactly once, but these overlap or leave gaps."
        )
    return matched


@dataclass(frozen=True)
class Vocabulary:
    """What each bit says: its column and its place among that column's bits. A plain flag is a str."""

    meanings: Sequence[tuple[Column | str, int]]

    @classmethod
    def of_table(cls, encoding: Encoding) -> Vocabulary:
        return cls([(column, place) for column in encoding.columns for place in range(len(column.bit_names))])

    @classmethod
    def of(cls, dataset: Dataset) -> Vocabulary | None:
        """None for data whose inputs have no names or are not bits."""
        if dataset.feature_names is None or not (
            dataset.train_samples.is_binary and dataset.test_samples.is_binary
        ):
            return None
        if dataset.encoding is not None and Encoding.describes(dataset.encoding):
            return cls.of_table(Encoding.from_json(dataset.encoding))
        return cls([(name, 0) for name in dataset.feature_names])

    @property
    def scales(self) -> np.ndarray:
        """A number for each bit, shared by the thresholds of one column."""
        return np.array(
            [
                bit - place if isinstance(column, Column) and place < len(column.thresholds) else bit
                for bit, (column, place) in enumerate(self.meanings)
            ]
        )

    def describe(self, path: Conjunction) -> tuple[str, int]:
        """A path in words, and its number of conditions: the comparisons left once implied ones are gone."""
        by_column: dict[int, dict[int, bool]] = {}
        for bit, value in path:
            place = self.meanings[bit][1]
            by_column.setdefault(bit - place, {})[place] = value
        clauses = [
            clause
            for first, tests in by_column.items()
            for clause in _clauses(self.meanings[first][0], tests)
        ]
        words = "if " + " and ".join(text for text, _ in clauses) if clauses else "always"
        return words, sum(count for _, count in clauses)


def _clauses(column: Column | str, tests: dict[int, bool]) -> list[tuple[str, int]]:
    if isinstance(column, str):
        return [(column if tests[0] else f"not ({column})", 1)]
    missing = tests.pop(len(column.thresholds) + len(column.categories), None)
    if missing or not tests:
        return [(f"{column.name} is {'' if missing else 'not '}missing", 1)]
    if column.is_numeric:
        return [_interval(column, tests, may_be_missing=column.has_gaps and missing is None)]
    chosen = [column.categories[place] for place, value in tests.items() if value]
    if chosen:
        return [(f"{column.name} is {quote(chosen[0])}", 1)]
    excluded = [quote(column.categories[place]) for place in tests] + ["missing"] * (missing is not None)
    return [(f"{column.name} is not {value}", 1) for value in excluded]


def _interval(column: Column, tests: dict[int, bool], may_be_missing: bool) -> tuple[str, int]:
    lows = [column.thresholds[place] for place, above in tests.items() if above]
    highs = [column.thresholds[place] for place, above in tests.items() if not above]
    if lows and highs:
        return f"{show_number(max(lows))} < {column.name} <= {show_number(min(highs))}", 2
    if lows:
        return f"{column.name} > {show_number(max(lows))}", 1
    at_most = f"{column.name} <= {show_number(min(highs))}"
    return f"({at_most} or missing)" if may_be_missing else at_most, 1
