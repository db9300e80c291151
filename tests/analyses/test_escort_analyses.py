"""mu_fit and tradeoff, on layers whose relation is planted."""

import io
import re

import numpy as np
import pytest

from benchmarks import planted
from ratexp.analyses.controls import controls
from ratexp.analyses.mu_fit import mu_fit
from ratexp.analyses.pairs import DESCRIPTIONS, ESTIMATES, READINGS
from ratexp.analyses.tradeoff import tradeoff
from ratexp.contracts import Dataset, Report, Run
from ratexp.framework.core import describe_run
from ratexp.framework.figures.style import paper_style
from ratexp.theory.escort import escort

pytestmark = pytest.mark.slow


class Given:
    """A model whose states are given. A row's bits spell its number."""

    def __init__(self, states):
        self.states = states

    def fit(self, dataset, training):
        pass

    def encode(self, samples):
        rows = samples @ 2 ** np.arange(samples.shape[1])
        return [layer[rows] for layer in self.states]


def run_of(*states, held_out):
    bits = np.arange(len(states[0]))[:, None] >> np.arange(17) & 1
    return Run.fit(lambda: Given(states), Dataset(bits[held_out:], bits[:held_out]))


@pytest.fixture(scope="module")
def run():
    """Each row on its own, then Zipf, its escort at 1.3, a geometric layer, and a collapsed one."""
    rng = np.random.default_rng(0)
    q = planted.zipf(5000)
    to_escort = planted.map_onto(q, escort(q, 1.3))
    to_geometric = planted.map_onto(np.bincount(to_escort, q), planted.geometric(40, 0.85))
    zipf = rng.permutation(planted.sampler(q, 50_000)(rng))
    layers = np.arange(50_000), zipf, to_escort[zipf], to_geometric[to_escort[zipf]], 0 * zipf
    return run_of(*layers, held_out=10_000)


@pytest.fixture(scope="module")
def report(run):
    return mu_fit(run)


def test_pairs_recover_what_was_planted(run, report):
    pairs = report.tables["pairs"]
    assert pairs["status"].tolist() == ["undersampled", "ok", "ok", "too_few_states"]
    assert pairs["verdict"].tolist() == ["cannot tell", "holds", "fails", "cannot tell"]
    assert pairs.loc[1, "mu_low"] < 1.3 < pairs.loc[1, "mu_high"]
    assert pairs.loc[[0, 3], ESTIMATES].isna().all(axis=None)
    assert "holds for layers 2→3 (mu = 1.30)" in report.findings[0]


def test_every_pair_is_described_and_a_deterministic_map_fails_by_parent(run, report):
    pairs = report.tables["pairs"]
    assert pairs["explained_all_ranks"][[0, 3]].tolist() == [0, 1]
    assert pairs["mu_all_ranks"].isna().tolist() == [True, False, False, True]
    assert pairs.loc[1, "explained_all_ranks"] > 0.9 > pairs.loc[1, "explained_by_parent"]
    assert pairs.loc[1, "mu_by_parent_low"] < pairs.loc[1, "mu_by_parent"] < pairs.loc[1, "mu_by_parent_high"]
    assert pairs["verdict_by_parent"].tolist() == ["cannot tell", "fails", "fails", "cannot tell"]
    assert set(pairs.select_dtypes("number")) - {"shallow", "deep"} <= set(mu_fit.given_names)
    assert pairs["verdict_head"].notna().tolist() == [True, False, False, False]
    assert describe_run(run).tables["pairs"][DESCRIPTIONS].equals(pairs[DESCRIPTIONS])


def test_the_talk_s_figures_draw_the_escort_over_all_ranks(run, report):
    middle, ends = (report.plots[name].data for name in ("escort_middle", "escort_shallow_deep"))
    assert (set(middle["deep"]), set(ends["deep"])) == ({4}, {3})
    q, mu = run.layers[1].counts / 40_000, report.tables["pairs"].loc[1, "mu_all_ranks"]
    assert ends["escort"].to_numpy() == pytest.approx(escort(q, mu)[ends["rank"] - 1])
    assert f"All states: μ = {mu:.2f}" in report.plots["escort_shallow_deep"].figure.axes[0].get_title("left")


