"""The number that a job hands to a sweeper."""

from __future__ import annotations

import math

from ratexp.errors import InputError
from ratexp.jobs.recipe import Objective
from ratexp.store import RunFolder
from ratexp.store.results import by_layer, tables_of


class UnknownObjective(InputError):
    """No job of the sweep will have it either."""


def objective_value(folder: RunFolder, objective: Objective) -> float | None:
    """None where this job has no such value, as for the mu of a pair that cannot be fitted."""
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
    known = ", ".join([*columns, *metrics])
    raise UnknownObjective(f"objective.metric={objective.metric} is not among this run's results: {known}.")
