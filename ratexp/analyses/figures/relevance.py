"""Relevance against resolution, and each layer's spectrum of counts."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ratexp.contracts import Plot
from ratexp.toolkit import (
    BLACK,
    BLUE,
    GREY,
    MARKERS,
    label_decades,
    layer_colours,
    layer_key,
    panels,
    submodule_names,
)

_CROWDED = 0.03  # of an axis: layers nearer than this share a label


def plot_relevance(
    table: pd.DataFrame, curves: Mapping[str, tuple[ArrayLike, ArrayLike]], samples: int, named: pd.DataFrame
) -> Plot:
    """The layers of the table `relevance` in the plane of H[s] and H[k], both over log2 `samples`.

    `curves` has the resolutions and the relevances, in bits, of "upper bound" and of "random". `named` is
    the table `layers`.
    """
    parts = [
        pd.DataFrame({"series": name, "resolution": x, "relevance": y}) for name, (x, y) in curves.items()
    ]
    parts.append(table[["layer", "resolution", "relevance"]].assign(series="layers"))
    data = pd.concat(parts, ignore_index=True).astype({"layer": "Int64"})
    data["x"], data["y"] = (data[column] / math.log2(samples) for column in ("resolution", "relevance"))

    figure, (axes,) = panels(size=(4.8, 3.3))
    styles = {"upper bound": (BLACK, "-"), "random": (GREY, "--"), "layers": (BLUE, "o-")}
    for name, (colour, line) in styles.items():
        axes.plot("x", "y", line, data=data[data["series"] == name], color=colour, label=name, linewidth=1.1)
    layers = data[data["series"] == "layers"]
    apart = np.hypot(layers["x"].diff(), layers["y"].diff()) > _CROWDED
    for _, group in layers.groupby(apart.cumsum()):
        name = "–".join(map(str, sorted({group["layer"].min(), group["layer"].max()})))
        x, y = group[["x", "y"]].mean()
        offset = (6, 1) if x > 0.5 else (3, -9)
        axes.annotate(name, (x, y), offset, textcoords="offset points", color=BLUE, size=8)
    axes.set(xlabel="resolution H[s] / log M", ylabel="relevance H[k] / log M", xlim=(-0.03, 1.1))
    if names := submodule_names(named):
        keys = [Line2D([], [], linestyle="", label=f"{layer}  {name}") for layer, name in names.items()]
        figure.legend(
            handles=keys, loc="outside right center", handlelength=0, ncols=math.ceil(len(keys) / 16)
        )
    axes.legend()
    return Plot(
        figure,
        data,
        f"Each numbered point is a layer, measured on M = {samples:,} rows. No layer can lie above the upper "
        "bound. The dashed curve shows what equally likely states would give by chance.",
    )


def plot_spectra(spectra: pd.DataFrame, fits: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """Each layer's number of states by count, on log axes.

    `spectra` has a row for each layer and bin, from `k_from` to `k_to`, with `m_k` as seen and as `fitted`.
    `fits` has each layer's `alpha`.
    """
    figure, (axes,) = panels(size=(5.6, 3.3))
    numbers = fits["layer"].tolist()
    colours, names = layer_colours(numbers), submodule_names(layers)
    for (layer, rows), alpha in zip(spectra.groupby("layer"), fits["alpha"], strict=True):
        k = np.sqrt(rows["k_from"] * rows["k_to"])  # a bin's middle on a log axis
        seen = rows["m_k"] > 0
        label = names.get(layer, f"layer {layer}") + ("" if math.isnan(alpha) else f", α = {alpha:.2f}")
        axes.plot(
            k[seen],
            rows["m_k"][seen],
            MARKERS[layer % len(MARKERS)],
            color=colours[layer],
            markersize=3,
            label=label,
        )
        axes.plot(k, rows["fitted"], color=colours[layer], linewidth=1)
    low = spectra["m_k"][spectra["m_k"] > 0].min() / 3
    high = spectra["m_k"].max() * 3
    k = np.array([1, max(2, spectra["k_to"].max())], dtype=float)
    axes.plot(k, high / k**2, "--", color=GREY, linewidth=1, label="Zipf, α = 2")
    axes.set(xscale="log", yscale="log", ylim=(low, high))
    axes.set(xlabel="k (rows in a state)", ylabel="number of states seen k times")
    label_decades(axes.xaxis, axes.yaxis)
    layer_key(figure, numbers)
    return Plot(
        figure,
        spectra,
        "How many states are seen k times, averaged in bins that double. Lines are the fitted power laws.",
    )
