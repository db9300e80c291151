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
        alone = is_right[test.meeting(rule.conditions) if rule.conditions else given == place]
        own = is_right[given == place] if rule.predicts else alone
        record = {
            "right": _mean(own),
            "tested": len(own),
            "right_alone": _mean(alone),
            "tested_alone": len(alone),
        }
        recorded.append(replace(rule, share=float(shares[place]), **record))  # type: ignore[arg-type]
    return replace(rules, rules=recorded)


def score_decisions(
    rules: RuleSet, rows: Rows, classes: np.ndarray, groups: pd.Series | None = None
) -> pd.DataFrame:
    """How well each decision is served, in each group. Rows whose class is -1 are left out."""
    implied, reason = rules.classes[rules.give(rows)], rules.give(rows, classes)
    places, names = (
        (0 * classes, [None]) if groups is None else pd.factorize(groups, sort=True, use_na_sentinel=False)
    )
    known, size = classes >= 0, len(rules.decisions) * len(names)

    def summed(values: np.ndarray | None = None, by: np.ndarray = classes) -> np.ndarray:
        return np.bincount((by * len(names) + places)[known], None if values is None else values[known], size)

    lengths = np.array([*(rule.length for rule in rules.rules), 0])[reason]
    rights = np.array([*(rule.right_alone for rule in rules.rules), None], float)[reason]
    count, right, explained = summed(), summed(implied == classes), summed(reason != NO_RULE)
    table = pd.DataFrame({"decision": pd.Series(rules.decisions).repeat(len(names)).to_numpy()})
    if groups is not None:
        table["group"] = list(names) * len(rules.decisions)
    table["rows"] = count
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = {
            "coverage": (explained, count),
            "precision": (right, summed(by=implied)),
            "recall": (right, count),
        }
        for name, (hits, total) in parts.items():
            table[name] = hits / total
            table[f"{name}_low"], table[f"{name}_high"] = wilson(hits, total)
        mean = summed(lengths) / explained
        margin = Z * np.sqrt(np.maximum(summed(lengths**2) / explained - mean**2, 0) / (explained - 1))
        table = table.assign(
            conditions=mean, conditions_low=np.maximum(mean - margin, 0), conditions_high=mean + margin
        )
        table["right"] = summed(np.nan_to_num(rights)) / summed(~np.isnan(rights))
    return table


def describe_scores(scores: Sequence[Mapping[str, Any]], most: int = 8) -> str:
    """The decisions that are served worst, in words. `scores` are rows of `score_decisions`."""
    tested = sorted((row for row in scores if row["rows"]), key=lambda row: row["recall"])
    parts = [
        f"{listing([str(row['decision'])])} is predicted for {row['recall']:.0%} of its {row['rows']:,} "
        f"rows, and {row['coverage']:.0%} get a reason for it"
        for row in tested[:most]
    ]
    return "; ".join(parts + [f"{len(tested) - most} more are predicted more often"] * (len(tested) > most))


def wilson(hits: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for each share, which is NaN where the total is 0."""
    total = np.where(total > 0, total, np.nan)
    middle, margin = hits + Z**2 / 2, Z * np.sqrt(hits * (total - hits) / total + Z**2 / 4)
    low, high = (middle - margin) / (total + Z**2), (middle + margin) / (total + Z**2)
    return np.clip(low, 0, hits / total), np.clip(high, hits / total, 1)


def _mean(is_right: np.ndarray) -> float | None:
    return float(is_right.mean()) if len(is_right) else None


def as_records(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON can hold it, with None for NaN."""
    return scores.astype(object).where(scores.notna(), None).to_dict("records")
