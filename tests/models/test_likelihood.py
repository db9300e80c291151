import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from ratexp.errors import InputError
from ratexp.models import likelihood
from ratexp.models.likelihood import log_likelihood
from ratexp.models.rbm import RBM


def random_rbm(visible, hidden, labels=0, scale=1.0):
    rng = np.random.default_rng(0)
    shapes = [(visible, hidden), visible, hidden] + ([(labels, hidden), labels] if labels else [])
    return RBM(*(rng.normal(0, scale, shape).astype(np.float32) for shape in shapes))


def all_rows(width):
    return np.array(list(itertools.product([0, 1], repeat=width)))


def log_joint(rbm):
    """ln p(v, h) from the energy itself, with the label summed out."""
    v, h = map(all_rows, rbm.weights.shape)
    scores = v @ rbm.weights @ h.T + (v @ rbm.visible_bias)[:, None] + h @ rbm.hidden_bias
    if rbm.label_weights is not None:
        scores += logsumexp(h @ rbm.label_weights.T + rbm.label_bias, axis=1)
    return scores - logsumexp(scores)


@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (7, 4, 3), (4, 7, 3)])
def test_the_exact_value_matches_a_sum_over_both_sides(shape):
    rbm = random_rbm(*shape)
    result = log_likelihood(rbm, all_rows(shape[0])[:9])
    assert (result.method, result.error, result.reverse) == ("exact", 0, result.value)
    assert result.value == pytest.approx(logsumexp(log_joint(rbm), axis=1)[:9].mean() / np.log(2), abs=1e-4)


@pytest.mark.parametrize("labels", [0, 4])
@pytest.mark.slow
def test_ais_finds_the_exact_value_within_its_error(labels, monkeypatch):
    rbm = random_rbm(40, 12, labels, scale=0.6)
    rng = np.random.default_rng(1)
    scores = likelihood.hidden_log_scores(rbm)
    hidden = likelihood.numbered_states(rng.choice(2**12, 500, p=np.exp(scores - logsumexp(scores))), 12)
    rows = rng.random((500, 40)) < rbm.visible_probabilities(hidden)
    exact = log_likelihood(rbm, rows).value
    monkeypatch.setattr(likelihood, "MAX_EXACT_TERMS", 0)
    results = [log_likelihood(rbm, rows, seed, steps=150) for seed in range(20)]
    assert {result.method for result in results} == {"ais"}
    misses = np.array([(result.value - exact) / result.error for result in results])
    assert abs(misses.mean()) < 0.8
    assert 0.5 < misses.std() < 1.6
    assert np.mean([result.reverse for result in results]) == pytest.approx(exact, abs=0.05)


def test_too_short_an_annealing_shows_as_a_gap():
    rbm = random_rbm(60, 40)
    rows = np.random.default_rng(2).random((200, 60)) < 0.5
    for _ in range(50):
        rows = rbm.visible_probabilities(rbm.hidden_probabilities(rows) > 0.5) > 0.5
    short, long = (log_likelihood(rbm, rows, steps=steps) for steps in (5, 2000))
    assert short.value - short.reverse > 10 * abs(long.value - long.reverse)
    assert log_likelihood(rbm, rows, steps=5) == short


@pytest.mark.parametrize("rows", [np.full((3, 7), 0.5), np.ones((3, 6))])
def test_only_binary_rows_of_the_right_width_have_a_likelihood(rows):
    with pytest.raises(InputError, match="7 0s and 1s"):
        log_likelihood(random_rbm(7, 4), rows)
