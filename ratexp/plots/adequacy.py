"""What each layer keeps of the label, against the bits that it spends."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes

from ratexp.contracts import Plot
from ratexp.plots.style import BLUE, GREY, VERMILION, panels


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
