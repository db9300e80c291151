"""A sweep's jobs compared, from the summary table that has a row for each job and layer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ratexp.analyses.pairs import DESCRIPTIONS
from ratexp.contracts import Plot, Report
from ratexp.plots import sweep as plots
from ratexp.plots.headline import plot_headline

READINGS = (*DESCRIPTIONS, "mu_head", "explained_head")
AVERAGED = (
    "width",
    "resolution",
    "relevance",
    "mu",
    "explained",
    *READINGS,
    "above_curve",
    "alpha",
    "label_distance",
    "bits",
    "fidelity",
    "rule_bits",
    "rule_fidelity",
    "conditions",
    "reconstruction",
)
CONTROLLED = ("mu", "explained", *READINGS, "above_curve", "label_information")
LABEL_COSTS = ("resolution", "fidelity", "reconstruction", "mu", "above_curve")


def compare_jobs(summary: pd.DataFrame, keys: Sequence[str], controls: pd.DataFrame | None = None) -> Report:
    """Compare the jobs, given the swept keys. Those that differ only in `seed` share a setting and a mean."""
    varied = [key for key in keys if key != "seed"]
    # A sweeper may repeat a trial, which is no further evidence.
    summary = summary.drop_duplicates([*keys, "layer"])
    summary = summary.assign(setting=_settings(summary, varied))
    means = _mean_and_spread(summary, ["setting", "layer"], AVERAGED)
    tables, figures = {"means": means}, {"by_layer": plots.by_layer_plot(means)}
    differ = _architectures_differ(summary, keys)
    if differ:
        figures |= {f"by_{axis}": plots.aligned_plot(means, axis) for axis in ("width", "resolution")}
    findings = [_mu_finding(summary, means)]
    if "verdict" in summary and summary["verdict"].notna().any():
        counts = summary["verdict"].value_counts()
        findings.append("Verdicts on the escort: " + "; ".join(f"{v}: {n}" for v, n in counts.items()) + ".")
    if keys and summary["mu"].notna().any():
        figures |= _mu_by_key_plots(summary, keys, differ)
    if controls is not None:
        controls = controls.drop_duplicates([*keys, "control", "deep"])
        controls = controls.assign(setting=_settings(controls, varied), layer=controls["deep"])
        tables["controls"] = _mean_and_spread(controls, ["setting", "control", "layer"], CONTROLLED)
        if tables["controls"]["setting"].nunique() <= plots.MAX_CONTROL_ROWS:
            figures["controls"] = plots.controls_plot(tables["controls"])
    pairs = summary.dropna(subset="status")
    if "explained_all_ranks" in means and means["setting"].nunique() <= plots.MAX_CONTROL_ROWS:
        figures = {"headline": plot_headline(pairs.assign(deep=pairs["layer"]), controls, summary)} | figures
    if "label_distance" in means:
        figures["generation"] = plots.generation_plot(means)
    if {"bits", "fidelity"} <= set(means):
        figures = {"fidelity": plots.fidelity_plot(means)} | figures
    if {"rule_bits", "conditions", "rule_fidelity"} <= set(means):
        figures = {"rule_fidelity": plots.rule_fidelity_plot(means)} | figures
        findings = [*_rule_findings(means), *findings]
    if "model" in keys and not (cost := _label_cost(summary, keys)).empty:
        tables["label_cost"] = cost
        figures["label_cost"] = plots.label_cost_plot(cost, [name for name in LABEL_COSTS if name in cost])
        findings.append(_label_cost_finding(cost))
    return Report(tables=tables, figures=figures, findings=findings)


def _settings(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [" ".join(f"{key}={row[key]}" for key in keys) or "all jobs" for _, row in table.iterrows()]


def _architectures_differ(summary: pd.DataFrame, keys: Sequence[str]) -> bool:
    return bool(keys) and summary.groupby(list(keys), dropna=False)["width"].agg(tuple).nunique() > 1


def _mu_by_key_plots(
    summary: pd.DataFrame, keys: Sequence[str], architectures_differ: bool
) -> dict[str, Plot]:
    """Pool the jobs' layers by number, and where that may mix unlike layers, by width and by resolution."""
    fitted = summary.dropna(subset="mu")
    bands = {"layer": fitted["layer"]}
    if architectures_differ:
        bands["width"] = 2 ** np.floor(np.log2(fitted["width"].astype(float)))
        bands["resolution"] = fitted["resolution"] // plots.BAND_BITS * plots.BAND_BITS
    figures = {}
    for axis, band in bands.items():
        # A job counts once, however many of its layers lie in a band.
        jobs = fitted.assign(**{axis: band.astype(int)}).groupby([*keys, axis], sort=False, dropna=False)
        mus = jobs["mu"].mean().reset_index()
        by_key = [
            _mean_and_spread(mus.assign(key=key, value=mus[key]), ["key", "value", axis], ["mu"])
            for key in keys
        ]
        name = "mu_by_key" if axis == "layer" else f"mu_by_key_{axis}"
        figures[name] = plots.mu_by_key_plot(pd.concat(by_key, ignore_index=True), axis, architectures_differ)
    return figures


