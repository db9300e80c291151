"""A small copy of matplotlib's default font, from which PDFs are written quickly.

A PDF embeds the glyphs that it uses. To cut them out, matplotlib reads the whole font anew for each file,
which for the 6,000 glyphs of DejaVu Sans takes about as long as drawing the figure.
"""

from __future__ import annotations

import hashlib
import string
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

from ratexp.files import atomic

_COMMON = string.ascii_letters + string.digits + string.punctuation + " \n" + "αλμΔ±×−–…→‖⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_DEFAULT_FONTS = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")


def use_small_fonts(figure: Figure) -> None:
    """Set each text of a drawn figure in the small copy of its font, where it looks the same.

    A text in another font, or with a character that is not in _COMMON, is left as it is.
    """
    for text in figure.findobj(Text):
        characters = set(text.get_text())
        if not characters or not characters.issubset(_COMMON):
            continue
        properties = text.get_fontproperties().copy()
        font = Path(findfont(properties))
        if font.name in _DEFAULT_FONTS:
            properties.set_file(_small_copy(font))
            text.set_fontproperties(properties)


@cache
def _small_copy(font: Path) -> Path:
    """A file with the font's glyphs for _COMMON. It is made once, and kept in matplotlib's cache folder."""
    key = hashlib.sha256(font.read_bytes() + _COMMON.encode()).hexdigest()[:16]
    copy = Path(mpl.get_cachedir(), f"ratexp-{key}-{font.name}")
    if not copy.exists():
        options = subset.Options(glyph_names=True, legacy_kern=True, notdef_outline=True)
        options.drop_tables += ["FFTM", "MATH"]  # a timestamp, and a layout that matplotlib does not use
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=_COMMON)
        with subset.load_font(font, options) as glyphs, atomic(copy) as partial:
            subsetter.subset(glyphs)
            glyphs.save(partial)
    return copy
