"""The figures of a run's rules: which factors are cited, and each layer's fidelity against its bits."""

from __future__ import annotations

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ratexp.contracts import Plot
from ratexp.toolkit import BLUE, GREY, SKY, VERMILION, as_text, panels

_MOST_DECISIONS, _MOST_FACTORS = 6, 8
_LABEL_WIDTH = 42  # characters


def factor_plot(use: pd.DataFrame) -> Plot:
    """A row of two panels for each decision. `use` is the table `factors`, commonest first in a decision."""
    groups = use.groupby("decision", sort=False)
    shown = [(decision, rows.head(_MOST_FACTORS)) for decision, rows in groups][:_MOST_DECISIONS]
    heights = [len(rows) + 0.5 for _, rows in shown]
    figure = Figure(figsize=(7.2, 0.8 + 0.19 * sum(heights) + 0.35 * len(shown)), layout="constrained")
    grid = figure.subplots(
        len(shown), 2, sharex="col", sharey="row", squeeze=False, height_ratios=heights, width_ratios=[3, 2]
    )
    for (decision, rows), (frequency, effect) in zip(shown, grid, strict=True):
        frequency.set_title(_label(decision), loc="left", fontweight="bold")
        _draw_factors(frequency, effect, rows)
    frequency.set(xlim=(0, 1), xlabel="share of the decision's rows")
    frequency.xaxis.set_major_formatter(PercentFormatter(1))
    most = np.nan_to_num(use["effect"].max(), nan=1)
    effect.set(xlim=(0, 1.08 * most), xlabel="mean effect (log odds)")
    figure.legend(*frequency.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    caption = (
        f"The commonest factors of each decision, up to {_MOST_FACTORS}, on the training rows. An effect "
        "is how far the cell raises the decision's log odds, where it is cited."
    )
    if groups.ngroups > len(shown):
        caption += f" These are {len(shown)} of the {groups.ngroups} decisions."
    return Plot(figure, use, caption)


def _draw_factors(frequency: Axes, effect: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    frequency.barh(places, rows["first"], 0.7, color=BLUE, label="cited first")
    frequency.barh(places, rows["cited"] - rows["first"], 0.7, rows["first"], color=SKY, label="cited later")
    frequency.set_yticks(places, list(map(_label, rows["words"])))
    frequency.set_ylim(len(rows) - 0.3, -0.7)
    effect.hlines(places, 0, rows["effect"], color=GREY, linewidth=0.6)
    effect.plot(rows["effect"], places, "o", color=VERMILION)
    for place in places[rows["effect"].isna()]:
        effect.annotate(
            "hard clause", (0, place), (4, 0), textcoords="offset points", va="center", color=GREY
        )


def _label(text: object) -> str:
    """Users' text on one short line."""
    lines = textwrap.wrap(str(text), _LABEL_WIDTH, max_lines=1, placeholder="…")
    return as_text("".join(lines))


def adequacy_plot(table: pd.DataFrame, target: float, guess: float, label_bits: float) -> Plot:
    """Label information and fidelity against bits and, if there are rules, against their conditions.

    `table` is the table `adequacy`. `target` and `guess` are the fidelities that get a line: the one asked
    for and the commonest label's. `label_bits` is the label's entropy, which no layer can pass.
    """
    has_rules = bool(table["rule_fidelity"].notna().any())
    figure, (information, fidelity, *reading) = panels(3 if has_rules else 2)

    corner = [0, label_bits, max(table["bits"].max(), label_bits)]
    information.plot(corner, [0, label_bits, label_bits], ":", color=GREY, label="most possible")
    information.plot(
        table["bits"], table["label_information"], "o--", color=BLUE, mfc="white", label="training"
    )
    information.plot(table["bits"], table["held_out_information"], "o-", color=BLUE, label="held out")
    information.set(xlabel="H[s] (bits)", ylabel="label information (bits)")

    fidelity.errorbar(
        table["bits"], table["fidelity"], table["fidelity_se"], fmt="o-", ms=7.5, mfc="white", label="states"
    )
    for row in table.loc[~table["bits"].round(1).duplicated()].itertuples():
        fidelity.annotate(
            str(row.layer),
            (row.bits, row.fidelity),
            (-9, 4),
            textcoords="offset points",
            fontsize=7,
            color=BLUE,
        )
    fidelity.set(xlabel="entropy (bits)", ylabel="held-out fidelity ± 1 s.e.")
    if has_rules:
        _draw_rules(fidelity, table, "rule_bits")
        _draw_rules(reading[0], table, "conditions")
        reading[0].set(xlabel="conditions per decision", ylabel="held-out rule fidelity ± 1 s.e.")
        reading[0].sharey(fidelity)
    for axes in (fidelity, *reading):
        axes.axhline(target, color=GREY, linestyle="--", linewidth=0.8, label="target")
        axes.axhline(guess, color=GREY, linestyle=":", linewidth=0.8, label="commonest label")
    for axes in (information, fidelity):
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    caption = (
        "What each layer keeps of the label. Numbers name layers, and bars are one standard error. "
        "A layer with a state for nearly every row knows the training labels, and little about new ones."
    )
    return Plot(figure, table, caption)


def _draw_rules(axes: Axes, table: pd.DataFrame, cost: str) -> None:
    """The printed rules' fidelity, with one standard error, against the table's column `cost`."""
    rows = table.sort_values(cost)
    axes.errorbar(
        rows[cost],
        rows["rule_fidelity"],
        rows["rule_fidelity_se"],
        fmt="s-",
        color=VERMILION,
        label="printed rules",
    )