def _mean_and_spread(table: pd.DataFrame, by: list[str], columns: Sequence[str]) -> pd.DataFrame:
    """Mean and standard deviation of the jobs that have a value.

    `_jobs` counts those jobs, and `holding` the ones where the escort holds at least approximately.
    """
    numbers = table.filter(columns).apply(pd.to_numeric, errors="coerce")
    present = [str(name) for name, column in numbers.items() if name == "mu" or column.notna().any()]
    table = table.assign(**{name: numbers[name] for name in present})
    groups = table.astype(dict.fromkeys(present, float)).groupby(by, sort=False)
    statistics = {"jobs": groups.size()}
    for name in present:
        statistics[name] = groups[name].mean()
        if name != "width":
            statistics[f"{name}_sd"] = groups[name].std()
            statistics[f"{name}_jobs"] = groups[name].count()
    if "verdict" in table:
        statistics["holding"] = groups["verdict"].agg(
            lambda words: sum(str(w).startswith("holds") for w in words)
        )
    return pd.DataFrame(statistics).reset_index()


def _mu_finding(summary: pd.DataFrame, means: pd.DataFrame) -> str:
    pairs, mu = summary["status"].dropna(), summary["mu"].dropna()
    if mu.empty:
        return f"None of the {len(pairs)} pairs of layers can be fitted, so the sweep gives no mu."
    finding = (
        f"{len(mu)} of {len(pairs)} pairs of layers can be fitted, "
        f"with mu from {mu.min():.2f} to {mu.max():.2f}."
    )
    if means["mu_sd"].notna().any():
        finding += (
            f" Between seeds, a pair's mu has a median standard deviation of {means['mu_sd'].median():.2f}."
        )
    return finding


def _rule_findings(means: pd.DataFrame) -> list[str]:
    scored = means.dropna(subset="rule_fidelity").sort_values("rule_fidelity", ascending=False)
    return [
        f"The most faithful rules of {best.setting} agree with {best.rule_fidelity:.1%} of held-out labels, "
        f"at {best.rule_bits:.2f} bits and {best.conditions:.1f} conditions a decision (layer {best.layer})."
        for best in scored.drop_duplicates("setting").head(5).itertuples()
    ]


def _label_cost(summary: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Supervised minus unsupervised, paired by seed, at layers of the same number and width."""
    others = [key for key in keys if key != "model"]
    measures = [name for name in LABEL_COSTS if name in summary]
    with_labels, without = (
        summary[summary["model"] == model].set_index([*others, "layer", "width"])[measures].astype(float)
        for model in ("supervised_dbn", "dbn")
    )
    difference = (with_labels - without).dropna(subset="resolution").reset_index()
    if difference.empty:
        return difference
    difference["setting"] = _settings(difference, [key for key in others if key != "seed"])
    return _mean_and_spread(difference.sort_values("layer"), ["setting", "layer"], ["width", *measures])


def _label_cost_finding(cost: pd.DataFrame) -> str:
    finding = (
        "From dbn to supervised_dbn, each with its own options, a layer's bits change by "
        f"{cost['resolution'].min():+.2f} to {cost['resolution'].max():+.2f}"
    )
    if "fidelity" in cost:
        finding += (
            f" and its held-out fidelity by {cost['fidelity'].min():+.3f} to {cost['fidelity'].max():+.3f}"
        )
    return finding + "."
