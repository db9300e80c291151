"""The verdicts in the opening figure: as marks on a run's points, as counts above a sweep's, and in words."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ratexp.contracts.verdicts import FAILS_ON_ITS_HEAD, fails, holds, parent_verdicts, shape_verdicts
from ratexp.plots.controls import control_look
from ratexp.plots.layers import submodule_names
from ratexp.plots.style import BLACK
from ratexp.theory.verdict import APPROXIMATE

MARKS: dict[str, dict[str, Any]] = {
    "holds": {"marker": "o"},
    "holds approximately": {"marker": "o", "fillstyle": "left", "markerfacecoloralt": "white"},
    "fails": {"marker": "x", "markeredgewidth": 1.6},
    "cannot tell": {"marker": "o", "markerfacecolor": "white"},
}
_COUNT_HEIGHTS = {"hold": 1.23, "fail": 1.12}  # above the greatest share
_MOST_REASONS = 3


def judged_points(fits: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The points of the two tests, in overall shape and by parent, with a `share`, `verdict` and `reason`.

    `fits` has a row for each `setting`, job, `control` and `deep` layer, and the columns of `pairs`.
    """
    fits = fits[fits["control"] != "thinned"]  # those are drawn over all ranks alone
    places = {name: fits[name] for name in ("setting", "control", "deep")}
    reasons = fits.reindex(columns=["reason", "reason_head", "reason_by_parent"]).astype(object)
    is_head = fits["explained_head"].notna() & (fits["control"] == "trained")
    by_rank = {
        "share": fits["explained"].mask(is_head, fits["explained_head"]),
        "verdict": shape_verdicts(fits).replace(FAILS_ON_ITS_HEAD, "fails"),
        "reason": reasons["reason"].mask(is_head, reasons["reason_head"]),
    }
    by_parent = {
        "share": fits["explained_by_parent"],
        "verdict": parent_verdicts(fits),
        "reason": reasons["reason_by_parent"],
    }
    return pd.DataFrame(places | by_rank), pd.DataFrame(places | by_parent)


def mark_verdicts(axes: Axes, judged: pd.DataFrame) -> dict[str, Line2D]:
    """Give each point the mark of its verdict, a control's in its own colour. Returns the legend's keys."""
    keys = {}
    for (control, verdict), rows in judged.dropna(subset="share").groupby(["control", "verdict"]):
        mark = {"color": BLACK, "linestyle": "", "markersize": 6.5, "zorder": 7, **MARKS[str(verdict)]}
        keys[str(verdict)] = Line2D([], [], **mark)
        beside, look = control_look(control)
        if control != "trained":
            mark |= {"color": look["color"], "markersize": 5, "zorder": 3}
        axes.plot(rows["deep"] + beside, rows["share"], label=verdict, **mark)
    return keys


def count_verdicts(axes: Axes, judged: pd.DataFrame) -> None:
    """Above each trained pair, write in how many jobs it holds and in how many it fails."""
    judged = judged[judged["control"] == "trained"]
    counts = pd.DataFrame({"hold": holds(judged["verdict"]), "fail": fails(judged["verdict"])})
    counts = counts.groupby(judged["deep"]).sum()
    counts = counts[counts.any(axis="columns")]
    if counts.empty:
        return
    for word, height in _COUNT_HEIGHTS.items():
        style: dict[str, Any] = {"size": 7, "va": "center"}
        axes.text(-0.01, height, word, ha="right", transform=axes.get_yaxis_transform(), **style)
        for deep, count in zip(counts.index, counts[word], strict=True):
            axes.text(deep, height, str(count), ha="center", in_layout=False, **style)


def high_failures(judged: pd.DataFrame, layers: pd.DataFrame) -> list[str]:
    """Sentences on the trained pairs that explain enough and still fail. A run's name the limit missed."""
    is_high = judged["share"] >= APPROXIMATE.explained
    above = judged[is_high & fails(judged["verdict"]) & (judged["control"] == "trained")]
    if above.empty:
        return []
    if "setting" in layers:
        return [
            f"Of the fits above the line, {len(above):,} failed by another limit, which summary.csv names."
        ]
    names, shown = submodule_names(layers), above.dropna(subset="reason").head(_MOST_REASONS)
    return [
        f"At {names.get(deep, f'layer {deep}')} it fails above the line, since {reason}."
        for deep, reason in zip(shown["deep"], shown["reason"], strict=True)
    ]
