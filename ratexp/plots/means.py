"""Means over a sweep's jobs, drawn with their spread and the number of jobs behind each."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ratexp.plots.style import GREY

SPREAD = "Points are means over seeds, and bars one standard deviation."


def draw_means(axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, usual_jobs: int, **look: Any) -> None:
    """Draw column `y`, with bars of `y`_sd and the numbers of `mark_jobs`."""
    axes.errorbar(x, rows[y], rows[f"{y}_sd"].fillna(0), elinewidth=0.7, **look)
    mark_jobs(axes, x, rows, y, usual_jobs, look["color"])


def mark_jobs(axes: Axes, x: pd.Series, rows: pd.DataFrame, y: str, usual_jobs: int, colour: Any) -> None:
    """Write `y`_jobs beside each point where it is not the usual number."""
    for place, height, jobs in zip(x, rows[y], rows[f"{y}_jobs"], strict=True):
        if jobs not in (0, usual_jobs):
            note = axes.annotate(
                str(jobs), (place, height), (3, 3), textcoords="offset points", color=colour, size=6.5
            )
            note.set_in_layout(False)


def commonest_jobs(table: pd.DataFrame, columns: list[str]) -> int:
    """The number of jobs behind most of these columns' points."""
    jobs = table[[f"{column}_jobs" for column in columns]].melt()["value"]
    return int(jobs[jobs > 0].mode().max()) if jobs.any() else 0


def note_jobs(figure: Figure, usual_jobs: int, start: str = "") -> None:
    """Say above the figure how many jobs stand behind a point that has no number."""
    if usual_jobs:
        jobs = f"{usual_jobs} job{'s' * (usual_jobs > 1)}"
        note = f"{start}{jobs} behind each point, unless a number says otherwise"
        figure.suptitle(note, x=0.99, ha="right", color=GREY, size=7)
