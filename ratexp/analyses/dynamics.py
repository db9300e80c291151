"""How do resolution, relevance and mu move while a network trains?"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Plot, Report, Run, gives
from ratexp.toolkit import GREY, as_text, layer_colours, layer_key, panels

EPOCHS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500)
COLUMNS = ["layer", "epoch", "resolution", "relevance", "mu"]

_TRAIN_AGAIN = (
    "Snapshots are taken during training, by a DBN or an MLP: train again with analysis=dynamics. "
    "A model object takes them with an option such as snapshots=[0, 1, 2, 5]."
)
_MEASURES = {
    "resolution": "resolution H[s], bits",
    "relevance": "relevance H[k], bits",
    "mu": "μ, resolved ranks",
}
_MOST_TICKS = 10


@gives()
def dynamics(run: Run, epochs: Annotated[Sequence[NonNegativeInt], Field(min_length=1)] = EPOCHS) -> Report:
    """Show H[s], H[k] and mu at the snapshots that the model took in training. It is `analysis=dynamics`.

    A DBN trains one layer at a time, so its epochs count within a layer, above layers that are finished.

    Parameters
    ----------
    run : Run
        Its model must have been trained with `snapshots`.
    epochs : sequence of int
        The epochs after which to take them, where 0 is before training. The model's config reads this
        option, so it acts only on a run that is still to be trained.

    Returns
    -------
    Report
        The table and the figure ``dynamics``. mu is missing where the fit's status is not ``ok``.

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> run = ratexp.train(data, ratexp.DBN([8], epochs=3, snapshots=[0, 1]), ["dynamics"])
    >>> run.tables["dynamics"]["epoch"].tolist()
    [0, 1, 3]
    """
    table = run.tables.get("training", pd.DataFrame()).reindex(columns=COLUMNS).dropna(subset="resolution")
    if table.empty:
        return Report(findings=[f"This run has no snapshots. {_TRAIN_AGAIN}"])
    table = table.sort_values(["layer", "epoch"], ignore_index=True)
    findings = [
        _largest_change(table, "resolution", "H[s], in bits,") or "Each layer has one snapshot only.",
        _largest_change(table, "mu", "The point estimate of mu")
        or "No layer has a fit of mu at two snapshots.",
    ]
    missing = sorted({epoch for epoch in epochs if epoch < table["epoch"].max()} - set(table["epoch"]))
    if missing and tuple(epochs) != EPOCHS:
        findings.append(f"This run has no snapshot after the epochs {missing}. {_TRAIN_AGAIN}")
    widths = {layer.number: layer.width for layer in run.layers}
    return Report(
        tables={"dynamics": table}, figures={"dynamics": plot_dynamics(table, widths)}, findings=findings
    )


def _largest_change(table: pd.DataFrame, column: str, subject: str) -> str | None:
    """Name the layer in which a measure changes most, or give None if no layer has it at two snapshots."""
    by_layer = table.dropna(subset=column).groupby("layer")
    ends = [(rows.iloc[0], rows.iloc[-1]) for _, rows in by_layer if len(rows) > 1]
    if not ends:
        return None
    first, last = max(ends, key=lambda pair: abs(pair[1][column] - pair[0][column]))
    return (
        f"{subject} changes most in layer {first.layer:.0f}: from {first[column]:.2f} at epoch "
        f"{first.epoch:.0f} to {last[column]:.2f} at epoch {last.epoch:.0f}."
    )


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
