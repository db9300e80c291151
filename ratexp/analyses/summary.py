"""What a sweep's jobs say of the escort: its verdicts, its figures, its controls and the cost of labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.analyses.answers import sweep_answer
from ratexp.analyses.figures import sweep as plots
from ratexp.analyses.figures.headline import plot_headline
from ratexp.analyses.pairs import DESCRIPTIONS
from ratexp.analyses.verdicts import fails, holds, parent_verdicts, shape_verdicts
from ratexp.contracts import Block, Plot, Report, Section
from ratexp.toolkit import Jobs, counted, setting_name

CONTROLLED = (
    "mu",
    "explained",
    *DESCRIPTIONS,
    "mu_head",
    "explained_head",
    "above_curve",
    "label_information",
)
_CODES_AS_UNITS = "A layer of 8 leaves or rules is drawn at the width of 3 units, since both allow 8 states."
_COST_COLUMNS = {"": "difference", "_sd": "sd", "_jobs": "n", "_low": "low", "_high": "high"}
LABEL_COSTS = ("resolution", "fidelity", "reconstruction", "mu", "above_curve")


def summarize(all_jobs: Jobs) -> Report:
    """The summary that every sweep gets, since every run has a first fit of mu."""
    targets = {result.target for job in all_jobs for result in job.results}
    jobs = all_jobs.only(*(str(target) for target in targets if str(target).startswith("ratexp.")))
    if "status" not in jobs.summary:  # no job has a pair of layers
        return Report()
    summary, controls = jobs.summary, jobs.table("controls")
    tables, parts = {"means": _with_mu(_in_words(_verdict_counts(summary, ["setting", "layer"])))}, []
    findings = [_mu_finding(summary, jobs.means), *_with_depth(summary)]
    if len(controls):
        by = ["setting", "control", "layer"]
        controls = controls.assign(layer=controls["deep"])
        tables["controls"] = _with_mu(jobs.average(controls, by, CONTROLLED)).merge(
            _verdict_counts(controls, by)
        )
        shown = tables["controls"].filter(
            [*by, "jobs", "mu", "mu_sd", "mu_jobs", "explained", "holding", "failing"]
        )
        parts.append(Section("controls", blocks=[Block("controls", shown, file="controls.csv")]))
        if (count := summary["setting"].nunique()) > plots.MAX_CONTROL_ROWS:
            findings.append(
                f"With {count} settings, the controls are not drawn here. Their means are in controls.csv, "
                "and their figures on each job's page."
            )
    if (cost := _label_cost(jobs)) is not None:
        tables["label_cost"] = cost
        findings.append(_label_cost_finding(cost))
    figures = _figures(jobs, tables, controls if len(controls) else None)
    answer = sweep_answer(summary, tables.get("controls"))
    return Report(tables=tables, figures=figures, findings=findings, answer=answer, parts=parts)


def _with_mu(means: pd.DataFrame) -> pd.DataFrame:
    """The means with empty columns for mu if they have none, so that programs always find those."""
    return means if "mu" in means else means.assign(mu=np.nan, mu_sd=np.nan, mu_jobs=0)


def _verdict_counts(pairs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For the rows that agree in the columns `by`, how many hold and fail, in overall shape and by parent."""
    marks = pairs[by]
    if "verdict" in pairs:
        shape, parent = shape_verdicts(pairs), parent_verdicts(pairs)
        marks = marks.assign(holding=holds(shape), failing=fails(shape))
        marks = marks.assign(holding_by_parent=holds(parent), failing_by_parent=fails(parent))
    return marks.groupby(by, sort=False).sum().reset_index()


def _in_words(counts: pd.DataFrame) -> pd.DataFrame:
    """Add each test's counts as one brief column, such as "2 hold, 3 fail", which is empty if both are 0."""
    for test in ("", "_by_parent") if "holding" in counts else ():
        holding, failing = counts[f"holding{test}"], counts[f"failing{test}"]
        words = holding.astype(str) + " hold, " + failing.astype(str) + " fail"
        counts[f"verdicts{test}"] = words.where(holding + failing > 0)
    return counts


