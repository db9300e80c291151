"""Means over a sweep's jobs, drawn with their spread and the number of jobs behind each."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.framework.figures.style import COLOURS, GREY, MARKERS, as_text, panels

MOST_NAMED = 2 * len(COLOURS)  # lines in one legend


class JobCounts:
    """Draws the means in a table's `columns`, and tells how many jobs stand behind each point.

    Beside each column NAME the table has NAME_sd and NAME_jobs. `usual` is the commonest number of jobs above
    one, or 0 if there is none. The key names it, so only points with another number get a label.
    """

    def __init__(self, table: pd.DataFrame, columns: Sequence[str]) -> None:
        jobs = table.filter([f"{column}_jobs" for column in columns]).melt()["value"]
        self.usual = int(jobs[jobs > 1].mode().max()) if (jobs > 1).any() else 0
        self._drawn: set[int] = set()  # the numbers of jobs behind the points so far

    def draw(self, axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, **look: Any) -> None:
        """Draw column `y` with bars of `y`_sd, hollow for one job, and with `y`_jobs where unusual.

        `look` goes to matplotlib, and must have a `color`.
        """
        jobs = rows[f"{y}_jobs"]
        self._drawn |= set(jobs) - {0}
        if (jobs > 1).any():
            axes.errorbar(x, rows[y], rows[f"{y}_sd"].fillna(0), elinewidth=0.7, **look)
        else:
            axes.plot(x, rows[y], mfc="white", **look)
        alone = jobs == 1
        if (jobs > 1).any() and alone.any():
            hollow = {"mfc": "white", "linestyle": "", "label": None, "zorder": look.get("zorder", 2) + 0.5}
            axes.plot(x[alone], rows[y][alone], **look | hollow)
        for place, height, count in zip(x, rows[y], jobs, strict=True):
            if count not in (0, 1, self.usual):
                style = {"textcoords": "offset points", "color": look["color"], "size": 6.5}
                axes.annotate(str(count), (place, height), (3, 3), **style).set_in_layout(False)

    @property
    def caption(self) -> str:
        """What the points that were drawn stand for."""
        if not self._drawn:
            return ""
        if self._drawn == {1}:
            return "Each point is one job, so nothing shows how much of it is chance."
        single = " A hollow one is a single job." if 1 in self._drawn else ""
        return f"A filled point is a mean over jobs, with bars of one standard deviation.{single}"

    def add_key(self, figure: Figure) -> None:
        """Above the figure, an entry for each kind of point that was drawn."""
        point: dict[str, Any] = {"color": GREY, "marker": "o", "linestyle": ""}
        keys = []
        if means := self._drawn - {1}:
            jobs = f"{self.usual} jobs"
            if means != {self.usual}:
                jobs += ", or of as many as marked"
            keys.append(Line2D([], [], label=f"mean ± 1 s.d. of {jobs}", **point))
        if 1 in self._drawn:
            keys.append(Line2D([], [], label="one job", mfc="white", **point))
        if keys:
            figure.set_figheight(figure.get_figheight() + 0.2)
            figure.legend(handles=keys, loc="outside upper left", ncols=2, fontsize=7, handletextpad=0)


def plot_by_setting(
    means: pd.DataFrame,
    pairs: Sequence[tuple[str, str]],
    caption: str,
    names: Mapping[str, str],
    labels: Mapping[str, str] | None = None,
    frontier: bool = False,
) -> Plot:
    """A panel for each (x, y), and in each a line for each setting.

    `names` has the legend's name for a setting, and `labels` the axis's label for a column. With
    `frontier`, a line joins only the points that no point to their left is above.
    """
    settings = dict(list(means.groupby("setting", sort=False)))
    looks = dict(zip(settings, looks_of(len(settings)), strict=True))
    figure, all_axes = panels(len(pairs), size=(3.7, 2.9))
    jobs = JobCounts(means, [y for _, y in pairs])
    for axes, (x, y) in zip(all_axes, pairs, strict=True):
        axes.set(xlabel=(labels or {}).get(x, as_text(x)), ylabel=(labels or {}).get(y, as_text(y)))
        if y not in means:
            axes.text(0.5, 0.5, "no job has a value", ha="center", color=GREY, transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
            continue
        for name, rows in settings.items():
            look = looks[name]
            if frontier:
                best = rows.sort_values(x)
                best = best[best[y] >= best[y].cummax()]
                axes.plot(best[x], best[y], markevery=[], **look)
                look = look | {"linestyle": ""}
            jobs.draw(axes, rows[x], rows, y, **look)
        if x == "layer":
            axes.set_xlim(0.5, means["layer"].max() + 0.5)
            axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    keys = {names.get(name, name): look for name, look in looks.items()}
    if len(settings) > MOST_NAMED:
        keys = {f"each of the {len(settings)} settings": looks_of(len(settings))[0]}
        caption += " There are too many settings to name here: the CSV beside this figure names each."
    if any(means.dropna(subset=y).duplicated([x, y]).any() for x, y in pairs if y in means):
        caption += " Where settings have equal values, the last one hides the others."
    if len(settings) > 1:
        add_legend(figure, keys, letters_across=50 * min(len(pairs), 3))
    jobs.add_key(figure)
    return Plot(figure, means, f"{caption} {jobs.caption}")


def add_legend(figure: Figure, looks: Mapping[str, Any], letters_across: int) -> None:
    """Name these styles under the figure, which grows to make room."""
    keys = [Line2D([], [], label=as_text(textwrap.fill(name, 90)), **look) for name, look in looks.items()]
    letters_per_key = 8 + max(map(len, looks))
    columns = min(len(keys), max(1, letters_across // letters_per_key))
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(keys) / columns))
    figure.legend(handles=keys, loc="outside lower center", ncols=columns)


def looks_of(count: int) -> list[dict[str, Any]]:
    """A style for each of so many lines. Too many to tell apart share one."""
    if count > MOST_NAMED:
        return [
            {"color": COLOURS[0], "marker": "o", "markersize": 3, "alpha": 0.45, "linewidth": 0.8}
        ] * count
    turns = (divmod(index, len(COLOURS)) for index in range(count))
    return [
        {
            "color": COLOURS[place],
            "marker": MARKERS[(place + turn) % len(MARKERS)],
            "linestyle": ("-", "--")[turn],
        }
        for turn, place in turns
    ]


def short_values(values: pd.Series) -> pd.Series:
    """Values as text, less the folder that all share, and with just enough digits to tell them apart."""
    while values.str.contains("/").all() and values.str.partition("/")[0].nunique() == 1:
        values = values.str.partition("/")[2]
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().all() and (numbers % 1 != 0).any():
        for digits in range(3, 17):
            pattern = f"{{:.{digits}g}}"
            rounded = numbers.map(pattern.format)
            if rounded.nunique() == values.nunique():
                return rounded
    return values
