"""The differences between a sweep's settings, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.contracts.result import HEADLINE
from ratexp.framework.figures.means import MOST_NAMED, add_legend, looks_of
from ratexp.framework.figures.style import GREY, as_text, panels

_MOST_PANELS = 6
_LEVEL = 0.05


def contrast_plot(contrasts: pd.DataFrame, keys: Sequence[str]) -> Plot:
    """A panel for each metric and key, from rows of the table `contrasts`. `keys` are the swept ones."""
    names = contrasts.apply(_series_name, axis="columns", keys=keys)
    clearest = (
        contrasts["p_value"].astype(float).fillna(1).groupby(names, sort=False).min().nsmallest(MOST_NAMED)
    )
    drawn = contrasts.assign(series=names)[names.isin(clearest.index)]
    groups = list(drawn.groupby(["metric", "key"], sort=False))[:_MOST_PANELS]
    drawn = pd.concat(rows for _, rows in groups)
    series = list(drawn["series"].unique())
    looks = {name: look | {"linestyle": ""} for name, look in zip(series, looks_of(len(series)), strict=True)}

    figure, all_axes = panels(len(groups), size=(3.7, 2.9))
    for axes, ((metric, key), rows) in zip(all_axes, groups, strict=True):
        _draw_panel(axes, rows, looks)
        axes.set_ylabel(f"difference in {as_text(metric.removeprefix(HEADLINE))}")
        name = series[0] if len(series) == 1 else "each setting"
        baseline = f"{key.rpartition('.')[2]}={rows['baseline'].iloc[0]}"
        axes.set_title(as_text(f"{name} minus {baseline}"), loc="left", y=1)
    if len(series) > 1:
        add_legend(figure, looks, letters_across=50 * min(len(groups), 3))

    caption = "How much higher one setting's mean is than another's, with all other options equal. "
    if drawn["low"].isna().all():
        caption += "With one seed there are no intervals, so nothing shows how much of it is chance."
    else:
        point: dict[str, Any] = {"color": GREY, "marker": "o", "linestyle": ""}
        kinds = [
            Line2D([], [], label="significant", **point),
            Line2D([], [], label="not significant", mfc="white", **point),
        ]
        figure.set_figheight(figure.get_figheight() + 0.2)
        figure.legend(handles=kinds, loc="outside upper right", ncols=2, fontsize=7, handletextpad=0)
        caption += (
            "Bars are 95% intervals over the seeds. A filled point is statistically significant. That allows "
            "for the number of comparisons, so a point can be hollow although its bar misses zero."
        )
    if (drawn["n"] < drawn["seeds"]).any():
        caption += " Where only some seeds have a value, n counts them."
    if len(drawn) < len(contrasts):
        caption += " Only the clearest are drawn, and contrasts.csv has them all."
    return Plot(figure, drawn, caption)


def _series_name(row: pd.Series, keys: Sequence[str]) -> str:
    """The legend's name for a row's value, and for the other keys' values at which it was compared."""
    held = [f"{key.rpartition('.')[2]}={row[key]}" for key in keys if isinstance(row.get(key), str)]
    return " at ".join(filter(None, [f"{row['key'].rpartition('.')[2]}={row['value']}", " ".join(held)]))


def _draw_panel(axes: Axes, rows: pd.DataFrame, looks: dict[str, dict[str, Any]]) -> None:
    """One metric's differences against the layer, or side by side if it is a single number."""
    layers = rows["layer"].fillna(0).astype(float)
    count = rows["series"].nunique()
    for place, (name, points) in enumerate(rows.groupby("series", sort=False)):
        x = layers[points.index] + 0.6 * (place - (count - 1) / 2) / count
        y, look = points["difference"], looks[str(name)]
        axes.errorbar(x, y, (points["high"] - y).fillna(0), elinewidth=0.9, capsize=2, mfc="white", **look)
        holds = points["p_corrected"] < _LEVEL
        axes.plot(x[holds], y[holds], zorder=3, **look)
        for index, count_used in points["n"][points["n"] < points["seeds"]].items():
            at = (x[index], y[index])
            axes.annotate(f"n={count_used}", at, (4, 0), textcoords="offset points", size=7, va="center")
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.set_xlim(layers.min() - 0.5, layers.max() + 0.5)
    if rows["layer"].isna().all():
        axes.set_xticks([])
    else:
        axes.set_xlabel("layer")
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
