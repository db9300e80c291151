"""How much do a layer's counts say, for the bits that its states cost?"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from ratexp.analyses.figures.relevance import plot_relevance, plot_spectra
from ratexp.contracts import Layer, Plot, Report, Run, gives
from ratexp.theory.power_law import MIN_SIZES, MIN_STATES, fit_power_law, power_sum
from ratexp.theory.relevance_bounds import random_baseline, relevance_bound
from ratexp.toolkit import layer_table, shared

ZIPF = 2
NEAR_ZIPF = 0.25
_FIT_COLUMNS = {
    "alpha": "alpha",
    "error": "alpha_error",
    "k_min": "k_min",
    "states": "tail_states",
    "distance": "ks_distance",
}


@gives("relevance_bound", "relevance_random", *_FIT_COLUMNS.values(), "most_relevant_layer", "zipf_layer")
def relevance(run: Run, k_min: PositiveInt | None = None, k_max: PositiveInt | None = None) -> Report:
    """Compare each layer's H[k] with its upper bound and with chance, and fit a power law to its counts.

    Parameters
    ----------
    run : Run
        Only its layers' counts are used.
    k_min, k_max : int, optional
        The range of counts for the power law, as in `ratexp.fit_power_law`.

    Returns
    -------
    Report
        The table `relevance`, which docs/analyses.md describes, and the figures `relevance_plane` and
        `relevance_spectra`.

    Examples
    --------
    >>> table = relevance(ratexp.testing.example_run()).tables["relevance"]
    >>> (table["relevance"] <= table["relevance_bound"] + 1e-9).all().item()
    True
    """
    samples = len(run.layers[0].train)
    if samples < 2:
        return Report(findings=["Resolution and relevance need at least two training rows."])
    baseline = _baseline(samples, run.seed)
    fits = power_law_table(run.layers, k_min, k_max)
    table = pd.DataFrame([_entropies(layer, baseline) for layer in run.layers]).merge(fits, on="layer")

    def draw_plane() -> Plot:
        grid = np.linspace(0, math.log2(samples), 100)
        bound = np.array([relevance_bound(bits, samples) for bits in grid])
        curves = {"upper bound": (grid, bound), "random": baseline}
        return plot_relevance(table, curves, samples, layer_table(run))

    def draw_spectra() -> Plot:
        spectra = [_spectrum(layer, fit, k_max) for layer, fit in zip(run.layers, fits.iloc, strict=True)]
        return plot_spectra(pd.concat(spectra, ignore_index=True), fits, layer_table(run))

    zipf = nearest_to_zipf(fits)
    peak = table.loc[table["relevance"].idxmax()]
    return Report(
        metrics={"most_relevant_layer": peak["layer"]} | ({"zipf_layer": zipf} if zipf else {}),
        tables={"relevance": table},
        figures={"relevance_plane": draw_plane, "relevance_spectra": draw_spectra},
        findings=[_peak_finding(peak), _zipf_finding(fits, zipf)],
    )


def power_law_table(
    layers: Sequence[Layer], k_min: int | None = None, k_max: int | None = None
) -> pd.DataFrame:
    """A row for each layer, with its power law's status in `power_law` and the estimates or NaN."""
    fits = pd.DataFrame([_power_law(layer.counts, k_min, k_max) for layer in layers])
    table = pd.DataFrame({"layer": [layer.number for layer in layers], "power_law": fits["status"]})
    return table.join(fits[list(_FIT_COLUMNS)].astype(float).rename(columns=_FIT_COLUMNS))


def nearest_to_zipf(fits: pd.DataFrame) -> int | None:
    """The layer whose alpha is nearest to 2, if any has one."""
    gaps = (fits["alpha"] - ZIPF).abs().dropna()
    return int(fits["layer"][gaps.idxmin()]) if len(gaps) else None


