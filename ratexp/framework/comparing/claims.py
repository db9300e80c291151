"""What may be said of a sweep's contrasts, in sentences."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from ratexp.contracts.result import HEADLINE
from ratexp.framework.comparing.contrasts import LEVEL
from ratexp.framework.comparing.settings import setting_name
from ratexp.framework.text import counted, joined

_STATED = 4  # differences
_MORE_SEEDS = "To add seeds, repeat the command with more of them and this folder as hydra.sweep.dir."


def claims(tested: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """State each metric's clearest significant difference or, if it has none, how large one could be.

    `tested` has the contrasts that the answer speaks of, with their `p_corrected`.
    """
    if tested.empty:
        return [
            "The settings are not compared. Each is set against the one that differs only in having an "
            "option's first value, and no such two have a tested number in the same layer."
        ]
    with_intervals = tested.dropna(subset="low")
    if with_intervals.empty:
        return [
            "Whether the settings really differ cannot be told, since that takes two seeds with a value on "
            "each side.",
            _MORE_SEEDS,
        ]
    held = with_intervals[with_intervals["p_corrected"] < LEVEL].sort_values("p_corrected", kind="stable")
    metrics = joined([_name(metric) for metric in with_intervals["metric"].unique()], _STATED)
    by_layer = ", layer by layer" if with_intervals["layer"].notna().any() else ""
    outcome = f"statistically significant in {len(held) or 'none'} of them"
    if len(with_intervals) == 1:
        outcome = "statistically significant" if len(held) else "not statistically significant"
    sentences = [
        f"The settings were compared in {metrics}{by_layer}, which makes "
        f"{counted(len(with_intervals), 'comparison')}.",
        f"The difference is {outcome}.",
    ]
    stated = held.drop_duplicates("metric").head(_STATED)
    sentences += [_stated(row, keys) for _, row in stated.iterrows()]
    if len(held) > len(stated):
        sentences.append("The table of contrasts has the others.")
    undecided = with_intervals[~with_intervals["metric"].isin(held["metric"])]
    return sentences + (_what_could_hide(undecided, keys) if len(undecided) else [])


def _what_could_hide(undecided: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Sentences on the contrasts of the metrics in which no difference is significant."""
    sentences = []
    alone = undecided[undecided["p_value"] < LEVEL]
    if len(alone):
        of_first_metric = alone[alone["metric"] == alone["metric"].iloc[0]]
        clearest = alone.loc[of_first_metric["p_value"].idxmin()]
        name = _name(clearest["metric"])
        sentences.append(
            f"The clearest difference in {name} would be significant alone, but so many tests raise the bar."
        )
        sentences.append(_stated(clearest, keys))
    ends = undecided[["low", "high"]].abs().max(axis="columns")
    reach = ends.groupby(undecided["metric"], sort=False).max()
    hiding = [f"{_size(size)} in {_name(str(metric))}" for metric, size in reach.items()]
    return [
        *sentences,
        f"At worst, a true difference in either direction could be as large as {joined(hiding, _STATED)}.",
        _MORE_SEEDS,
    ]


def _stated(row: pd.Series, keys: Sequence[str]) -> str:
    """One contrast, and the seeds behind it. Of its two values, the higher comes first."""
    is_higher = row["difference"] > 0
    higher, lower = (row["value"], row["baseline"]) if is_higher else (row["baseline"], row["value"])
    low, high = (row["low"], row["high"]) if is_higher else (-row["high"], -row["low"])
    held = {key: row.get(key) for key in keys if key != row["key"]}
    where = "" if pd.isna(row["layer"]) else f" in layer {row['layer']}"
    where += f" at {setting_name(held)}" if any(isinstance(value, str) for value in held.values()) else ""

    if row["n"] < row["seeds"]:
        evidence = (
            f"That rests on only {row['n']} of the {row['seeds']} seeds, since the others lack a value."
        )
    elif not row["paired"]:
        evidence = f"That compares different seeds, at least {row['n']} on each side."
    else:
        evidence = f"That compares the same {row['n']} seeds on both sides"
        is_unanimous = row["seeds_higher"] == (row["n"] if is_higher else 0)
        evidence += ", and none of them points the other way." if is_unanimous else "."
    return (
        f"With {row['key']}={higher}, {_name(row['metric'])}{where} is {_size(abs(row['difference']))} "
        f"higher than with {row['key']}={lower} (95% interval {_size(low)} to {_size(high)}). {evidence}"
    )


def _name(metric: str) -> str:
    return metric.removeprefix(HEADLINE)


def _size(value: float) -> str:
    """Three decimals, or two digits where those would show fewer."""
    return f"{value:z.3f}" if abs(value) >= 0.01 or value == 0 else f"{value:.2g}"
