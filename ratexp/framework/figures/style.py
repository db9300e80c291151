"""The look that all figures share, and saving them in it."""

from __future__ import annotations

import io
import math
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial
from io import BytesIO
from typing import Any

import matplotlib as mpl
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
)
GREY = "#777777"
MARKERS = ("o", "s", "^", "D", "v", "<", ">")  # each can be seen to be hollow

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 150,
    "text.hinting": "no_hinting",  # draws faster, and gives a text the width that it has in the PDF
}


def paper_style() -> AbstractContextManager[None]:
    """The settings under which analyses run and their figures are saved."""
    return mpl.rc_context(_SETTINGS)


class _PaperCanvas(FigureCanvasAgg):
    """Saves its figure's PDF with fonts that journals accept, also outside `paper_style`."""

    def print_figure(self, *args: Any, **kwargs: Any) -> Any:
        with mpl.rc_context({"pdf.fonttype": _SETTINGS["pdf.fonttype"]}):
            return super().print_figure(*args, **kwargs)


def handed_over(figure: Figure) -> Figure:
    """Prepare any analysis's figure for a user, who will show and save it outside `paper_style`."""
    _PaperCanvas(figure)  # a new canvas becomes the figure's own
    with paper_style():
        figure.draw_without_rendering()  # ticks are made on the first drawing, in the style then in force
    # Jupyter shows any object that has this method, so the figure needs no pyplot.
    figure._repr_png_ = partial(_notebook_picture, figure)  # type: ignore[attr-defined]
    return figure


def _notebook_picture(figure: Figure) -> bytes:
    """The figure as a PNG of a size for the screen."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (3.2, 2.6)
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `size` inches, made without pyplot's global state."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    with mpl.rc_context({"axes.titley": 1}):  # a given height spares a costly search on each drawing
        return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def label_decades(*axes: Axis) -> None:
    """Label logarithmic axes in plain text, which draws many times faster than the default mathematics."""
    for axis in axes:
        axis.set_major_formatter(_power_of_ten)
        axis.set_minor_locator(NullLocator())


def _power_of_ten(value: float, _position: float | None = None) -> str:
    """A tick's label: 1, 10, 10² or 10⁻³ for a power of ten, and the plain number for any other."""
    power = round(math.log10(value)) if value > 0 else 0
    if power in (0, 1) or not math.isclose(value, 10.0**power):
        return f"{value:g}"
    return "10" + str(power).translate(_SUPERSCRIPTS)


def as_text(text: object) -> str:
    """Users' text, kept from being read as mathematics or, after a leading _, hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def render_figure(figure: Figure, formats: Collection[str] = ("png", "pdf")) -> dict[str, bytes]:
    """The contents of a file in each of the `formats`, "png" or "pdf".

    The figure's layout is fixed from then on.
    """
    files = {kind: BytesIO() for kind in formats}
    with paper_style():
        _lay_out(figure)
        if "png" in files:
            figure.savefig(files["png"], format="png", pil_kwargs={"compress_level": 1})
        if "pdf" in files:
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
