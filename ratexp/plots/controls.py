"""The trained model's fits beside those of its controls."""

from __future__ import annotations

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.plots.style import COLOURS, GREY, MARKERS, panels

_ORDER = ("trained", "shuffled_weights", "shuffled_columns", "random_merge")
_PANELS = {
    "mu": "μ",
    "explained": "explained share of D(p||q)",
    "above_curve": "above the curve (bits)",
    "label_information": "label information (bits, at least)",
    "deep_resolution": "resolution H[s] (bits)",
    "deep_mass": "deep mass on resolved ranks",
}


def plot_controls(table: pd.DataFrame) -> Plot:
    columns = [column for column in _PANELS if table[column].notna().any()]
    figure, all_axes = panels(len(columns), size=(2.9, 2.5))
    for column, axes in zip(columns, all_axes, strict=True):
        for name, rows in table.groupby("control", sort=False):
            index = _ORDER.index(name)
            x = rows["deep"] + 0.08 * (index - 1.5)
            label = str(name).replace("_", " ")
            axes.plot(x, rows[column], color=COLOURS[index], marker=MARKERS[index], label=label, linewidth=1)
            if column == "mu":
                axes.vlines(x, rows["mu_low"], rows["mu_high"], COLOURS[index])
        if column == "mu":
            axes.axhline(1, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="deep layer of the pair", ylabel=_PANELS[column])
        axes.set_xlim(table["deep"].min() - 0.5, table["deep"].max() + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(_ORDER))
    return Plot(
        figure,
        table,
        "Each pair's fit beside the same fit for the controls, with 95% intervals for μ. Label information "
        "is measured on held-out rows, and is far too low in wide layers, where they reach unseen states.",
    )
