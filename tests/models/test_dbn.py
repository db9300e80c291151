"""The networks as their users meet them."""

import inspect
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ratexp.contracts import Dataset, Training, encode_layers
from ratexp.errors import InputError, RatexpError, RatexpWarning
from ratexp.models.dbn import DBN, SupervisedDBN, tapered_dbn
from ratexp.theory.information import mutual_information
from tests.models.machines import ENGINES, clusters, same_weights

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*undertrained")]

DATA = clusters()
each_engine = pytest.mark.parametrize("engine", ENGINES)
each_network = pytest.mark.parametrize("network", [DBN, SupervisedDBN])


def fitted(model, dataset=DATA, **training):
    model.fit(dataset, Training(**{"threads": 1, **training}))
    return model


@each_engine
@pytest.mark.parametrize("method", ["pcd", "cd"])
def test_it_learns_the_clusters_and_logs_each_epoch(engine, method):
    points = {}
    model = DBN([16, 8], epochs=8, batch_size=10, method=method)
    fitted(model, engine=engine, log=lambda layer, epoch, scores: points.update({(layer, epoch): scores}))
    assert list(points) == [(layer, epoch) for layer in (1, 2) for epoch in range(1, 9)]
    assert points[1, 8]["reconstruction_error"] < 0.6 * points[1, 1]["reconstruction_error"]
    assert points[1, 8]["pseudo_likelihood"] > points[1, 1]["pseudo_likelihood"]
    assert mutual_information(encode_layers(model, DATA)[0].train, DATA.train_labels) > 1.9
    assert np.mean((model.decode(1, model.encode(DATA.test)[0]) > 0.5) == DATA.test) > 0.85


@each_engine
def test_a_seed_fixes_the_weights(engine):
    first, again, other = (fitted(DBN([9], epochs=2), seed=seed, engine=engine) for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)


@each_engine
@each_network
def test_real_values_train(engine, network):
    grey = Dataset(0.1 + 0.8 * DATA.train, 0.1 + 0.8 * DATA.test, DATA.train_labels, DATA.test_labels)
    model = fitted(network([16, 8], batch_size=10), grey, engine=engine)
    assert mutual_information(encode_layers(model, grey)[0].train, grey.train_labels) > 1.9


@each_engine
def test_training_is_silent_and_leaves_no_files(engine, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted(DBN([9], epochs=2), engine=engine)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    assert not [one for one in caught if not issubclass(one.category, DeprecationWarning)]
    assert torch.get_num_threads() == threads
    fitted(DBN([9], epochs=2), engine=engine, progress=True)
    (line,) = capfd.readouterr().err.splitlines()  # a bar's redraws would each count as a line
    assert line.startswith("layer 1/1: ")


@each_engine
@pytest.mark.parametrize("rate", [1e5, 1e30])
def test_divergence_is_an_error(engine, rate):
    with pytest.raises(RatexpError, match=r"diverged in layer 1.*learning_rate"):
        fitted(SupervisedDBN([9], learning_rate=rate, label_weight=2), engine=engine)


@each_engine
def test_a_collapsed_layer_is_one_warning(engine):
    with pytest.warns(RatexpWarning, match="Layer 1 collapsed") as caught:
        model = fitted(DBN([3, 1], epochs=1), Dataset(np.ones((1, 1)), np.ones((1, 1))), engine=engine)
    assert len(caught) == 1 and len(model.rbms) == 2


def test_sampled_states_repeat_and_have_the_right_frequencies():
    model = fitted(DBN([8, 4], states="sample"))
    rows = np.repeat(DATA.test[:1], 8000, axis=0)
    states = model.encode(rows)[0]
    assert np.array_equal(states, model.encode(rows.astype(float))[0])
    assert not np.array_equal(states[:100], model.encode(rows[:100])[0])
    np.testing.assert_allclose(
        states.mean(axis=0), model.rbms[0].hidden_probabilities(rows[:1])[0], atol=0.025
    )


def test_test_labels_change_no_state():
    def labelled(test_labels):
        return Dataset(DATA.train, DATA.test, 2 * DATA.train_labels, test_labels)

    first, second = (
        fitted(SupervisedDBN([8, 4], epochs=3, label_weight=2), labelled(labels))
        for labels in (2 * DATA.test_labels, np.arange(100) % 9)
    )
    assert same_weights(first, second)


def test_label_weight_keeps_a_label_that_the_inputs_outweigh():
    data = clusters(rows=2000, width=60, labels=8)
    rows, labels = data.train.copy(), np.random.default_rng(1).integers(2, size=2000)
    rows[:, 0] = labels
    data = Dataset(rows, rows, labels, labels)
    kept = [
        mutual_information(encode_layers(fitted(model, data), data)[0].train, labels)
        for model in (DBN([3]), SupervisedDBN([3], label_weight=30, learning_rate=0.03))
    ]
    assert kept[0] < 0.1 and kept[1] > 0.9


@each_network
def test_saved_weights_come_back(network, tmp_path):
    model, loaded = fitted(network([8, 4], states="sample"), seed=2**70), network([8, 4], states="sample")
    model.save(tmp_path)
    loaded.load(tmp_path)
    assert same_weights(model, loaded)
    assert np.array_equal(model.encode(DATA.test)[1], loaded.encode(DATA.test)[1])
    for other in (network([8]), network([8, 5]), ({DBN, SupervisedDBN} - {network}).pop()([8, 4])):
        with pytest.raises(InputError, match="does not hold"):
            other.load(tmp_path)
    with pytest.raises(InputError, match="missing or damaged"):
        loaded.load(tmp_path / "elsewhere")


def test_an_undertrained_small_data_set_gets_a_remedy_that_works():
    data = clusters(rows=1800)
    with pytest.warns(RatexpWarning, match=r"only 180 updates.*model.epochs=112"):
        fitted(DBN([4]), data)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RatexpWarning)
        fitted(DBN([4], epochs=112), data)


