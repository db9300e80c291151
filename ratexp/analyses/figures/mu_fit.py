"""Each pair of layers by rank, with the fitted escort."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, LogLocator, NullLocator, StrMethodFormatter

from ratexp.analyses.verdicts import fails, shape_verdicts
from ratexp.contracts import Drawing, Layer, Plot
from ratexp.theory.escort import escort
from ratexp.toolkit import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    VERMILION,
    as_text,
    label_decades,
    pair_name,
    panels,
    submodule_names,
)

RANKS_DRAWN = 120
SHADE = "#F0F0F0"
LOOKS: dict[str, dict[str, Any]] = {
    "q": {"color": BLUE, "linewidth": 1.6, "label": "a layer, q"},
    "p": {
        "color": VERMILION,
        "marker": "o",
        "markersize": 3,
        "markeredgewidth": 0,
        "linestyle": "",
        "label": "the next layer, p",
    },
    "escort": {"color": BLACK, "linewidth": 1.1, "label": "the prediction (escort)"},
}
AXIS_LABELS = {"samples": "training rows used", "min_count": "rows that a state must have"}


def plot_mu_fit(layers: Sequence[tuple[Layer, Layer]], pairs: pd.DataFrame) -> Plot:
    """A panel for each (shallow, deep) pair of `layers`. The table `pairs` has their fits, in order."""
    columns = 3 if len(layers) <= 9 else 4
    if len(layers) == 4:
        columns = 2
    figure, axes = panels(len(layers), columns, size=(2.9, 2.15) if len(layers) > 2 else (3.8, 3.0))
    curves = [
        _curves(shallow, deep, pair.resolved, pair.deep_mass, pair.mu)
        for (shallow, deep), pair in zip(layers, pairs.itertuples(), strict=True)
    ]
    data = pd.concat(curves, ignore_index=True)
    last_rank = max(10, data["rank"].max())
    least_share = 1 / len(layers[0][0].train)  # that of a state with one sample

    judged = pairs.assign(verdict=shape_verdicts(pairs), is_refuted=fails(shape_verdicts(pairs)))
    for panel, both, pair, curve in zip(axes, layers, judged.itertuples(), curves, strict=True):
        _draw_curves(panel, curve, last_rank, least_share)
        panel.axvspan(max(0.8, pair.resolved + 0.5), 1.3 * last_rank, color=SHADE, linewidth=0)
        _caption(panel, *both, pair)
        panel.tick_params(labelleft=panel in axes[::columns], labelbottom=panel in axes[-columns:])
    for panel in axes[::columns]:
        panel.set_ylabel("share of the rows")
    for panel in axes[-columns:]:
        panel.set_xlabel("states, from the commonest")

    keys = [
        *(Line2D([], [], **look) for look in LOOKS.values()),
        Patch(color=SHADE, label="too rare to measure"),
    ]
    reading = "μ is given with its 95% interval"
    figure.legend(handles=keys, title=reading, loc="outside upper center", ncols=4 if len(layers) > 1 else 2)
    return Plot(
        figure,
        data,
        "The test of overall shape, for each pair of layers. If the prediction is right, the points lie on "
        "the black line. States in the grey area are too rare to measure, and are left out of the fit. The "
        "interval is for this one trained model, and another seed may move mu further.",
    )


def plot_talk_figures(layers: Sequence[tuple[Layer, Layer]], pairs: pd.DataFrame) -> dict[str, Drawing]:
    """The escort over all ranks, against the middle pair and against the first and last pairs that have a mu.

    The pairs are picked by their place, never by how well they fit.
    """
    figures: dict[str, Drawing] = {}
    middle = len(layers) // 2
    fitted = np.flatnonzero(pairs["mu_all_ranks"].notna())
    if middle in fitted:
        figures["escort_middle"] = partial(_plot_all_ranks, layers, pairs, {"Middle": middle})
    ends = {"Shallow": fitted[fitted < middle][:1], "Deep": fitted[fitted > middle][-1:]}
    places = {name: int(place[0]) for name, place in ends.items() if len(place)}
    if places:
        figures["escort_shallow_deep"] = partial(_plot_all_ranks, layers, pairs, places)
    return figures


def _plot_all_ranks(
    layers: Sequence[tuple[Layer, Layer]], pairs: pd.DataFrame, places: dict[str, int]
) -> Plot:
    """A panel for each entry of `places`, which gives a title and the index of its pair."""
    figure, axes = panels(len(places), size=(3.5, 3.0))
    curves = []
    for panel, (name, place) in zip(axes, places.items(), strict=True):
        shallow, deep = layers[place]
        pair = pairs.iloc[place]
        states = len(shallow.counts)
        deep_mass = deep.counts[:states].sum() / len(deep.train)
        curve = _curves(shallow, deep, states, deep_mass, pair.mu_all_ranks)
        curves.append(curve)
        least_share = min(0.1, curve[["q", "p"]].min(axis=None))
        _draw_curves(panel, curve, max(10, curve["rank"].max()), least_share)
        share = pair.explained_all_ranks
        fit = f"All states: μ = {pair.mu_all_ranks:.2f}, " + (
            "no change" if pd.isna(share) else f"{share:.0%} explained"
        )
        panel.set_title(f"{name}: {_named(shallow, deep)}\n{fit}", loc="left", y=1)
        panel.set(xlabel="states, from the commonest", ylabel="share of the rows")
    keys = [Line2D([], [], **look) for look in LOOKS.values()]
    figure.legend(handles=keys, loc="outside lower center", ncols=1 + len(places))
    return Plot(
        figure,
        pd.concat(curves, ignore_index=True),
        "A layer, the next layer and the prediction, with even the rarest states included. If the prediction "
        "is right, the points lie on the black line. Rare states bias this fit, so it gets no verdict. It "
        "is drawn even for a pair that cannot be tested, and its mu is the column mu_all_ranks.",
    )


def _curves(shallow: Layer, deep: Layer, fitted_ranks: int, deep_mass: float, mu: float) -> pd.DataFrame:
    """A table of q, p and the escort, as shares of the samples, at ranks spread evenly in their logarithm.

    The escort is that of q's first `fitted_ranks` ranks, scaled to sum to `deep_mass`, and is missing if mu
    is. Each curve's last rank is among the rows, and past it the curve is NaN.
    """
    q, p = (layer.counts / len(layer.train) for layer in (shallow, deep))
    head = q[:fitted_ranks]
    fitted = deep_mass * escort(head / head.sum(), mu) if pd.notna(mu) else q[:0]
    ends = [len(q), len(p), max(1, len(fitted))]
    ranks = np.unique(np.concatenate([np.geomspace(1, max(ends), RANKS_DRAWN).round().astype(int), ends]))
    table = pd.DataFrame({"shallow": shallow.number, "deep": deep.number, "rank": ranks})
    for name, values in zip(LOOKS, (q, p, fitted), strict=True):
        table[name] = pd.Series(values).reindex(ranks - 1).to_numpy()
    return table


def _draw_curves(panel: Axes, curves: pd.DataFrame, last_rank: int, least_share: float) -> None:
    """Draw what `_curves` gave on log axes that reach `last_rank` and `least_share`."""
    panel.set(xscale="log", yscale="log", xlim=(0.8, 1.3 * last_rank), ylim=(0.5 * least_share, 1.5))
    _mark_decades(panel.xaxis, 1, last_rank)
    _mark_decades(panel.yaxis, least_share, 1)
    for name, look in LOOKS.items():
        panel.plot(curves["rank"], curves[name], **look)


def _named(shallow: Layer, deep: Layer) -> str:
    """Such as "layers 2 → 3  (48 → 32 units)", or a probed network's "layer1.0 → layer1.1"."""
    if shallow.name and deep.name:
        return as_text(pair_name(shallow.name, deep.name))
    unit = "units" if deep.is_binary else "states"
    return f"layers {shallow.number} → {deep.number}  ({shallow.width} → {deep.width} {unit})"


