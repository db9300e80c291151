"""Drawing a result's figures again. No figure is stored as an object, since that would take a pickle."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from ratexp.contracts import Plot, Report, Run
from ratexp.contracts.result import CORE, Result
from ratexp.errors import RatexpError, RatexpWarning
from ratexp.framework.core import describe_run
from ratexp.framework.plugins.components import stored_component

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def live_figure(run: Run, result: Result, name: str) -> Figure:
    """One figure, ready to be shown in a notebook, restyled and saved."""
    from ratexp.framework.figures.style import handed_over

    return handed_over(redraw(run, result, [name])[name].figure)


def redraw(run: Run, result: Result, names: Collection[str]) -> dict[str, Plot]:
    """Draw the named figures from the stored tables if the analysis can, else by repeating the analysis."""
    from ratexp.framework.figures.style import paper_style

    if not names:
        return {}
    analysis = partial(describe_run) if result.name == CORE else stored_component(result.options, "analysis")
    draw_stored = getattr(analysis.func, "draw_stored", None)  # set by contracts.drawn_by
    with paper_style():
        stored = Report(figures=draw_stored(run, **analysis.keywords) if draw_stored else {})
        plots = {name: stored.plot(name) for name in stored.figures if name in names}
        if missing := set(names) - plots.keys():
            report = analysis(run)
            plots |= {name: report.plot(name) for name in report.figures if name in missing}
            if not _agree(Result.of(result.name, replace(report, figures={}), result.options), result):
                warnings.warn(
                    f"To draw its figure, the analysis {result.name} was repeated, and its numbers differ "
                    "from the stored ones, as may follow an upgrade. Analyse the run again to store them.",
                    RatexpWarning,
                    stacklevel=4,
                )
    if missing := set(names) - plots.keys():
        raise RatexpError(f"{result.name} no longer draws the figure {min(missing)}. Analyse the run again.")
    return {name: plots[name] for name in names}


def _agree(now: Result, stored: Result) -> bool:
    """Whether the columns that both results have hold the same values, but for rounding."""
    try:
        for name in now.tables.keys() & stored.tables.keys():
            shared = now.tables[name].columns.intersection(stored.tables[name].columns)
            pd.testing.assert_frame_equal(
                now.tables[name][shared], stored.tables[name][shared], check_dtype=False
            )
    except AssertionError:
        return False
    return True