def _figures(
    jobs: Jobs, tables: Mapping[str, pd.DataFrame], controls: pd.DataFrame | None
) -> dict[str, Plot]:
    """Every figure that the sweep's tables allow, by name. `controls` has all the jobs' rows."""
    means, names = jobs.means, jobs.short_names
    summary, is_in_units = _with_like_widths(jobs.summary)
    are_few = len(names) <= plots.MAX_CONTROL_ROWS
    differ = summary.groupby("job")["width"].agg(tuple).nunique() > 1
    figures = {}
    if "explained_all_ranks" in means and are_few:
        layers = _renamed(summary, names)
        pairs = layers.dropna(subset="status").assign(deep=lambda pairs: pairs["layer"])
        figures["headline"] = plot_headline(
            pairs, None if controls is None else _renamed(controls, names), layers
        )
    elif "explained_all_ranks" in means:
        figures["explained"] = plots.explained_plot(jobs, means)
    figures["by_layer"] = plots.by_layer_plot(jobs, means)
    if differ:
        measures = ["width", "resolution", "mu", "explained", "explained_all_ranks"]
        aligned = jobs.average(summary, ["setting", "layer"], measures)
        figures |= {f"by_{axis}": plots.aligned_plot(jobs, aligned, axis) for axis in ("width", "resolution")}
    figures |= _mu_by_key_plots(summary, jobs.keys, differ)
    if "controls" in tables and are_few:
        figures["controls"] = plots.controls_plot(_renamed(tables["controls"], names))
    if "label_distance" in means:
        figures["generation"] = plots.generation_plot(jobs, means)
    if (cost := tables.get("label_cost")) is not None:
        figures["label_cost"] = plots.label_cost_plot(
            jobs, cost, [name for name in LABEL_COSTS if name in cost]
        )

    for name in figures.keys() & {"by_width", "mu_by_key_width"} if is_in_units else ():
        figures[name] = replace(figures[name], caption=f"{figures[name].caption} {_CODES_AS_UNITS}")
    full = {short: name for name, short in names.items()}
    for name in figures.keys() & {"headline", "controls"}:  # their tables keep the settings' full names
        figures[name] = replace(figures[name], data=_renamed(figures[name].data, full))
    return figures


