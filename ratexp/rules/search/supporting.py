"""Rules that give a reason to the rows whose real class no predicting rule covers.

First come precise rules for the rows that are left. New rows fall between such rules, so broad ones follow,
which are fitted to the whole class. Every test must matter to the class as a whole: on a few left-over rows,
any column can look like a reason.

A rule's *precision* is its class's share of all the rows that pass it. Weights play no part here.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from ratexp.rules.search.counting import Prices, RowCounter, RowGroups
from ratexp.rules.search.grid import BinRule, BinTest, pack

_ENOUGH = 0.002  # the share of a class that may stay without a reason
_LEAST_LIFT = 2  # a rule multiplies the odds of its class by at least this
_LEFT = 1  # the row of `RowGroups.counts` for the rows without a reason; row 0 is for those with one


class _Stage(NamedTuple):
    """One kind of supporting rule, precise or broad.

    Attributes
    ----------
    most_rules, most_tests : int
        The most such rules for one class, and tests in one rule.
    wanted_share : float
        Each rule is the most precise that covers this share of the rows left, or else the one covering most.
    harshnesses : tuple of float
        One for each candidate, rising: how many times the rows of other classes outweigh the rows left.
    """

    most_rules: int
    most_tests: int
    wanted_share: float
    harshnesses: tuple[float, ...]


_PRECISE = _Stage(most_rules=5, most_tests=3, wanted_share=0.35, harshnesses=(0.5, 1.5, 4, 12, 36))
_BROAD = _Stage(most_rules=5, most_tests=2, wanted_share=0.8, harshnesses=(0.7, 1.5, 4))


class _Candidate(NamedTuple):
    """A possible next rule; the greatest is best. Its `share` of the rows left is capped at that wanted."""

    share: float
    precision: float
    tests: tuple[BinTest, ...]


def find_supporting_rules(
    counter: RowCounter, has_reason: np.ndarray, most_rules: int, most_tests: int
) -> list[BinRule]:
    """Find rules for the rows that have no reason for their real class.

    The classes take turns, the rarest first, so that each gets a rule even if few are allowed.

    Parameters
    ----------
    counter : RowCounter
    has_reason : bool array of shape (rows,)
        Whether each row already passes a rule for its own class.
    most_rules, most_tests : int
        The most rules in all, and tests in one rule.

    Returns
    -------
    list of BinRule
        The most precise first.
    """
    covered, totals = pack(has_reason), counter.totals
    nobody = np.zeros_like(covered)
    without_reason = totals - counter.count(covered)
    needs_rules = (without_reason > _ENOUGH * totals) & (totals < len(has_reason))

    queues = []  # for each class, its rules, which are found only when they are asked for
    for decision in np.argsort(totals, kind="stable").tolist():
        if needs_rules[decision]:
            precise = _covering_rules(counter, decision, covered, _PRECISE, most_tests)
            broad = _covering_rules(counter, decision, nobody, _BROAD, most_tests)
            queues.append(chain(precise, broad))

    found: list[BinRule] = []
    while queues and len(found) < most_rules:
        queue = queues.pop(0)
        rule = next(queue, None)
        if rule is not None:
            found.append(rule)
            queues.append(queue)
    return sorted(found, key=lambda rule: -_precision(counter, rule.tests, rule.decision)[0])


def _covering_rules(
    counter: RowCounter, decision: int, covered: np.ndarray, stage: _Stage, most_tests: int
) -> Iterator[BinRule]:
    """Rules for the class's rows outside the cover `covered`, each for those that the earlier ones leave."""
    most_tests = min(most_tests, stage.most_tests)
    for _ in range(stage.most_rules):
        groups = counter.group([covered])
        if groups.counts[_LEFT, decision] <= _ENOUGH * counter.totals[decision]:
            return
        best = max(_candidates(counter, groups, decision, stage, most_tests), default=None)
        if best is None:
            return
        covered = covered | counter.grid.cover(best.tests)
        yield BinRule(best.tests, decision)


def _candidates(
    counter: RowCounter, groups: RowGroups, decision: int, stage: _Stage, most_tests: int
) -> Iterator[_Candidate]:
    """Ever narrower rules for the class's rows that are left, until one covers less than the share wanted.

    `groups` parts the rows into those with a reason and those left, and by class.
    """
    rows = len(counter.grid)
    class_rows = counter.totals[decision]
    rows_left = groups.counts[_LEFT, decision]
    prices = Prices(np.zeros(rows + 1), condition=0.3 * math.sqrt(rows_left), condition_per_row=0.0)
    least_precision = _LEAST_LIFT * class_rows / (rows + (_LEAST_LIFT - 1) * class_rows)
    tests: tuple[BinTest, ...] = ()
    for harshness in stage.harshnesses:
        # Rows of other classes count against the rule. Those of the class count a little for it,
        # and 1 more if they are left.
        worth = np.full(groups.counts.shape, -harshness * rows_left / (rows - class_rows))
        worth[:, decision] = 0.3 * harshness * rows_left / class_rows
        worth[_LEFT, decision] += 1
        tests = counter.improve(tests, groups, worth, False, prices, most_tests, changes=3)
        tests = _significant(counter, tests, decision)
        share = counter.count(counter.grid.cover(tests), groups)[_LEFT, decision] / rows_left
        precision, _ = _precision(counter, tests, decision)
        if share > 0 and precision >= least_precision:
            yield _Candidate(min(share, stage.wanted_share), precision, tests)
            if share < stage.wanted_share:
                return


def _significant(counter: RowCounter, tests: tuple[BinTest, ...], decision: int) -> tuple[BinTest, ...]:
    """The tests, less those that raise the precision by no more than the best of all tests would in noise.

    A test parts the rows that pass the other tests in two. It stays if the log-likelihood ratio of a
    precision for each part, against one for both, reaches the log of the number of bins.
    """
    least_evidence = math.log(counter.starts[-1])
    precision, passing = _precision(counter, tests, decision)
    for test in tests:
        others = tuple(other for other in tests if other != test)
        pooled_precision, pooled = _precision(counter, others, decision)
        failing = pooled - passing
        failing_precision = (pooled_precision * pooled - precision * passing) / max(failing, 1)
        parts = np.clip([precision, failing_precision], 0, 1)
        nats_per_row = rel_entr(parts, pooled_precision) + rel_entr(1 - parts, 1 - pooled_precision)
        if precision <= pooled_precision or nats_per_row @ [passing, failing] < least_evidence:
            return _significant(counter, others, decision)
    return tests


def _precision(counter: RowCounter, tests: Sequence[BinTest], decision: int) -> tuple[float, int]:
    """The class's share of the rows that pass the tests, and the number of those rows."""
    counts = counter.count(counter.grid.cover(tests))
    passing = counts.sum()
    return counts[decision] / max(passing, 1), passing
