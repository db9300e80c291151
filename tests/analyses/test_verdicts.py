"""The answer, the tables and the opening figure tell the same verdicts."""

import pandas as pd

from ratexp.analyses.figures.headline import plot_headline
from ratexp.contracts.numbers import overview
from tests import made_up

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


def run(seed=0, **layers):
    pairs = PAIRS.assign(mu_low=PAIRS["mu"], mu_high=PAIRS["mu"])
    return made_up.run(list(LAYERS["width"]), seed, layers=layers, pairs=pairs)


def test_the_answer_names_the_pair_that_holds_and_counts_as_the_table_does():
    answer = run().results[1].shown.answers[0].text
    assert "tested on 5 pairs" in answer
    assert "for 1 pair (layers 3→4) and fails for 2 pairs. The other 2 cannot be judged." in answer
    shown = overview(run().results)["verdict"].dropna().str.split().str[0]
    assert shown.value_counts().to_dict() == {"holds": 1, "fails": 2, "cannot": 2}


def test_a_probed_network_s_pair_is_named_by_its_submodule():
    assert "(into d)" in run(submodule=list("abcdef")).results[1].shown.answers[0].text


def test_each_point_of_the_opening_figure_has_its_verdict_and_a_high_failure_its_reason():
    plot = plot_headline(PAIRS, None, LAYERS)
    marks = {line.get_label(): line.get_xydata().tolist() for line in plot.figure.axes[1].lines}
    assert marks["holds approximately"] == [[4, 0.85]]
    assert marks["fails"] == [[3, 0.2], [5, 0.9]]
    assert marks["cannot tell"] == [[2, 0.97]] and "holds" not in marks
    assert (
        "At layer 5 the pair reaches the line and still fails, since the escort leaves 0.120 bits"
        in plot.caption
    )


def test_a_control_s_points_have_their_verdicts_too():
    controls = PAIRS.assign(control="random_merge", verdict="fails", explained=0.95, explained_head=None)
    axes = plot_headline(PAIRS, controls, LAYERS).figure.axes[1]
    crosses = [line.get_ydata().tolist() for line in axes.lines if line.get_marker() == "x"]
    assert [0.95] * 5 in crosses


def test_a_sweep_counts_the_same_verdicts_in_its_figure_and_in_a_narrow_table():
    report = made_up.summary(*map(run, range(3)))
    brief = report.result.shown.overview
    assert brief["verdicts"].dropna().tolist() == ["0 hold, 3 fail", "3 hold, 0 fail", "0 hold, 3 fail"]
    assert brief.shape[1] <= 12
    assert report.result.tables["means"][["holding_by_parent", "failing_by_parent"]].sum().tolist() == [0, 0]
    assert "The deepest has the higher mu in 3 of those jobs" in " ".join(report.result.findings)
    texts = report.plots["headline"].figure.axes[1].texts
    assert [text.get_text() for text in texts] == ["hold", "0", "3", "0", "fail", "3", "0", "3"]
