"""A program written against the first release, which uses every name that its manual gives."""

import pkgutil
import warnings
from dataclasses import replace
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ratexp
from ratexp.framework.cli import main

EXPORTS = {
    "ratexp": "Dataset InputError Model Plot RatexpError RatexpWarning Report Run Training "
    "choice_probabilities entropy escort fit_mu fit_power_law huffman_code kl_divergence load_run "
    "rationalize tradeoff",
    "ratexp.contracts": "Dataset Layer Model Plot Report Run Samples Training encode_layers",
    "ratexp.data.table": "Encoding Source Table read_table table",
    "ratexp.testing": "check_analysis check_data check_model example_dataset example_run",
}
# Each `_target_` with its options, in the order in which a caller may give them.
NETWORK = "epochs batch_size learning_rate method gibbs_steps weight_decay states"
TARGETS = {
    "ratexp.data.synthetic.hierarchy": "samples test_samples bits branching flip_rates noise seed",
    "ratexp.data.gaussian.gaussian_decisions": "samples test_samples features thresholds rho mixture rule "
    "noise seed",
    "ratexp.data.mnist.mnist": "root samples threshold mirror timeout",
    "ratexp.data.mnist.fashion_mnist": "root samples threshold mirror timeout",
    "ratexp.data.table.table": "path label * ignore categories thresholds max_categories test_share sheet "
    "encoding decimal seed",
    "ratexp_ising.ising": "size temperature samples test_samples sweeps seed",
    "ratexp.models.dbn.DBN": f"widths {NETWORK}",
    "ratexp.models.dbn.SupervisedDBN": f"widths {NETWORK} label_weight",
    "ratexp.models.dbn.tapered_dbn": f"depth first_width last_width {NETWORK}",
    "ratexp_tree.Tree": "leaves criterion",
    "ratexp.analyses.mu_fit.mu_fit": "run min_count resamples sample_shares min_counts",
    "ratexp.analyses.tradeoff.tradeoff": "run min_count points",
    "ratexp.analyses.relevance.relevance": "run k_min k_max",
    "ratexp.analyses.controls.controls": "run kinds min_count",
    "ratexp.analyses.generation.generation": "run samples gibbs_steps ais_chains ais_steps",
    "ratexp.analyses.adequacy.adequacy": "run target rules_for max_conditions",
    "ratexp_prototypes.prototypes": "run states min_count",
}
FLAGS = {
    "train": "--multirun --cfg --resolve --package --info --config-dir",
    "analyze": "--multirun --cfg --resolve --package --info --config-dir",
    "explain": "--sheet --encoding --decimal --force --layer --max-entropy --output",
    "rationalize": "--sheet --encoding --decimal --force --column --counts --probabilities --utilities "
    "--max-entropy --max-distortion --output --curve",
    "ui": "--uri --experiment --port",
    "upload": "--uri --experiment",
    "plugins": "new",
}


@pytest.mark.parametrize("module", EXPORTS)
def test_exports(module):
    exporter = pkgutil.resolve_name(module)
    for name in EXPORTS[module].split():
        assert name in exporter.__all__ and callable(getattr(exporter, name))


@pytest.mark.parametrize("target", TARGETS)
def test_targets_take_their_options(target):
    positional, _, by_name = (names.split() for names in TARGETS[target].partition("*"))
    bound = signature(pkgutil.resolve_name(target)).bind(*positional, **{name: name for name in by_name})
    assert all(name == value for name, value in bound.arguments.items())


@pytest.mark.parametrize("command", FLAGS)
def test_commands_keep_their_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = capsys.readouterr().out
    assert all(flag in shown for flag in FLAGS[command].split())


def test_config_keys(capsys):
    keys = (
        "seed=1 experiment=default trainer=gpu trainer.accelerator=cpu trainer.engine=batched "
        "trainer.threads=1 trainer.progress=false trainer.seeds_at_once=2 tracking.enabled=false "
        "tracking.uri=a.db tracking.experiment=a objective.metric=mu objective.layer=2"
    )
    assert main(["train", "--cfg", "job", *keys.split()]) == 0
    assert "seeds_at_once: 2" in capsys.readouterr().out
    for experiment in ("mnist", "credit", "label_cost"):
        assert main(["train", "--cfg", "job", f"experiment={experiment}"]) == 0


