"""What every run records, whichever analyses follow."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from ratexp.contracts import Layer, Report, Run
from ratexp.contracts.numbers import CURVES
from ratexp.errors import describe
from ratexp.framework.notices import warn
from ratexp.framework.plugins.components import declared_function
from ratexp.framework.plugins.declarations import all_declarations
from ratexp.framework.plugins.discovery import misdeclared
from ratexp.theory.information import spectrum


def layer_table(run: Run) -> pd.DataFrame:
    """The table `layers`: each layer's width, number of states, and H[s] and H[k] in bits."""
    return pd.DataFrame(
        {
            "layer": layer.number,
            **({"submodule": layer.name} if any(each.name for each in run.layers) else {}),
            "width": layer.width,
            "states": len(layer.counts),
            "resolution": layer.resolution,
            "relevance": layer.relevance,
        }
        for layer in run.layers
    )


def describe_run(run: Run) -> Report:
    """The result that every run has: its layers, its training, and what plugins add to every run."""
    from ratexp.framework.figures.layers import distributions_plot, training_plot

    layers = layer_table(run)
    distributions = pd.concat(map(_distribution, run.layers), ignore_index=True)
    tables = {"layers": layers, "distributions": distributions}
    figures = {"distributions": partial(distributions_plot, distributions, layers)}
    findings = [_compression(layers, len(run.layers[0].train))]
    if run.curves:
        tables[CURVES] = pd.DataFrame(run.curves)
        figures[CURVES] = partial(training_plot, tables[CURVES])
    for plugin, declared in all_declarations():
        for target in declared.every_run:
            try:
                added = declared_function(plugin, "every_run", target)(run)
                tables, figures = added.tables | tables, added.plots | figures
                findings += added.findings
            except Exception as error:  # the run did not choose this plugin, and must not fail for it
                warn(str(misdeclared(plugin, "every_run", f"{target} failed: {describe(error)}")))
    return Report(tables={"layers": layers} | tables, figures=figures, findings=findings)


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
    return f"The {samples:,} training rows fall on {' and on '.join(ends)}."
