"""Saving a figure as PNG and PDF with as little drawing as matplotlib allows."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from matplotlib import rc_context, rcParams, rcParamsOrig
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from ratexp.plots.fonts import use_small_fonts
from ratexp.plots.style import paper_style


@dataclass(frozen=True)
class Surroundings:
    """What a plugin may have changed in matplotlib, which another process must have to render its figure."""

    settings: Any
    font_count: int

    @classmethod
    def here(cls) -> Surroundings:
        """This process's settings that differ from those it started with, and its number of fonts."""
        changed = {
            key: rcParams[key] for key in rcParams if key != "backend" and rcParams[key] != rcParamsOrig[key]
        }
        return cls(changed, len(fontManager.ttflist))

    def applied(self) -> AbstractContextManager[None]:
        """A context with those settings. Raises LookupError in a process that has fewer fonts."""
        if len(fontManager.ttflist) < self.font_count:
            raise LookupError("This process lacks a font that the figure's own process added.")
        return rc_context(self.settings)


def render_figure(figure: Figure) -> dict[str, bytes]:
    """The contents of a "png" and a "pdf" file. The figure's layout and fonts are fixed from then on."""
    png, pdf = BytesIO(), BytesIO()
    with paper_style():
        _lay_out(figure)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
        use_small_fonts(figure)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def _lay_out(figure: Figure) -> None:
    """Place everything now. Left to itself, savefig draws the figure once more for each file to do so."""
    figure.set_dpi(rcParams["savefig.dpi"])
    FigureCanvasAgg(figure)  # whose one renderer remembers the sizes of texts
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)  # placing a label measures every tick, even for an empty one
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