def _with_like_widths(summary: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The summary with every width in binary units if only some layers have them, and whether that was so."""
    if "width_in" not in summary or summary["width_in"].nunique() < 2:
        return summary, False
    widths = summary["width"].astype(float)
    as_units = np.log2(widths.clip(lower=2))
    return summary.assign(width=widths.mask(summary["width_in"] == "codes", as_units)), True


def _renamed(table: Any, names: Mapping[str, str]) -> pd.DataFrame:
    """The table with its column `setting`, if it has one, translated by `names`."""
    return table.assign(setting=table["setting"].map(names)) if "setting" in table else table


def _mu_by_key_plots(
    summary: pd.DataFrame, keys: Sequence[str], architectures_differ: bool
) -> dict[str, Plot]:
    """mu against each key that differs but the seed, if there are any.

    The jobs' layers are pooled by number and, where that may mix unlike layers, by width and by resolution.
    """
    fitted = summary.dropna(subset="mu")
    drawn_keys = [key for key in keys if key != "seed" and summary[key].nunique() > 1]
    if fitted.empty or not drawn_keys:
        return {}
    bands = {"layer": fitted["layer"]}
    if architectures_differ:
        bands["width"] = 2 ** np.floor(np.log2(fitted["width"].astype(float)))
        bands["resolution"] = fitted["resolution"] // plots.BAND_BITS * plots.BAND_BITS
    figures = {}
    for axis, band in bands.items():
        # A job counts once, however many of its layers lie in a band.
        jobs = fitted.assign(**{axis: band.astype(int)}).groupby(
            [*keys, "job", axis], sort=False, dropna=False
        )
        mus = jobs["mu"].mean().reset_index()
        by_key = [
            Jobs.average(mus.assign(key=key, value=mus[key]), ["key", "value", axis], ["mu"])
            for key in drawn_keys
        ]
        name = "mu_by_key" if axis == "layer" else f"mu_by_key_{axis}"
        figures[name] = plots.mu_by_key_plot(pd.concat(by_key, ignore_index=True), axis, architectures_differ)
    return figures


def _mu_finding(summary: pd.DataFrame, means: pd.DataFrame) -> str:
    """How many pairs are fitted, the range of their mu, and how far it moves between seeds."""
    pairs, mu = summary["status"].dropna(), summary["mu"].dropna()
    if mu.empty:
        return f"None of the {len(pairs)} pairs of layers can be fitted, so the sweep gives no mu."
    finding = (
        f"{len(mu)} of {len(pairs)} pairs of layers can be fitted. "
        f"Their mu runs from {mu.min():.2f} to {mu.max():.2f}."
    )
    if means["mu_sd"].notna().any():
        spread = means["mu_sd"].median()
        finding += f" From seed to seed it typically varies by {spread:.2f} (the median standard deviation)."
    return finding


def _with_depth(summary: pd.DataFrame) -> list[str]:
    """A finding that compares each job's first and last mu, if any job has two."""
    mus = summary.dropna(subset="mu").groupby("job")["mu"].agg(["first", "last", "size"]).query("size > 1")
    if mus.empty:
        return []
    return [
        f"In {counted(len(mus), 'job')}, mu could be fitted for more than one pair. It averages "
        f"{mus['first'].mean():.2f} for the shallowest such pair and {mus['last'].mean():.2f} for the "
        f"deepest. The deepest has the higher mu in {(mus['last'] > mus['first']).sum():,} of those jobs."
    ]


def _label_cost(jobs: Jobs) -> pd.DataFrame | None:
    """The contrast of the supervised network with the plain one, at layers of the same number and width."""
    if "model" not in jobs.keys or not {"supervised_dbn", "dbn"} <= set(jobs.summary["model"]):
        return None
    measures = [name for name in LABEL_COSTS if name in jobs.means]
    contrast = jobs.contrast("model", ["width", *measures], "dbn").query("value == 'supervised_dbn'")
    others = [key for key in jobs.keys if key not in ("model", "seed")]
    contrast["setting"] = [setting_name(row[others]) for _, row in contrast.iterrows()]
    by_metric = {metric: rows.set_index(["setting", "layer"]) for metric, rows in contrast.groupby("metric")}
    if not by_metric or (alike := by_metric["width"].query("difference == 0")).empty:
        return None
    widths = jobs.summary.query("model == 'dbn'")
    widths = widths.assign(setting=[setting_name(row[others]) for _, row in widths.iterrows()])
    cost = pd.DataFrame(
        {"jobs": alike["n"], "width": widths.groupby(["setting", "layer"])["width"].mean()}, alike.index
    )
    for name in (each for each in measures if each in by_metric):
        for suffix, column in _COST_COLUMNS.items():
            cost[name + suffix] = by_metric[name][column]
        cost[f"{name}_jobs"] = cost[f"{name}_jobs"].fillna(0).astype(int)
    return cost.reset_index().astype({"layer": int})


def _label_cost_finding(cost: pd.DataFrame) -> str:
    """A sentence on the range of the differences in the table `label_cost`."""
    finding = (
        "From dbn to supervised_dbn, each with its own options, a layer's bits change by "
        f"{cost['resolution'].min():+z.2f} to {cost['resolution'].max():+z.2f}"
    )
    if "fidelity" in cost:
        finding += (
            f" and its held-out fidelity by {cost['fidelity'].min():+z.3f} to {cost['fidelity'].max():+z.3f}"
        )
    return finding + "."
