"""Each layer's distribution, and the training curves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.framework.figures.style import as_text, label_decades, panels

_LEGEND_LIMIT = 12
_LONGEST_NAME, _LONGEST_TICK, _LONGEST_IN_PAIR = 20, 15, 10  # characters


def layer_colours(layers: Sequence[int]) -> dict[int, Any]:
    """Dark for shallow, light for deep, on a scale that survives colour blindness and grey print."""
    return {layer: colormaps["viridis"](_layer_scale(layers)(layer)) for layer in layers}


def submodule_names(layers: pd.DataFrame) -> dict[int, str]:
    """The layers' own names by their layers' numbers, ready to draw, from the table `layers`.

    It is empty if there are none, or the table holds networks that differ in them.
    """
    named = layers.reindex(columns=["layer", "submodule"]).drop_duplicates()
    if named["submodule"].isna().any() or not named["layer"].is_unique:
        return {}
    return {int(layer): as_text(short_name(name)) for layer, name in named.to_numpy()}


def short_name(submodule: str, longest: int = _LONGEST_NAME) -> str:
    """A submodule's name without as many of its first parts as it takes to fit, such as "…layer.3".

    Its last number stays, since that tells it from its like in the other blocks.
    """
    parts = submodule.split(".")
    numbered = [place for place, part in enumerate(parts) if any(map(str.isdecimal, part))]
    fewest = max(2, len(parts) - numbered[-1]) if numbered else 1
    while len(parts) > fewest and len(".".join(parts)) > longest:
        parts.pop(0)
    kept = ".".join(parts)
    return kept if kept == submodule else f"…{kept}"


def pair_name(shallow: str, deep: str) -> str:
    """Two submodules' names, short enough for a panel's title."""
    return " → ".join(short_name(name, _LONGEST_IN_PAIR) for name in (shallow, deep))


def name_ticks(axes: Axes, names: Mapping[int, str]) -> None:
    """Label an axis of layers with these names, or with as many as fit."""
    shown = list(names)[:: math.ceil(len(names) / _LEGEND_LIMIT)]
    axes.set_xticks(
        shown,
        [short_name(names[layer], _LONGEST_TICK) for layer in shown],
        size=7,
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )


def layer_key(figure: Figure, layers: Sequence[int], keys: Sequence[Artist] = ()) -> None:
    """A legend of `keys` or the first panel's labels, or a colour bar where there are too many layers."""
    if len(layers) <= _LEGEND_LIMIT:
        handles = keys or figure.axes[0].get_legend_handles_labels()[0]
        figure.legend(handles=handles, loc="outside right center")
    else:
        bar = figure.colorbar(ScalarMappable(_layer_scale(layers), "viridis"), ax=figure.axes, label="layer")
        bar.ax.set_ylim(min(layers), max(layers))


def _layer_scale(layers: Sequence[int]) -> Normalize:
    """Maps a layer's number to its place, from 0 to 1, on the colour map."""
    first, last = min(layers), max(layers)
    return Normalize(first, last + 0.15 * max(last - first, 1))  # the palest yellow vanishes on white


def distributions_plot(distributions: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """Each layer's probabilities by rank, from the tables `distributions` and `layers`."""
    figure, (axes,) = panels(size=(5.6, 3.3))
    numbers = layers["layer"].tolist()
    colours, names = layer_colours(numbers), submodule_names(layers)
    for (layer, rows), width in zip(distributions.groupby("layer"), layers["width"], strict=True):
        axes.plot(
            rows[["first_rank", "last_rank"]].to_numpy().ravel(),
            np.repeat(rows["probability"].to_numpy(), 2),
            color=colours[layer],
            marker="o" if rows["last_rank"].iloc[-1] <= 30 else "",
            markersize=2.5,
            label=names.get(layer, f"layer {layer}, width {width}"),
        )
    axes.set(xscale="log", yscale="log", xlabel="states, from the commonest", ylabel="share of the rows")
    label_decades(axes.xaxis, axes.yaxis)
    layer_key(figure, numbers)
    return Plot(figure, distributions, "Each layer's distribution over its states, commonest first.")


def training_plot(training: pd.DataFrame) -> Plot:
    """From the table `training`, a panel for each metric, with a line for each layer."""
    metrics = [column for column in training if column not in ("layer", "epoch")]
    figure, all_axes = panels(max(len(metrics), 1), size=(3.6, 2.8))
    numbers = sorted(set(training["layer"]))
    colours = layer_colours(numbers)
    for metric, axes in zip(metrics, all_axes, strict=False):
        for layer, rows in training.dropna(subset=metric).groupby("layer"):
            axes.plot(rows["epoch"], rows[metric], ".-", color=colours[layer], label=f"layer {layer}")
        axes.set(xlabel="epoch", ylabel=as_text(metric.replace("_", " ")))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    layer_key(figure, numbers)
    return Plot(figure, training, "Training curves of each layer.")
