"""A sweep's jobs compared, from the summary table that has a row for each job and layer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.analyses.figures import sweep as plots
from ratexp.analyses.figures.headline import plot_headline
from ratexp.analyses.figures.sweep import legend_names, setting_names
from ratexp.analyses.pairs import DESCRIPTIONS
from ratexp.analyses.verdicts import fails, holds, shape_verdicts
from ratexp.contracts import Plot, Report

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
_MOST_BUDGETS = 10
_ROUNDING = 1e-9  # bits by which a layer may pass a budget
_CODES_AS_UNITS = "A layer of k codes, such as leaves or rules, counts as log₂ k binary units."
LABEL_COSTS = ("resolution", "fidelity", "reconstruction", "mu", "above_curve")


def compare_jobs(summary: pd.DataFrame, keys: Sequence[str], controls: pd.DataFrame | None = None) -> Report:
    """Compare the jobs, given the swept keys. Those that differ only in `seed` share a setting and a mean."""
    varied = [key for key in keys if key != "seed"]
    summary = summary.assign(setting=setting_names(summary, varied))
    means = _mean_and_spread(summary, ["setting", "layer"], AVERAGED)
    tables = {"means": means}
    findings = _rule_findings(means)
    if not findings or "verdict" in summary:  # a reader who came for rules gets no bare mu
        findings.append(_mu_finding(summary, means))
    if (equal_bits := _equal_bits(summary, keys, means)) is not None:
        tables = {"equal_bits": equal_bits} | tables
    if controls is not None:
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
    """Every figure that the sweep's tables allow, by name.

    Legends get short names for the settings, and the figures' tables keep the full ones.
    """
    names = legend_names(summary, [key for key in keys if key != "seed"])
    short = {name: _renamed(table, names) for name, table in tables.items()}
    means = short["means"]
    summary, is_in_units = _with_like_widths(_renamed(summary, names))
    are_few = len(names) <= plots.MAX_CONTROL_ROWS
    differ = _architectures_differ(summary, keys)
    figures = {}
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
        aligned = _mean_and_spread(summary, ["setting", "layer"], AVERAGED)
        figures |= {f"by_{axis}": plots.aligned_plot(aligned, axis) for axis in ("width", "resolution")}
    figures |= _mu_by_key_plots(summary, keys, differ)
    if "controls" in short and are_few:
        figures["controls"] = plots.controls_plot(short["controls"])
    if "label_distance" in means:
        figures["generation"] = plots.generation_plot(means)
    for name in figures.keys() & {"by_width", "mu_by_key_width"} if is_in_units else ():
        figures[name] = replace(figures[name], caption=f"{figures[name].caption} {_CODES_AS_UNITS}")
    full = {new: old for old, new in names.items()}
    figures = {name: replace(plot, data=_renamed(plot.data, full)) for name, plot in figures.items()}
    if (cost := tables.get("label_cost")) is not None:  # its settings are named without the model
        figures["label_cost"] = plots.label_cost_plot(cost, [name for name in LABEL_COSTS if name in cost])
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


def _equal_bits(summary: pd.DataFrame, keys: Sequence[str], means: pd.DataFrame) -> pd.DataFrame | None:
    """The table `equal_bits`: the settings within each budget, since more bits make the task easier.

    It compares the printed rules where there are any, and else the states. With neither it is None.
    """
    if {"rule_bits", "rule_fidelity"} <= set(means):
        bits, score, further = "rule_bits", "rule_fidelity", ["conditions"]
    elif {"bits", "fidelity"} <= set(means):
        bits, score, further = "bits", "fidelity", []
    else:
        return None
    by, error = ["max_bits", "setting"], f"{score}_se"
    picks = _best_within_budgets(summary, ["setting", *keys], bits, score)
    table = _mean_and_spread(picks, by, [score, bits, *further])
    extra = picks.reindex(columns=[*by, "interpolated", error])
    extra = extra.groupby(by, sort=False).mean().reset_index(drop=True)
    # Seeds share their held-out rows, so that more of them do not shrink those rows' error.
    between_seeds = table[f"{score}_sd"].fillna(0) / np.sqrt(table["jobs"])
    table.insert(4, error, np.hypot(extra[error].astype(float), between_seeds))
    table = table.drop(columns=["holding", "failing"], errors="ignore").assign(
        interpolated=extra["interpolated"]
    )
    return table.sort_values(["max_bits", score], ascending=[True, False], ignore_index=True)


def _architectures_differ(summary: pd.DataFrame, keys: Sequence[str]) -> bool:
    """Whether any two jobs differ in their layers' widths."""
    return bool(keys) and summary.groupby(list(keys), dropna=False)["width"].agg(tuple).nunique() > 1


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
        jobs = fitted.assign(**{axis: band.astype(int)}).groupby([*keys, axis], sort=False, dropna=False)
        mus = jobs["mu"].mean().reset_index()
        by_key = [
            _mean_and_spread(mus.assign(key=key, value=mus[key]), ["key", "value", axis], ["mu"])
            for key in drawn_keys
        ]
        name = "mu_by_key" if axis == "layer" else f"mu_by_key_{axis}"
        figures[name] = plots.mu_by_key_plot(pd.concat(by_key, ignore_index=True), axis, architectures_differ)
    return figures


