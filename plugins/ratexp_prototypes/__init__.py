"""`analysis=prototypes`: each layer's commonest states, shown as the mean of the inputs that reach them."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from ratexp.contracts import Plot, Report, Run, Samples, gives
from ratexp.plots.mosaic import mosaic


@gives("state", "share")  # they join the per-layer table where each layer shows one state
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
        The table `prototypes` and the figure `prototype_means`.

    Examples
    --------
    >>> prototypes(ratexp.testing.example_run(), states=1).tables["prototypes"]["layer"].tolist()
    [1, 2, 3]
    """
    if not run.dataset.width:
        return Report(findings=["This run keeps no inputs, so it has no prototypes."])
    data, stored = run.dataset, run.dataset.train_samples.stored
    names = data.feature_names or [f"feature {index}" for index in range(data.width)]
    overall = data.train_samples.mean()
    rows, means = [], {}
    for layer in run.layers:
        # The mean of a few rows would show those rows, and reports get shared.
        common = np.flatnonzero(layer.counts[:states] >= min_count)
        if len(common):
            means[layer.number] = np.array(
                [Samples(stored[layer.train == s], data.width).mean() for s in common]
            )
        for state in common:
            mean = means[layer.number][state]
            marks = np.argsort(-np.abs(mean - overall), kind="stable")[:3]
            text = "; ".join(f"{names[i]}: {mean[i]:.2f} (all rows: {overall[i]:.2f})" for i in marks)
            rows.append((layer.number, state, layer.counts[state] / len(layer.train), text))
    if not rows:
        return Report(
            findings=[f"No state holds {min_count} training rows, so there is no prototype to show."]
        )

    table = pd.DataFrame(rows, columns=["layer", "state", "share", "distinctive_features"])
    values = pd.DataFrame(np.vstack(list(means.values())).round(3), columns=names)
    figure = mosaic(
        {f"layer {n}": mean for n, mean in means.items()}, data.image_shape, "states, commonest first"
    )
    caption = "The mean input of each layer's commonest states, in order. Black is 1."
    last = table[table["layer"] == max(means)]
    return Report(
        tables={"prototypes": table},
        figures={
            "prototype_means": Plot(figure, pd.concat([table[["layer", "state"]], values], axis=1), caption)
        },
        findings=[
            f"The prototypes of layer {max(means)} stand for {last['share'].sum():.0%} of the training rows."
        ],
    )
