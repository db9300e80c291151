"""How near is each layer to the best possible compression of the one below it?"""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from ratexp.analyses.figures.tradeoff import plot_tradeoff
from ratexp.contracts import Layer, Report, Run, gives
from ratexp.theory import escort
from ratexp.theory.information import entropy, kl_divergence
from ratexp.theory.ranks import MIN_COUNT, MatchedRanks
from ratexp.toolkit import layer_table

ESTIMATES = ["q_entropy", "p_entropy", "distortion", "least_distortion", "above_curve", "price"]


@gives(*ESTIMATES, "mean_above_curve")
def tradeoff(
    run: Run, min_count: PositiveInt = MIN_COUNT, points: Annotated[int, Field(ge=3, le=10_000)] = 60
) -> Report:
    """Trace each layer's curve of least distortion against entropy, and find where the next layer lies.

    Parameters
    ----------
    run : Run
        Only its layers' counts are used.
    min_count : int
        As in `mu_fit`.
    points : int
        On each curve.

    Returns
    -------
    Report
        The table `tradeoff`, which docs/inference.md describes, and the figure of that name.

    Examples
    --------
    >>> run = ratexp.testing.example_run()
    >>> len(tradeoff(run).tables["tradeoff"]) == len(run.pairs)
    True
    """
    distributions, places = {}, []
    for shallow, deep in zip_longest(run.layers, run.layers[1:]):
        q = shallow.counts / len(shallow.train)
        if deep is not None:
            q, place = _place(shallow, deep, min_count)
            places.append(place)
        distributions[shallow.number] = q

    columns = ["shallow", "deep", "status", *ESTIMATES]
    drawn = pd.DataFrame(places, columns=columns).astype(dict.fromkeys(ESTIMATES, float))
    table = drawn.copy()
    table.loc[table["status"] != "ok", ESTIMATES] = math.nan
    fitted = table[table["status"] == "ok"]
    return Report(
        metrics={"mean_above_curve": fitted["above_curve"].mean()} if len(fitted) else {},
        tables={"tradeoff": table},
        figures={"tradeoff": lambda: plot_tradeoff(_curves(distributions, points), drawn, layer_table(run))},
        findings=[_finding(fitted)],
    )


def _curves(distributions: Mapping[int, np.ndarray], points: int) -> pd.DataFrame:
    """So many points of each layer's curve, given its q by its number."""
    curves = [
        pd.DataFrame({"layer": layer, **vars(escort.tradeoff(q, points))})
        for layer, q in distributions.items()
    ]
    return pd.concat(curves, ignore_index=True)


def _place(shallow: Layer, deep: Layer, min_count: int) -> tuple[np.ndarray, dict[str, Any]]:
    """q, and the deep layer's place over q's curve: on the resolved ranks if they allow it, else on all."""
    ranks = MatchedRanks.of(shallow.counts, deep.counts, min_count)
    if ranks.status == "ok":
        q, p = ranks.distributions
    else:
        size = max(len(ranks.shallow), len(ranks.deep))
        q, p = (
            np.pad(counts / counts.sum(), (0, size - len(counts))) for counts in (ranks.shallow, ranks.deep)
        )
    place: dict[str, Any] = {"shallow": shallow.number, "deep": deep.number, "status": ranks.status}
    place |= {"q_entropy": entropy(q), "p_entropy": entropy(p), "distortion": kl_divergence(p, q)}
    if ranks.status == "ok":
        best = escort.best_at_entropy(q, entropy(p))
        place |= {
            "least_distortion": best.distortion,
            "above_curve": escort.above_curve(p, q),
            "price": best.price,
        }
    return q, place


def _finding(fitted: pd.DataFrame) -> str:
    """A sentence on which of the fitted pairs lie nearest to their curve and farthest from it."""
    if fitted.empty:
        return "No pair of layers can be fitted, so no distance from the trade-off curve is given."
    nearest = fitted.loc[fitted["above_curve"].idxmin()]
    farthest = fitted.loc[fitted["above_curve"].idxmax()]
    finding = (
        f"For layers {nearest.shallow}→{nearest.deep}, the distortion is {nearest.distortion:.3f} "
        f"bits. That is {nearest.above_curve:z.3f} bits more than the least that is possible."
    )
    if len(fitted) > 1:
        finding += (
            f" No fitted pair comes nearer to its curve. Layers {farthest.shallow}→{farthest.deep} are the "
            f"farthest, at {farthest.above_curve:z.3f} bits above theirs."
        )
    return finding
