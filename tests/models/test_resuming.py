"""Checkpoints, signals, and several seeds at once."""

import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

from ratexp.contracts import Dataset, Training
from ratexp.errors import InputError, Interrupted
from ratexp.models import engines
from ratexp.models.dbn import DBN, SupervisedDBN
from tests.models.machines import ENGINES, clusters, same_weights

pytestmark = pytest.mark.slow

DATA = clusters()


def network():
    return DBN([12, 6], epochs=3, batch_size=20)


def finished(training, make=network, dataset=DATA):
    points, model = [], make()
    model.fit(dataset, replace(training, log=lambda *point: points.append(point)))
    return model, points


def stop_after(place, training, make=network, dataset=DATA):
    def log(layer, epoch, scores):
        if (layer, epoch) == place:
            raise Interrupted(signal.SIGTERM)

    with pytest.raises(Interrupted):
        make().fit(dataset, replace(training, log=log))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "make",
    [
        network,
        lambda: SupervisedDBN([12, 6], 3, 20, states="sample", label_weight=2),
        lambda: DBN(
            [12, 6], 3, 20, states="probability", init_scale=6, reconstruction="probability", snapshots=[0, 1]
        ),
    ],
    ids=["dbn", "labels", "probabilities and snapshots"],
)
def test_a_broken_run_ends_like_an_unbroken_one(engine, make, tmp_path):
    whole, curves = finished(Training(engine=engine, threads=1), make)
    training = Training(checkpoints=tmp_path, engine=engine, threads=1)
    for place in [(1, 1), (1, 3), (2, 2), (2, 3)]:
        stop_after(place, training, make)
    model, points = finished(training, make)
    assert same_weights(model, whole) and points == curves


@pytest.mark.parametrize("place", [(1, 1), (2, 2)])
def test_the_fast_engine_finishes_what_the_batched_one_began(place, tmp_path):
    """Earlier versions trained real-valued layers with the batched engine, whichever was asked for."""
    grey = Dataset(DATA.train * 0.8 + 0.1, DATA.test * 0.8 + 0.1)
    stop_after(place, Training(checkpoints=tmp_path, engine="batched"), dataset=grey)
    _, before = finished(Training(engine="batched"), dataset=grey)
    _, points = finished(Training(checkpoints=tmp_path), dataset=grey)
    kept = 3 * (place[0] - 1) + place[1]
    assert points[:kept] == before[:kept] and len(points) == 6
    errors = [[scores["reconstruction_error"] for *_, scores in each] for each in (points, before)]
    assert errors[0] == pytest.approx(errors[1], rel=0.25)


def test_a_damaged_checkpoint_is_named(tmp_path):
    training, path = Training(checkpoints=tmp_path), tmp_path / "layer-1.npz"
    whole, _ = finished(training)
    sound = path.read_bytes()
    for damaged in (b"", sound[:-30], sound[:900] + bytes([sound[900] ^ 1]) + sound[901:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"layer-1.npz is missing or damaged.*Delete it"):
            finished(training)
    path.unlink()
    assert same_weights(finished(training)[0], whole)


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    training = Training(checkpoints=tmp_path)
    finished(training)
    for other in [
        (replace(training, seed=1),),
        (training, lambda: DBN([12, 6], epochs=4, batch_size=20)),
        (training, lambda: DBN([12, 6], epochs=3, batch_size=20, rate_schedule="late")),
        (training, network, clusters(noise=0.1)),
    ]:
        with pytest.raises(InputError, match="other options, data or seed"):
            finished(*other)
    (tmp_path / "layer-1.npz").unlink()
    with pytest.raises(InputError, match=r"layer-2.npz was written with other"):
        finished(replace(training, engine="reference"))


@pytest.mark.parametrize("engine", ["batched", "fast"])
def test_seeds_train_together_from_different_points(engine, tmp_path):
    alone = [Training(seed, engine=engine, threads=1) for seed in range(4)]
    together = [replace(training, checkpoints=tmp_path / str(training.seed)) for training in alone]
    stop_after((1, 2), together[1])
    stop_after((2, 1), together[2])
    network().fit_together(DATA, together)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}
    for one, other in zip(alone, together, strict=True):
        (expected, _), (model, points) = finished(one), finished(other)
        assert len(points) == 6
        for ours, theirs in zip(model.rbms, expected.rbms, strict=True):
            np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-5)
    assert len(written) == 8 and written == {path: path.stat().st_mtime_ns for path in written}


def test_seeds_that_do_not_fit_in_memory_together_go_on_in_halves(tmp_path, monkeypatch):
    sizes, create, room = [], engines.create, 2

    def on_a_small_card(learners, recipe):
        if len(learners) > room:
            raise torch.OutOfMemoryError
        sizes.append(len(learners))
        return create(learners, recipe)

    monkeypatch.setattr(engines, "create", on_a_small_card)
    network().fit_together(
        DATA, [Training(seed, tmp_path / str(seed), engine="batched") for seed in range(5)]
    )
    assert sizes == [2, 2, 1, 1, 2, 2]  # for each of two layers
    assert len(list(tmp_path.glob("*/*"))) == 10
    room = 0
    with pytest.raises(InputError, match=r"out of memory.*trainer=cpu"):
        network().fit(DATA, Training(engine="batched"))


def test_seeds_need_their_own_folders(tmp_path):
    with pytest.raises(InputError, match="of their own"):
        network().fit_together(DATA, [Training(0, tmp_path), Training(1, tmp_path)])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("error", [Interrupted(2), KeyboardInterrupt()], ids=["own", "keyboard"])
def test_what_a_signal_handler_raises_comes_through(number, error):
    def handler(*_):
        raise error

    before = signal.signal(number, handler)
    try:
        with pytest.raises(type(error)):
            network().fit(DATA, Training(log=lambda *_: signal.raise_signal(number)))
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, before)


def test_lightning_does_not_take_over_sigterm():
    """Its own handler would end the process with exit code 0."""
    seen = []
    network().fit(DATA, Training(log=lambda *_: seen.append(signal.getsignal(signal.SIGTERM))))
    assert set(seen) == {signal.getsignal(signal.SIGTERM)}
