"""Resolution, relevance and mu against the epoch, or another setting, with a line for each layer."""

from __future__ import annotations

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from ratexp.contracts import Plot
from ratexp.plots.layers import layer_colours, layer_key
from ratexp.plots.style import GREY, as_text, panels

_MEASURES = {
    "resolution": "resolution H[s], bits",
    "relevance": "relevance H[k], bits",
    "mu": "μ, resolved ranks",
}
_MOST_TICKS = 10


def plot_dynamics(table: pd.DataFrame, widths: Mapping[int, int]) -> Plot:
    """The table `dynamics` against the epoch. `widths` gives each layer's width by its number."""
    names = {layer: f"layer {layer}, width {width}" for layer, width in widths.items()}
    return Plot(
        measures_against(table, "epoch", "epochs trained", names),
        table,
        "Each layer in the course of training. A DBN's layer trains after those below it have finished. "
        "μ is left out where its fit's status is not ok.",
    )


def measures_against(table: pd.DataFrame, column: str, label: str, names: Mapping[int, str]) -> Figure:
    """A panel for each measure, against a column of whole numbers from 0. `names` labels the layers."""
    figure, all_axes = panels(len(_MEASURES), size=(3.1, 2.9))
    colours = layer_colours(list(names))
    values = sorted(set(table[column]))
    ticks = values[:: math.ceil(len(values) / _MOST_TICKS)]
    for (measure, title), axes in zip(_MEASURES.items(), all_axes, strict=True):
        for layer, rows in table.groupby("layer"):
            axes.plot(rows[column], rows[measure], "o-", color=colours[layer], label=as_text(names[layer]))
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set(xlabel=label, ylabel=title)
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
    mu_axes = all_axes[-1]
    mu_axes.set_xlim(all_axes[0].get_xlim())
    mu_axes.axhline(1, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    if table["mu"].isna().all():
        mu_axes.text(0.5, 0.7, "no fit has the status ok", ha="center", transform=mu_axes.transAxes)
    elif table["mu"].min() > 0 and table["mu"].max() > 5:
        mu_axes.set_yscale("log")
        mu_axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        mu_axes.yaxis.set_major_formatter("{x:g}")
    layer_key(figure, list(names))
    return figure
