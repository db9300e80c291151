"""The answer, the tables and the opening figure tell the same verdicts, and sweeps say how mu changes."""

import numpy as np
import pandas as pd
import pytest

from ratexp import Report
from ratexp.analyses.figures.headline import plot_headline
from ratexp.analyses.sweep import compare_jobs
from ratexp.contracts.result import Result, by_layer, overview
from ratexp.framework.pages.answer import run_answer, trends
from ratexp.framework.pages.sweep_tables import brief_tables

LAYERS = pd.DataFrame({"layer": range(1, 7), "width": [60, 50, 40, 30, 20, 10], "resolution": 3.0})
PAIRS = pd.DataFrame(
    {
        "shallow": range(1, 6),
        "deep": range(2, 7),
        "status": ["undersampled", "undersampled", "ok", "ok", "too_few_states"],
        "mu": [None, None, 1.3, 1.6, None],
        "explained": [None, None, 0.85, 0.9, None],
        "explained_all_ranks": 0.5,
        "verdict": ["cannot tell", "cannot tell", "holds approximately", "fails", "cannot tell"],
        "reason": ["", "", "", "the escort leaves 0.120 bits, over 0.10", ""],
        "explained_head": [0.97, 0.2, None, None, None],
        "verdict_head": ["holds", "fails", None, None, None],
        "verdict_by_parent": "cannot tell",
    }
)
TABLES = {"layers": LAYERS, "pairs": PAIRS}


def test_the_answer_names_the_pair_that_holds_and_counts_as_the_table_does():
    answer = run_answer([Result.of("mu_fit", Report(tables=TABLES), {})]).text
    assert "for 1 of the 5 pairs of layers (3→4), fails for 2 (1 of them on the head alone)" in answer
    assert "cannot be judged for 2." in answer
    shown = overview(TABLES)["verdict"].dropna().str.split().str[0]
    assert shown.value_counts().to_dict() == {"holds": 1, "fails": 2, "cannot": 2}


def test_a_probed_network_s_pair_is_named_by_its_submodule():
    tables = TABLES | {"layers": LAYERS.assign(submodule=list("abcdef"))}
    assert "(into d)" in run_answer([Result.of("mu_fit", Report(tables=tables), {})]).text


def test_each_point_of_the_opening_figure_has_its_verdict_and_a_high_failure_its_reason():
    plot = plot_headline(PAIRS, None, LAYERS)
    marks = {line.get_label(): line.get_xydata().tolist() for line in plot.figure.axes[1].lines}
    assert marks["holds approximately"] == [[4, 0.85]]
    assert marks["fails"] == [[3, 0.2], [5, 0.9]]
    assert marks["cannot tell"] == [[2, 0.97]] and "holds" not in marks
    assert "At layer 5 it fails above the line, since the escort leaves 0.120 bits" in plot.caption


def test_a_control_s_points_have_their_verdicts_too():
    controls = PAIRS.assign(control="random_merge", verdict="fails", explained=0.95, explained_head=None)
    axes = plot_headline(PAIRS, controls, LAYERS).figure.axes[1]
    crosses = [line.get_ydata().tolist() for line in axes.lines if line.get_marker() == "x"]
    assert [0.95] * 5 in crosses


def test_a_sweep_counts_the_same_verdicts_in_its_figure_and_in_a_narrow_table():
    summary = pd.concat([by_layer(TABLES).assign(seed=str(n), job=n) for n in range(3)], ignore_index=True)
    report = compare_jobs(summary, ["seed"])
    brief = brief_tables({**report.tables, "summary": summary})
    assert brief["means"][["holding", "failing"]].sum().tolist() == [3, 6]
    assert brief["summary"]["verdict"].str.startswith("fails").sum() == 6
    assert all(table.shape[1] <= 12 for table in brief.values())
    texts = report.plots["headline"].figure.axes[1].texts
    assert [text.get_text() for text in texts] == ["hold", "0", "3", "0", "fail", "3", "0", "3"]


def test_a_sweep_whose_layers_got_no_rules_shows_their_fidelity():
    layers = by_layer(TABLES).filter(["layer", "width", "resolution", "status", "mu"])
    summary = layers.assign(seed="0", job=0, fidelity=0.9, rule_fidelity=float("nan"))
    assert "fidelity" in brief_tables({"summary": summary})["summary"]


def depths(mus_by_depth):
    """Jobs with two fitted pairs each, of which the second has twice the first's mu."""
    jobs = [(depth, mu) for depth, mus in mus_by_depth.items() for mu in mus]
    return pd.concat(
        pd.DataFrame({"depth": depth, "job": job, "layer": [1, 2, 3], "mu": [np.nan, mu, 2 * mu]})
        for job, (depth, mu) in enumerate(jobs)
    )


@pytest.mark.parametrize(
    ("mus", "said"),
    [
        ({"10": [1.0, 1.1], "4": [2.0, 2.1]}, "falls (2.05 at 4 and 1.05 at 10)"),
        ({"4": [1.0, 1.1], "10": [2.0, 2.1]}, "rises (1.05 at 4 and 2.05 at 10)"),
        ({"4": [1.0, 1.1], "6": [3.0, 3.1], "8": [2.0, 2.1]}, "differs ("),
        ({"a": [1.0, 1.1], "b": [2.0, 2.1]}, "differs ("),
        ({"4": [1.0, 2.0], "8": [1.5, 2.5]}, "differs by no more than chance"),
        ({"4": [1.0], "8": [2.0]}, "has only one job for each value"),
    ],
)
def test_a_sweep_says_how_mu_changes_and_claims_no_more_than_its_seeds_show(mus, said):
    along, with_key = trends.of_sweep(depths(mus), ["depth"])
    jobs = sum(map(len, mus.values()))
    assert f"mu rises in {jobs} of the {jobs} jobs" in along
    assert f"With depth, the mu of the first fitted pair {said}" in with_key


def test_a_sweep_with_no_mu_claims_no_trend():
    assert trends.of_sweep(depths({"4": [np.nan], "8": [np.nan]}), ["depth"]) == []
