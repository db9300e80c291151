"""How far the fitted mu depends on our choices, and how the escort fares against its rivals."""

from __future__ import annotations

import textwrap
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from ratexp.contracts import Plot
from ratexp.plots.layers import pair_name, submodule_names
from ratexp.plots.style import COLOURS, GREY, MARKERS, panels

AXIS_LABELS = {"samples": "samples M", "min_count": "least count of a resolved state"}


def plot_mu_checks(sensitivity: pd.DataFrame, rivals: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """Three panels, from the tables `mu_sensitivity`, `mu_rivals` and `layers`. A pair has one colour."""
    names = submodule_names(layers)
    figure, (by_samples, by_threshold, held_out) = panels(3, size=(3.1, 2.9))
    rivals = rivals[rivals["account"] != "escort"]
    accounts = rivals["account"].unique().tolist()
    pairs = pd.concat([sensitivity, rivals])[["shallow", "deep"]].drop_duplicates().to_numpy()
    offsets = np.linspace(-0.4, 0.4, len(pairs) + 2)[1:-1]
    keys = []
    held_out.set_yscale("symlog", linthresh=0.01)
    held_out.axhline(0, color=GREY, linewidth=0.8)

    for (shallow, deep), offset, colour, marker in zip(pairs, offsets, cycle(COLOURS), cycle(MARKERS[:6])):
        label = pair_name(names[shallow], names[deep]) if names else f"{shallow} → {deep}"
        label = textwrap.fill(label, 12, break_long_words=False)  # a wide legend would squeeze the panels
        for panel, varied in zip((by_samples, by_threshold), AXIS_LABELS, strict=True):
            rows = sensitivity[(sensitivity["deep"] == deep) & (sensitivity["varied"] == varied)]
            (line,) = panel.plot(rows[varied], rows["mu"], color=colour, marker=marker, label=label)
        keys.append(line)
        scores = rivals[rivals["deep"] == deep]
        held_out.errorbar(
            np.arange(len(scores)) + offset,
            scores["excess"],
            1.96 * scores["error"],
            fmt=marker,
            color=colour,
            lw=1,
        )

    for panel, varied in zip((by_samples, by_threshold), AXIS_LABELS, strict=True):
        _label_sensitivity(panel, sensitivity[sensitivity["varied"] == varied], varied)
    held_out.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    held_out.set_xticks(range(len(accounts)), [account.replace(" ", "\n") for account in accounts], size=8)
    held_out.set(
        xlabel="account of the deeper layer", ylabel="held-out loss − escort's (bits),\nwith its 95% interval"
    )
    if keys:
        figure.legend(handles=keys, title="layers", loc="outside right upper")
    return Plot(
        figure,
        pd.concat([sensitivity, rivals], ignore_index=True),
        "mu on random subsets of the rows and at other thresholds, wherever it can be fitted. Right: each "
        "rival's held-out loss with its 95% interval; above zero the escort is better.",
    )


def _label_sensitivity(panel: Axes, rows: pd.DataFrame, varied: str) -> None:
    """Label a panel of mu against the column `varied`. mu gets a log axis if it spans a factor of 3."""
    ticks = rows[varied].unique().tolist()
    panel.set(xlabel=AXIS_LABELS[varied], ylabel="μ, resolved ranks")
    if not rows["mu"].notna().any():
        return
    panel.set_xscale("log")
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    if rows["mu"].min() > 0 and rows["mu"].max() > 3 * rows["mu"].min():
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.yaxis.set_minor_locator(NullLocator())