def test_another_projects_slurm_checkpoint_is_ignored(tmp_path, monkeypatch):
    expected = fitted(DBN([9], epochs=2))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "batch")
    torch.save({"state_dict": {"other.weight": torch.zeros(1)}}, "hpc_ckpt_1.ckpt")
    assert same_weights(fitted(DBN([9], epochs=2)), expected)


def test_it_trains_off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        there = pool.submit(fitted, DBN([9], epochs=2), progress=True).result()
    assert same_weights(there, fitted(DBN([9], epochs=2)))


@each_network
def test_get_params_gives_every_option(network):
    options = {"states": "probability", "init_scale": 6, "rate_schedule": "late", "snapshots": [1, 2]}
    params = network(np.array([32, 16]), **options).get_params()
    assert list(params) == list(inspect.signature(network).parameters)
    assert params.items() >= (options | {"widths": [32, 16]}).items()
    assert network(**params).get_params() == params
    assert tapered_dbn(2, 32, 16, **options).get_params().items() <= params.items()


def test_tapered_widths():
    assert tapered_dbn(5, 64, 4).widths == (64, 32, 16, 8, 4)
    assert tapered_dbn(1, 64, 4).widths == (64,)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: DBN([8, 0]), "widths"),
        (lambda: DBN([]), "widths"),
        (lambda: DBN([10**9]), "widths"),
        (lambda: DBN([8], learning_rate=float("nan")), "learning_rate"),
        (lambda: DBN([8], method="PCD-1"), "method"),
        (lambda: tapered_dbn(0, 8, 4), "depth"),
        (lambda: fitted(DBN([16000, 16000])), "weights, and the limit"),
        (lambda: fitted(DBN([16000], batch_size=9000), clusters(rows=9000)), "batch_size can be"),
        (lambda: fitted(DBN([16000], states="probability"), clusters(rows=32000)), "31,250 training rows"),
        (lambda: DBN([8], init_scale=0), "init_scale"),
        (lambda: DBN([8], snapshots=[-1]), "snapshots"),
        (lambda: fitted(DBN([8]), seed=-1), "seed"),
        (lambda: fitted(DBN([8]), threads=0), "threads"),
        (lambda: fitted(SupervisedDBN([8]), Dataset(DATA.train, DATA.test)), "needs labels"),
        (lambda: fitted(SupervisedDBN([8]), clusters(rows=3000, labels=300)), "up to 256 labels"),
        (lambda: DBN([8]).encode(DATA.test), "fit or load"),
        (lambda: fitted(DBN([8])).encode(DATA.test[:, 1:]), "39 columns"),
        (lambda: fitted(DBN([8])).encode(2 * DATA.test), r"\[0, 1\]"),
        (lambda: fitted(DBN([8])).encode(np.nan * DATA.test), "NaN"),
        (lambda: fitted(DBN([8])).decode(0, DATA.test), "no layer 0"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(RatexpError, match=message):
        attempt()
