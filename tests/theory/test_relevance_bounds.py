import math

import numpy as np
import pytest
from scipy.stats import binom

from ratexp.theory.counts import relevance, resolution
from ratexp.theory.information import entropy
from ratexp.theory.relevance_bounds import random_baseline, relevance_bound


def partitions(total, largest):
    if total == 0:
        yield []
    for part in range(min(total, largest), 0, -1):
        yield from ([part, *rest] for rest in partitions(total - part, part))


def test_no_sample_of_sixteen_passes_the_bound():
    for counts in partitions(16, 16):
        assert relevance(counts) <= relevance_bound(resolution(counts), 16) + 1e-9


@pytest.mark.parametrize("beta", [0.5, 1.0, 1.5, 2.0, 4.0])
def test_power_laws_attain_the_bound(beta):
    k = np.arange(1, 60_001)
    p = k**-beta / (k**-beta).sum()
    bits = math.log2(60_000) - p @ np.log2(k)
    assert relevance_bound(bits, 60_000) == pytest.approx(min(entropy(p), bits), abs=1e-6)


@pytest.mark.parametrize("states", [3000, 60_000, 1_000_000])
def test_the_baseline_follows_the_binomial_law(states):
    k = np.arange(1, 200)
    p = binom.pmf(k - 1, 59_999, 1 / states)  # how many others share a sample's state
    bits = math.log2(60_000) - p @ np.log2(k)
    assert np.interp(bits, *random_baseline(60_000)) == pytest.approx(entropy(p), abs=0.04)


def test_a_single_sample_has_no_relevance():
    assert relevance_bound(0, 1) == 0
    assert not np.any(random_baseline(1))
