"""Given the same random numbers, the fast and the batched engine take the reference engine's steps."""

import copy
from contextlib import closing

import numba
import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit

from ratexp.compiled import products, simd
from ratexp.models import engines
from ratexp.models.engines import batched
from ratexp.models.engines.batched import BatchedEngine
from ratexp.models.engines.fast import arithmetic, probabilities, schedule, thresholding, workspace
from ratexp.models.engines.fast.engine import FastEngine
from ratexp.models.engines.reference import TorchRBM, update
from ratexp.models.recipe import Recipe
from ratexp.models.states import next_states
from tests.models.machines import ENGINES, joint, learner_of, random_rbm

pytestmark = pytest.mark.slow

RATE = 0.1
recipes = pytest.mark.parametrize(
    ("labels", "options"),
    [
        (0, {}),
        (0, {"gibbs_steps": 3, "weight_decay": 0.2}),
        (0, {"method": "cd"}),
        (1, {"label_weight": 2}),
        (3, {}),
        (3, {"label_weight": 5, "weight_decay": 0.1}),
        (70, {"label_weight": 0, "method": "cd", "gibbs_steps": 2}),
    ],
    ids=str,
)


@numba.njit
def fast_draws(key, step, phase, tile, rows):
    draws = np.empty((rows, 64), np.float32)
    for row in range(rows):
        simd.store(arithmetic.uniform(key, schedule.first_draw(step, phase, tile) + row), draws, row)
    return draws


@numba.njit
def fast_sigmoid(values):
    for row in range(len(values)):
        simd.store(arithmetic.sigmoid(simd.load(values, row)), values, row)
    return values


def reference_step(rbm, chains, learner, rows, recipe, draws):
    """The reference's result, where `draws` lists the arrays of random numbers that it is to be given."""
    machine, chains, draws = TorchRBM.of(rbm), torch.tensor(chains).float(), iter(draws)
    labels = len(machine.label_bias)
    marked = torch.eye(labels)[learner.labels[rows]] if labels else torch.zeros(len(rows), 0)
    visible = torch.tensor(learner.inputs.take(rows)).float()

    def uniform(shape):
        return torch.as_tensor(next(draws))[: shape[0], : shape[1]]

    update(machine, chains, visible, marked, RATE, recipe, uniform)
    assert next(draws, None) is None
    return machine.rbm(), chains.numpy()


def draws_of_fast_step(engine, step, recipe):
    space = engine.space
    for actions, phase in dict.fromkeys(map(tuple, engine.tasks[:, [0, 3]].tolist())):
        groups = []
        if actions & schedule.DREAM:
            groups += [range(space.inputs.shape[1])] * (recipe.reconstruction == "sample")
            groups += [[space.inputs.shape[1]]] * bool(engine.labels)
        elif actions & (schedule.START_CHAINS | schedule.CHAINS_UP):
            groups = [range(len(space.hidden))]
        for tiles in groups:
            yield np.hstack([fast_draws(engine.key, step, phase, tile, space.batch) for tile in tiles])


def on_levels(values):
    return (values * arithmetic.LEVELS).round() / arithmetic.LEVELS


@recipes
@pytest.mark.parametrize(
    ("real", "reconstruction", "batch"),
    [(False, "sample", 70), (True, "sample", 70), (False, "probability", 13), (True, "probability", 13)],
)
def test_fast_steps_match_the_reference(labels, options, real, reconstruction, batch, monkeypatch):
    """The reference is given the engine's rounded weights and rounded visible values."""
    recipe = Recipe(batch_size=batch, reconstruction=reconstruction, **options)
    learner = learner_of(random_rbm(131, 67, labels, scale=0.2), 2 * batch + 9, batch, real=real)
    if real:
        learner.inputs.stored[:] = on_levels(learner.inputs.stored)
    exact = TorchRBM.reconstruct
    monkeypatch.setattr(TorchRBM, "reconstruct", lambda *given: tuple(map(on_levels, exact(*given))))
    shuffle, shape = learner.next_shuffle(), (131, 67, labels)
    error = 2.5e-4 / batch**0.5  # of a mean over the batch of rounded hidden probabilities
    with closing(FastEngine(learner, recipe, threads=1)) as engine:
        space = engine.space
        engine.start_epoch([shuffle], np.full(3, RATE))
        for step in range(3):
            before, chains = engine.results()[0]
            rounded, _ = workspace.read_back(space._replace(weights=space.up * space.grids[step]), *shape)
            assert np.abs(rounded.weights - before.weights).max() < 0.51 * space.grids[step] < 0.001
            rows = shuffle.order[step * batch : (step + 1) * batch]
            draws = list(draws_of_fast_step(engine, step, recipe))
            # A draw within rounding error of its probability may fall either way.
            outcomes = [
                reference_step(rounded, chains, learner, rows, recipe, [one + nudge for one in draws])
                for nudge in (0, -2e-6, 2e-6)
            ]

            engine.run(range(step, step + 1))
            after, chains = engine.results()[0]
            matching = [rbm for rbm, expected_chains in outcomes if np.array_equal(chains, expected_chains)]
            assert matching
            expected = min(matching, key=lambda rbm: np.abs(rbm.visible_bias - after.visible_bias).max())
            for name, value in after.arrays().items():
                change = getattr(expected, name) - getattr(rounded, name)
                np.testing.assert_allclose(value - getattr(before, name), change, atol=error, err_msg=name)


