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

from ratexp.contracts import Plot
from ratexp.contracts.verdicts import FAILS_ON_ITS_HEAD, fails, holds, parent_verdicts, shape_verdicts
from ratexp.plots.controls import control_look
from ratexp.plots.layers import name_ticks, submodule_names
from ratexp.plots.means import JobCounts
from ratexp.plots.style import BLACK, GREY, SKY, as_text, panels
from ratexp.theory.verdict import APPROXIMATE

TITLES = {
    "explained_all_ranks": "All ranks, as in the talk: no test",
    "explained": "Overall shape, on resolved ranks",
    "explained_by_parent": "State by state, by parent",
}
SHARES = [*TITLES, "explained_head"]
MUS = {share: share.replace("explained", "mu") for share in SHARES}
MAX_WIDTH_TICKS = 12
CAPTION = (
    "How much of the change from one layer to the next the theory accounts for, where 1 is all of it. Left: "
    "over all ranks, as in the talk, which only describes these rows. Middle: the test of overall shape. "
    "Right: the test state by state. To hold approximately, a pair must reach the dotted line and meet the "
    "verdict's other limits too. A point is missing where there is nothing to fit."
)
_HEAD, _FLATTER = "head only", "μ < 1: flatter"
_REMARKS = {
    _HEAD: "A pale point rests on the head of an undersampled pair, which can fail but cannot hold.",
    _FLATTER: "A square frames a mu below 1, which is no compression however well it fits.",
}
_MARKS: dict[str, dict[str, Any]] = {
    "holds": {"marker": "o"},
    "holds approximately": {"marker": "o", "fillstyle": "left", "markerfacecoloralt": "white"},
    "fails": {"marker": "x", "markeredgewidth": 1.6},
    "cannot tell": {"marker": "o", "markerfacecolor": "white"},
}
_COUNT_HEIGHTS = {"hold": 1.23, "fail": 1.12}  # above the greatest share
_MOST_REASONS = 3
_Draw = Callable[..., None]  # draw(axes, x, rows, column, **look), which also notes the look for the legend


def plot_headline(pairs: pd.DataFrame, controls: pd.DataFrame | None, layers: pd.DataFrame) -> Plot:
    """Draw a row of panels for each `setting`, if the tables have that column.

    `pairs` and `controls` have a row for each job and pair, and `layers` gives each `layer`'s `width`.
    """
    fits = pairs.assign(control="trained")
    if controls is not None and {"control", "deep"} <= set(controls):
        fits = pd.concat([fits, controls[controls["control"] != "trained"]], ignore_index=True)
    means = _means(fits)
    settings = list(means.groupby("setting", sort=False))
    jobs = JobCounts(means, SHARES)
    has_means = jobs.usual > 0
    figure, all_axes = panels(3 * len(settings), 3, size=(2.5, 2.7 if has_means else 2.4))
    keys: dict[str, Line2D] = {}

    def draw(axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, **look: Any) -> None:
        keys[look["label"]] = Line2D([], [], **look)
        if has_means and look["label"] != _FLATTER:
            jobs.draw(axes, x, rows, y, **look)
        else:
            axes.plot(x, rows[y], **look)

    for index, (setting, rows) in enumerate(settings):
        row_of_axes = all_axes[3 * index : 3 * index + 3]
        for axes, (share, title) in zip(row_of_axes, TITLES.items(), strict=True):
            _draw_reading(axes, rows, share, draw, has_means)
            _mark_depth(axes, _of_setting(layers, setting))
            name = f"{as_text(setting)}\n" if len(settings) > 1 and axes is row_of_axes[0] else ""
            axes.set_title(name + title, loc="left", y=1)
            axes.tick_params(labelleft=axes is row_of_axes[0])
        row_of_axes[0].set_ylabel("share explained")
        for axes, judged in zip(row_of_axes[1:], _judged(_of_setting(fits, setting)), strict=True):
            axes.axhline(APPROXIMATE.explained, color=GREY, linewidth=0.8, linestyle=":")
            if has_means:
                _count_verdicts(axes, judged[judged["control"] == "trained"])
            else:
                keys |= _mark_verdicts(axes, judged)
    _add_legend(figure, keys)
    jobs.add_key(figure)

    remarks = [remark for name, remark in _REMARKS.items() if name in keys]
    both_tests = pd.concat(_judged(fits)).query("control == 'trained'")
    above = both_tests[fails(both_tests["verdict"]) & (both_tests["share"] >= APPROXIMATE.explained)]
    if has_means:
        remarks += [
            jobs.caption,
            "Numbers above a test count the jobs in which a trained pair holds or fails.",
        ]
    elif len(settings) > 1:
        remarks.append("Each point is one job, so nothing shows how much of it is chance.")
    if "setting" not in pairs:
        remarks += _why_they_fail(above, submodule_names(layers))
    elif len(above):
        remarks.append(f"Of the fits above the line, {len(above):,} fail by another limit: see summary.csv.")
    return Plot(figure, means, " ".join([CAPTION, *remarks]))


