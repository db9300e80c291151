"""The share of the change that escorts explain, against depth, for each reading of the hypothesis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ratexp.analyses.figures.controls import control_look
from ratexp.analyses.verdicts import FAILS_ON_ITS_HEAD, fails, holds, parent_verdicts, shape_verdicts
from ratexp.contracts import Plot
from ratexp.theory.verdict import APPROXIMATE
from ratexp.toolkit import BLACK, GREY, SKY, JobCounts, as_text, name_ticks, panels, submodule_names

TITLES = {
    "explained_all_ranks": "Rare states included: no test",
    "explained": "Test of overall shape",
    "explained_by_parent": "Test state by state",
}
SHARES = [*TITLES, "explained_head"]
MUS = {share: share.replace("explained", "mu") for share in SHARES}
_NUMBERS = [*SHARES, *MUS.values()]
MAX_WIDTH_TICKS = 12
CAPTION = (
    "How much of the change from one layer to the next the prediction accounts for, where 1 is all of it. "
    "The left panel includes states that are too rare to measure, so it is biased. The other two are the "
    "tests, and show only the pairs that they can fit. To hold even approximately, a fit must "
    "reach the dotted line."
)
_HEAD, _FLATTER = "common states only", "μ < 1: no compression"
_REMARKS = {
    _HEAD: (
        "At a pale point most states are too rare to measure, so only the common ones were tested. They can "
        "show that the prediction fails, but not that it holds for the whole layer."
    ),
    _FLATTER: "A square marks a mu below 1. There the next layer's states are more even, and not less.",
}
_COUNTED = "The numbers above a test count the jobs in which that pair holds and fails."
_FRAME: dict[str, Any] = {
    "label": _FLATTER,
    "marker": "s",
    "fillstyle": "none",
    "linestyle": "",
    "color": BLACK,
    "markersize": 10,
    "markeredgewidth": 0.7,
    "zorder": 6,
}
_Draw = Callable[..., None]  # draw(axes, x, rows, column, **look), which also notes the look for the legend
MARKS: dict[str, dict[str, Any]] = {
    "holds": {"marker": "o"},
    "holds approximately": {"marker": "o", "fillstyle": "left", "markerfacecoloralt": "white"},
    "fails": {"marker": "x", "markeredgewidth": 1.6},
    "cannot tell": {"marker": "o", "markerfacecolor": "white"},
}
_COUNT_HEIGHTS = {"hold": 1.23, "fail": 1.12}  # above the greatest share
_MOST_REASONS = 3


def plot_headline(pairs: pd.DataFrame, controls: pd.DataFrame | None, layers: pd.DataFrame) -> Plot:
    """Draw a row of panels for each `setting`, if the tables have that column.

    `pairs` and `controls` have a row for each job and pair, and `layers` gives each `layer`'s `width`.
    """
    fits = _fits(pairs, controls)
    means, tests = _means(fits), judged_points(fits)
    settings = list(means.groupby("setting", sort=False))
    jobs = JobCounts(means, SHARES)
    has_means = jobs.usual > 0
    figure, all_axes = panels(3 * len(settings), 3, size=(2.5, 2.7 if has_means else 2.3))
    keys: dict[str, Line2D] = {}

    def draw(axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, **look: Any) -> None:
        keys[look["label"]] = Line2D([], [], **look)
        if has_means and look["label"] != _FLATTER:
            jobs.draw(axes, x, rows, y, **look)
        else:
            axes.plot(x, rows[y], **look)

    for index, (setting, rows) in enumerate(settings):
        row_of_axes = all_axes[3 * index : 3 * index + 3]
        _mark_depth(row_of_axes, layers[layers["setting"] == setting] if "setting" in layers else layers)
        _mark_shares(row_of_axes, top=1.3 if has_means else 1.05)
        for axes, (share, title) in zip(row_of_axes, TITLES.items(), strict=True):
            _draw_reading(axes, rows, share, draw, has_means)
            name = f"{as_text(setting)}\n" if len(settings) > 1 and axes is row_of_axes[0] else ""
            axes.set_title(name + title, loc="left", y=1)
        for axes, judged in zip(row_of_axes[1:], tests, strict=True):
            if has_means:
                count_verdicts(axes, judged[judged["setting"] == setting])
            else:
                keys |= mark_verdicts(axes, judged[judged["setting"] == setting])
    _add_legend(figure, keys)
    jobs.add_key(figure)

    remarks = [remark for name, remark in _REMARKS.items() if name in keys]
    if has_means:
        remarks += [jobs.caption, _COUNTED] if "verdict" in fits else [jobs.caption]
    elif len(settings) > 1:
        remarks.append("Each point is one job, so nothing shows how much of it is chance.")
    return Plot(figure, means, " ".join([CAPTION, *remarks, *high_failures(pd.concat(tests), layers)]))


def _add_legend(figure: Figure, keys: dict[str, Line2D]) -> None:
    """Under the panels: the trained model, its verdicts and remarks, and then the controls."""
    if not keys.keys() - {"trained"}:
        return
    first = [name for name in ("trained", *MARKS, *_REMARKS) if name in keys]
    names = [*first, *sorted(keys.keys() - set(first))]
    rows = math.ceil(len(names) / 5)
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)
    columns = math.ceil(len(names) / rows)
    figure.legend([keys[name] for name in names], names, loc="outside lower center", ncols=columns)


def _fits(pairs: pd.DataFrame, controls: pd.DataFrame | None) -> pd.DataFrame:
    """Both tables as one, with a `setting`, a `control`, and each reading's share and mu as numbers."""
    fits = pairs.assign(control="trained")
    if controls is not None and {"control", "deep"} <= set(controls):
        fits = pd.concat([fits, controls[controls["control"] != "trained"]], ignore_index=True)
    numbers = fits.reindex(columns=_NUMBERS).astype(float)
    # A layer that copies the one below has an `explained` of 1 by convention, which is no evidence.
    copied = numbers["explained_all_ranks"].isna() & (numbers["explained"] == 1)
    numbers["explained"] = numbers["explained"].mask(copied)
    places = {
        "setting": fits.get("setting", ""),
        "control": fits["control"],
        "deep": fits["deep"].astype(int),
    }
    return pd.concat([numbers.assign(**places), fits.filter(regex="^(verdict|reason)")], axis="columns")


