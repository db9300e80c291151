"""The escort science's figures of a sweep.

A setting is a choice of all the swept keys but the seed. `means` is always the sweep's table of that name,
with a row for each `setting` and `layer`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from ratexp.analyses.figures.controls import control_look
from ratexp.contracts import Plot
from ratexp.toolkit import (
    GREY,
    JobCounts,
    Jobs,
    as_text,
    layer_colours,
    layer_key,
    panels,
    short_values,
)

MAX_CONTROL_ROWS = 4
BAND_BITS = 2
_NAMED_VALUES = 12
_INCHES_PER_LETTER = 0.06
_WIDE_RANGE = 100  # a key whose values span this factor gets a log axis, as a learning rate always does
_RATES = ("learning_rate", "lr")
_LABELS = {
    "layer": "layer",
    "width": "width of the layer",
    "explained_all_ranks": "share explained, all states",
    "explained_by_parent": "share explained, state by state",
    "mu": "μ",
    "resolution": "resolution H[s] (bits)",
    "explained": "share explained, overall shape",
    "label_information": "label information (bits)",
    "label_distance": "label distance (total variation)",
    "alpha": "power-law exponent α",
    "fidelity": "held-out fidelity",
    "reconstruction": "reconstruction error",
    "above_curve": "height above the curve (bits)",
}


def by_layer_plot(jobs: Jobs, means: pd.DataFrame) -> Plot:
    """mu and the resolution against the layer."""
    caption = "The mu that leads into each layer, where it can be fitted, and each layer's resolution."
    return jobs.plot(means, [("layer", "mu"), ("layer", "resolution")], caption, labels=_LABELS)


def explained_plot(jobs: Jobs, means: pd.DataFrame) -> Plot:
    """The headline's readings, where there are too many settings to give each its own row."""
    readings = [name for name in ("explained_all_ranks", "explained", "explained_by_parent") if name in means]
    caption = "The share of the change from the layer below that the best escort accounts for."
    plot = jobs.plot(means, [("layer", name) for name in readings], caption, labels=_LABELS)
    for axes in plot.figure.axes:
        axes.set_ylim(-0.04, 1.04)
    return plot


def aligned_plot(jobs: Jobs, means: pd.DataFrame, axis: str) -> Plot:
    """Set networks of different shapes side by side, on an axis of `width` or of `resolution`."""
    measures = ["mu", *(measure for measure in ("explained", "explained_all_ranks") if measure in means)]
    caption = f"Each pair's fit at the {axis} of its deeper layer, so that depth runs to the right."
    plot = jobs.plot(means, [(axis, measure) for measure in measures], caption, labels=_LABELS)
    for axes in filter(Axes.has_data, plot.figure.axes):
        if axis == "width":
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_locator(NullLocator())
        axes.invert_xaxis()
    return plot