def test_theory():
    from ratexp.theory.escort import above_curve, large_deviation_rate
    from ratexp.theory.fit import fit_mu_paired, point_fit
    from ratexp.theory.verdict import verdict

    q = ratexp.choice_probabilities(utilities=np.log([0.7, 0.2, 0.1]))
    best = ratexp.rationalize(q=q, max_entropy=0.8)
    for budget in ({"mu": best.mu}, {"max_distortion": best.distortion}):
        assert ratexp.rationalize(q, **budget).p == pytest.approx(ratexp.escort(q=q, mu=best.mu))
    assert ratexp.rationalize(q, min_entropy=1.5).price < 0 < best.price
    assert (ratexp.entropy(p=best.p), best.entropy) == pytest.approx((0.8, 0.8))
    assert ratexp.kl_divergence(p=best.p, q=q) == pytest.approx(large_deviation_rate(q, max_entropy=0.8))
    assert above_curve(best.p, q) == pytest.approx(0, abs=1e-9)
    curve, code = ratexp.tradeoff(q, points=5), ratexp.huffman_code(p=q)
    assert len(curve.mu) == len(curve.price) == len(curve.entropy) == len(curve.distortion) == 5
    assert (code.words, code.mean_length) == (("0", "10", "11"), pytest.approx(1.3))

    states = np.random.default_rng(0).zipf(1.5, 5000)
    shallow, deep = (np.unique(each, return_counts=True)[1] for each in (states, states // 2))
    fit = ratexp.fit_mu(shallow_counts=shallow, deep_counts=deep, seed=0, min_count=10, resamples=100)
    paired = fit_mu_paired(shallow_states=states, deep_states=states // 2, seed=0, resamples=100)
    assert fit.status == "ok" and fit.interval[0] < paired.mu == point_fit(shallow, deep).mu < fit.interval[1]
    fields = (
        "p_value residual explained mu_entropy mu_slope mu_uncorrected divergence excess_mass "
        "explained_with_tail resolved shallow_mass deep_mass bits_saved above_curve samples"
    )
    assert all(np.isfinite(getattr(fit, name)) for name in fields.split())
    assert verdict(paired).word and verdict(fit).reason
    law = ratexp.fit_power_law(counts=shallow, k_min=1, k_max=1000)
    assert law.status == "ok" and law.alpha > 1


class FirstBits:
    def fit(self, dataset, training):
        training.log(1, 1, {"loss": training.seed})

    def encode(self, samples):
        return [samples[:, :2], samples[:, 0].astype(int)]

    def save(self, folder):
        pass

    def load(self, folder):
        pass


def counted(run, top=1):
    warnings.warn("a notice", ratexp.RatexpWarning, stacklevel=1)
    table = pd.DataFrame({"layer": layer.number, "top": layer.counts[:top].sum()} for layer in run.layers)
    figures = {"plot": ratexp.Plot(figure=Figure(), data=table, caption="A plot."), "bare": Figure()}
    return ratexp.Report(
        metrics={"one": 1}, tables={"counted": table}, figures=figures, findings=["A."], records={"a": [1]}
    )


def test_contracts():
    from ratexp.data.table.example import loans
    from ratexp.testing import check_data, check_model, example_dataset

    rows = np.array([[0, 0], [0, 1], [0, 1], [1, 1]])
    names = {"feature_names": ["a", "b"], "label_names": ["no", "yes"], "image_shape": (1, 2)}
    data = ratexp.Dataset(train=rows, test=rows, train_labels=rows[:, 0], test_labels=rows[:, 0], **names)
    assert np.array_equal(next(data.train_samples.chunks()), data.train) and len(data.test) == 4
    assert isinstance(FirstBits(), ratexp.Model)
    assert ratexp.Training(seed=1, checkpoints=None, engine="fast", threads=1, progress=False).seed == 1

    run = ratexp.Run.fit(FirstBits, data, seed=3)
    ((shallow, deep),) = run.pairs
    assert (shallow.number, shallow.width, shallow.counts.tolist()) == (1, 2, [2, 1, 1])
    assert np.array_equal(shallow.patterns(shallow.train), rows) and len(deep.test) == 4
    assert isinstance(run.train_again(run.dataset), type(run.model))
    by_hand = ratexp.Run(run.layers, 3, lambda: data, FirstBits, run.train_again, {"seed": 3}, {}, {})
    assert replace(by_hand, seed=4).seed == 4 and by_hand.config and not (run.tables or run.records)
    with pytest.warns(ratexp.RatexpWarning):
        assert counted(by_hand).tables["counted"]["top"].tolist() == [2, 3]

    check_data(example_dataset)
    check_model(FirstBits)
    assert len(loans(5, seed=1)) == 5
    assert issubclass(ratexp.InputError, ValueError) and issubclass(ratexp.InputError, ratexp.RatexpError)