def _of_setting(table: pd.DataFrame, setting: object) -> pd.DataFrame:
    """One setting's rows of a sweep's table, or all of a run's."""
    return table[table["setting"] == setting] if "setting" in table else table


def _add_legend(figure: Figure, keys: dict[str, Line2D]) -> None:
    """Under the panels: the trained model, its verdicts and remarks, and then the controls."""
    if not keys.keys() - {"trained"}:
        return
    first = [name for name in ("trained", *_MARKS, *_REMARKS) if name in keys]
    names = [*first, *sorted(keys.keys() - set(first))]
    rows = math.ceil(len(names) / 5)
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)
    columns = math.ceil(len(names) / rows)
    figure.legend([keys[name] for name in names], names, loc="outside lower center", ncols=columns)


def _judged(pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the overall shape and by parent: each pair's `control`, `deep`, `share`, `verdict` and `reason`."""
    pairs = pairs[pairs["control"] != "thinned"]  # those are drawn over all ranks alone
    shares = _shares(pairs)
    reasons = pairs.reindex(columns=["reason", "reason_head", "reason_by_parent"]).astype(object)
    by_rank = {
        "share": shares["explained"].fillna(shares["explained_head"][pairs["control"] == "trained"]),
        "verdict": shape_verdicts(pairs).replace(FAILS_ON_ITS_HEAD, "fails"),
        "reason": reasons["reason_head"].combine_first(reasons["reason"]),
    }
    by_parent = {
        "share": shares["explained_by_parent"],
        "verdict": parent_verdicts(pairs),
        "reason": reasons["reason_by_parent"],
    }
    deep = pairs[["control", "deep"]].astype({"deep": int})
    return deep.assign(**by_rank), deep.assign(**by_parent)


def _mark_verdicts(axes: Axes, judged: pd.DataFrame) -> dict[str, Line2D]:
    """Give each point the mark of its verdict, a control's in its own colour. Returns the legend's keys."""
    keys = {}
    for (control, verdict), rows in judged.dropna(subset="share").groupby(["control", "verdict"]):
        mark = {"color": BLACK, "linestyle": "", "markersize": 6.5, "zorder": 7, **_MARKS[str(verdict)]}
        keys[str(verdict)] = Line2D([], [], **mark)
        beside, look = control_look(control)
        if control != "trained":
            mark |= {"color": look["color"], "markersize": 5, "zorder": 3}
        axes.plot(rows["deep"] + beside, rows["share"], label=verdict, **mark)
    return keys


def _count_verdicts(axes: Axes, judged: pd.DataFrame) -> None:
    """Above each mean, write in how many jobs the pair holds and in how many it fails."""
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


def _why_they_fail(above: pd.DataFrame, names: dict[int, str]) -> list[str]:
    """A sentence on the limit missed, for each of the first judged pairs that fail above the line."""
    shown = above.dropna(subset="reason").head(_MOST_REASONS)
    return [
        f"At {names.get(deep, f'layer {deep}')} it fails above the line, since {reason}."
        for deep, reason in zip(shown["deep"], shown["reason"], strict=True)
    ]


def _shares(fits: pd.DataFrame) -> pd.DataFrame:
    """Each reading's share and mu, as numbers."""
    shares = fits.reindex(columns=[*SHARES, *MUS.values()]).astype(float)
    # A layer that copies the one below has an `explained` of 1 by convention, which is no evidence.
    copied = shares["explained_all_ranks"].isna() & (shares["explained"] == 1)
    return shares.assign(explained=shares["explained"].mask(copied))


def _means(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each `setting`, `control` and `deep` layer, with the jobs' mean of each share and mu.

    A column that ends in `_sd` has their standard deviation, and one in `_jobs` how many jobs have a value.
    """
    setting = fits.get("setting", pd.Series("", fits.index, name="setting"))
    groups = _shares(fits).groupby([setting, fits["control"], fits["deep"].astype(int)], sort=False)
    spreads = groups.std().add_suffix("_sd")
    jobs = groups.count().add_suffix("_jobs")
    return groups.mean().join([spreads, jobs]).reset_index()


def _draw_reading(axes: Axes, means: pd.DataFrame, share: str, draw: _Draw, has_means: bool) -> None:
    """One panel: the column `share` of one setting's `_means`, with a line for each control."""
    for control, rows in means.groupby("control", sort=False):
        beside, look = control_look(control)
        if control == "trained":
            look |= {"linewidth": 1.8, "markersize": 4.5 if has_means else 3, "zorder": 4}
            _draw_trained(axes, rows, share, draw, look)
            if share == "explained":
                pale = look | {
                    "color": SKY,
                    "linestyle": "",
                    "markersize": 5 if has_means else 10,
                    "label": _HEAD,
                }
                _draw_trained(axes, rows, "explained_head", draw, pale)
        elif rows[share].notna().any() and (control != "thinned" or share == "explained_all_ranks"):
            look |= {"linewidth": 0.8, "markersize": 3, "alpha": 0.75}
            if not has_means and share != "explained_all_ranks":
                look["markevery"] = []  # the verdicts' marks take their place
            if control == "thinned":  # each point is a pair of its own
                look |= {"linestyle": "", "markersize": 6, "zorder": 5}
            draw(axes, rows["deep"] + beside, rows, share, **look)
    axes.set(ylim=(-0.05, 1.3 if has_means else 1.05), yticks=[0, 0.5, 0.8, 1])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.spines["left"].set_bounds(-0.05, 1)
    axes.grid(axis="y", color="#EBEBEB", linewidth=0.6)
    axes.set_axisbelow(True)


def _draw_trained(axes: Axes, rows: pd.DataFrame, share: str, draw: _Draw, look: dict[str, Any]) -> None:
    """The trained model's column `share`, with a frame round each point whose mu is below 1."""
    if rows[share].notna().any():
        draw(axes, rows["deep"], rows, share, **look)
    if len(flatter := rows[rows[MUS[share]] < 1].dropna(subset=share)):
        frame: dict[str, Any] = {"color": BLACK, "markersize": 10, "markeredgewidth": 0.7, "zorder": 6}
        draw(
            axes,
            flatter["deep"],
            flatter,
            share,
            marker="s",
            fillstyle="none",
            linestyle="",
            label=_FLATTER,
            **frame,
        )


def _mark_depth(axes: Axes, layers: pd.DataFrame) -> None:
    """Name each pair by its deeper layer's submodule, or by its number with its width where that fits."""
    widths = layers[["layer", "width"]].drop_duplicates().sort_values("layer").iloc[1:]
    axes.set_xlim(widths["layer"].min() - 0.6, widths["layer"].max() + 0.6)
    if names := submodule_names(layers[layers["layer"] > 1]):
        name_ticks(axes, names)
        axes.set_xlabel("deeper layer of the pair")
    elif widths["layer"].is_unique and len(widths) <= MAX_WIDTH_TICKS:
        labels = [f"{layer:.0f}\n{width:.0f}" for layer, width in widths.to_numpy()]
        axes.set_xticks(widths["layer"].astype(int), labels, size=7 if len(labels) <= 9 else 6)
        axes.set_xlabel("deeper layer, and its width")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.set_xlabel("deeper layer of the pair")
