"""The trade-off between entropy and distortion: of each layer, and of one decision process."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ratexp.contracts import Plot
from ratexp.theory.escort import Rationalization
from ratexp.toolkit import BLACK, BLUE, GREY, VERMILION, pair_name, panels, submodule_names

LOOKS: dict[str, dict[str, Any]] = {
    "curve": {"color": BLUE, "label": "least distortion"},
    "tangent": {"color": BLACK, "linewidth": 0.8, "linestyle": "--", "label": "tangent, slope −λ"},
    "q": {"color": BLUE, "marker": "s", "linestyle": "", "label": "the layer itself"},
    "p": {"color": VERMILION, "marker": "o", "markersize": 5, "linestyle": "", "label": "the next layer"},
}

_COLUMNS = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 7: 4, 8: 4}  # by the number of panels; more get 5
_KEY_COLUMNS = {1: 2, 2: 3, 3: 3, 4: 3, 5: 3, 6: 3}  # the same for the legend


def plot_tradeoff(curves: pd.DataFrame, places: pd.DataFrame, layers: pd.DataFrame) -> Plot:
    """A panel for each layer, with its curve and the next layer's place above it.

    `curves` has the points of each `layer`'s curve. `places` has the columns of the table `tradeoff`, with an
    entropy and a distortion even for the pairs that are not fitted.
    """
    count = curves["layer"].nunique()
    columns = _COLUMNS.get(count, 5)
    figure, axes = panels(count, columns, size=(2.3, 2.1) if count > 2 else (3.6, 3.0))
    names = submodule_names(layers)
    place_of = {place.shallow: place for place in places.itertuples()}
    for panel, (layer, curve) in zip(axes, curves.groupby("layer"), strict=True):
        panel.plot(curve["entropy"], curve["distortion"], **LOOKS["curve"])
        panel.plot(curve.loc[curve["mu"] == 1, "entropy"].iloc[0], 0, **LOOKS["q"])
        panel.set_title(_title(layer, names, has_next=layer in place_of), loc="left", y=1)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if layer in place_of:
            _draw_next_layer(panel, place_of[layer])
    for panel in axes[::columns]:
        panel.set_ylabel("distortion D(p‖q) (bits)")
    for panel in axes[-columns:]:
        panel.set_xlabel("entropy H[p] (bits)")
    keys = [Line2D([], [], **look) for look in LOOKS.values()]
    if (places["status"] != "ok").any():
        unfitted: dict[str, Any] = {"mfc": "white", "label": "the next layer, not fitted"}
        keys.append(Line2D([], [], **LOOKS["p"] | unfitted))
    figure.legend(handles=keys, loc="outside upper center", ncols=_KEY_COLUMNS.get(count, 5))

    next_layers = places[["shallow", "p_entropy", "distortion"]].set_axis(
        ["layer", "entropy", "distortion"], axis=1
    )
    return Plot(
        figure,
        pd.concat(
            [curves.assign(series="curve"), next_layers.assign(series="next layer")], ignore_index=True
        ),
        "Each curve shows the least distortion at which a layer can be shortened to each entropy. The next "
        "layer would lie on the curve if it were the best compression. Rare states are left out, so an "
        "entropy can be lower than the layer's resolution. At the next layer's entropy, saving one more "
        "bit costs λ bits of distortion. A hollow point is a pair that cannot be fitted, drawn with "
        "all states.",
    )


def _title(layer: int, names: dict[int, str], *, has_next: bool) -> str:
    """A panel's pair of layers, named as the text names it, or the last layer alone."""
    if not has_next:
        return names.get(layer, f"Layer {layer}")
    return pair_name(names[layer], names[layer + 1]) if names else f"Layers {layer} → {layer + 1}"


def _draw_next_layer(panel: Axes, place: Any) -> None:
    """Mark one row of `places`: a point with the curve's tangent if it is fitted, else a hollow one."""
    top: dict[str, Any] = {"transform": panel.transAxes, "ha": "center", "va": "top", "fontsize": 8}
    if place.status != "ok":
        if math.isfinite(place.distortion):
            panel.plot(place.p_entropy, place.distortion, markerfacecolor="white", **LOOKS["p"])
        panel.text(0.55, 1, place.status.replace("_", " "), color=GREY, **top)
        return
    if math.isfinite(place.price):
        steps = np.array([-0.25, 0.25]) * place.q_entropy / max(1, abs(place.price))
        panel.plot(place.p_entropy + steps, place.least_distortion - place.price * steps, **LOOKS["tangent"])
    panel.plot(place.p_entropy, place.distortion, **LOOKS["p"])
    panel.text(0.55, 1, f"{place.above_curve:.3f} bits above\nλ = {place.price:.2f}", **top)


def curve_figure(curve: pd.DataFrame, best: Rationalization) -> Figure:
    """One decision process's curve, which ends at q itself, with the chosen explanation on it."""
    figure, (axes,) = panels(size=(4.2, 3.2))
    axes.plot(curve["entropy"], curve["distortion"], label="least distortion")
    axes.plot(curve["entropy"].iloc[-1], 0, "s", color=BLACK, label="the decisions, q")
    axes.plot(
        best.entropy, best.distortion, "o", color=VERMILION, label=f"the explanation, λ = {best.price:.2f}"
    )
    axes.set(xlabel="entropy H[p] (bits)", ylabel="distortion D(p‖q) (bits)")
    axes.legend()
    return figure
