"""Telling the hard clauses of a policy from rules that only approximate a smooth score."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import MOST_FACTORS
from ratexp.rules.ruleset import RuleSet

Clause = tuple[Condition, ...]

# Errors are counted as a share of those that as many random rows would have.
_NOISY_ERRORS = 0.1  # for a clause of a policy that is all clauses, whose errors are overrides or noise
_STRICT_ERRORS = 0.01  # for a clause that stands beside a score
_EDGE_ERRORS = 0.5  # the least among the rows that only just fail one condition
# A clause's evidence is the surprise, in nats, of as many random rows all having the decision.
_LEAST_EVIDENCE = 5
_STRICT_EVIDENCE = 25  # for a clause beside a score, and as much again for each of its comparisons
# The rows that only just fail a condition: at least so many, and this share of those that meet the clause.
_EDGE_ROWS, _EDGE_SHARE = 10, 0.05
# A policy is all clauses if they take this share of its rows, with at most so many times the rules' errors.
_COVERED, _SLACK = 0.7, 1.2
_MOST_LEVELS = 5  # the decisions that get a turn in a policy of clauses


class Turn(NamedTuple):
    """A decision's `own` clauses, and those of other decisions that the policy tries `earlier`."""

    own: list[Clause]
    earlier: list[Clause]


def find_turns(
    rules: RuleSet, rows: Rows, classes: np.ndarray, is_kept: Callable[[int, Clause, list[Clause]], bool]
) -> dict[int, Turn]:
    """The turn of each class that the rows have, among the clauses that the `rules` suggest.

    In "decline if A, or else review if B", the reason for a review is B, and not "B and not A". So the rows
    of an earlier decision's clauses are set aside. A decision that gets no turn, such as the last, which
    means "otherwise", is told from all the others. `is_kept` takes a class, a clause and the earlier ones.
    """

    def clauses_after(earlier: list[Clause], waiting: Sequence[int]) -> dict[int, list[Clause]]:
        reaching = np.flatnonzero(~meeting_any(rows, earlier))
        left, found = rows.take(reaching), {}
        predicted = rules.predict(left)
        for decision in waiting:
            has_decision = classes[reaching] == decision
            suggested = [rule.conditions for rule in compress(rules.rules, rules.classes == decision)]
            rule_errors = int(np.sum((predicted == decision) != has_decision))
            clauses = ClauseFinder(left, has_decision).among(suggested, rule_errors)
            found[decision] = [clause for clause in clauses if is_kept(decision, clause, earlier)]
        return found

    waiting: list[int] = np.unique(classes).tolist()
    earlier: list[Clause] = []
    found = clauses_after(earlier, waiting)
    turns = {decision: Turn(clauses, earlier) for decision, clauses in found.items()}
    for _ in range(_MOST_LEVELS):
        if (first := _tried_first(found, rows)) is None:
            break
        turns[first] = Turn(found[first], earlier)
        waiting.remove(first)
        if len(waiting) < 2:
            break
        earlier = earlier + found[first]
        found = clauses_after(earlier, waiting)
    return turns


def _tried_first(clauses: Mapping[int, Sequence[Clause]], rows: Rows) -> int | None:
    """Of the decisions that have clauses, the one that a policy seems to try first.

    That an earlier clause did not fire is a condition that most rows meet. So it is the decision whose
    commonest condition is rarest.
    """
    shares = {
        decision: max(rows.meeting([condition]).mean() for clause in own for condition in clause)
        for decision, own in clauses.items()
        if own
    }
    return min(shares, key=shares.__getitem__, default=None)