def _means(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each `setting`, `control` and `deep` layer, with the jobs' mean of each share and mu.

    A column that ends in `_sd` has their standard deviation, and one in `_jobs` how many jobs have a value.
    """
    groups = fits.groupby(["setting", "control", "deep"], sort=False)[_NUMBERS]
    spreads = groups.std().add_suffix("_sd")
    jobs = groups.count().add_suffix("_jobs")
    return groups.mean().join([spreads, jobs]).reset_index()


def _draw_reading(axes: Axes, means: pd.DataFrame, share: str, draw: _Draw, has_means: bool) -> None:
    """One panel: the column `share` of one setting's `_means`, with a line for each control."""
    if means[[share, "explained_head"] if share == "explained" else [share]].isna().all(axis=None):
        axes.text(0.5, 0.25, "no pair can be fitted", color=GREY, ha="center", transform=axes.transAxes)
    for control, rows in means.groupby("control", sort=False):
        beside, look = control_look(control)
        if control == "trained":
            look |= {"linewidth": 1.8, "markersize": 4.5 if has_means else 3, "zorder": 4}
            _draw_trained(axes, rows, share, draw, look)
            if share == "explained":
                pale = look | {"color": SKY, "linestyle": "", "label": _HEAD}
                pale["markersize"] = 5 if has_means else 10  # it must show behind a verdict's mark
                _draw_trained(axes, rows, "explained_head", draw, pale)
        elif rows[share].notna().any() and (control != "thinned" or share == "explained_all_ranks"):
            look |= {"linewidth": 0.8, "markersize": 3, "alpha": 0.75}
            if not has_means and share != "explained_all_ranks":
                look["markevery"] = []  # the verdicts' marks take their place
            if control == "thinned":  # each point is a pair of its own
                look |= {"linestyle": "", "markersize": 6, "zorder": 5}
            draw(axes, rows["deep"] + beside, rows, share, **look)


def _draw_trained(axes: Axes, rows: pd.DataFrame, share: str, draw: _Draw, look: dict[str, Any]) -> None:
    """The trained model's column `share`, with a frame round each point whose mu is below 1."""
    if rows[share].isna().all():
        return
    draw(axes, rows["deep"], rows, share, **look)
    if (is_flatter := rows[MUS[share]].lt(1) & rows[share].notna()).any():
        draw(axes, rows["deep"][is_flatter], rows[is_flatter], share, **_FRAME)


def _mark_shares(row_of_axes: list[Axes], top: float) -> None:
    """Give the first panel the scale, all its lines, and the two tests the least share that can hold."""
    first, *tests = row_of_axes
    first.set_yticks([0, 0.5, 0.8, 1], ["0", "0.5", "0.8", "1"])
    first.set_ylabel("share explained")
    for axes in row_of_axes:
        axes.set_ylim(-0.05, top)
        axes.spines["left"].set_bounds(-0.05, 1)
        axes.hlines([0, 0.5, 1], *axes.get_xlim(), color="#EBEBEB", linewidth=0.6, zorder=0)
    for axes in tests:
        axes.set_yticks([])  # ticks are most of the time that drawing takes
        axes.axhline(APPROXIMATE.explained, color=GREY, linewidth=0.8, linestyle=":")


def _mark_depth(row_of_axes: list[Axes], layers: pd.DataFrame) -> None:
    """Name each pair by its deeper layer's submodule, or by its number with its width where that fits."""
    widths = layers[["layer", "width"]].drop_duplicates().sort_values("layer").iloc[1:]
    numbers, names = widths["layer"].astype(int).tolist(), submodule_names(layers[layers["layer"] > 1])
    has_widths = not names and widths["layer"].is_unique and len(widths) <= MAX_WIDTH_TICKS
    labels = [f"{layer:.0f}\n{width:.0f}" for layer, width in widths.to_numpy()]
    for axes in row_of_axes:
        axes.set_xlim(min(numbers) - 0.6, max(numbers) + 0.6)
        if names:
            name_ticks(axes, names)
        elif has_widths:
            axes.tick_params(axis="x", labelsize=7 if len(labels) <= 9 else 6)
            axes.set_xticks(numbers, labels)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    row_of_axes[1].set_xlabel("deeper layer of the pair" + (", and below it its width" if has_widths else ""))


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
        return ["A pair above the line can still fail, if too much is left unexplained."]
    names, shown = submodule_names(layers), above.dropna(subset="reason").head(_MOST_REASONS)
    return [
        f"At {names.get(deep, f'layer {deep}')} the pair reaches the line and still fails, since {reason}."
        for deep, reason in zip(shown["deep"], shown["reason"], strict=True)
    ]
