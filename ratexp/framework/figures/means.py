"""Means over a sweep's jobs, drawn with their spread and the number of jobs behind each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ratexp.framework.figures.style import GREY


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
                jobs += ", or the number beside it,"
            keys.append(Line2D([], [], label=f"mean of {jobs} ± 1 s.d.", **point))
        if 1 in self._drawn:
            keys.append(Line2D([], [], label="one job", mfc="white", **point))
        if keys:
            figure.set_figheight(figure.get_figheight() + 0.2)
            figure.legend(handles=keys, loc="outside upper left", ncols=2, fontsize=7, handletextpad=0)
