"""The trained model's fits beside those of its controls."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.toolkit import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    as_text,
    name_ticks,
    panels,
    submodule_names,
)

# A colour, a marker, and a step along the axis of layers that keeps a control's bars clear of the others.
_LOOKS = {
    "trained": (BLUE, "o", 0.0),
    "shuffled_weights": (VERMILION, "s", -0.2),
    "untrained": (VERMILION, "s", -0.2),
    "shuffled_columns": (ORANGE, "^", 0.2),
    "random_merge": (PURPLE, "D", -0.1),
    "unrelated_network": (GREEN, "v", 0.1),
    "thinned": (BLACK, "*", 0.2),
}
_PANELS = {
    "mu": "μ, with its 95% interval",
    "explained": "share explained, overall shape",
    "above_curve": "above the curve (bits)",
    "label_information": "label information (bits, at least)",
    "deep_resolution": "resolution H[s] (bits)",
    "deep_mass": "share of rows on common states",
}


def control_look(name: object) -> tuple[float, dict[str, Any]]:
    """How far to move a control's points sideways, and their style. A plugin's own control is grey."""
    colour, marker, beside = _LOOKS.get(str(name), (GREY, "P", 0.0))
    return beside, {"color": colour, "marker": marker, "label": as_text(str(name).replace("_", " "))}


def plot_controls(table: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """From the tables `controls` and `layers`, a panel for each measure, with a line for each control."""
    columns = [column for column in _PANELS if table[column].notna().any()]
    figure, all_axes = panels(len(columns), size=(2.9, 2.5))
    for column, axes in zip(columns, all_axes, strict=True):
        for name, rows in table.groupby("control", sort=False):
            beside, look = control_look(name)
            x = rows["deep"] + beside
            axes.plot(x, rows[column], linewidth=1, **look)
            if column == "mu":
                axes.vlines(x, rows["mu_low"], rows["mu_high"], look["color"])
        if column == "mu":
            axes.axhline(1, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="deeper layer of the pair", ylabel=_PANELS[column])
        axes.set_xlim(table["deep"].min() - 0.5, table["deep"].max() + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if names := submodule_names(layers.iloc[1:]):
            name_ticks(axes, names)
    figure.legend(
        *all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2 * min(len(columns), 3)
    )
    return Plot(
        figure,
        table,
        "Each pair's fit beside the same fit for the controls, with 95% intervals for μ. Label information "
        "is measured on held-out rows, and is far too low in wide layers, where they reach unseen states.",
    )
