"""Generated samples, and how well each layer generates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.toolkit import BLUE, GREY, VERMILION, mosaic, panels


def plot_samples(generated: Mapping[str, np.ndarray], image_shape: Sequence[int] | None) -> Plot:
    """A band of samples for each source. Each array is (samples, features), with values in [0, 1]."""
    values = {source: pd.DataFrame(rows.round(3)) for source, rows in generated.items()}
    return Plot(
        mosaic(generated, image_shape, "independent samples"),
        pd.concat(values, names=["source", "sample"]).rename(columns=str).reset_index(),
        "The first states drawn from each layer's RBM, passed down to the input. Black is probability 1, "
        "except in colour.",
    )


def plot_generation(table: pd.DataFrame, stuck: pd.DataFrame) -> Plot:
    """The table `generation` by layer. `stuck` has its rows whose Gibbs chains do not mix."""
    has_labels = table["label_distance"].notna().any()
    figure, all_axes = panels(2 if has_labels else 1, size=(3.4, 3.3))
    _draw_likelihoods(all_axes[-1], table)
    if has_labels:
        _draw_distances(all_axes[0], table, stuck)
    for axes in all_axes:
        axes.set_xlabel("layer")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1))
    return Plot(
        figure,
        table,
        "Bars span two standard errors each way. Each RBM's likelihood is that of its own input, the "
        "held-out states of the layer below, so it does not rank the layers.",
    )


def _draw_distances(axes: Axes, table: pd.DataFrame, stuck: pd.DataFrame) -> None:
    """Each layer's label distance with two standard errors, over the band that sampling noise gives."""
    layer = table["layer"]
    axes.errorbar(
        layer,
        table["label_distance"],
        2 * table["label_distance_error"],
        fmt="o-",
        color=BLUE,
        label="drawn from the RBM",
    )
    if len(stuck):
        label = "chains that do not mix"
        axes.plot(
            stuck["layer"], stuck["label_distance"], "o", color=BLUE, mfc="white", zorder=3, label=label
        )
    axes.plot(layer, table["clamped_distance"], "s--", color=VERMILION, label="the data's own states")
    axes.axhspan(
        0, table["label_noise_floor"].max(), color=GREY, alpha=0.2, linewidth=0, label="sampling noise"
    )
    axes.set(ylabel="label distance ± 2 s.e.\n(total variation)", ylim=(0, None))


def _draw_likelihoods(axes: Axes, table: pd.DataFrame) -> None:
    """Each RBM's held-out log-likelihood less that of independent bits, in bits a row."""
    layer, independent = table["layer"], table["log_likelihood_independent"]
    gain = table["log_likelihood"] - independent
    axes.errorbar(
        layer,
        gain,
        2 * table["log_likelihood_error"].fillna(0),
        fmt="o-",
        color=BLUE,
        label="exact or annealed",
    )
    reverse = (table["log_likelihood_reverse"] - independent).where(table["likelihood_method"] == "ais")
    if reverse.notna().any():
        axes.plot(layer, reverse, "x", color=VERMILION, zorder=3, label="annealed in reverse")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_ylabel("test log-likelihood above\nindependent bits ± 2 s.e. (bits a row)")
