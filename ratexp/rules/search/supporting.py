"""Rules that give a reason to the rows whose real class no predicting rule covers.

First come precise rules for the rows that are left. New rows fall between such rules, so broad ones follow,
which are fitted to the whole class. Every test must matter to the class as a whole: on a few left-over rows,
any column can look like a reason.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from ratexp.rules.search.counting import Groups, Prices, RowCounter
from ratexp.rules.search.grid import BinRule, BinTest, pack

_ENOUGH = 0.002  # the share of a class that may stay without a reason
_LEAST_LIFT = 2  # a rule multiplies the odds of its class by at least this


class Stage(NamedTuple):
    """Each rule is the most precise that covers `part` of the rows left, or else the one that covers most.

    Candidates come from weighing all the rows of other classes, against the rows left, by each `harshness`.
    """

    most_rules: int
    most_tests: int
    part: float
    harshness: tuple[float, ...]


_PRECISE = Stage(5, 3, 0.35, (0.5, 1.5, 4, 12, 36))
_BROAD = Stage(5, 2, 0.8, (0.7, 1.5, 4))


def find_supporting_rules(
    counter: RowCounter, has_reason: np.ndarray, most_rules: int, most_tests: int
) -> list[BinRule]:
    """Rules for the rows without a reason, most precise first. Classes take turns, in case rules are few."""
    covered, totals = pack(has_reason), counter.totals
    is_short = (totals - counter.count(covered) > _ENOUGH * totals) & (totals < len(has_reason))
    queues = [
        chain(
            _cover(counter, decision, covered, _PRECISE, most_tests),
            _cover(counter, decision, 0 * covered, _BROAD, most_tests),
        )
        for decision in np.argsort(totals, kind="stable").tolist()
        if is_short[decision]
    ]
    turns = (next(queue, None) for _ in range(_PRECISE.most_rules + _BROAD.most_rules) for queue in queues)
    found = islice(filter(None, turns), max(most_rules, 0))
    return sorted(found, key=lambda rule: -_precision(counter, rule.tests, rule.decision)[0])


def _cover(
    counter: RowCounter, decision: int, covered: np.ndarray, stage: Stage, most_tests: int
) -> Iterator[BinRule]:
    for _ in range(stage.most_rules):
        groups = counter.group([covered])
        if groups.counts[1, decision] <= _ENOUGH * counter.totals[decision]:
            return
        best = max(
            _narrowing(counter, groups, decision, stage, min(most_tests, stage.most_tests)), default=None
        )
        if best is None:
            return
        covered = covered | counter.grid.cover(best[2])
        yield BinRule(best[2], decision)


def _narrowing(
    counter: RowCounter, groups: Groups, decision: int, stage: Stage, most_tests: int
) -> Iterator[tuple[float, float, tuple[BinTest, ...]]]:
    """Ever narrower rules for a class's rows in the last group, as (the part covered, precision, tests)."""
    rows, total, left = len(counter.grid), counter.totals[decision], groups.counts[1, decision]
    prices = Prices(np.zeros(rows + 1), 0.3 * math.sqrt(left), 0.0)
    least = _LEAST_LIFT * total / (rows + (_LEAST_LIFT - 1) * total)
    tests: tuple[BinTest, ...] = ()
    for harshness in stage.harshness:
        worth = np.full(groups.counts.shape, -harshness * left / (rows - total))
        worth[:, decision] = 0.3 * harshness * left / total + np.array([0, 1])
        tests = counter.improve(tests, groups, worth, False, prices, most_tests, 3)
        tests = _significant(counter, tests, decision)
        part = counter.count(counter.grid.cover(tests), groups)[1, decision] / left
        if part and (precision := _precision(counter, tests, decision)[0]) >= least:
            yield min(part, stage.part), precision, tests
            if part < stage.part:
                return


def _significant(counter: RowCounter, tests: tuple[BinTest, ...], decision: int) -> tuple[BinTest, ...]:
    """The tests, less those that raise the precision by no more than the best of all tests would in noise."""
    precision, count = _precision(counter, tests, decision)
    for test in tests:
        others = tuple(other for other in tests if other != test)
        base, rows = _precision(counter, others, decision)
        shares = np.clip([precision, (base * rows - precision * count) / max(rows - count, 1)], 0, 1)
        if precision <= base or (
            (rel_entr(shares, base) + rel_entr(1 - shares, 1 - base)) @ [count, rows - count]
            < math.log(counter.starts[-1])
        ):
            return _significant(counter, others, decision)
    return tests


def _precision(counter: RowCounter, tests: Sequence[BinTest], decision: int) -> tuple[float, int]:
    """The class's share of the rows that pass the tests, and how many those are."""
    counts = counter.count(counter.grid.cover(tests))
    return counts[decision] / max(counts.sum(), 1), counts.sum()
