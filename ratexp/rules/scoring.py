"""Measuring rules and factors on rows with known decisions, and telling when new rows have drifted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Rows
from ratexp.rules.factors import NOTHING, Factors
from ratexp.rules.ruleset import RuleSet
from ratexp.tables.schema import Schema, UsualRange
from ratexp.tables.text import listing, show_number

Z = 1.96  # every interval is one of 95%
WEAK = 0.5  # a reason that is right less often is weak, unless `min_right` says otherwise
_CHANCE = 1e-3  # a count that is likelier than this, were nothing changed, is no news
_SPANS = (1000, 100, 10, 1, 0)  # distances from training's range, in units of its width


class Served(NamedTuple):
    """For each row, the figures of its reason for its real decision, with NaN where it has none.

    `is_weak` is 1 or 0, and counts withheld reasons too. `hold` needs a black box.
    """

    conditions: np.ndarray
    right: np.ndarray
    is_weak: np.ndarray
    hold: np.ndarray | None = None


def with_records(rules: RuleSet, train: Rows, test: Rows, test_classes: np.ndarray) -> RuleSet:
    """The rules with their shares of the training rows, and their records on the test rows."""
    shares = np.bincount(rules.give(train), minlength=len(rules.rules)) / len(train)
    given, recorded = rules.give(test), []
    for place, rule in enumerate(rules.rules):
        is_right = test_classes == rules.classes[place]
        # A rule with no conditions means "no other rule applies", so only its own rows meet it.
        alone = is_right[test.meeting(rule.conditions) if rule.conditions else given == place]
        own = is_right[given == place]
        rule = replace(rule, share=float(shares[place]), right=_share_true(own), tested=len(own))
        recorded.append(replace(rule, right_alone=_share_true(alone), tested_alone=len(alone)))
    return replace(rules, rules=recorded)


def factor_use(factors: Factors, rows: Rows, classes: np.ndarray) -> list[dict[str, Any]]:
    """How often each decision's rows are given each column and direction: `RuleExplainer.factors_`."""
    cited = factors.cite(rows, classes).cited
    positions, ranks = np.nonzero(cited.places != NOTHING)
    names = ["code", "column", "direction", "words"]
    known = pd.DataFrame(
        [(each.code, each.name, each.direction, each.words, each.points / 100) for each in cited.factors],
        columns=[*names, "effect"],
    )
    of_clause = np.array([card.is_clause for card in factors.cards], bool)
    given = known.iloc[cited.places[positions, ranks]].assign(
        decision=classes[positions],
        first=ranks == 0,
        clause=of_clause[factors.choose(rows, classes)[positions]],
    )
    given["effect"] = given["effect"].mask(given["clause"]).astype(float)
    use = given.groupby(["decision", "column", "direction"], as_index=False).agg(
        code=("code", "first"),
        words=("words", "first"),
        cited=("first", "size"),
        first=("first", "sum"),
        clause=("clause", "sum"),
        effect=("effect", "mean"),
    )
    shares = ["cited", "first", "clause"]
    use[shares] = use[shares].div(np.bincount(classes)[use["decision"]], axis="index")
    use = use.sort_values(["decision", "cited"], ascending=[True, False], kind="stable")
    use["decision"] = [factors.decisions[place] for place in use["decision"]]
    return as_records(use[["decision", *names, *shares, "effect"]])


def score_decisions(
    rules: RuleSet, rows: Rows, classes: np.ndarray, served: Served, groups: pd.Series | None = None
) -> pd.DataFrame:
    """How well each decision is served in each group: the table that `RuleExplainer.audit` describes.

    `classes` has each row's real class. Rows whose class is -1 are left out.
    """
    implied = rules.predict(rows)
    group_of_row, group_names = np.zeros_like(classes), [None]
    if groups is not None:
        group_of_row, group_names = pd.factorize(groups, sort=True, use_na_sentinel=False)
    is_known = classes >= 0

    def summed(values: np.ndarray | None = None, by: np.ndarray = classes) -> np.ndarray:
        """For each class in `by` and each group, the sum of its rows' values, or else their number."""
        cell_of_row = by * len(group_names) + group_of_row
        weights = None if values is None else values[is_known]
        return np.bincount(cell_of_row[is_known], weights, len(rules.decisions) * len(group_names))

    def averaged(values: np.ndarray) -> np.ndarray:
        """As `summed`, the mean of the values that are not NaN."""
        return summed(np.nan_to_num(values)) / summed(~np.isnan(values))

    count, right, explained = summed(), summed(implied == classes), summed(~np.isnan(served.conditions))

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
        mean = averaged(served.conditions)
        variance = np.maximum(averaged(served.conditions**2) - mean**2, 0)
        margin = Z * np.sqrt(variance / (explained - 1))
        table["conditions"] = mean
        table["conditions_low"], table["conditions_high"] = np.maximum(mean - margin, 0), mean + margin
        table["right"], table["weak"] = averaged(served.right), averaged(served.is_weak)
        if served.hold is not None:
            table["hold"] = averaged(served.hold)
    return table