@dataclass(frozen=True)
class ClauseFinder:
    """Judges rules for one decision on the training rows, which `has_decision` marks."""

    rows: Rows
    has_decision: np.ndarray

    def among(self, rules: Sequence[Clause], rule_errors: int) -> list[Clause]:
        """The rules that are hard clauses, less needless conditions, with the most widely met first.

        A clause is nearly always right, and stops being so just past each of its limits. `rule_errors` are
        the rows on which the whole set of rules is wrong about this decision.
        """
        if self.has_decision.all() or not self.has_decision.any():
            return []
        shortened = dict.fromkeys(
            self._shortened(rule) for rule in rules if self._is_right(rule, _NOISY_ERRORS)
        )
        clauses = [clause for clause in shortened if self._is_brief(clause) and self._is_sharp(clause)]
        clauses.sort(key=lambda clause: -self.rows.meeting(clause).sum())
        meets = meeting_any(self.rows, clauses)
        is_covered = meets[self.has_decision].mean() >= _COVERED
        if is_covered and np.sum(meets != self.has_decision) <= _SLACK * rule_errors:
            return clauses
        return [clause for clause in clauses if self._stands_beside_a_score(clause)]

    def _stands_beside_a_score(self, clause: Clause) -> bool:
        """Whether the clause has the stronger evidence that it needs where a score also gives the decision.

        The far end of a score looks like a clause, once conditions are added that shut out its few errors. So
        each condition must shut out more than a few rows.
        """
        meeting = self.rows.meeting(clause).sum()
        shut_out = [self.rows.meeting(_without(clause, each)).sum() - meeting for each in clause]
        is_needed = min(shut_out) >= max(_EDGE_ROWS, _EDGE_SHARE * meeting)
        evidence = _STRICT_EVIDENCE * (1 + sum(condition.length for condition in clause))
        return is_needed and self._is_right(clause, _STRICT_ERRORS, evidence)

    def _errors(self, chosen: np.ndarray) -> float:
        """The chosen rows that lack the decision, as a share of what random rows would give."""
        return float(np.mean(~self.has_decision[chosen]) / np.mean(~self.has_decision))

    def _is_right(self, clause: Clause, most_errors: float, least_evidence: float = _LEAST_EVIDENCE) -> bool:
        meets = self.rows.meeting(clause)
        evidence = -meets.sum() * np.log(self.has_decision.mean())
        return evidence >= least_evidence and self._errors(meets) <= most_errors

    def _shortened(self, clause: Clause) -> Clause:
        """The clause, less each condition, or each end of a range, without which it is as often right."""
        for condition in clause:
            others = _without(clause, condition)
            shorter = [others]
            if condition.length == 2:
                ends = replace(condition, above=None), replace(condition, at_most=None)
                shorter += [(*others, end) for end in ends]
            errors = self._errors(self.rows.meeting(clause))
            clause = next(
                (each for each in shorter if self._errors(self.rows.meeting(each)) <= errors), clause
            )
        return tuple(sorted(clause, key=lambda condition: condition.column))

    def _is_brief(self, clause: Clause) -> bool:
        """Whether a reason can cite all of it."""
        return len({condition.column for condition in clause}) == len(clause) <= MOST_FACTORS

    def _is_sharp(self, clause: Clause) -> bool:
        """Whether the rows that only just fail any one condition mostly lack the decision."""
        meets = self.rows.meeting(clause)
        nearest = max(_EDGE_ROWS, int(_EDGE_SHARE * meets.sum()))
        for condition in clause:
            failing = np.flatnonzero(self.rows.meeting(_without(clause, condition)) & ~meets)
            cells, edges = self.rows.values[condition.column][failing], [failing]
            for limit, side in ((condition.above, -1), (condition.at_most, 1)):
                if limit is not None and (is_beyond := cells > limit if side > 0 else cells <= limit).any():
                    distances = side * cells[is_beyond]
                    edges.append(failing[is_beyond][distances <= np.sort(distances)[:nearest][-1]])
            if not len(failing) or min(map(self._errors, edges)) < _EDGE_ERRORS:
                return False
        return True


def twins_in(clause: Clause, rows: Rows, others: Sequence[Clause]) -> dict[str, tuple[str, ...]]:
    """For each of a clause's columns, those on which a condition could stand in for its own, and miss no row.

    The rows that meet one of the `others` are settled anyway, and so are no evidence.
    """
    tested = {condition.column for condition in clause}
    untested = {name: cells for name, cells in rows.values.items() if name not in tested}
    twins = {}
    for condition in clause:
        is_evidence = rows.meeting(_without(clause, condition)) & ~meeting_any(rows, others)
        meets = rows.meeting([condition])
        inside, outside = np.flatnonzero(is_evidence & meets), np.flatnonzero(is_evidence & ~meets)
        if len(inside) and len(outside):
            apart = (name for name, cells in untested.items() if _are_apart(cells[inside], cells[outside]))
            twins[condition.column] = tuple(apart)
    return dict.fromkeys(sorted(tested), ()) | twins


def meeting_any(rows: Rows, clauses: Sequence[Clause]) -> np.ndarray:
    """Whether each row meets some clause."""
    return np.logical_or.reduce([np.zeros(len(rows), bool), *map(rows.meeting, clauses)])


def _are_apart(cells: np.ndarray, others: np.ndarray) -> bool:
    """Whether one limit, or a list of recurring texts, holds all of the cells and none of the others."""
    if cells.dtype.kind != "f":
        own = set(cells)
        return 2 * len(own) <= len(cells) and own.isdisjoint(others)
    if np.isnan(cells).any():
        return bool(np.isnan(cells).all() and not np.isnan(others).any())
    return not (others <= cells.max()).any() or not (others >= cells.min()).any()


def _without(clause: Clause, condition: Condition) -> Clause:
    return tuple(other for other in clause if other != condition)
