"""Saving a figure as PNG and PDF with as little drawing as matplotlib allows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from fontTools import subset
from matplotlib import rc_context, rcParams, rcParamsOrig
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from ratexp.plots.style import paper_style

# A PDF places each glyph itself, so it needs none of a font's tables for setting text or naming glyphs.
_UNUSED_FONT_TABLES = {"GDEF", "GPOS", "GSUB", "MATH", "kern", "post"}


@dataclass(frozen=True)
class Surroundings:
    """What a plugin may have changed in matplotlib, which another process must have to render its figure."""

    settings: Any
    font_count: int

    @classmethod
    def here(cls) -> Surroundings:
        changed = {
            key: rcParams[key] for key in rcParams if key != "backend" and rcParams[key] != rcParamsOrig[key]
        }
        return cls(changed, len(fontManager.ttflist))

    def applied(self) -> AbstractContextManager[None]:
        if len(fontManager.ttflist) < self.font_count:
            raise LookupError("This process lacks a font that the figure's own process added.")
        return rc_context(self.settings)


def render_figure(figure: Figure) -> dict[str, bytes]:
    """Return the contents of a "png" and a "pdf" file. The figure keeps its layout from then on."""
    png, pdf = BytesIO(), BytesIO()
    with paper_style():
        _lay_out(figure)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
        with _lean_fonts():
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def _lay_out(figure: Figure) -> None:
    """Place everything now. Left to itself, savefig draws the figure once more for each file to do so."""
    figure.set_dpi(rcParams["savefig.dpi"])
    FigureCanvasAgg(figure)  # whose one renderer remembers the sizes of texts
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():
            axis.set_label_coords(0.5, 0.5)  # placing a label measures every tick, even for an empty one
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


@contextmanager
def _lean_fonts() -> Iterator[None]:
    """Embed fonts without those tables, which take most of a PDF's time to read.

    matplotlib offers no option for it, so this wraps fontTools's loader for as long as the saving takes.
    """
    load_whole = subset.load_font

    def load(*arguments: Any, **options: Any) -> Any:
        font = load_whole(*arguments, **options)
        if "glyf" in font:  # TrueType, whose glyphs a PDF finds by number
            font.setGlyphOrder([".notdef", *(f"glyph{n:05}" for n in range(1, font["maxp"].numGlyphs))])
            for table in _UNUSED_FONT_TABLES & set(font.keys()):
                del font[table]
        return font

    subset.load_font = load
    try:
        yield
    finally:
        subset.load_font = load_whole
