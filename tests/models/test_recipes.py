"""The options that the cited paper's recipe needs, and snapshots."""

import numpy as np
import pytest
from scipy.special import expit

from ratexp.contracts import Dataset, Training, encode_layers
from ratexp.data.synthetic import hierarchy
from ratexp.models.dbn import DBN, SupervisedDBN
from ratexp.models.recipe import Recipe
from ratexp.models.states import pass_up
from ratexp.theory.fit import point_fit
from ratexp.theory.information import relevance, resolution
from tests.models.machines import ENGINES, clusters, same_weights

DATA = clusters(noise=0.2)


def logged(model, dataset=DATA, **training):
    """Fit the model, and return its points by layer and epoch."""
    points = {}

    def log(layer, epoch, point):
        points[layer, epoch] = point

    model.fit(dataset, Training(threads=1, log=log, **training))
    return points


def test_rate_schedules():
    def rates(schedule, epochs):
        recipe = Recipe(epochs, batch_size=5, learning_rate=1, rate_schedule=schedule)
        return np.concatenate([recipe.rates(10, epoch) for epoch in range(1, epochs + 1)])

    assert rates("linear", 2).tolist() == [1, 0.75, 0.5, 0.25]
    assert set(rates("constant", 30)) == set(rates("late", 8)) == {1}
    np.testing.assert_allclose(rates("late", 30), np.repeat([1] * 28 + [1 / 2, 1 / 3], 2))


@pytest.mark.slow
@pytest.mark.parametrize(("init_scale", "sd"), [(None, 0.01), (96, 0.4)])
def test_no_epochs_leave_the_first_weights(init_scale, sd):
    model = DBN([560], epochs=0, init_scale=init_scale)
    assert logged(model) == {}
    assert model.rbms[0].weights.std() == pytest.approx(sd, rel=0.02)
    assert not model.rbms[0].hidden_bias.any()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_probabilities_go_up_and_are_thresholded_only_to_count(engine):
    model = DBN(
        [12, 6], epochs=3, batch_size=20, states="probability", init_scale=6, reconstruction="probability"
    )
    logged(model, engine=engine)
    below = DATA.test
    for rbm, states in zip(model.rbms, model.encode(DATA.test), strict=True):
        passed, below = model.next_states(rbm, below), expit(below @ rbm.weights + rbm.hidden_bias)
        np.testing.assert_allclose(passed, below, atol=1e-5)
        assert states.dtype == np.uint8 and np.array_equal(states, below > 0.5)

    thresholded = DBN(**model.get_params() | {"states": "threshold"})
    logged(thresholded, engine=engine)
    assert np.array_equal(model.rbms[0].weights, thresholded.rbms[0].weights)
    # The second machine's visible biases start at the log-odds of what it is given.
    untrained = DBN(**model.get_params() | {"epochs": 0})
    logged(untrained, engine=engine)
    given = pass_up(lambda rows: untrained.next_states(untrained.rbms[0], rows), DATA.train_samples)
    assert not given.is_binary
    np.testing.assert_allclose(expit(untrained.rbms[1].visible_bias), given.mean(), atol=0.003)


@pytest.mark.slow
def test_a_supervised_network_passes_probabilities_too():
    grey = Dataset(0.1 + 0.8 * DATA.train, 0.1 + 0.8 * DATA.test, DATA.train_labels, DATA.test_labels)
    model = SupervisedDBN([12, 6], epochs=2, states="probability", init_scale=6)
    logged(model, grey)
    first, second = model.rbms
    expected = second.hidden_probabilities(first.hidden_probabilities(grey.test)) > 0.5
    assert np.array_equal(model.encode(grey.test)[1], expected)


@pytest.mark.slow
@pytest.mark.parametrize("states", ["threshold", "sample", "probability"])
def test_snapshots_change_no_weight_and_measure_what_a_shorter_run_ends_with(states):
    data = hierarchy(samples=3000, test_samples=10, bits=32)
    options = {"states": states, "rate_schedule": "constant", "init_scale": 20}
    plain, watched = DBN([8, 6], 3, **options), DBN([8, 6], 3, snapshots=[0, 1, 50], **options)
    logged(plain, data)
    points = logged(watched, data)
    assert same_weights(plain, watched)
    measured = [place for place, point in points.items() if "resolution" in point]
    assert measured == [(layer, epoch) for layer in (1, 2) for epoch in (0, 1, 3)]

    shallow, deep = encode_layers(watched, data)
    assert points[2, 3]["mu"] == pytest.approx(point_fit(shallow.counts, deep.counts).mu)
    assert points[2, 3]["relevance"] == pytest.approx(relevance(deep.counts))
    for epochs in (0, 1):
        logged(shorter := DBN([8], epochs, **options), data)
        expected = resolution(encode_layers(shorter, data)[0].counts)
        assert points[1, epochs]["resolution"] == pytest.approx(expected)


@pytest.mark.slow
def test_snapshots_count_the_states_of_encoding_although_training_rounds():
    """The weights are so small that many probabilities lie within the rounding error of 1/2."""
    grey = Dataset(0.1 + 0.8 * DATA.train, 0.1 + 0.8 * DATA.test)
    options = {"states": "probability", "learning_rate": 1e-9}
    plain, watched = DBN([30, 200], 1, **options), DBN([30, 200], 1, snapshots=[1], **options)
    logged(plain, grey)
    points = logged(watched, grey)
    assert same_weights(plain, watched)
    for layer in encode_layers(watched, grey):
        assert points[layer.number, 1]["resolution"] == pytest.approx(resolution(layer.counts), abs=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Layer . collapsed")
def test_rows_that_only_rounding_makes_equal_are_no_collapse():
    faint = Dataset(0.0002 * DATA.train, 0.0002 * DATA.test)
    model = DBN([30], 0, states="probability")
    logged(model, faint)
    assert len(encode_layers(model, faint)[0].counts) > 1
