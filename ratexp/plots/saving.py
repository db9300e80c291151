"""Saving a figure as PNG and PDF with as little drawing as matplotlib allows."""

from __future__ import annotations

from collections.abc import Collection
from io import BytesIO

from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ratexp.plots.fonts import use_small_fonts
from ratexp.plots.style import paper_style


def render_figure(figure: Figure, formats: Collection[str] = ("png", "pdf")) -> dict[str, bytes]:
    """The contents of a file in each of the `formats`, "png" or "pdf".

    The figure's layout and fonts are fixed from then on.
    """
    files = {kind: BytesIO() for kind in formats}
    with paper_style():
        _lay_out(figure)
        if "png" in files:
            figure.savefig(files["png"], format="png", pil_kwargs={"compress_level": 1})
        if "pdf" in files:
            use_small_fonts(figure)
            figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
    return {kind: file.getvalue() for kind, file in files.items()}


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
