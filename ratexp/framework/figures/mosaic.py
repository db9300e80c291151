"""Many rows of inputs in one picture, which is far cheaper to draw than a panel for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ratexp.framework.figures.style import SKY, as_text, panels


def mosaic(groups: Mapping[str, np.ndarray], image_shape: Sequence[int] | None, along: str) -> Figure:
    """A labelled band for each group of rows in [0, 1], with 1 as black.

    With the `image_shape` of a grey or an RGB picture, the rows are pictures side by side, and `along` names
    their order. Otherwise they are stripes, one under another.
    """
    is_rgb = image_shape is not None and len(image_shape) == 3 and 3 in (image_shape[0], image_shape[2])
    if image_shape is not None and (is_rgb or len(image_shape) == 2):
        most = max(map(len, groups.values()))
        bands = [_pictures(rows, most, image_shape) for rows in groups.values()]
        band_inches = 5.4 * bands[0].shape[0] / bands[0].shape[1]
        label = along
    else:
        bands = [np.vstack([rows, np.full(rows.shape[1], np.nan)]) for rows in groups.values()]
        band_inches, label = 0.5, "input feature"
    all_inches = min(band_inches, 0.8) * len(bands)
    figure, (axes,) = panels(size=(6.2, 0.6 + min(all_inches, 20)))
    shades = colormaps["gray_r"].with_extremes(bad=(SKY, 0.3))
    axes.imshow(np.vstack(bands), shades, vmin=0, vmax=1, aspect="auto", interpolation="none")
    heights = np.array([len(band) for band in bands])
    axes.set_yticks(np.cumsum(heights) - heights / 2 - 1, map(as_text, groups))
    axes.set_xlabel(label)
    if label == along:
        axes.set_aspect("equal")
        axes.set_xticks([])
    axes.spines[:].set_visible(False)
    return figure


def _pictures(rows: np.ndarray, places: int, shape: Sequence[int]) -> np.ndarray:
    """The rows as pictures of `shape`, side by side in a band with room for `places`.

    The band is (height, width) with NaN in the gaps, or for RGB (height, width, 3) with white there.
    """
    pictures = rows.reshape(-1, *shape).astype(float)
    gaps = [(0, places - len(rows)), (0, 1), (0, 1)]
    if len(shape) == 2:
        framed = np.pad(pictures, gaps, constant_values=np.nan)
    else:
        colours_last = pictures if shape[2] == 3 else np.moveaxis(pictures, 1, 3)
        framed = np.pad(colours_last, [*gaps, (0, 0)], constant_values=1)
    return np.hstack(list(framed))
