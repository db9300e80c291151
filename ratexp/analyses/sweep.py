"""A sweep's jobs compared, from the summary table that has a row for each job and layer."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from ratexp.contracts import Report
from ratexp.plots import sweep as plots

AVERAGED = (
    "width",
    "resolution",
    "relevance",
    "mu",
    "explained",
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
CONTROLLED = ("mu", "explained", "above_curve", "label_information")
LABEL_COSTS = ("resolution", "fidelity", "reconstruction", "mu", "above_curve")


def compare_jobs(summary: pd.DataFrame, keys: Sequence[str], controls: pd.DataFrame | None = None) -> Report:
    """`keys` are the swept keys. Jobs that differ only in `seed` share a setting and are averaged."""
    varied = [key for key in keys if key != "seed"]
    # A sweeper may repeat a trial, which is no further evidence.
    summary = summary.drop_duplicates([*keys, "layer"])
    summary = summary.assign(setting=_settings(summary, varied))
    means = _mean_and_spread(summary, ["setting", "layer"], AVERAGED)
    tables, figures = {"means": means}, {"by_layer": plots.by_layer_plot(means)}
    findings = [_mu_finding(summary, means)]
    if "verdict" in summary and summary["verdict"].notna().any():
        counts = summary["verdict"].value_counts()
        findings.append("Verdicts on the escort: " + "; ".join(f"{v}: {n}" for v, n in counts.items()) + ".")
    if keys and summary["mu"].notna().any():
        fitted = summary[summary["layer"].isin(summary.dropna(subset="mu")["layer"])]
        by_key = [
            _mean_and_spread(fitted.assign(key=key, value=fitted[key]), ["key", "value", "layer"], ["mu"])
            for key in keys
        ]
        figures["mu_by_key"] = plots.mu_by_key_plot(pd.concat(by_key, ignore_index=True))
    if controls is not None:
        controls = controls.drop_duplicates([*keys, "control", "deep"])
        controls = controls.assign(setting=_settings(controls, varied), layer=controls["deep"])
        tables["controls"] = _mean_and_spread(controls, ["setting", "control", "layer"], CONTROLLED)
        if tables["controls"]["setting"].nunique() <= plots.MAX_CONTROL_ROWS:
            figures["controls"] = plots.controls_plot(tables["controls"])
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


def _mean_and_spread(table: pd.DataFrame, by: list[str], columns: Sequence[str]) -> pd.DataFrame:
    """Mean and standard deviation of the jobs that have a value.

    `mu_jobs` counts those that have a mu, and `holding` those where the escort holds at least approximately.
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
        if name == "mu":
            statistics["mu_jobs"] = groups[name].count()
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