def _caption(panel: Axes, shallow: Layer, deep: Layer, pair: Any) -> None:
    """Title a panel, and write its fit, or why it has none, in a corner. `pair` is a row of `pairs`."""
    title = _named(shallow, deep)
    panel.set_title(title if shallow.name else title.capitalize(), loc="left", y=1)
    corner: dict[str, Any] = {"transform": panel.transAxes, "ha": "right", "va": "top"}
    if pair.status != "ok":
        why = pair.status.replace("_", " ") + (f"\n{pair.verdict}" if pair.is_refuted else "")
        panel.text(0.97, 0.96, why, color=GREY, **corner)
        return
    digits = 3 if pair.mu_high - pair.mu < 0.0075 else 2
    mu, low, high = (f"{each:.{digits}f}" for each in (pair.mu, pair.mu_low, pair.mu_high))
    panel.text(0.97, 0.96, f"μ = {mu} ({low}–{high})", weight="bold", fontsize=8, **corner)
    panel.text(0.97, 0.86, f"{pair.verdict}\n{pair.explained:.0%} explained", fontsize=8, **corner)


def _mark_decades(axis: Axis, low: float, high: float) -> None:
    """Put a labelled tick at each power of ten from `low` to `high`."""
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    axis.set_major_locator(FixedLocator([10.0**power for power in powers]))
    label_decades(axis)


def plot_mu_checks(sensitivity: pd.DataFrame, rivals: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """Three panels, from the tables `mu_sensitivity`, `mu_rivals` and `layers`. A pair has one colour."""
    names = submodule_names(layers)
    figure, (by_samples, by_threshold, held_out) = panels(3, size=(3.1, 2.9))
    rivals = rivals[~rivals["account"].isin(["escort", "own counts"])]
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
    held_out.set(xlabel="rival", ylabel="the escort's lead (bits, log scale),\nwith its 95% interval")
    if keys:
        figure.legend(handles=keys, title="layers", loc="outside right upper")
    return Plot(
        figure,
        pd.concat([sensitivity, rivals], ignore_index=True),
        "Checks of the fit. A true escort keeps its mu when fewer rows are used (left), and when more or "
        "fewer rare states are left out (middle). The right panel sets three simpler rivals against the "
        "escort, on held-out rows. Above zero the escort is better.",
    )


def _label_sensitivity(panel: Axes, rows: pd.DataFrame, varied: str) -> None:
    """Label a panel of mu against the column `varied`. mu gets a log axis if it spans a factor of 3."""
    ticks = rows[varied].unique().tolist()
    panel.set(xlabel=AXIS_LABELS[varied], ylabel="μ")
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
