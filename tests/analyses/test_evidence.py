"""The analyses relevance, controls and generation, on networks whose answers are known."""

import io
import json
import math
import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from ratexp.analyses import generated_labels
from ratexp.analyses.control_layers import random_merge, shuffled_columns, shuffled_network, thinned
from ratexp.analyses.controls import controls, shrunk_label_information
from ratexp.analyses.generation import generation
from ratexp.analyses.pairs import pair_table
from ratexp.analyses.relevance import relevance
from ratexp.contracts import Dataset, Run
from ratexp.data.synthetic import hierarchy
from ratexp.errors import MissingModel
from ratexp.framework.figures.style import paper_style
from ratexp.models import likelihood
from ratexp.models.dbn import DBN
from ratexp.models.rbm import RBM
from ratexp.theory.information import entropy, mutual_information, resolution

pytestmark = pytest.mark.slow
QUICK = {"samples": 400, "gibbs_steps": 20, "ais_chains": 5, "ais_steps": 50}


class Numbered:
    """Reads a row as a number, and gives a layer of whole-number states for each table."""

    def __init__(self, *tables):
        self.tables = tables

    def fit(self, dataset, training):
        pass

    def encode(self, samples):
        numbers = (samples > 0.5) @ (1 << np.arange(samples.shape[1]))
        return [table[numbers] for table in self.tables]


class Given(DBN):
    def __init__(self, rbms, states="threshold"):
        super().__init__([len(rbm.hidden_bias) for rbm in rbms], states=states)
        self._rbms = tuple(rbms)

    def fit(self, dataset, training):
        pass


def numbered_run(*states, labels=None):
    """Row i is in state `states[layer][i]`. The last fifth of the rows is held out."""
    count = len(states[0])
    rows, cut = np.arange(count)[:, None] >> np.arange(count.bit_length()) & 1, count * 4 // 5
    data = Dataset(rows[:cut], rows[cut:], *(() if labels is None else (labels[:cut], labels[cut:])))
    return Run.fit(lambda: Numbered(*(np.resize(each, 2 * count) for each in states)), data)


def random_rbms(*widths, labels=0):
    rng = np.random.default_rng(0)
    return [
        RBM(*(rng.normal(size=s) for s in [(v, h), v, h] + ([(labels, h), labels] if labels else [])))
        for v, h in pairwise(widths)
    ]


def two_modes(on):
    """Twelve bits that copy one hidden unit, which is on with probability `on`."""
    return RBM(np.full((12, 1), 8.0), np.full(12, -4.0), np.array([math.log(on / (1 - on)) - 48]))


def two_mode_data():
    rng = np.random.default_rng(0)
    labels = rng.random(6000) < 0.3
    rows = rng.random((6000, 12)) < two_modes(0.3).visible_probabilities(labels[:, None])
    return Dataset(rows[:1000], rows[1000:], labels[:1000], labels[1000:])


def test_relevance_finds_the_layer_that_follows_zipf():
    rng = np.random.default_rng(0)
    layers = []
    for alpha in (3.0, 2.0, 1.5):
        counts = rng.zipf(alpha, 50_000)
        counts = counts[counts <= 1000]
        layers.append(np.repeat(np.arange(len(counts)), counts)[:50_000])
    report = relevance(numbered_run(*layers, np.zeros(50_000, int)), k_min=1, k_max=1000)
    table = report.tables["relevance"]
    assert report.metrics["zipf_layer"] == 2
    assert "Layer 2 is nearest to Zipf" in report.findings[1]
    assert table["alpha"][:3].tolist() == pytest.approx([3, 2, 1.5], abs=0.06)
    assert table["power_law"].tolist() == ["ok", "ok", "ok", "too_few_states"]
    assert (table["relevance"] <= table["relevance_bound"] + 1e-9).all()
    assert table["relevance"][1] > table["relevance_random"][1] + 1
    drawn = report.plots["relevance_spectra"].data.query("layer == 2 and k_to < 32")
    assert drawn["fitted"].to_numpy() == pytest.approx(drawn["m_k"].to_numpy(), rel=0.15)


def test_equally_likely_states_lie_on_the_baseline_and_far_from_zipf():
    report = relevance(numbered_run(np.random.default_rng(1).integers(50_000, size=25_000)))
    (row,) = report.tables["relevance"].itertuples()
    assert row.relevance == pytest.approx(row.relevance_random, abs=0.04)
    assert report.findings[1].startswith("No layer's exponent is near")


@pytest.mark.parametrize("states", ["threshold", "sample", "probability"])
@pytest.mark.parametrize("labels", [0, 3])
def test_shuffling_keeps_the_weights_and_the_firing_rates(states, labels):
    data = hierarchy(samples=4000, test_samples=10, bits=40)
    run = Run.fit(lambda: Given(random_rbms(40, 30, 20, labels=labels), states), data)
    control = shuffled_network(run, run.model, np.random.default_rng(0))
    for real, shuffled in zip(run.model.rbms, control.rbms, strict=True):
        assert np.array_equal(np.sort(real.weights, None), np.sort(shuffled.weights, None))
        assert (real.weights != shuffled.weights).mean() > 0.9
    for real, shuffled in zip(run.model.encode(data.train), control.encode(data.train), strict=True):
        noise = 0.05 if states == "sample" else 0.005
        assert shuffled.mean(axis=0) == pytest.approx(real.mean(axis=0), abs=noise)


