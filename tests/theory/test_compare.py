"""ratexp.compare, against the reference value, SciPy's optimiser and planted temperatures."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.special import entr, log_softmax, rel_entr, softmax

from ratexp import InputError, compare

Q, P = np.array([[0.7, 0.2, 0.1], [0.5, 0.3, 0.2]]), np.array([[0.9, 0.1, 0], [0.6, 0.4, 0]])


def noisy_pair(rows, outcomes, mu, noise=0.5, scale=3):
    rng = np.random.default_rng(0)
    q = scale * rng.normal(size=(rows, outcomes))
    return q, mu * q + noise * rng.normal(size=q.shape)


def test_the_reference_value():
    fit = compare(Q, P)
    assert (fit.mu, fit.explained, fit.above_curve) == pytest.approx((2.062882, 0.537220, 0.057007), abs=1e-6)
    assert "2.063" in str(fit) and "53.7% of the change" in fit._repr_html_()


@pytest.mark.parametrize(
    ("outcomes", "mu", "scale"), [(5, 0.6, 3), (5000, 1.4, 3), (5000, 0.1, 30), (5000, 30, 0.1)]
)
def test_every_field_is_that_of_a_direct_optimisation(outcomes, mu, scale):
    q, p_logits = noisy_pair(12, outcomes, mu, scale=scale)
    p = softmax(p_logits, axis=1)

    def distortion(rows, power):
        return (-entr(rows) - rows * log_softmax(power * q, axis=1)).sum(axis=1).mean() / math.log(2)

    def bits(rows):
        return entr(rows).sum(axis=1).mean() / math.log(2)

    best = minimize_scalar(lambda power: distortion(p, power), (mu / 2, mu))
    as_long = softmax(brentq(lambda power: bits(softmax(power * q, axis=1)) - bits(p), 0, 99) * q, axis=1)
    fit = compare(q, p_logits, logits=True)
    assert fit.mu == pytest.approx(best.x, rel=1e-4)
    assert fit.divergence == pytest.approx(distortion(p, 1)) and fit.residual == pytest.approx(best.fun, 1e-3)
    assert fit.bits_saved == pytest.approx(bits(softmax(q, axis=1)) - bits(p))
    assert fit.above_curve == pytest.approx(distortion(p, 1) - distortion(as_long, 1), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("outcomes", [4, 3000])
@pytest.mark.parametrize("mu", [0.5, 1, 1 / 0.7, 5])
def test_a_planted_temperature_explains_everything(outcomes, mu):
    q, p = noisy_pair(20, outcomes, mu, noise=0)
    q[:, 0], p[:, 0] = np.finfo(np.float32).min, -np.inf
    fit = compare(q, p, logits=True)
    assert (fit.mu, fit.explained, fit.above_curve) == pytest.approx((mu, 1, 0), abs=2e-4)


@pytest.mark.slow
def test_the_interval_covers_with_noisy_groups():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        q = np.sort(2 * rng.normal(size=(40, 10, 5)), axis=2)
        escort = softmax(1.5 * q, axis=2)
        # p's mean is the planted escort, and a text's tokens share the random number behind their error.
        drawn = (escort.cumsum(axis=2) > rng.random((40, 1, 1))).argmax(axis=2)
        p = (escort + np.eye(5)[drawn]) / 2
        low, high = compare(softmax(q, axis=2), p).interval
        covered.append(low < 1.5 < high)
    assert 0.92 < np.mean(covered) < 0.98
    row_by_row = compare(softmax(q, axis=2), p, groups=np.arange(400)).interval
    assert np.ptp(row_by_row) < (high - low) / 2


@pytest.mark.slow
def test_every_form_of_input_gives_one_result():
    import torch

    q, p = (softmax(each, axis=1) for each in noisy_pair(24, 4, 1.5))
    texts = np.repeat(list("abcdef"), 4)
    expected = compare(q, p, groups=texts)
    frame, shuffled = pd.DataFrame(q), pd.DataFrame(p).sample(frac=1, random_state=0).iloc[:, ::-1]
    for fit in (
        compare(q.tolist(), p.tolist(), groups=texts.tolist()),
        compare(q.reshape(6, 4, 4), p.reshape(6, 4, 4)),
        compare(iter(np.split(q, 3)), np.split(p, 3), groups=iter(np.split(texts, 3))),
        compare(torch.tensor(q, requires_grad=True).log(), torch.tensor(p).float().log(), True, texts),
        compare(frame, shuffled, groups=pd.Series(texts).sample(frac=1, random_state=1)),
    ):
        assert (fit.mu, *fit.interval) == pytest.approx((expected.mu, *expected.interval), rel=1e-5)
    assert expected.divergence == pytest.approx(rel_entr(p, q).sum() / 24 / math.log(2))


@pytest.mark.slow
def test_a_stream_is_not_kept():
    q, p = noisy_pair(10, 20_000, 1.3)
    tracemalloc.start()
    compare((q for _ in range(40)), (p for _ in range(40)), logits=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40 * q.nbytes / 4


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_mask_rules_an_outcome_out(mask):
    q, p = noisy_pair(20, 6, 2, noise=0)
    q[3, 1] = mask
    assert compare(q, p, logits=True).status == "infinite"
    p[3, 1] = mask
    assert compare(q, p, logits=True).mu == pytest.approx(2)


def test_batches_are_matched_by_their_names():
    import pyarrow as pa

    q, p = (pd.DataFrame(softmax(each, axis=1), columns=list("wxyz")) for each in noisy_pair(24, 4, 2, 0))
    turned = [p.iloc[:12, ::-1], p.iloc[:11:-1, [1, 0, 2, 3]]]
    assert compare([q[:12], q[12:]], iter(turned)).mu == pytest.approx(2)
    assert compare([q.iloc[0], q.iloc[1]], [p.iloc[0, ::-1], p.iloc[1]]).mu == pytest.approx(2)
    assert compare(pa.table(q), pa.table(p.iloc[:, ::-1])).mu == pytest.approx(2)
    groups, noisy = pd.Series(np.arange(24) // 5), (p + 0.1) / 1.4
    streamed = compare([q[:12], q[12:]], [noisy[:12], noisy[12:]], groups=groups[::-1])
    assert streamed.interval == pytest.approx(compare(q, noisy, groups=groups.to_numpy()).interval)


def test_the_limits():
    infinite = compare(P, Q)
    assert (infinite.status, infinite.divergence, infinite.mu) == ("infinite", math.inf, None)
    assert "swap" in str(infinite)
    assert compare([[0.5, 0.5, 0]], [[0.9, 0.1, 0]]).status == "too_flat"
    greedy = compare(Q, np.eye(3)[[0, 0]])
    assert (greedy.mu, greedy.interval, greedy.explained) == (math.inf, None, pytest.approx(1))
    assert compare(Q, Q[:, ::-1]).mu == 0
    assert compare(Q[0], P[0]).interval is None and compare(Q, P, groups=[7, 7]).interval is None


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: compare(np.log(Q), np.log(Q)), "logits=True"),
        (lambda: compare(np.log(Q), P, logits=True), "p holds probabilities"),
        (lambda: compare(Q[:, :2], P[:, :2]), "does not sum to 1.*unrounded and in at least 32 bits.$"),
        (lambda: compare((Q / 1.04).round(2), np.log(Q), logits=True), "q holds probabilities"),
        (lambda: compare(100 * Q, 100 * P, logits=True), "q holds probabilities"),
        (lambda: compare(np.full((2, 3), -1e9), np.log(Q), logits=True), "no possible outcome"),
        (lambda: compare(Q, P * np.nan), "NaN"),
        (lambda: compare(Q, P[:1]), r"q gave \(2, 3\) where p gave \(1, 3\)"),
        (lambda: compare([Q, Q], [P]), "p gave no more rows"),
        (lambda: compare(iter([]), iter([])), "no rows"),
        (lambda: compare(Q[:, :1], P[:, :1], logits=True), "2 or more outcomes"),
        (lambda: compare({"logits": Q}, P), "give the logits"),
        (lambda: compare(Q, P, groups=[1, 2, 3]), "3 labels, for 2 rows"),
        (lambda: compare(Q, P, groups=[1, np.nan]), "missing"),
        (lambda: compare(pd.DataFrame(Q), pd.DataFrame(P, columns=list("abc"))), "same outcomes"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
