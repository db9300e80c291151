"""The number that a job hands to a sweeper."""

from __future__ import annotations

import math

from ratexp.config.spec import Objective, UnknownObjective
from ratexp.contracts.result import by_layer, tables_of
from ratexp.store import RunFolder


def objective_value(folder: RunFolder, objective: Objective) -> float | None:
    """Return the run's objective, or None where it has no value, as for a mu that cannot be fitted."""
    results = folder.results()
    metrics = {name: value for result in results for name, value in result.metrics.items()}
    layers = by_layer(tables_of(results)).set_index("layer")
    columns = [
        str(name) for name, column in layers.items() if column.dtype.kind in "iuf" or column.isna().all()
    ]
    if objective.metric in columns:
        values = layers[objective.metric].dropna()
        if objective.layer is not None:
            values = values[values.index == objective.layer]
        return float(values.iloc[-1]) if len(values) else None
    if objective.metric in metrics:
        return None if math.isnan(metrics[objective.metric]) else metrics[objective.metric]
    raise UnknownObjective(objective.metric, [*columns, *metrics])
