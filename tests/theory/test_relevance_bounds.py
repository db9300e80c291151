import math

import numpy as np
import pytest
from scipy.stats import binom

from ratexp.theory.information import entropy, relevance, resolution
from ratexp.theory.relevance_bounds import random_baseline, relevance_bound


def partitions(total, largest):
    if total == 0:
        yield []
    for part in range(min(total, largest), 0, -1):
        yield from ([part, *rest] for rest in partitions(total - part, part))


@pytest.mark.parametrize("samples", [2, 3, 7, 16, 24])
def test_no_sample_passes_the_bound_and_the_best_comes_near_it(samples):
    points = np.array([(resolution(k), relevance(k)) for k in partitions(samples, samples)])
    bounds = np.array([relevance_bound(bits, samples) for bits in points[:, 0]])
    assert (points[:, 1] <= bounds + 1e-9).all()
    assert bounds.max() < points[:, 1].max() + 0.3


@pytest.mark.parametrize(("beta", "largest"), [(0.0, 250), (0.5, 150), (1.0, 120), (2.0, 40), (4.0, 10)])
def test_rounded_power_laws_come_near_the_bound(beta, largest):
    k = np.arange(1, largest + 1)
    counts = np.repeat(k, np.ceil((largest / k) ** (1 + beta) / math.e).astype(int))
    assert 0 <= relevance_bound(resolution(counts), int(counts.sum())) - relevance(counts) < 0.02


def test_the_bound_allows_no_more_counts_than_fit_into_the_samples():
    assert sum(range(346)) <= 60_000 < sum(range(347))
    assert max(relevance_bound(bits, 60_000) for bits in np.linspace(0, 15.8, 200)) < math.log2(345)


@pytest.mark.parametrize("states", [3000, 60_000, 1_000_000])
def test_the_baseline_follows_the_binomial_law(states):
    k = np.arange(1, 200)
    p = binom.pmf(k - 1, 59_999, 1 / states)  # how many others share a sample's state
    bits = math.log2(60_000) - p @ np.log2(k)
    assert np.interp(bits, *random_baseline(60_000)) == pytest.approx(entropy(p), abs=0.04)


def test_a_single_sample_has_no_relevance():
    assert relevance_bound(0, 1) == 0
    assert not np.any(random_baseline(1))
