"""One decision process's trade-off curve, with the chosen explanation on it."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from ratexp.plots.style import BLACK, VERMILION, panels
from ratexp.theory.escort import Rationalization


def curve_figure(curve: pd.DataFrame, best: Rationalization) -> Figure:
    figure, (axes,) = panels(size=(4.2, 3.2))
    axes.plot(curve["entropy"], curve["distortion"], label="least distortion")
    axes.plot(curve["entropy"].iloc[-1], 0, "s", color=BLACK, label="the decisions, q")
    axes.plot(
        best.entropy, best.distortion, "o", color=VERMILION, label=f"the explanation, λ = {best.price:.2f}"
    )
    axes.set(xlabel="entropy H[p] (bits)", ylabel="distortion D(p‖q) (bits)")
    axes.legend()
    return figure