def _power_law(counts: np.ndarray, k_min: int | None, k_max: int | None) -> dict[str, Any]:
    """The fields of a layer's `fit_power_law`."""
    return shared("power law", [counts, k_min, k_max], lambda: vars(fit_power_law(counts, k_min, k_max)))


def _baseline(samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The `random_baseline`, which all of a sweep's jobs with this seed have in common."""
    curve = shared("baseline", [samples, seed], lambda: {"curve": np.array(random_baseline(samples, seed))})
    return tuple(curve["curve"])


def _entropies(layer: Layer, baseline: tuple[np.ndarray, np.ndarray]) -> dict[str, float]:
    """A layer's H[s] and H[k], with the bound and the random `baseline` at that H[s], all in bits."""
    bits = layer.resolution
    return {
        "layer": layer.number,
        "resolution": bits,
        "relevance": layer.relevance,
        "relevance_bound": relevance_bound(bits, len(layer.train)),
        "relevance_random": float(np.interp(bits, *baseline)),
    }


def _spectrum(layer: Layer, fit: pd.Series, k_max: int | None) -> pd.DataFrame:
    """Mean m_k in bins that double, since a large k is met once or never, and the fit binned alike."""
    edges = 2 ** np.arange(int(layer.counts[0]).bit_length() + 1)
    first, last, sizes = edges[:-1], edges[1:] - 1, np.diff(edges)
    fitted = np.full(len(sizes), math.nan)
    if fit["power_law"] == "ok":
        alpha, k_min = fit["alpha"], int(fit["k_min"])
        end = k_max or math.inf
        covered = (first >= k_min) & (last <= end)
        shares = [power_sum(alpha, k, 2 * k - 1) * (k / k_min) ** -alpha for k in first[covered]]
        fitted[covered] = fit["tail_states"] * np.array(shares) / power_sum(alpha, k_min, end)
    seen = np.histogram(layer.counts, edges)[0]
    return pd.DataFrame(
        {"layer": layer.number, "k_from": first, "k_to": last, "m_k": seen / sizes, "fitted": fitted / sizes}
    )


def _peak_finding(peak: pd.Series) -> str:
    """A sentence on the layer with the most relevance, given its row of the table."""
    if not peak["relevance"]:
        return "No layer has any relevance: within each, all states are equally common."
    return (
        f"Layer {peak['layer']} has the most relevance, {peak['relevance']:.2f} bits. No layer of its "
        f"resolution could have more than {peak['relevance_bound']:.2f}. Rows dealt to states at random "
        f"would give {peak['relevance_random']:.2f}, since some states then get more rows by chance."
    )


def _zipf_finding(fits: pd.DataFrame, zipf: int | None) -> str:
    """A sentence on the layer `zipf`, whose exponent is nearest to 2, and on any that tie with it."""
    if zipf is None:
        return (
            f"No layer can be compared with Zipf's law: a fit needs {MIN_STATES} states of {MIN_SIZES} "
            "different sizes, with fewer states at the larger sizes."
        )
    by_layer = fits.set_index("layer")
    gaps = (by_layer["alpha"] - ZIPF).abs()
    errors = by_layer["alpha_error"]
    best = by_layer.loc[zipf]
    fit = (
        f"alpha = {best['alpha']:.2f} ± {best['alpha_error']:.2f} "
        f"for the {best['tail_states']:,.0f} states that have {best['k_min']:.0f} or more rows"
    )
    if gaps[zipf] > NEAR_ZIPF:
        return f"No layer's exponent is near Zipf's, alpha = 2. Layer {zipf} comes nearest, with {fit}."
    tied = gaps.index[gaps - gaps[zipf] < 2 * np.hypot(errors, errors[zipf])].drop(zipf, errors="ignore")
    rivals = f" Within the errors, layer {' or '.join(map(str, tied))} is as near." if len(tied) else ""
    return f"Layer {zipf} is nearest to Zipf's law (alpha = 2), with {fit}.{rivals}"
