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
    """State the differences that hold up or, where none does, how large one could still hide.

    `tested` has the contrasts that the answer speaks of, with their `p_corrected`.
    """
    if tested.empty:
        return ["No two settings differ in one key alone and share a number, so none are set side by side."]
    with_intervals = tested.dropna(subset="low")
    if with_intervals.empty:
        return [
            "No difference between the settings can be told from chance, since that takes a value from two "
            "seeds on each side.",
            _MORE_SEEDS,
        ]
    comparisons = counted(len(with_intervals), "comparison")
    held = with_intervals[with_intervals["p_corrected"] < LEVEL].sort_values("p_corrected", kind="stable")
    if len(held):
        verb = "holds" if len(held) == 1 else "hold"
        sentences = [
            f"Between the settings, {len(held):,} of {comparisons} {verb} up against the seeds' luck."
        ]
        sentences += [f"{_stated(row, keys)}." for _, row in held.head(_STATED).iterrows()]
        return sentences + ["The others are in contrasts.csv."] * (len(held) > _STATED)

    sentences = [f"No difference between the settings holds up against the seeds' luck, in {comparisons}."]
    if with_intervals["p_value"].min() < LEVEL:
        clearest = with_intervals.loc[with_intervals["p_value"].idxmin()]
        sentences.append(
            f"The clearest would hold up alone, but not as one of so many. {_stated(clearest, keys)}."
        )
    reach = (
        with_intervals[["low", "high"]]
        .abs()
        .max(axis="columns")
        .groupby(with_intervals["metric"], sort=False)
    )
    hiding = [f"{_size(size)} in {_name(str(metric))}" for metric, size in reach.max().items()]
    return [*sentences, f"A difference of up to {joined(hiding, _STATED)} could still hide.", _MORE_SEEDS]


def _stated(row: pd.Series, keys: Sequence[str]) -> str:
    """One contrast as a sentence with no full stop. Of its two values, the higher comes first."""
    is_higher = row["difference"] > 0
    higher, lower = (row["value"], row["baseline"]) if is_higher else (row["baseline"], row["value"])
    low, high = (row["low"], row["high"]) if is_higher else (-row["high"], -row["low"])
    held = {key: row.get(key) for key in keys if key != row["key"]}
    where = "" if pd.isna(row["layer"]) else f" in layer {row['layer']}"
    where += f" at {setting_name(held)}" if any(isinstance(value, str) for value in held.values()) else ""

    seeds = (
        counted(row["n"], "seed") if row["n"] == row["seeds"] else f"{row['n']} of the {row['seeds']} seeds"
    )
    if not row["paired"]:
        evidence = f"unpaired, from {seeds} on the smaller side"
    elif row["seeds_higher"] == (row["n"] if is_higher else 0):
        evidence = f"paired, and higher in each of {seeds}"
    else:
        evidence = f"paired, from {seeds}"
    return (
        f"With {row['key']}={higher}, {_name(row['metric'])}{where} is higher than with {lower} by "
        f"{_size(abs(row['difference']))} (95% interval {_size(low)} to {_size(high)}; {evidence})"
    )


def _name(metric: str) -> str:
    return metric.removeprefix(HEADLINE)


def _size(value: float) -> str:
    """Three decimals, or two digits where those would show fewer."""
    return f"{value:z.3f}" if abs(value) >= 0.01 or value == 0 else f"{value:.2g}"
