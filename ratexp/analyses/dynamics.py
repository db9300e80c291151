"""How do resolution, relevance and mu move while a network trains?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import pandas as pd
from pydantic import Field, NonNegativeInt

from ratexp.contracts import Report, Run, gives
from ratexp.plots.dynamics import plot_dynamics

EPOCHS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500)
COLUMNS = ["layer", "epoch", "resolution", "relevance", "mu"]

_TRAIN_AGAIN = (
    "Snapshots are taken during training, by a DBN or an MLP: train again with analysis=dynamics. "
    "A model object takes them with an option such as snapshots=[0, 1, 2, 5]."
)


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
