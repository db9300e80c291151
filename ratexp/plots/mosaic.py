"""Many rows of inputs in one picture, which is far cheaper to draw than a panel for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ratexp.plots.style import SKY, as_text, panels


def mosaic(groups: Mapping[str, np.ndarray], image_shape: Sequence[int] | None, along: str) -> Figure:
    """A labelled band for each group of rows in [0, 1], with 1 as black.

    With a 2-D `image_shape` the rows are pictures side by side, and `along` names their order. Otherwise
    they are stripes, one under another.
    """
    if image_shape is not None and len(image_shape) == 2:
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
    """The rows as pictures of `shape`, side by side in a band with room for `places`. The gaps are NaN."""
    pictures = rows.reshape(-1, *shape).astype(float)
    empty_places = places - len(rows)
    framed = np.pad(pictures, ((0, empty_places), (0, 1), (0, 1)), constant_values=np.nan)
    return np.hstack(list(framed))