def label_cost_plot(jobs: Jobs, cost: pd.DataFrame, measures: Sequence[str]) -> Plot:
    """A panel for each of `measures`, which are differences in the table `label_cost`."""
    caption = "What labels cost: the supervised network minus the unsupervised one of the same seed."
    plot = jobs.plot(cost, [("layer", measure) for measure in measures], caption, labels=_LABELS)
    for axes, measure in zip(plot.figure.axes, measures, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_ylabel(f"Δ {_LABELS[measure]}")
    return plot


def generation_plot(jobs: Jobs, means: pd.DataFrame) -> Plot:
    """The label distance against the layer, beside the power law's exponent if it was fitted."""
    measures = [measure for measure in ("label_distance", "alpha") if measure in means]
    caption = "How far each layer's samples are from the data's labels."
    plot = jobs.plot(means, [("layer", measure) for measure in measures], caption, labels=_LABELS)
    if "alpha" in measures:
        axes = plot.figure.axes[1]
        zipf = axes.axhline(2, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        axes.legend([zipf], ["Zipf's law, α = 2"])
    return plot


def controls_plot(controls: pd.DataFrame) -> Plot:
    """A row of panels for each setting, and in each panel a line for each control."""
    measures = [measure for measure in ("mu", "explained", "label_information") if measure in controls]
    settings = list(controls.groupby("setting", sort=False))
    jobs = JobCounts(controls, measures)
    figure, all_axes = panels(len(settings) * len(measures), len(measures), size=(3.0, 2.8))
    keys = {}
    for axes, ((setting, rows), measure) in zip(all_axes, product(settings, measures), strict=True):
        for kind, points in rows[rows["control"] != "thinned"].groupby("control", sort=False):
            beside, look = control_look(kind)
            jobs.draw(axes, points["layer"] + beside, points, measure, **look)
            keys[kind] = Line2D([], [], **look)
        axes.set(xlabel="deeper layer of the pair", ylabel=_LABELS[measure])
        axes.set_xlim(controls["layer"].min() - 0.5, controls["layer"].max() + 0.5)
        axes.set_title(as_text(setting) if len(settings) > 1 else "")
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    figure.legend(handles=list(keys.values()), loc="outside lower center", ncols=2 * len(measures))
    jobs.add_key(figure)
    caption = f"The trained model beside its controls, where each can be fitted. {jobs.caption}"
    return Plot(figure, controls, caption)


def mu_by_key_plot(by_key: pd.DataFrame, axis: str, architectures_differ: bool) -> Plot:
    """A panel for each swept key, and in each a line for each band of layers.

    `by_key` has the mean `mu` for each `key`, `value` and band. `axis` names the column of bands: "layer" has
    a layer's number, and "width" or "resolution" the least value in the band.
    """
    figure, all_axes = panels(by_key["key"].nunique(), size=(4.0, 3.1))
    bands = sorted(set(by_key[axis]), reverse=axis != "layer")  # from shallow to deep
    jobs = JobCounts(by_key, ["mu"])
    depths = bands if axis == "layer" else list(range(len(bands)))
    colours = dict(zip(bands, layer_colours(depths).values(), strict=True))
    is_cut = False
    for axes, (key, rows) in zip(all_axes, by_key.groupby("key", sort=False), strict=True):
        numeric = pd.to_numeric(rows["value"], errors="coerce")
        ordered = bool(numeric.notna().all())
        positions, values = pd.factorize(rows["value"])
        rows = rows.assign(x=numeric if ordered else positions).sort_values("x")
        for index, band in enumerate(bands):
            points = rows[rows[axis] == band]
            beside = 0 if ordered else 0.4 * (index - (len(bands) - 1) / 2) / len(bands)
            look = {"marker": "o", "linestyle": "-" if ordered else "", "color": colours[band]}
            jobs.draw(axes, points["x"] + beside, points, "mu", **look)
        if ordered:
            _scale_numbers(axes, str(key), numeric)
        else:
            is_cut |= _name_values(axes, list(short_values(pd.Series(values).map(str))))
        axes.set(xlabel=as_text(key), ylabel=_LABELS["mu"])
    _make_room_for_slanted_labels(figure)
    keys = [Line2D([], [], marker="o", color=colours[band], label=_band_name(axis, band)) for band in bands]
    if axis == "layer":
        layer_key(figure, depths, keys)
    else:
        figure.legend(handles=keys, loc="outside right center")
    jobs.add_key(figure)
    caption = (
        f"How mu changes with each swept option, for each {axis}. Jobs that have no mu there are left out. "
        f"{jobs.caption}"
    )
    if axis == "layer" and architectures_differ:
        caption += " The networks differ in shape, so layers of one number may be unlike."
    if is_cut:
        caption += " Some values are not named in full: the CSV beside this figure has them, in this order."
    return Plot(figure, by_key, caption)


def _scale_numbers(axes: Axes, key: str, values: pd.Series) -> None:
    """Choose the x axis for a key's values: a log axis for a rate or a wide range, and else a linear one."""
    positive = np.unique(values[values > 0])
    is_rate = key.rpartition(".")[2] in _RATES
    allows_log = values.min() >= 0 and len(positive) > 0
    if not allows_log or not (is_rate or positive[-1] >= _WIDE_RANGE * positive[0]):
        if values.nunique() <= 3:
            axes.set_xticks(np.unique(values))
        elif (values % 1 == 0).all():
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        return
    if values.min() > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=positive[0])
    decades = math.log10(positive[-1] / positive[0])
    gaps = np.diff(np.log10(positive))
    if (gaps > decades / 6).all():  # the values themselves, where their labels have room
        axes.set_xticks(np.unique(values))
    elif values.min() > 0:
        axes.xaxis.set_major_locator(LogLocator(subs=_ticks_in_a_decade(decades)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.3g}" if positive[-1] < 1000 else "{x:g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _ticks_in_a_decade(decades: float) -> tuple[float, ...]:
    """The multiples of each power of ten that get a tick, on an axis that spans so many decades."""
    if decades > 2:
        return (1,)
    return (1, 2, 5) if decades > 0.7 else (1, 1.5, 2, 3, 5, 7)


def _name_values(axes: Axes, values: Sequence[str]) -> bool:
    """Label the axis, and return whether any value is left out or shortened."""
    shown = range(0, len(values), math.ceil(len(values) / _NAMED_VALUES))
    names = [values[i] if len(values[i]) <= 40 else f"{values[i][:19]}…{values[i][-20:]}" for i in shown]
    is_crowded = len("".join(names)) > 30
    slanted: dict[str, Any] = {"rotation": 70, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    axes.set_xticks(shown, list(map(as_text, names)), **slanted if is_crowded else {})
    axes.set_xlim(-0.5, len(values) - 0.5)
    return names != values


def _make_room_for_slanted_labels(figure: Figure) -> None:
    """Add the height of each row's longest such label to the figure, so that its panels keep theirs."""
    labels = [label for axes in figure.axes for label in axes.get_xticklabels() if label.get_rotation()]
    letters = max((len(label.get_text()) for label in labels), default=0)
    rows = math.ceil(len(figure.axes) / 3)
    figure.set_figheight(figure.get_figheight() + rows * letters * _INCHES_PER_LETTER)


def _band_name(axis: str, start: int) -> str:
    """The legend's name for the band of `axis` that begins at `start`."""
    if axis == "width":
        return f"width {start}–{2 * start - 1}"
    return f"layer {start}" if axis == "layer" else f"{start}–{start + BAND_BITS} bits"
