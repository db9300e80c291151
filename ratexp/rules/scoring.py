"""Measuring rules on rows with known decisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Rows
from ratexp.rules.ruleset import NO_RULE, RuleSet
from ratexp.tables.text import listing

Z = 1.96  # every interval is one of 95%


def with_records(rules: RuleSet, train: Rows, test: Rows, test_classes: np.ndarray) -> RuleSet:
    """The rules with their shares of the training rows, and their records on the test rows."""
    shares = np.bincount(rules.give(train), minlength=len(rules.rules)) / len(train)
    given, recorded = rules.give(test), []
    for place, rule in enumerate(rules.rules):
        is_right = test_classes == rules.classes[place]
        # A rule with no conditions means "no other rule applies", so only its own rows meet it.
        alone = is_right[test.meeting(rule.conditions) if rule.conditions else given == place]
        own = is_right[given == place] if rule.predicts else alone
        rule = replace(rule, share=float(shares[place]), right=_share_true(own), tested=len(own))
        recorded.append(replace(rule, right_alone=_share_true(alone), tested_alone=len(alone)))
    return replace(rules, rules=recorded)


def score_decisions(
    rules: RuleSet, rows: Rows, classes: np.ndarray, groups: pd.Series | None = None
) -> pd.DataFrame:
    """How well each decision is served in each group: the table that `RuleExplainer.audit` describes.

    `classes` has each row's real class. Rows whose class is -1 are left out.
    """
    implied, reason = rules.predict(rows), rules.give(rows, classes)
    group_of_row, group_names = np.zeros_like(classes), [None]
    if groups is not None:
        group_of_row, group_names = pd.factorize(groups, sort=True, use_na_sentinel=False)
    is_known = classes >= 0

    def summed(values: np.ndarray | None = None, by: np.ndarray = classes) -> np.ndarray:
        """For each class in `by` and each group, the sum of its rows' values, or else their number."""
        cell_of_row = by * len(group_names) + group_of_row
        weights = None if values is None else values[is_known]
        return np.bincount(cell_of_row[is_known], weights, len(rules.decisions) * len(group_names))

    # NO_RULE is -1, so it picks the item that is appended here.
    lengths = np.array([*(rule.length for rule in rules.rules), 0])[reason]
    records = np.array([*(rule.right_alone for rule in rules.rules), None], float)[reason]
    count, right, explained = summed(), summed(implied == classes), summed(reason != NO_RULE)

    table = pd.DataFrame({"decision": pd.Series(rules.decisions).repeat(len(group_names)).to_numpy()})
    if groups is not None:
        table["group"] = list(group_names) * len(rules.decisions)
    table["rows"] = count
    shares = {
        "coverage": (explained, count),
        "precision": (right, summed(by=implied)),
        "recall": (right, count),
    }
    with np.errstate(invalid="ignore", divide="ignore"):
        for name, (hits, total) in shares.items():
            table[name] = hits / total
            table[f"{name}_low"], table[f"{name}_high"] = wilson(hits, total)
        mean = summed(lengths) / explained
        variance = np.maximum(summed(lengths**2) / explained - mean**2, 0)
        margin = Z * np.sqrt(variance / (explained - 1))
        table["conditions"] = mean
        table["conditions_low"], table["conditions_high"] = np.maximum(mean - margin, 0), mean + margin
        table["right"] = summed(np.nan_to_num(records)) / summed(~np.isnan(records))
    return table


def describe_scores(scores: Sequence[Mapping[str, Any]], most: int = 8) -> str:
    """The `most` decisions that are served worst, in words. `scores` are rows of `score_decisions`."""
    tested = sorted((row for row in scores if row["rows"]), key=lambda row: row["recall"])
    parts = [
        f"{listing([str(row['decision'])])} is predicted for {row['recall']:.0%} of its {row['rows']:,} "
        f"rows, and {row['coverage']:.0%} get a reason for it"
        for row in tested[:most]
    ]
    if len(tested) > most:
        parts.append(f"{len(tested) - most} more are predicted more often")
    return "; ".join(parts)


def wilson(hits: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for each share, which is NaN where the total is 0."""
    total = np.where(total > 0, total, np.nan)
    middle, margin = hits + Z**2 / 2, Z * np.sqrt(hits * (total - hits) / total + Z**2 / 4)
    low, high = (middle - margin) / (total + Z**2), (middle + margin) / (total + Z**2)
    return np.clip(low, 0, hits / total), np.clip(high, hits / total, 1)


def _share_true(is_right: np.ndarray) -> float | None:
    """None where there are no rows."""
    return float(is_right.mean()) if len(is_right) else None


def as_records(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON can hold it, with None for NaN."""
    return scores.astype(object).where(scores.notna(), None).to_dict("records")
