import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ratexp import RatexpError, entropy
from ratexp.contracts import Dataset, Training, encode_layers
from ratexp.testing import check_model, example_dataset
from ratexp_mlp import MLP

pytestmark = pytest.mark.slow

DATA = example_dataset()
each_task = pytest.mark.parametrize("task", ["classifier", "autoencoder"])


def fitted(model, dataset=DATA, **training):
    """The model, and the points that it logged."""
    points = []
    model.fit(dataset, Training(threads=1, log=lambda *point: points.append(point), **training))
    return model, points


def same_weights(first, second):
    return all(np.array_equal(array, second.weights[name]) for name, array in first.weights.items())


@each_task
def test_passes_the_contract_check(task):
    check_model(MLP, widths=[8, 4], task=task, epochs=1)


def test_both_tasks_are_learned():
    _, points = fitted(MLP([16, 8], learning_rate=0.02))
    assert points[-1][2]["test_accuracy"] > 0.95
    _, points = fitted(MLP([16, 8], "autoencoder", learning_rate=0.02), Dataset(DATA.train, DATA.test))
    # Knowing each row's pattern would leave the noise, 0.15 * 0.85.
    assert points[-1][2]["test_reconstruction_error"] < 0.135 < 0.2 < DATA.test.var(axis=0).mean()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_states_are_the_signs_that_torch_gives(activation):
    model, _ = fitted(MLP([12, 6], activation=activation, epochs=1))
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    values = torch.tensor(DATA.test) - weights["centre"]
    for number, states in enumerate(model.encode(DATA.test), start=1):
        values = getattr(torch, activation)(values @ weights[f"weights_{number}"] + weights[f"bias_{number}"])
        assert np.array_equal(states, values > 0)


@each_task
def test_a_broken_run_ends_like_an_unbroken_one(task, tmp_path):
    def make():
        return MLP([8, 4], task, epochs=3, weight_decay=0.1, snapshots=[0, 1])

    whole, curves = fitted(make())
    for last in (1, 3):

        def log(layer, epoch, scores, last=last):
            if epoch == last:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            make().fit(DATA, replace(Training(threads=1, checkpoints=tmp_path), log=log))
    model, points = fitted(make(), checkpoints=tmp_path)
    assert same_weights(model, whole) and points == curves
    with pytest.raises(RatexpError, match="other options, data or seed"):
        fitted(make(), checkpoints=tmp_path, seed=1)


def test_a_checkpoint_of_run_format_2_continues(tmp_path):
    """The file is that release's, after the second epoch."""
    shutil.copy(Path(__file__).parents[2] / "tests" / "stored" / "mlp_format_2.npz", tmp_path / "mlp.npz")
    options = {"epochs": 4, "batch_size": 70, "weight_decay": 0.1, "snapshots": [0, 1]}
    with pytest.raises(RatexpError, match="other options, data or seed"):
        fitted(MLP([8, 4], **options), checkpoints=tmp_path, seed=1)
    model, points = fitted(MLP([8, 4], **options), checkpoints=tmp_path, seed=2)
    whole, curves = fitted(MLP([8, 4], **options), seed=2)
    assert [point[:2] for point in points] == [point[:2] for point in curves]
    for name, array in whole.weights.items():  # another CPU rounds the first two epochs differently
        assert model.weights[name] == pytest.approx(array, abs=1e-4)


def test_snapshots_change_no_weight_and_end_at_the_final_states():
    random_state = torch.get_rng_state()
    watched, points = fitted(MLP([8, 4], epochs=2, snapshots=[0]))
    assert same_weights(watched, fitted(MLP([8, 4], epochs=2))[0])
    assert not same_weights(watched, fitted(MLP([8, 4], epochs=2), seed=1)[0])
    assert torch.equal(torch.get_rng_state(), random_state)
    measured = {
        (layer, epoch): point["resolution"] for layer, epoch, point in points if "resolution" in point
    }
    for epoch, model in ((0, fitted(MLP([8, 4], epochs=0))[0]), (2, watched)):
        for layer in encode_layers(model, DATA):
            assert measured.pop((layer.number, epoch)) == pytest.approx(
                entropy(layer.counts / layer.counts.sum())
            )
    assert not measured


def test_mistakes_are_named(tmp_path):
    fitted(MLP([8, 4], epochs=0))[0].save(tmp_path)
    for attempt, message in [
        (lambda: fitted(MLP([4]), Dataset(DATA.train, DATA.test)), "model.task=autoencoder"),
        (lambda: fitted(MLP([4, 4], activation="relu", learning_rate=1e30)), "diverged"),
        (lambda: fitted(MLP([16000, 16000])), "weights, and the limit"),
        (lambda: MLP([4]).encode(DATA.test), "fit or load"),
        (lambda: MLP([8, 4], "autoencoder").load(tmp_path), "does not hold"),
    ]:
        with pytest.raises(RatexpError, match=message):
            attempt()