@recipes
@pytest.mark.parametrize(
    ("real", "reconstruction"), [(False, "sample"), (True, "sample"), (True, "probability")]
)
def test_batched_steps_match_the_reference(labels, options, real, reconstruction):
    recipe, batch = Recipe(batch_size=10, reconstruction=reconstruction, **options), 10
    learners = [learner_of(random_rbm(19, 8, labels, 0.5, seed), 23, batch, seed, real) for seed in range(2)]
    shuffles = [learner.next_shuffle() for learner in learners]
    with closing(BatchedEngine(learners, recipe)) as engine:
        engine.start_epoch(shuffles, np.full(3, RATE, np.float32))
        engine.run(range(3))
        results, noise_shape, layout = engine.results(), engine.noise.shape[1:], engine.layout
    for learner, shuffle, (actual, actual_chains) in zip(learners, shuffles, results, strict=True):
        noise = torch.rand(noise_shape, generator=torch.Generator().manual_seed(shuffle.key))
        rbm, chains = learner.rbm, learner.chains
        for step, rounds in enumerate(noise):
            starts = [0, *[19] * bool(labels), layout.rows]
            if reconstruction == "probability":
                starts = [0, 1] if labels else [0]
            draws = [one[:, start:] for one in rounds for start in starts]
            draws = draws[len(starts) - 1 :] if recipe.method == "cd" else draws
            rows = shuffle.order[step * batch : (step + 1) * batch]
            rbm, chains = reference_step(rbm, chains, learner, rows, recipe, draws)
        assert np.array_equal(actual_chains, chains)
        for name, value in actual.arrays().items():
            np.testing.assert_allclose(value, getattr(rbm, name), atol=1e-5, err_msg=name)


@pytest.mark.parametrize("labels", [0, 3])
@pytest.mark.parametrize("name", ENGINES)
def test_chains_reach_the_gibbs_distribution(name, labels):
    rbm, chains = random_rbm(5, 4, labels, scale=0.8), 30_000
    learner = learner_of(rbm, chains, chains, engine=name)
    with closing(engines.create([learner], Recipe(batch_size=chains, gibbs_steps=25))) as engine:
        engine.start_epoch([learner.next_shuffle()], np.zeros(1, np.float32))
        engine.run(range(1))
        _, hidden = engine.results()[0]
    counts = np.bincount(hidden @ (8, 4, 2, 1), minlength=16)
    assert stats.chisquare(counts, chains * joint(rbm).sum(axis=(0, 1))).pvalue > 1e-3


def test_fast_random_numbers_are_uniform_and_independent():
    draws = fast_draws(5, 0, 0, 0, 4000)
    assert draws.min() > 0 and draws.max() < 1
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    neighbours = [np.roll(draws, shift, axis) for shift in (1, 2, 32) for axis in (0, 1)]
    neighbours += [fast_draws(*np.add((5, 0, 0, 0), change), 4000) for change in np.eye(4, dtype=int)]
    for other in neighbours:
        cells = np.histogram2d(draws.ravel(), other.ravel(), 16, [[0, 1], [0, 1]])[0]
        assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_products_are_exact_with_registers_of_any_width(lanes, monkeypatch):
    monkeypatch.setattr(products, "_instruction_set", lambda context: (None, lanes))
    random = np.random.default_rng(0)
    row = random.integers(-2047, 2048, 128, np.int16)
    matrix = random.integers(-2047, 2048, (128, 64), np.int16)
    table, sums = workspace.paired(matrix[None])[0], np.empty(64, np.float32)
    multiply = numba.njit(lambda out, *given: simd.store(products.sum_products(*given), out))
    for count in (0, 1, 2, 31, 64):
        wanted = random.permutation(64) < count
        multiply(sums, table, row.view(np.int32), np.packbits(wanted, bitorder="little").view(np.uint64)[0])
        assert np.array_equal(sums, np.float32((row * np.repeat(wanted, 2)).astype(int) @ matrix))


def test_fast_sigmoid():
    values = np.linspace(-30, 30, 6400, dtype=np.float32).reshape(-1, 64)
    np.testing.assert_allclose(
        fast_sigmoid(values.copy()), 1 / (1 + np.exp(-values.astype(float))), rtol=1e-5
    )
    extremes = fast_sigmoid(np.resize(np.float32([-np.inf, -1e30, -200, 200, 1e30, np.inf]), (1, 64)))
    np.testing.assert_allclose(extremes[0, :6], [0, 0, 0, 1, 1, 1], atol=1e-15)


