"""A sweep's jobs compared, from the summary table that has a row for each job and layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.analyses.equal_bits import best_within_budgets
from ratexp.analyses.pairs import DESCRIPTIONS
from ratexp.contracts import Plot, Report
from ratexp.plots import sweep as plots
from ratexp.plots.headline import plot_headline
from ratexp.plots.settings import legend_names, setting_names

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
_NAMED_SETTINGS = 5
_DIGITS = 12  # what lies beyond is rounding noise, which a figure would blow up to its full height
LABEL_COSTS = ("resolution", "fidelity", "reconstruction", "mu", "above_curve")


def compare_jobs(summary: pd.DataFrame, keys: Sequence[str], controls: pd.DataFrame | None = None) -> Report:
    """Compare the jobs, given the swept keys. Those that differ only in `seed` share a setting and a mean."""
    varied = [key for key in keys if key != "seed"]
    # A sweeper may repeat a trial, which is no further evidence.
    summary = summary.drop_duplicates([*keys, "layer"])
    summary = summary.assign(setting=setting_names(summary, varied))
    tables = {"means": (means := _mean_and_spread(summary, ["setting", "layer"], AVERAGED))}
    findings = [*_rule_findings(means), _mu_finding(summary, means)]
    if "verdict" in summary and summary["verdict"].notna().any():
        counts = summary["verdict"].value_counts()
        findings.append("Verdicts on the escort: " + "; ".join(f"{v}: {n}" for v, n in counts.items()) + ".")
    if (equal_bits := _equal_bits(summary, keys, means)) is not None:
        tables = {"equal_bits": equal_bits} | tables
    if controls is not None:
        controls = controls.drop_duplicates([*keys, "control", "deep"])
        controls = controls.assign(setting=setting_names(controls, varied), layer=controls["deep"])
        tables["controls"] = _mean_and_spread(controls, ["setting", "control", "layer"], CONTROLLED)
        if (count := means["setting"].nunique()) > plots.MAX_CONTROL_ROWS:
            findings.append(
                f"With {count} settings, the controls are not drawn here. Their means are in controls.csv, "
                "and their figures on each job's page."
            )
    if "model" in keys and not (cost := _label_cost(summary, keys)).empty:
        tables["label_cost"] = cost
        findings.append(_label_cost_finding(cost))
    return Report(tables=tables, figures=_figures(tables, summary, keys, controls), findings=findings)


def _figures(
    tables: Mapping[str, pd.DataFrame],
    summary: pd.DataFrame,
    keys: Sequence[str],
    controls: pd.DataFrame | None,
) -> dict[str, Plot]:
    """Legends get short names for the settings, and the figures' tables keep the full ones."""
    names = legend_names(summary, [key for key in keys if key != "seed"])
    short = {name: _renamed(table, names) for name, table in tables.items()}
    means, summary, figures = short["means"], _renamed(summary, names), {}
    are_few, differ = len(names) <= plots.MAX_CONTROL_ROWS, _architectures_differ(summary, keys)
    if {"rule_bits", "conditions", "rule_fidelity"} <= set(means):
        figures["rule_fidelity"] = plots.rule_fidelity_plot(means)
    if {"bits", "fidelity"} <= set(means):
        figures["fidelity"] = plots.fidelity_plot(means)
    if "explained_all_ranks" in means and are_few:
        pairs = summary.dropna(subset="status").assign(deep=lambda pairs: pairs["layer"])
        figures["headline"] = plot_headline(
            pairs, None if controls is None else _renamed(controls, names), summary
        )
    elif "explained_all_ranks" in means:
        figures["explained"] = plots.explained_plot(means)
    figures["by_layer"] = plots.by_layer_plot(means)
    if differ:
        figures |= {f"by_{axis}": plots.aligned_plot(means, axis) for axis in ("width", "resolution")}
    differing = [key for key in keys if summary[key].nunique() > 1]
    if differing and summary["mu"].notna().any():
        figures |= _mu_by_key_plots(summary, differing, differ)
    if "controls" in short and are_few:
        figures["controls"] = plots.controls_plot(short["controls"])
    if "label_distance" in means:
        figures["generation"] = plots.generation_plot(means)
    full = {new: old for old, new in names.items()}
    figures = {name: replace(plot, data=_renamed(plot.data, full)) for name, plot in figures.items()}
    if (cost := tables.get("label_cost")) is not None:  # its settings are named without the model
        figures["label_cost"] = plots.label_cost_plot(cost, [name for name in LABEL_COSTS if name in cost])
    return figures


def _renamed(table: Any, names: Mapping[str, str]) -> pd.DataFrame:
    return table.assign(setting=table["setting"].map(names)) if "setting" in table else table


def _equal_bits(summary: pd.DataFrame, keys: Sequence[str], means: pd.DataFrame) -> pd.DataFrame | None:
    """Compare the printed rules where there are any, and else the states."""
    for bits, score, *more in (("rule_bits", "rule_fidelity", "conditions"), ("bits", "fidelity")):
        if {bits, score} <= set(means):
            picks = best_within_budgets(summary, ["setting", *keys], bits, score)
            table = _mean_and_spread(picks, ["max_bits", "setting"], [score, bits, *more])
            groups = picks.reindex(columns=["max_bits", "setting", "interpolated", f"{score}_se"])
            extra = groups.groupby(["max_bits", "setting"], sort=False).mean().reset_index(drop=True)
            # Seeds share their held-out rows, so that more of them do not shrink those rows' error.
            between_seeds = table[f"{score}_sd"].fillna(0) / np.sqrt(table["jobs"])
            table.insert(4, f"{score}_se", np.hypot(extra[f"{score}_se"].astype(float), between_seeds))
            table = table.drop(columns="holding", errors="ignore").assign(interpolated=extra["interpolated"])
            return table.sort_values(["max_bits", score], ascending=[True, False], ignore_index=True)
    return None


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
    return pd.DataFrame(statistics).round(_DIGITS).reset_index()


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
    if not {"rule_bits", "conditions", "rule_fidelity"} <= set(means):
        return []
    scored = means.dropna(subset="rule_fidelity").sort_values("rule_fidelity", ascending=False)
    bests = scored.drop_duplicates("setting")
    findings = [
        f"The most faithful rules of {best.setting} agree with {best.rule_fidelity:.1%} of held-out labels, "
        f"at {best.rule_bits:.2f} bits and {best.conditions:.1f} conditions a decision (layer {best.layer})."
        for best in bests.head(_NAMED_SETTINGS).itertuples()
    ]
    if len(bests) > _NAMED_SETTINGS:
        findings.append(
            f"Those are the best {_NAMED_SETTINGS} of {len(bests)} settings. All are in means.csv."
        )
    return findings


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
    difference["setting"] = setting_names(difference, [key for key in others if key != "seed"])
    return _mean_and_spread(difference.sort_values("layer"), ["setting", "layer"], ["width", *measures])


def _label_cost_finding(cost: pd.DataFrame) -> str:
    finding = (
        "From dbn to supervised_dbn, each with its own options, a layer's bits change by "
        f"{cost['resolution'].min():+z.2f} to {cost['resolution'].max():+z.2f}"
    )
    if "fidelity" in cost:
        finding += (
            f" and its held-out fidelity by {cost['fidelity'].min():+z.3f} to {cost['fidelity'].max():+z.3f}"
        )
    return finding + "."