def _mean_and_spread(table: pd.DataFrame, by: list[str], columns: Sequence[str]) -> pd.DataFrame:
    """Mean and standard deviation of the jobs that have a value.

    `_jobs` counts those jobs, and `holding` and `failing` those with such a verdict on the overall shape.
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
        verdicts = shape_verdicts(table)
        judged = table[by].assign(holding=holds(verdicts), failing=fails(verdicts))
        statistics |= {str(name): count for name, count in judged.groupby(by, sort=False).sum().items()}
    return pd.DataFrame(statistics).round(_DIGITS).reset_index()


def _mu_finding(summary: pd.DataFrame, means: pd.DataFrame) -> str:
    """How many pairs are fitted, the range of their mu, and how far it moves between seeds."""
    pairs, mu = summary["status"].dropna(), summary["mu"].dropna()
    if mu.empty:
        return f"None of the {len(pairs)} pairs of layers can be fitted, so the sweep gives no mu."
    finding = (
        f"{len(mu)} of {len(pairs)} pairs of layers can be fitted, "
        f"with mu on the resolved ranks from {mu.min():.2f} to {mu.max():.2f}."
    )
    if means["mu_sd"].notna().any():
        finding += (
            f" Between seeds, a pair's mu has a median standard deviation of {means['mu_sd'].median():.2f}."
        )
    return finding


def _rule_findings(means: pd.DataFrame) -> list[str]:
    """A sentence on each of the best settings' most faithful rules, if the jobs made rules."""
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


def _best_within_budgets(summary: pd.DataFrame, jobs: list[str], bits: str, score: str) -> pd.DataFrame:
    """For each budget `max_bits` and each job, the row of its best layer within the budget.

    `jobs` are the columns that tell jobs apart. A budget that changes no job's choice is left out.
    `interpolated` is the score at exactly the budget, between the job's layers.
    """
    layers = summary.dropna(subset=[bits, score]).astype({bits: float, score: float})
    layers = layers.sort_values([bits, score], ascending=[True, False], ignore_index=True)
    frontiers = []  # for each job, the layers that score better than all with fewer bits
    for _, rows in layers.groupby(jobs, sort=False, dropna=False):
        best_so_far = rows[score].cummax().shift(fill_value=-1)
        frontiers.append(rows[rows[score] > best_so_far])

    picks, chosen_before = [], None
    for budget in _budgets(layers.groupby("setting")[bits].agg(["min", "max"])):
        chosen, interpolated = [], []
        for frontier in frontiers:
            within = frontier.index[frontier[bits] <= budget + _ROUNDING]
            if len(within):
                chosen.append(within[-1])
                interpolated.append(np.interp(budget, frontier[bits], frontier[score]))
        if chosen != chosen_before:
            picks.append(layers.loc[chosen].assign(max_bits=budget, interpolated=interpolated))
        chosen_before = chosen
    return pd.concat(picks, ignore_index=True)


def _budgets(spans: pd.DataFrame) -> np.ndarray:
    """Round numbers of bits, until every setting has come in and only one has longer explanations left.

    `spans` has each setting's `min` and `max` bits. The step is half a bit, doubled until few budgets remain.
    """
    least = spans["min"].min()
    second_longest = spans["max"].nlargest(2).iloc[-1]
    most = max(second_longest, spans["min"].max())
    doublings = math.ceil(math.log2(max(1, (most - least) / (0.5 * _MOST_BUDGETS))))
    step = 0.5 * 2**doublings
    first, last = (max(1, math.ceil((end - _ROUNDING) / step)) for end in (least, most))
    return step * np.arange(first, last + 1)
