"""The share of the change that escorts explain, against depth, for each reading of the hypothesis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.plots.controls import control_look
from ratexp.plots.layers import name_ticks, submodule_names
from ratexp.plots.means import JobCounts
from ratexp.plots.style import BLACK, SKY, as_text, panels

TITLES = {
    "explained_all_ranks": "All ranks, as in the talk",
    "explained": "Resolved ranks",
    "explained_by_parent": "State by state, by parent",
}
SHARES = [*TITLES, "explained_head"]
MUS = {share: share.replace("explained", "mu") for share in SHARES}
MAX_WIDTH_TICKS = 12
CAPTION = (
    "How much of the change from one layer to the next the theory accounts for: 1 is all of it, and it takes "
    "at least 0.8 to hold approximately. Depth runs to the right. Left: over all ranks, as in the talk, "
    "which only describes these rows. Middle: the test of overall shape, on the resolved ranks. Right: the "
    "test state by state. A point is missing where there is nothing to fit."
)
_HEAD, _FLATTER = "trained, head only", "trained, μ < 1: flatter"
_REMARKS = {
    _HEAD: "A pale point rests on the head of an undersampled pair.",
    _FLATTER: "A cross marks a mu below 1, which is no compression however well it fits.",
}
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
    figure, all_axes = panels(3 * len(settings), 3, size=(2.5, 2.3))
    keys: dict[str, Line2D] = {}

    def draw(axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, **look: Any) -> None:
        keys[look["label"]] = Line2D([], [], **look)
        if "setting" in pairs and look["label"] != _FLATTER:
            jobs.draw(axes, x, rows, y, **look)
        else:
            axes.plot(x, rows[y], **look)

    for index, (setting, rows) in enumerate(settings):
        row_of_axes = all_axes[3 * index : 3 * index + 3]
        for axes, (share, title) in zip(row_of_axes, TITLES.items(), strict=True):
            _draw_reading(axes, rows, share, draw)
            _mark_depth(axes, layers[layers["setting"] == setting] if "setting" in layers else layers)
            name = f"{as_text(setting)}\n" if len(settings) > 1 and axes is row_of_axes[0] else ""
            axes.set_title(name + title, loc="left", y=1)
            axes.tick_params(labelleft=axes is row_of_axes[0])
        row_of_axes[0].set_ylabel("share explained")
    if keys.keys() - {"trained"}:
        second_row = 0.2 if len(keys) > 4 else 0  # inches, as for the legend's first row
        figure.set_figheight(figure.get_figheight() + 0.2 + second_row)
        names = sorted(keys, key=lambda name: (not name.startswith("trained"), name))
        figure.legend([keys[name] for name in names], names, loc="outside lower center", ncols=4)
    jobs.add_key(figure)
    remarks = [remark for name, remark in _REMARKS.items() if name in keys]
    return Plot(figure, means, " ".join([CAPTION, *remarks, jobs.caption]).strip())


def _means(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each `setting`, `control` and `deep` layer, with the jobs' mean of each share and mu.

    A column that ends in `_sd` has their standard deviation, and one in `_jobs` how many jobs have a value.
    """
    shares = fits.reindex(columns=[*SHARES, *MUS.values()]).astype(float)
    # A layer that copies the one below has an `explained` of 1 by convention, which is no evidence.
    copied = shares["explained_all_ranks"].isna() & (shares["explained"] == 1)
    shares["explained"] = shares["explained"].mask(copied)
    setting = fits.get("setting", pd.Series("", fits.index, name="setting"))
    groups = shares.groupby([setting, fits["control"], fits["deep"].astype(int)], sort=False)
    spreads = groups.std().add_suffix("_sd")
    jobs = groups.count().add_suffix("_jobs")
    return groups.mean().join([spreads, jobs]).reset_index()


def _draw_reading(axes: Axes, means: pd.DataFrame, share: str, draw: _Draw) -> None:
    """One panel: the column `share` of one setting's `_means`, with a line for each control."""
    for control, rows in means.groupby("control", sort=False):
        beside, look = control_look(control)
        if control == "trained":
            look |= {"linewidth": 1.8, "markersize": 4.5, "zorder": 4}
            _draw_trained(axes, rows, share, draw, look)
            if share == "explained":
                pale = look | {"color": SKY, "linestyle": "", "label": _HEAD}
                _draw_trained(axes, rows, "explained_head", draw, pale)
        elif rows[share].notna().any() and (control != "thinned" or share == "explained_all_ranks"):
            look |= {"linewidth": 0.8, "markersize": 3, "alpha": 0.75}
            if control == "thinned":  # each point is a pair of its own
                look |= {"linestyle": "", "markersize": 6, "zorder": 5}
            draw(axes, rows["deep"] + beside, rows, share, **look)
    axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.25, 0.5, 0.75, 1], yticklabels=["0", "", "0.5", "", "1"])
    axes.grid(axis="y", color="#EBEBEB", linewidth=0.6)
    axes.set_axisbelow(True)


def _draw_trained(axes: Axes, rows: pd.DataFrame, share: str, draw: _Draw, look: dict[str, Any]) -> None:
    """The trained model's column `share`, with a cross on each point whose mu is below 1."""
    if rows[share].notna().any():
        draw(axes, rows["deep"], rows, share, **look)
    if len(flatter := rows[rows[MUS[share]] < 1].dropna(subset=share)):
        cross: dict[str, Any] = {"color": BLACK, "markersize": 7, "markeredgewidth": 0.9, "zorder": 6}
        draw(axes, flatter["deep"], flatter, share, marker="x", linestyle="", label=_FLATTER, **cross)


def _mark_depth(axes: Axes, layers: pd.DataFrame) -> None:
    """Name each pair by its deeper layer's submodule or width, or by its number where neither would do."""
    widths = layers[["layer", "width"]].drop_duplicates().sort_values("layer").iloc[1:]
    axes.set_xlim(widths["layer"].min() - 0.6, widths["layer"].max() + 0.6)
    if names := submodule_names(layers[layers["layer"] > 1]):
        name_ticks(axes, names)
        axes.set_xlabel("deeper layer of the pair")
    elif widths["layer"].is_unique and widths["width"].is_unique and len(widths) <= MAX_WIDTH_TICKS:
        labels = [f"{width:.0f}" for width in widths["width"]]
        axes.set_xticks(widths["layer"].astype(int), labels, size=7 if len(labels) <= 9 else 6)
        axes.set_xlabel("width of the deeper layer")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.set_xlabel("deeper layer of the pair")
