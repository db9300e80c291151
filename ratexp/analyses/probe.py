"""Which layers of a module were probed, and how much the result depends on the number of components."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ratexp.contracts import Layer, Plot, Report, Run, gives
from ratexp.models.snapshots import measures
from ratexp.plots.dynamics import measures_against

COLUMNS = ["layer", "components", "width", "states", "resolution", "relevance", "mu"]
_MOSTLY_ALONE = 0.5  # the share of rows with a state of their own at which a coarser state is suggested


@gives("units")
def probe(run: Run) -> Report:
    """Describe a run that `ratexp.probe` made, from the record that it left. It is `analysis=probe`.

    Parameters
    ----------
    run : Run
        From `ratexp.probe`, which adds this analysis by itself.

    Returns
    -------
    Report
        The table ``probed``, with each layer's submodule. With `components`, also the table and the figure
        ``components``: H[s], H[k] and mu at several k.

    Examples
    --------
    >>> probe(ratexp.testing.example_run()).findings
    ['This analysis describes a run that ratexp.probe made, and this run was trained.']
    """
    if (record := run.records.get("probe")) is None:
        return Report(
            findings=["This analysis describes a run that ratexp.probe made, and this run was trained."]
        )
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
    tables, figures, findings = {"probed": probed}, {}, [f"Of the probed layers, {named}."]
    if k is not None:
        tables["components"] = table = pd.DataFrame(record["by_components"], columns=COLUMNS)
        figures["components"] = _plot(table, probed, k)
        findings += [
            f"A layer with over {k} units has the signs of its first {k} principal components as its state, "
            f"fitted on {record['fitted_on']}.",
            _movement(table),
        ]
    elif crowded := [str(layer.number) for layer in run.layers if _share_alone(layer) > _MOSTLY_ALONE]:
        findings.append(
            f"Most rows have a state of their own in layer {', '.join(crowded)}, where counts say little. "
            "Probe with components=12, say, for a coarser state."
        )
    return Report(tables=tables, figures=figures, findings=findings, records={"probe": record})


def measured_at(k: int, layers: Sequence[Layer]) -> list[dict[str, Any]]:
    """The rows of the table `components` for one k, given the layers as they are with that k."""
    return [
        {"layer": layer.number, "components": k, "width": layer.width, "states": len(layer.counts)}
        | measures(layer.counts, below.counts if below else None)
        for layer, below in zip(layers, [None, *layers], strict=False)
    ]


def _share_alone(layer: Layer) -> float:
    return float((layer.counts == 1).sum() / len(layer.train))


def _movement(table: pd.DataFrame) -> str:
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
    names: Mapping[int, str] = {
        row.layer: f"layer {row.layer}, {row.submodule!r}" for row in probed.itertuples()
    }
    figure = measures_against(table, "components", "principal components k", names)
    for axes in figure.axes[:3]:
        axes.axvline(k, color="0.85", zorder=0)
    return Plot(
        figure,
        table,
        f"How the result moves with the number of components. The run uses k = {k}. A layer with no more "
        "than k units keeps the signs of its units. μ is left out where its fit's status is not ok.",
    )