@pytest.mark.parametrize("scale", [1, 0.5])
def test_shuffled_columns_keep_their_values_and_lose_their_relations(scale):
    source = two_mode_data()
    data = Dataset(source.test * scale, source.train * scale, source.test_labels, source.train_labels)
    shuffled = shuffled_columns(data, np.random.default_rng(0))
    assert np.array_equal(np.sort(shuffled.train, axis=0), np.sort(data.train, axis=0))
    assert np.abs(np.corrcoef(shuffled.train.T, shuffled.train_labels) - np.eye(13)).max() < 0.06


def test_a_random_merge_is_a_function_of_the_shallow_layer_with_the_deep_one_s_entropy():
    states = np.random.default_rng(2).integers(3000, size=20_000)
    shallow, deep = numbered_run(states, states // 60).layers
    merged = random_merge(shallow, deep, np.random.default_rng(0))
    assert resolution(merged.counts) == pytest.approx(resolution(deep.counts), abs=0.05)
    assert (np.diff(merged.counts) <= 0).all()
    both = pd.Series(np.r_[merged.train, merged.test]).groupby(np.r_[shallow.train, shallow.test])
    assert both.nunique().max() == 1
    assert mutual_information(merged.train, deep.train) < 1
    assert np.array_equal(random_merge(deep, shallow, np.random.default_rng(0)).counts, deep.counts)


def test_held_out_information_is_right_when_sampled_well_and_not_fooled_by_unique_states():
    rng = np.random.default_rng(3)
    states = rng.integers(2, size=30_000)
    run = numbered_run(states, np.arange(30_000), labels=states ^ (rng.random(30_000) < 0.1))
    labels = run.dataset.train_labels, run.dataset.test_labels
    assert shrunk_label_information(run.layers[0], *labels) == pytest.approx(
        1 - entropy([0.1, 0.9]), abs=0.04
    )
    assert mutual_information(run.layers[1].train, labels[0]) > 0.99
    assert shrunk_label_information(run.layers[1], *labels) == 0


def test_controls_repeat_the_real_fit_and_keep_less_of_the_label():
    states = np.random.default_rng(4).geometric(0.01, 20_000)
    run = numbered_run(states, states // 4, labels=states // 4 % 2)
    report = controls(run)
    table = report.tables["controls"].set_index("control")
    assert table.index.tolist() == ["trained", "shuffled_columns", "random_merge"]
    assert all(
        cause in report.findings[-1] for cause in ("weights to shuffle", "same states", "undersampled")
    )
    for column, value in pair_table(run.layers, run.seed).iloc[0][["mu", "mu_low", "verdict"]].items():
        assert table.loc["trained", column] == value
    assert table["label_information"].tolist() == pytest.approx([1, 0, 0.25], abs=0.15)
    assert controls(run, ["random_merge"]).tables["controls"]["mu"][1] == table["mu"]["random_merge"]
    assert controls(replace(run, seed=1), ["random_merge"]).tables["controls"]["mu"][1] != table["mu"].iloc[2]


def test_an_unrelated_network_lends_its_layer_of_the_nearest_entropy():
    states = np.random.default_rng(5).geometric(0.01, 10_000)
    other = np.random.default_rng(6).permutation(states)
    run, seeds = numbered_run(states, states // 4), []

    def train_again(dataset, seed):
        seeds.append(seed)
        return Numbered(*(np.resize(each, 20_000) for each in (other // 4, other // 40)))

    report = controls(replace(run, seed=7, train_again=train_again), ["unrelated_network"])
    trained, unrelated = report.tables["controls"].itertuples()
    assert (seeds, unrelated.deep, unrelated.source) == ([8], 2, "layer 1 of seed 8")
    assert unrelated.explained == pytest.approx(trained.explained, abs=0.02)  # ranks cannot tell them apart
    assert unrelated.mu_by_parent != pytest.approx(trained.mu_by_parent, abs=0.2)


def test_controls_that_train_are_left_out_where_the_model_is_missing():
    def missing(*_, **__):
        raise MissingModel("There is no model.")

    run = replace(
        numbered_run(np.arange(60) // 2, np.arange(60) // 30), load_model=missing, train_again=missing
    )
    report = controls(run)
    assert report.tables["controls"]["control"].tolist() == ["trained", "random_merge"]
    assert report.findings[-1].count("cannot be trained again") == 2


def test_a_thinned_pair_is_as_undersampled_as_the_one_that_it_stands_in_for():
    rng = np.random.default_rng(7)
    sparse = rng.integers(40_000, size=20_000)
    common = rng.geometric(0.005, 40_000)[sparse]
    run = numbered_run(np.arange(20_000), sparse, common, common // 3, labels=common % 2)
    shallow, deep = thinned(*run.pairs[2], run.layers[1], rng)
    alone = [(layer.counts == 1).sum() / len(layer.train) for layer in (shallow, run.layers[1])]
    assert alone[0] == pytest.approx(alone[1], abs=0.08)
    assert np.array_equal(shallow.patterns(shallow.train) // 3, deep.patterns(deep.train))
    assert (np.diff(deep.counts) <= 0).all()

    (row,) = controls(run, ["thinned"]).tables["controls"].query("control == 'thinned'").itertuples()
    assert (row.deep, row.status, row.source) == (3, "undersampled", f"layers 3→4 on {len(deep.train)} rows")


def test_generation_is_redrawn_from_what_it_stored():
    run = awkward_run("ten rows")
    report = generation(run, **QUICK)
    stored = run.with_tables(report.tables, json.loads(json.dumps(report.records)))
    redrawn = generation.draw_stored(stored, **QUICK)
    assert all(redrawn[name].data.equals(plot.data) for name, plot in report.plots.items())
    assert list(generation.draw_stored(run.with_tables(report.tables))) == ["generation_scores"]


@pytest.mark.parametrize("on", [0.3, 0.8])
def test_generation_measures_how_far_the_model_s_frequencies_are_from_the_data_s(on):
    report = generation(Run.fit(lambda: Given([two_modes(on)]), two_mode_data()), samples=4000)
    (row,) = report.tables["generation"].itertuples()
    assert (row.sampler, row.likelihood_method) == ("exact", "exact")
    assert report.metrics["classifier_accuracy"] > 0.99
    assert row.label_distance == pytest.approx(on - 0.3, abs=0.03)
    assert row.label_noise_floor == pytest.approx(1.96 * math.sqrt(0.21 / 4000 + 0.21 / 5000), rel=0.15)
    assert row.clamped_distance < 0.04
    noise = 12 * entropy([1 / (1 + math.exp(4)), 1 / (1 + math.exp(-4))])
    assert row.log_likelihood == pytest.approx(0.3 * math.log2(on) + 0.7 * math.log2(1 - on) - noise, abs=0.1)


def test_chains_that_cannot_mix_are_reported_and_do_not_hand_the_data_back(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_EXACT_TERMS", 0)
    report = generation(Run.fit(lambda: Given([two_modes(0.99)]), two_mode_data()), **QUICK)
    (row,) = report.tables["generation"].itertuples()
    assert row.chain_memory > 0.9
    assert row.label_distance > 0.1
    assert any("In layer 1 Gibbs chains keep the label" in finding for finding in report.findings)


def test_labels_that_cannot_be_predicted_are_not_used_to_judge():
    data = shuffled_columns(two_mode_data(), np.random.default_rng(0))
    report = generation(Run.fit(lambda: Given([two_modes(0.3)]), data), **QUICK)
    assert report.tables["generation"]["label_distance"].isna().all()
    assert "not clearly better" in report.findings[1]


def test_an_interrupt_is_not_lost_inside_the_classifier(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network.MLPClassifier._backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        generated_labels.Judge(two_mode_data(), np.random.default_rng(0))


def awkward_run(case):
    rng = np.random.default_rng(0)
    rows, labels = rng.random((60, 6)), rng.integers(2, size=60)
    if case == "whole-number states":
        return numbered_run(np.arange(60) // 2, np.arange(60) // 30, labels=labels)
    rbms = random_rbms(6, 4) if case == "one layer" else random_rbms(6, 5, 3, labels=2 * (case == "ten rows"))
    if case == "collapsed":
        rbms = [replace(rbm, hidden_bias=rbm.hidden_bias + 500) for rbm in rbms]
    if case != "real values":
        rows = rows < 0.5
    cut = {"ten rows": 8, "one row": 1}.get(case, 50)
    end = min(60, 2 * cut + 2)
    labelled = () if case in ("real values", "collapsed") else (labels[:cut], labels[cut:end])
    return Run.fit(lambda: Given(rbms), Dataset(rows[:cut], rows[cut:end], *labelled))


@pytest.mark.parametrize("analysis", [relevance, controls, generation])
@pytest.mark.parametrize(
    "case", ["one layer", "one row", "ten rows", "collapsed", "real values", "whole-number states"]
)
def test_any_run_gets_a_report_that_can_be_drawn(analysis, case):
    with paper_style(), warnings.catch_warnings():
        warnings.simplefilter("error")
        report = analysis(awkward_run(case), **(QUICK if analysis is generation else {}))
        for plot in report.plots.values():
            plot.figure.savefig(io.BytesIO(), dpi=30)
    assert 1 <= len(report.findings) <= 5
    assert not any("nan" in finding.split() for finding in report.findings)