@pytest.mark.parametrize("sign", [1, -1])
def test_sixteen_bit_sums_do_not_overflow(sign):
    rbm = random_rbm(500, 3)
    rbm.weights[:], rbm.visible_bias[:], rbm.hidden_bias[:] = 5 * sign, 50, -2500 * sign
    learner = learner_of(rbm, 4, 4)
    with closing(FastEngine(learner, Recipe(batch_size=4), threads=1)) as engine:
        engine.start_epoch([learner.next_shuffle()], np.zeros(1))
        engine.run(range(1))
    assert engine.space.visible_counts[64] == 500  # every unit is on, so the inputs cancel the biases
    np.testing.assert_allclose(engine.space.activity[0, 64:68, :3] / arithmetic.LEVELS, -0.5, atol=0.001)


@pytest.mark.parametrize("sign", [1, -1])
def test_dense_sums_do_not_overflow(sign):
    rbm = random_rbm(1100, 3)
    rbm.weights[:], rbm.visible_bias[:], rbm.hidden_bias[:] = sign, 50, -1100 * sign
    learner = learner_of(rbm, 600, 600, real=True)
    learner.inputs.stored[:] = 1
    with closing(FastEngine(learner, Recipe(batch_size=600, reconstruction="probability"), 1)) as engine:
        engine.start_epoch([learner.next_shuffle()], np.zeros(1))
        engine.run(range(1))
    np.testing.assert_allclose(engine.space.activity[0, :600, :3] / arithmetic.LEVELS, 0.5, atol=0.001)


@pytest.mark.parametrize(
    ("labels", "real", "options"),
    [
        (0, False, {}),
        (5, False, {"label_weight": 3, "method": "cd"}),
        (0, True, {"reconstruction": "probability"}),
        (5, True, {"label_weight": 3}),
    ],
    ids=str,
)
def test_threads_change_nothing(labels, real, options):
    learner = learner_of(random_rbm(300, 200, labels, scale=0.1), 1030, 100, real=real)
    results = []
    for threads in (1, 2, 3):
        with closing(FastEngine(copy.deepcopy(learner), Recipe(**options), threads)) as engine:
            assert engine.threads == threads
            engine.start_epoch([learner.next_shuffle()], np.full(11, RATE))
            for steps in np.array_split(np.arange(11), threads):
                engine.run(range(steps[0], steps[-1] + 1))
            rbm, chains = engine.results()[0]
        results.append(b"".join(array.tobytes() for array in (*rbm.arrays().values(), chains)))
    assert len(set(results)) == 1


@pytest.mark.parametrize("shape", [(1, 1), (64, 64), (131, 67)])
def test_every_way_to_threshold_gives_the_same_states(shape):
    learner = learner_of(random_rbm(*shape), 4400, 1)
    rbm, inputs = learner.rbm, learner.inputs
    expected = np.packbits(next_states(rbm, inputs.take()), axis=1, bitorder="little")
    assert np.array_equal(thresholding.thresholded(rbm, inputs, threads=2).stored, expected)
    assert np.array_equal(batched.thresholded(rbm, inputs, "cpu").stored, expected)


@pytest.mark.parametrize("shape", [(1, 1), (64, 64), (131, 67), (300, 130)])
def test_probabilities_go_up_as_those_of_rounded_rows_and_weights(shape):
    learner = learner_of(random_rbm(*shape, scale=0.3), 2200, 1, real=True)
    rbm, rows = learner.rbm, learner.inputs.stored
    rows[rows < 0.6] = 0
    rows[:] = on_levels(rows)
    grids = np.abs(rbm.weights).max(axis=0) / arithmetic.LEVELS
    rounded_weights = np.rint(rbm.weights / grids) * grids.astype(float)
    actual = probabilities.probabilities(rbm, learner.inputs, threads=2).stored
    np.testing.assert_allclose(actual, expit(rows @ rounded_weights + rbm.hidden_bias), rtol=1e-5)
    np.testing.assert_allclose(actual, next_states(rbm, rows, "probability"), atol=0.002)


def test_states_at_the_threshold_are_exact():
    """Each unit's bias cancels one row's sum, or misses it by the least amount."""
    learner = learner_of(random_rbm(300, 192), 192, 1)
    rbm, rows = learner.rbm, learner.inputs.take()
    sums = np.diag(rows @ rbm.summable_weights)
    rbm.hidden_bias[:] = np.where(np.arange(192) % 2, np.nextafter(-sums, np.inf), -sums)
    actual = thresholding.thresholded(rbm, learner.inputs, threads=1).take()
    assert np.array_equal(actual, next_states(rbm, rows))
    assert np.array_equal(np.diag(actual), np.arange(192) % 2)