def describe_scores(scores: Sequence[Mapping[str, Any]], most: int = 8) -> list[str]:
    """A sentence for each of the `most` decisions that are predicted worst, from `score_decisions`."""
    tested = sorted((row for row in scores if row["rows"]), key=lambda row: row["recall"])
    sentences = [
        f"{listing([str(row['decision'])])}, {row['rows']:,} held-out rows: {describe_reasons(row)}. "
        f"The rules alone predict it for {row['recall']:.0%}."
        for row in tested[:most]
    ]
    if len(tested) > most:
        sentences.append(f"{len(tested) - most} more decisions are predicted more often.")
    return sentences


def describe_reasons(score: Mapping[str, Any]) -> str:
    """One decision's reasons in words, given its row of `score_decisions`. Older runs lack some figures."""
    if not score["coverage"]:
        return "none gets a reason"
    words = f"{_percent(score['coverage'])} get a reason, of {score['conditions']:.1f} conditions on average"
    if pd.notna(score.get("right")):
        words += f", and such reasons are right {_percent(score['right'])} of the time"
    if pd.notna(score.get("weak")) and score["weak"]:
        words += f" ({_percent(score['weak'])} are weak)"
    if pd.notna(score.get("hold")):
        words += f". The cited cells alone keep the decision {_percent(score['hold'])} of the time"
    return words


def _percent(share: float) -> str:
    """A whole percentage, or one with a decimal where that would round to none or all."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.005 else f"{share:.0%}"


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


def drift_notices(rules: RuleSet, schema: Schema, rows: Rows) -> Iterator[str]:
    """A sentence for each column with values far from training's, and one if the rules' rates changed."""
    for name, cells in rows.values.items():
        reading = schema[name]
        if reading.usual is not None:
            yield from _far_values(
                name, reading.usual, cells[np.isfinite(cells) & ~np.isin(cells, reading.codes)]
            )
    yield from _changed_rates(rules, rows)


def _far_values(name: str, usual: UsualRange, cells: np.ndarray) -> Iterator[str]:
    """One sentence if more of a column's numbers lie outside the usual range than chance would put there.

    A heavy tail is allowed for: the share beyond k spans may fall as slowly as 1 / k.
    """
    from scipy.special import pdtrc  # an exported model has this module, and no SciPy

    span = usual.high - usual.low or abs(usual.high) or 1
    distance = np.maximum(usual.low - cells, cells - usual.high) / span
    for spans in _SPANS:
        far = cells[distance > spans]
        expected = 2 * len(cells) * usual.outside / (1 + spans)
        if len(far) and pdtrc(len(far) - 1, expected) < _CHANCE:  # Poisson's chance of so many or more
            yield (
                f"The rows have drifted: in {len(far):,} of them {listing([name])} lies far outside "
                f"training's range of about {show_number(usual.low)} to {show_number(usual.high)}. "
                "Check its unit, or fit the rules again."
            )
            return


def _changed_rates(rules: RuleSet, rows: Rows) -> Iterator[str]:
    """A sentence if a rule's odds of use have halved or doubled, by over 3 points and 4 standard errors."""
    before = np.array([rule.share for rule in rules.rules])
    now = np.bincount(rules.give(rows), minlength=len(before)) / len(rows)
    change, middle = np.abs(now - before), (now + before) / 2
    noise = (4 * np.sqrt(middle * (1 - middle) * len(rows)) + 2) / len(rows)
    odds_now, odds_before = now * (1 - before), before * (1 - now)  # each times the other's denominator
    is_twofold = np.maximum(odds_now, odds_before) >= 2 * np.minimum(odds_now, odds_before)
    changed = np.flatnonzero(is_twofold & (change > np.maximum(0.03, noise)))
    if len(changed):
        most = changed[change[changed].argmax()]
        yield (
            f"The rows have drifted: {len(changed)} of the rules are used at very different rates. "
            f"{rules.codes[most]} is given to {now[most]:.1%} of them, and was to {before[most]:.1%} in "
            "training. The rules' records may not hold for these rows."
        )
