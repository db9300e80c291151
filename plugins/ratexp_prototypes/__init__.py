"""`analysis=prototypes`: each layer's commonest states, shown as the mean of the inputs that reach them."""

import re
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from ratexp.contracts import Plot, Report, Run, Samples, gives
from ratexp.toolkit import mosaic


@gives()
def prototypes(
    run: Run, states: Annotated[int, Field(ge=1, le=50)] = 10, min_count: Annotated[int, Field(ge=1)] = 10
) -> Report:
    """Show what each layer's commonest states stand for.

    Parameters
    ----------
    run : Run
        Its states and its training rows are used.
    states : int
        At most so many for each layer.
    min_count : int
        Leave out states with fewer training rows, whose mean would give those rows away.

    Returns
    -------
    Report
        The table `prototypes` and the figure `prototype_means`. A probed run keeps no inputs, so it gets
        no figure, and its table has the commonest labels of each state.

    Examples
    --------
    >>> prototypes(ratexp.testing.example_run(), states=1).tables["prototypes"]["layer"].tolist()
    [1, 2, 3]
    """
    # The mean of a few rows would show those rows, and reports get shared.
    common = [
        (layer, state) for layer in run.layers for state in np.flatnonzero(layer.counts[:states] >= min_count)
    ]
    if not common:
        return Report(
            findings=[f"No state holds {min_count} training rows, so there is no prototype to show."]
        )
    data, figures = run.dataset, {}
    table = pd.DataFrame(
        [(layer.number, state, layer.counts[state] / len(layer.train)) for layer, state in common],
        columns=["layer", "state", "share"],
    )
    last = table["layer"].max()
    share = table.loc[table["layer"] == last, "share"].sum()
    findings = [f"The prototypes of layer {last} stand for {share:.0%} of the training rows."]
    if data.width:
        stored = data.train_samples.stored
        means = np.array([Samples(stored[layer.train == s], data.width).mean() for layer, s in common])
        names = _feature_names(run)
        overall = data.train_samples.mean()
        table["distinctive_features"] = [_distinctive(mean, overall, names) for mean in means]
        figures["prototype_means"] = _plot(table, means, names, data.image_shape)
    elif (labels := data.train_labels) is not None:
        table["labels"] = [_commonest(labels[layer.train == s], data.label_names) for layer, s in common]
        findings.append("This run keeps no inputs, so each state is shown by its rows' labels.")
    else:
        return Report(findings=["This run keeps no inputs and has no labels, so it has no prototypes."])
    return Report(tables={"prototypes": table}, figures=figures, findings=findings)


def _feature_names(run: Run) -> list[str]:
    """Each input's name. A table's cells may name people, so one is quoted only if the run's rules do so."""
    data = run.dataset
    names = list(data.feature_names or (f"feature {index}" for index in range(data.width)))
    if data.encoding is None:  # only a table has one
        return names
    reasons = run.tables["rules"]["reason"] if "rules" in run.tables else []
    for index, name in enumerate(names):
        quoting = re.fullmatch(r'(.*? (?:is|>)) (".*")', name)
        if quoting and not any(quoting[2] in reason for reason in reasons):
            names[index] = f"{quoting[1]} (value of bit {index})"
    return names


def _distinctive(mean: np.ndarray, overall: np.ndarray, names: Sequence[str]) -> str:
    marks = np.argsort(-np.abs(mean - overall), kind="stable")[:3]
    return "; ".join(f"{names[i]}: {mean[i]:.2f} (all rows: {overall[i]:.2f})" for i in marks)


def _commonest(labels: np.ndarray, names: Sequence[str]) -> str:
    shares = pd.Series(labels).value_counts(normalize=True).head(3)
    return "; ".join(
        f"{names[label]}: {share:.0%}" for label, share in zip(shares.index, shares, strict=True)
    )


def _plot(
    table: pd.DataFrame, means: np.ndarray, names: Sequence[str], shape: tuple[int, ...] | None
) -> Plot:
    rows = {f"layer {number}": means[states.index] for number, states in table.groupby("layer")}
    values = pd.concat([table[["layer", "state"]], pd.DataFrame(means.round(3), columns=list(names))], axis=1)
    caption = "The mean input of each layer's commonest states, in order. Black is 1, except in colour."
    return Plot(mosaic(rows, shape, "states, commonest first"), values, caption)
