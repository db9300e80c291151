"""Figures that compare a sweep's jobs."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from ratexp.contracts import Plot
from ratexp.plots.controls import control_look
from ratexp.plots.layers import layer_colours, layer_key
from ratexp.plots.means import SPREAD, commonest_jobs, draw_means, mark_jobs, note_jobs
from ratexp.plots.style import COLOURS, GREY, MARKERS, as_text, panels

MAX_CONTROL_ROWS = 4
BAND_BITS = 2
_LABELS = {
    "layer": "layer",
    "width": "width of the layer",
    "explained_all_ranks": "share explained, all ranks",
    "mu": "μ from the layer below",
    "resolution": "resolution H[s] (bits)",
    "explained": "share explained, resolved ranks",
    "label_information": "label information (bits)",
    "label_distance": "label distance (total variation)",
    "alpha": "power-law exponent α",
    "bits": "H[s] (bits)",
    "fidelity": "held-out fidelity",
    "rule_bits": "entropy of the reasons (bits)",
    "rule_fidelity": "held-out rule fidelity",
    "conditions": "conditions per decision",
    "reconstruction": "reconstruction error",
    "above_curve": "height above the curve (bits)",
}


def by_layer_plot(means: pd.DataFrame) -> Plot:
    caption = f"μ and resolution by layer. {SPREAD} Only pairs with status ok have a μ."
    return Plot(_by_setting(means, [("layer", "mu"), ("layer", "resolution")]), means, caption)


def aligned_plot(means: pd.DataFrame, axis: str) -> Plot:
    """Set networks of different shapes side by side, on an axis of `width` or of `resolution`."""
    measures = [measure for measure in ("mu", "explained", "explained_all_ranks") if measure in means]
    figure = _by_setting(means, [(axis, measure) for measure in measures])
    for axes in figure.axes:
        if axis == "width":
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_locator(NullLocator())
        axes.invert_xaxis()
    caption = f"Each pair's fit at the {axis} of its deeper layer, so that depth runs to the right. {SPREAD}"
    return Plot(figure, means, caption)


def fidelity_plot(means: pd.DataFrame) -> Plot:
    caption = f"Held-out agreement with the label when each state answers with its majority. {SPREAD}"
    return Plot(_by_setting(means, [("bits", "fidelity"), ("layer", "fidelity")]), means, caption)


def rule_fidelity_plot(means: pd.DataFrame) -> Plot:
    caption = (
        "Held-out agreement with the label when only the printed rules are applied. Lines join each model's "
        "best layers. A tree's rules are its paths, and a network's come from a search, so a gap may be the "
        f"search's doing: each job's report has that control. {SPREAD}"
    )
    figure = _by_setting(means, [("rule_bits", "rule_fidelity"), ("conditions", "rule_fidelity")])
    return Plot(figure, means, caption)


def label_cost_plot(cost: pd.DataFrame, measures: Sequence[str]) -> Plot:
    figure = _by_setting(cost, [("layer", measure) for measure in measures])
    for axes, measure in zip(figure.axes, measures, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_ylabel(f"Δ {_LABELS[measure]}")
    caption = (
        f"What labels cost: the supervised network minus the unsupervised one of the same seed. {SPREAD}"
    )
    return Plot(figure, cost, caption)


def generation_plot(means: pd.DataFrame) -> Plot:
    measures = [measure for measure in ("label_distance", "alpha") if measure in means]
    figure = _by_setting(means, [("layer", measure) for measure in measures])
    if "alpha" in measures:
        figure.axes[1].axhline(2, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    caption = f"How far each layer's samples are from the data's labels. Zipf's law is α = 2. {SPREAD}"
    return Plot(figure, means, caption)


def controls_plot(controls: pd.DataFrame) -> Plot:
    """A row of panels for each setting, and in each panel a line for each control."""
    measures = [measure for measure in ("mu", "explained", "label_information") if measure in controls]
    settings, usual_jobs = list(controls.groupby("setting", sort=False)), commonest_jobs(controls, measures)
    figure, all_axes = panels(len(settings) * len(measures), len(measures), size=(3.0, 2.8))
    for axes, ((setting, rows), measure) in zip(all_axes, product(settings, measures), strict=True):
        for kind, points in rows[rows["control"] != "thinned"].groupby("control", sort=False):
            beside, look = control_look(kind)
            draw_means(axes, points["layer"] + beside, points, measure, usual_jobs, **look)
        axes.set(xlabel="deeper layer of the pair", ylabel=_LABELS[measure])
        axes.set_title(as_text(setting) if len(settings) > 1 else "")
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    figure.legend(
        *all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2 * len(measures)
    )
    note_jobs(figure, usual_jobs)
    return Plot(
        figure, controls, f"The trained model beside its controls, where each can be fitted. {SPREAD}"
    )


def mu_by_key_plot(by_key: pd.DataFrame, axis: str, architectures_differ: bool) -> Plot:
    """A panel for each key, and in each a line for each layer, or each band of `width` or `resolution`."""
    figure, all_axes = panels(by_key["key"].nunique(), size=(4.0, 3.1))
    bands, usual_jobs = sorted(set(by_key[axis]), reverse=axis != "layer"), commonest_jobs(by_key, ["mu"])
    depths = bands if axis == "layer" else list(range(len(bands)))
    colours = dict(zip(bands, layer_colours(depths).values(), strict=True))
    for axes, (key, rows) in zip(all_axes, by_key.groupby("key", sort=False), strict=True):
        numeric = pd.to_numeric(rows["value"], errors="coerce")
        ordered = bool(numeric.notna().all()) and key != "seed"
        positions, values = pd.factorize(rows["value"])
        rows = rows.assign(x=numeric if ordered else positions).sort_values("x")
        for index, band in enumerate(bands):
            points = rows[rows[axis] == band]
            beside = 0 if ordered else 0.4 * (index - (len(bands) - 1) / 2) / len(bands)
            look = {"fmt": "o-" if ordered else "o", "color": colours[band], "label": _band_name(axis, band)}
            draw_means(axes, points["x"] + beside, points, "mu", usual_jobs, **look)
        if not ordered:
            shown = np.arange(0, len(values), 1 + len(values) // 12)
            labels = [as_text(textwrap.shorten(str(values[i]).replace(",", ", "), 40)) for i in shown]
            crowded = len("".join(labels)) > 30
            axes.set_xticks(shown, labels, rotation=25 * crowded, ha="right" if crowded else "center")
            axes.set_xlim(-0.5, len(values) - 0.5)
        elif (numeric % 1 == 0).all():
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel=as_text(key), ylabel=_LABELS["mu"])
    layer_key(figure, depths)
    note_jobs(figure, usual_jobs)
    caption = (
        f"μ by each swept key, with layers pooled by {'number' if axis == 'layer' else axis}: mean and "
        "standard "
        "deviation over the jobs that share the key's value and have a μ there."
    )
    if axis == "layer" and architectures_differ:
        caption += " The networks differ in shape, so layers of one number may be unlike."
    return Plot(figure, by_key, caption)


def _band_name(axis: str, start: int) -> str:
    if axis == "width":
        return f"width {start}–{2 * start - 1}"
    return f"layer {start}" if axis == "layer" else f"{start}–{start + BAND_BITS} bits"


def _by_setting(means: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> Figure:
    """A panel for each (x, y), and in each a line for each setting."""
    settings = list(means.groupby("setting", sort=False))
    named = 1 < len(settings) <= 2 * len(COLOURS)
    figure, all_axes = panels(len(pairs), size=(3.7, 2.9))
    usual_jobs = commonest_jobs(means, [y for _, y in pairs])
    for axes, (x, y) in zip(all_axes, pairs, strict=True):
        for index, (setting, rows) in enumerate(settings):
            if named or len(settings) == 1:
                _draw_setting(axes, rows, x, y, index, setting, usual_jobs)
            else:
                axes.plot(rows[x], rows[y], ".-", color=COLOURS[0], alpha=0.35, linewidth=0.8)
                mark_jobs(axes, rows[x], rows, y, usual_jobs, COLOURS[0])
        axes.set(xlabel=_LABELS[x], ylabel=_LABELS[y])
        if x == "layer":
            axes.set_xlim(0.5, means["layer"].max() + 0.5)
            axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
        if means[y].isna().all():
            axes.text(0.5, 0.5, "no pair can be fitted", ha="center", color=GREY, transform=axes.transAxes)
            axes.set_yticks([])
    if named:
        columns = min(len(settings), max(1, 100 // (8 + max(len(name) for name, _ in settings))))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(settings) // columns))
        figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=columns)
    note_jobs(
        figure,
        usual_jobs,
        "" if named or len(settings) == 1 else f"A line for each of {len(settings)} settings; ",
    )
    return figure


def _draw_setting(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, index: int, setting: str, usual_jobs: int
) -> None:
    turn, place = divmod(index, len(COLOURS))
    line = "--" if turn else "-"
    if y == "rule_fidelity":  # layers do not come in order of cost, so a line through all would loop
        frontier = rows.sort_values(x)
        frontier = frontier[frontier[y] >= frontier[y].cummax()]
        axes.plot(frontier[x], frontier[y], color=COLOURS[place], linestyle=line)
        line = "none"
    look = {"color": COLOURS[place], "marker": MARKERS[place], "linestyle": line}
    draw_means(axes, rows[x], rows, y, usual_jobs, label=as_text(textwrap.fill(setting, 90)), **look)