def test_the_figure_of_fits_names_its_reading_and_gives_the_table_s_interval(report):
    figure, pair = report.plots["mu_fit"].figure, report.tables["pairs"].loc[1]
    assert figure.legends[0].get_title().get_text() == "μ is given with its 95% interval"
    shown = re.findall(r"\d\.\d+", figure.axes[1].texts[0].get_text())
    assert list(map(float, shown)) == pytest.approx([pair.mu, pair.mu_low, pair.mu_high], abs=0.005)


def test_figures_are_redrawn_from_tables_without_the_newer_columns_and_gain_the_controls(run, report):
    older = {**report.tables, "pairs": report.tables["pairs"].drop(columns=READINGS)}
    redrawn = Report(figures=mu_fit.draw_stored(run.with_tables(older), min_count=10, resamples=199)).plots
    assert redrawn.keys() == report.plots.keys()
    assert all(redrawn[name].data.equals(plot.data) for name, plot in report.plots.items())

    table = controls(run, ["random_merge"]).tables["controls"]
    for stored in (table, table.drop(columns=READINGS)):
        later = run.with_tables({**older, "controls": stored})
        drawn = (
            Report(figures=mu_fit.draw_stored(later)).plot("headline").data.query("control == 'random_merge'")
        )
        assert drawn["explained"].tolist() == pytest.approx(table["explained"][4:].tolist(), nan_ok=True)
        assert "controls_compared" in controls.draw_stored(later)


def test_rivals_lose_to_a_true_escort_and_beat_a_false_one(report):
    excess = report.tables["mu_rivals"].pivot(index="deep", columns="account", values="excess")
    assert (excess.loc[3, ["no change", "cut-off", "geometric"]] > 0).all()
    assert excess.loc[4, "cut-off"] < 0
    assert "in 1 of the 2 pairs" in report.findings[-2]


def test_a_true_escort_keeps_its_mu_at_any_size_and_threshold(report):
    rows = report.tables["mu_sensitivity"].query("deep == 3")
    assert rows.query("varied == 'samples'")["samples"].tolist() == [5000, 10_000, 20_000, 40_000]
    assert rows.query("varied == 'min_count'")["min_count"].tolist() == [3, 5, 10, 20, 50]
    assert (abs(rows["mu"] - 1.3) < 4.5 / np.sqrt(rows["samples"])).all()  # three standard errors


def test_the_figure_draws_the_escort_only_where_it_was_fitted(report):
    plot = report.plots["mu_fit"]
    assert len(plot.figure.axes) == 4
    assert set(plot.data.dropna(subset="escort")["deep"]) == {3, 4}
    top = plot.data.query("deep == 3 and rank <= 5")
    assert top["escort"].to_numpy() == pytest.approx(top["p"].to_numpy(), rel=0.1)


def test_a_true_escort_lies_on_the_curve(run):
    table = tradeoff(run).tables["tradeoff"]
    assert table["above_curve"].isna().tolist() == [True, False, False, True]
    assert table.loc[1, "above_curve"] < 0.005 < 0.05 < table.loc[2, "above_curve"]
    assert table.loc[1, "price"] == pytest.approx(1 - 1 / 1.3, abs=0.01)


@pytest.mark.parametrize("analysis", [mu_fit, tradeoff])
@pytest.mark.parametrize(
    "states",
    [
        [np.arange(10)],
        [np.zeros(40, dtype=int)] * 2,
        [np.arange(10) % 2, np.arange(10)],
        [np.repeat(np.arange(40), np.arange(40) * 5)] * 2,
    ],
    ids=["one layer", "collapsed", "finer above", "a copy, with one test row"],
)
def test_odd_runs_are_reported_and_drawn(analysis, states):
    with paper_style():
        report = analysis(run_of(*states, held_out=1))
        for plot in report.plots.values():
            plot.figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert report.findings
    assert len(report.tables["pairs" if analysis is mu_fit else "tradeoff"]) == len(states) - 1
    assert not report.metrics.get("pairs_holding")
