import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import zeta

from ratexp.errors import InputError
from ratexp.theory.power_law import PowerLawFit, fit_power_law, power_sum

REFERENCE = np.repeat([1, 2, 3, 4, 5, 7, 12], [400, 61, 20, 9, 5, 3, 1])


def bounded_sample(alpha, k_max, size, rng):
    k = np.arange(1, k_max + 1)
    return rng.choice(k, size, p=k**-alpha / (k**-alpha).sum())


def test_the_reference_spectrum_is_not_mistaken_for_zipf():
    fit = fit_power_law(REFERENCE, k_min=1)
    assert (fit.status, fit.k_min, fit.states) == ("ok", 1, 499)
    assert fit.alpha == pytest.approx(2.8831, abs=5e-5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.alpha = 2


@given(st.floats(0, 300), st.integers(1, 5000), st.integers(-1, 3000))
def test_power_sum_equals_the_plain_sum(alpha, first, length):
    expected = ((np.arange(first, first + length + 1) / first) ** -alpha).sum()
    assert power_sum(alpha, first, first + length) == pytest.approx(expected, rel=1e-10)


@given(st.floats(1.001, 20), st.integers(1, 5000))
def test_the_endless_power_sum_is_hurwitz_zeta(alpha, first):
    assert power_sum(alpha, first, math.inf) == pytest.approx(zeta(alpha, first) * first**alpha, rel=1e-10)


@pytest.mark.parametrize("alpha", [1.6, 2.0, 3.5, 6.0])
def test_planted_exponents_come_back_with_honest_errors(alpha):
    rng = np.random.default_rng(0)
    fits = [fit_power_law(rng.zipf(alpha, 5000), k_min=1) for _ in range(100)]
    scores = np.array([(fit.alpha - alpha) / fit.error for fit in fits])
    assert abs(scores.mean()) < 0.35
    assert 0.75 < scores.std() < 1.25


@pytest.mark.parametrize("alpha", [0.5, 1.0, 2.0])
def test_k_max_truncates_the_law_and_ignores_larger_counts(alpha):
    counts = bounded_sample(alpha, 300, 20_000, np.random.default_rng(1))
    fit = fit_power_law(np.r_[counts, 5000, 9000], k_min=1, k_max=300)
    assert fit == fit_power_law(counts, k_min=1, k_max=300)
    assert fit.alpha == pytest.approx(alpha, abs=4 * fit.error)


def test_the_search_finds_where_the_power_law_starts():
    rng = np.random.default_rng(2)
    tail = rng.zipf(2.5, 500_000)
    counts = np.r_[tail[tail >= 8], rng.integers(1, 8, 5000)]
    fit = fit_power_law(counts)
    assert 8 <= fit.k_min <= 20
    assert fit.alpha == pytest.approx(2.5, abs=0.1)
    assert fit.distance < fit_power_law(counts, k_min=1).distance / 10


def test_the_distance_is_the_largest_gap_at_any_size():
    counts = np.repeat([2, 3, 40], [30, 10, 20])
    fit = fit_power_law(counts, k_min=1)
    k = np.arange(1, 100)
    gaps = np.cumsum(k**-fit.alpha) / zeta(fit.alpha) - (counts <= k[:, None]).mean(axis=1)
    assert fit.distance == pytest.approx(np.abs(gaps).max())


def test_a_steep_law_far_from_one_does_not_underflow():
    counts = 10_000 + np.random.default_rng(3).geometric(0.1, 5000) - 1
    assert fit_power_law(counts, k_min=10_000).alpha == pytest.approx(-10_000 * math.log(0.9), rel=0.05)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("alpha", "k_min"), [(1.8, 1), (2.5, 3)])
def test_the_powerlaw_package_agrees(alpha, k_min):
    powerlaw = pytest.importorskip("powerlaw")
    counts = np.random.default_rng(4).zipf(alpha, 5000)
    theirs = powerlaw.Fit(counts, xmin=k_min, discrete=True, estimate_discrete=False, verbose=False)
    assert fit_power_law(counts, k_min=k_min).alpha == pytest.approx(theirs.power_law.alpha, abs=1e-3)


@pytest.mark.parametrize(
    ("counts", "options", "status"),
    [
        ([60_000], {}, "too_few_states"),
        (REFERENCE, {"k_min": 100}, "too_few_states"),
        ([1] * 1000, {}, "too_few_sizes"),
        ([1] * 1000 + [2] * 3, {}, "too_few_sizes"),
        (np.repeat([1, 2, 3], [10, 40, 90]), {"k_max": 3}, "not_falling"),
    ],
)
def test_nothing_to_fit_gives_a_status_and_no_number(counts, options, status):
    assert fit_power_law(counts, **options) == PowerLawFit(status)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([0.5, 0.5], {}, "whole numbers"),
        ([], {}, "not empty"),
        (REFERENCE, {"k_min": 0}, "k_min"),
        (REFERENCE, {"k_max": 2.5}, "k_max"),
        (REFERENCE, {"k_min": 5, "k_max": 2}, "below k_min"),
    ],
)
def test_bad_input_is_refused(counts, options, message):
    with pytest.raises(InputError, match=message):
        fit_power_law(counts, **options)
