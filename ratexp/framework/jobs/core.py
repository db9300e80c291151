"""What every run records, whichever analyses follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ratexp.analyses.pairs import bare_pair_table
from ratexp.contracts import Layer, Report, Run
from ratexp.framework.figures.layers import distributions_plot, training_plot
from ratexp.theory.information import relevance, resolution, spectrum


def layer_table(run: Run) -> pd.DataFrame:
    """The table `layers`: each layer's width, number of states, and H[s] and H[k] in bits."""
    return pd.DataFrame(
        {
            "layer": layer.number,
            **({"submodule": layer.name} if any(each.name for each in run.layers) else {}),
            "width": layer.width,
            "states": len(layer.counts),
            "resolution": resolution(layer.counts),
            "relevance": relevance(layer.counts),
        }
        for layer in run.layers
    )


def describe_layers(run: Run, curves: Sequence[Mapping[str, float]]) -> Report:
    """The tables and figures that every run has. `curves` has a row for each layer and epoch trained."""
    layers = layer_table(run)
    distributions = pd.concat(map(_distribution, run.layers), ignore_index=True)
    tables = {"layers": layers, "distributions": distributions}
    figures = {"distributions": distributions_plot(distributions, layers)}
    if "pairs" not in run.tables:
        tables["pairs"] = bare_pair_table(run.layers)
    if curves:
        tables["training"] = pd.DataFrame(curves)
        figures["training"] = training_plot(tables["training"])
    return Report(tables=tables, figures=figures, findings=[_compression(layers, len(run.layers[0].train))])


def _distribution(layer: Layer) -> pd.DataFrame:
    """One row for each count, since a wide layer has as many states as samples but few distinct counts."""
    count, states = (column[::-1] for column in spectrum(layer.counts))
    last_rank = np.cumsum(states)
    return pd.DataFrame(
        {
            "layer": layer.number,
            "first_rank": last_rank - states + 1,
            "last_rank": last_rank,
            "count": count,
            "probability": count / len(layer.train),
        }
    )


def _compression(layers: pd.DataFrame, samples: int) -> str:
    """A sentence on the states of the first and the last row of the table `layers`."""
    ends = []
    for row in layers.iloc[sorted({0, len(layers) - 1})].itertuples():
        noun = "state" if row.states == 1 else "states"
        ends.append(f"{row.states:,} {noun} ({row.resolution:.2f} bits) in layer {row.layer}")
    return f"The {samples:,} training samples fall on {' and on '.join(ends)}."
