"""Which layers of a module were probed, and how much the result depends on the number of components."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ratexp.contracts import Layer, Plot, Report, Run
from ratexp.probing.states import ProbedRows, tried_components
from ratexp.toolkit import measures, measures_against

COLUMNS = ["layer", "components", "width", "states", "resolution", "relevance", "mu"]
_POOLED = {
    "mean": "A layer with positions gives the mean over those that are no padding.",
    "first": "A layer with positions gives the first that is no padding.",
    "last": "A layer with positions gives the last that is no padding.",
    "none": "A layer with positions gives all of them.",
}
_MOSTLY_ALONE = 0.5  # the share of rows with a state of their own at which a coarser state is suggested


def record_of(probed: ProbedRows, weights_hash: str) -> dict[str, Any]:
    """What only the reading knows, as JSON for the run folder. `by_components` has the table's rows."""
    tried = tried_components(probed.components) if probed.components else []
    return {
        "submodules": probed.names,
        "units": [signs.units for signs in probed.signs],
        "pool": probed.options.pool,
        "components": probed.components,
        "fitted_on": f"{probed.sampled:,} random training rows",
        "weights_hash": weights_hash,
        "by_components": [row for k in tried for row in _measured_at(k, probed.layers_at(k))],
    }


def describe_probe(run: Run, record: Mapping[str, Any]) -> Report:
    """The tables, figure and findings of `analysis=probe`, for a run and what `record_of` gave for it."""
    k = record["components"]
    probed = pd.DataFrame(
        {
            "layer": layer.number,
            "submodule": name,
            "units": units,
            "signs_of": "units" if k is None or units <= k else "components",
        }
        for layer, name, units in zip(run.layers, record["submodules"], record["units"], strict=True)
    )
    named = ", ".join(f"{row.layer} is {row.submodule!r}" for row in probed.itertuples())
    tables = {"probed": probed}
    figures = {}
    findings = [f"Of the probed layers, {named}.", _POOLED[record["pool"]]]
    if record["weights_hash"]:
        findings.append(f"The weights have the hash {record['weights_hash'][:12]}.")
    if k is not None:
        by_components = pd.DataFrame(record["by_components"], columns=COLUMNS)
        tables["components"] = by_components
        figures["components"] = _plot(by_components, probed, k)
        findings += [
            f"A layer with over {k} units has the signs of its first {k} principal components as its state, "
            f"fitted on {record['fitted_on']}.",
            _movement(by_components),
        ]
        if sizes := " and ".join(map(str, run.layers[0].neighbours)):
            findings.append(
                f"k = {k} follows from the number of rows. A verdict stands only if {sizes} give it too."
            )
    elif too_fine := [str(layer.number) for layer in run.layers if _share_alone(layer) > _MOSTLY_ALONE]:
        findings.append(
            f"Most rows have a state of their own in layer {', '.join(too_fine)}, where counts say little. "
            "Probe with components='auto' for a coarser state."
        )
    return Report(tables=tables, figures=figures, findings=findings, records={"probe": record})


def _measured_at(k: int, layers: Sequence[Layer]) -> list[dict[str, Any]]:
    """The rows of the table `components` for one k, given the layers as they are with that k."""
    return [
        {"layer": layer.number, "components": k, "width": layer.width, "states": len(layer.counts)}
        | measures(layer.counts, below.counts if below else None)
        for layer, below in zip(layers, [None, *layers], strict=False)
    ]


def _share_alone(layer: Layer) -> float:
    """The share of training rows that have a state to themselves."""
    return float((layer.counts == 1).sum() / len(layer.train))


def _movement(table: pd.DataFrame) -> str:
    """A finding on how far each layer's mu moves across the table `components`."""
    tried = table["components"].unique()
    start = f"With k from {tried.min()} to {tried.max()},"
    spans = [
        f"{mu.min():.2f} to {mu.max():.2f} in layer {layer} (fitted at {len(mu)} of {len(tried)} values of k)"
        for layer, mu in table.dropna(subset="mu").groupby("layer")["mu"]
    ]
    if not spans:
        return f"{start} no pair of layers has a fit of mu."
    return f"{start} mu runs from {'; '.join(spans)}. What moves with k describes the code, not the network."


def _plot(table: pd.DataFrame, probed: pd.DataFrame, k: int) -> Plot:
    """The table `components` as a figure, with a line at the run's own k. `probed` names the layers."""
    names = dict(zip(probed["layer"], probed["submodule"].replace("", "the module"), strict=True))
    figure = measures_against(table, "components", "principal components k", names)
    for axes in figure.axes[:3]:
        axes.axvline(k, color="0.85", zorder=0)
    return Plot(
        figure,
        table,
        f"How the result moves with the number of components. The run uses k = {k}. A layer with no more "
        "than k units keeps the signs of its units. μ is left out where its fit's status is not ok.",
    )
