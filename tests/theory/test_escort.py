import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ratexp.errors import InputError
from ratexp.theory.escort import above_curve, escort, large_deviation_rate, rationalize, tradeoff
from ratexp.theory.information import entropy, kl_divergence

Q = [0.7, 0.2, 0.1]
TIED = [0.4, 0.4, 0.2]
# Small whole weights make ties and zeros common.
distributions = (
    st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any).map(lambda k: np.divide(k, sum(k)))
)


def close(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("q", "budget", "expected"),
    [
        (
            Q,
            {"mu": 2},
            {"p": [0.907407, 0.074074, 0.018519], "entropy": 0.511910, "distortion": 0.188529, "price": 0.5},
        ),
        (Q, {"mu": 0.5}, {"entropy": 1.465428, "distortion": 0.109101, "price": -1}),
        (Q, {"max_entropy": 0.8}, {"distortion": 0.067185}),
        ([0.4, 0.3, 0.2, 0.1], {"max_entropy": 1}, {"mu": 4.251936, "distortion": 0.455408}),
        (TIED, {"max_entropy": 0.5}, {"distortion": 0.821928, "price": 1, "mu": math.inf}),
        (Q, {"max_entropy": 5}, {"p": Q, "mu": 1, "price": 0, "distortion": 0}),
        (Q, {"min_entropy": 1}, {"p": Q, "mu": 1}),
        (Q, {"max_distortion": 0}, {"p": Q, "mu": 1}),
        (Q, {"max_entropy": 0}, {"p": [1, 0, 0], "mu": math.inf, "price": 1, "distortion": -math.log2(0.7)}),
        (Q, {"max_distortion": math.inf}, {"p": [1, 0, 0], "entropy": 0}),
        (TIED, {"mu": math.inf}, {"p": [0.5, 0.5, 0], "entropy": 1}),
        (TIED, {"max_distortion": 0.821928}, {"entropy": 0.5}),
        ([0.9, 0, 0.1], {"mu": 0}, {"p": [0.5, 0, 0.5], "price": -math.inf}),
        ([0.9, 0, 0.1], {"min_entropy": 1}, {"p": [0.5, 0, 0.5], "mu": 0}),
        ([0.25] * 4, {"mu": 3}, {"p": [0.25] * 4, "distortion": 0}),
        ([0.25] * 4, {"max_entropy": 0.5}, {"distortion": 1.5}),
        ([1], {"max_entropy": 0}, {"p": [1], "mu": 1, "distortion": 0}),
    ],
)
def test_reference_values_and_limits(q, budget, expected):
    result = rationalize(q, **budget)
    for field, value in expected.items():
        assert getattr(result, field) == close(value)
    assert result.entropy == close(entropy(result.p))
    assert result.distortion == close(kl_divergence(result.p, q))


@pytest.mark.parametrize("q", [Q, TIED, [1 / 3] * 3])
def test_no_distribution_on_a_fine_grid_beats_the_answer(q):
    grid = _compositions(300) / 300
    entropies = special.entr(grid).sum(axis=1) / math.log(2)
    distortions = special.rel_entr(grid, q).sum(axis=1) / math.log(2)
    for name, bits in [("max_entropy", 0.3), ("max_entropy", 1.1), ("min_entropy", 1.55)]:
        allowed = entropies <= bits if name == "max_entropy" else entropies >= bits
        assert -1e-12 <= distortions[allowed].min() - rationalize(q, **{name: bits}).distortion < 0.02


@pytest.mark.parametrize(("draws", "exact"), [(100, 0.091910), (1000, 0.071375), (3000, 0.068841)])
@pytest.mark.slow
def test_the_large_deviation_rate_against_exact_enumeration(draws, exact):
    k = _compositions(draws)
    k = k[special.entr(np.arange(draws + 1) / draws)[k].sum(axis=1) <= 0.8 * math.log(2)]
    log_factorial = special.gammaln(np.arange(draws + 1) + 1)
    log_chance = special.logsumexp(log_factorial[-1] - log_factorial[k].sum(axis=1) + k @ np.log(Q))
    enumerated = -log_chance / math.log(2) / draws
    assert enumerated == close(exact)
    assert 0 < enumerated - large_deviation_rate(Q, 0.8) < math.log2(draws) / draws


@given(distributions, st.floats(0, 1))
def test_each_budget_is_met_and_they_invert_each_other(q, share):
    bits = share * entropy(q)
    result = rationalize(q, max_entropy=bits)
    assert entropy(result.p) == close(bits)
    assert rationalize(q, max_distortion=result.distortion).entropy == close(bits)
    more = entropy(q) + share * (math.log2(np.count_nonzero(q)) - entropy(q))
    assert entropy(rationalize(q, min_entropy=more).p) == close(more)


@given(distributions)
def test_the_curve_is_convex_with_slope_minus_the_price(q):
    curve = tradeoff(q, points=30)
    assert curve.entropy[[0, -1]] == close([0, math.log2(np.count_nonzero(q))])
    assert curve.distortion[curve.mu == 1].tolist() == [0]
    apart = np.diff(curve.entropy) > 1e-6
    slopes = np.diff(curve.distortion)[apart] / np.diff(curve.entropy)[apart]
    assert (np.diff(curve.entropy) >= -1e-12).all()
    assert (-curve.price[:-1][apart] - 1e-6 <= slopes).all()
    assert (slopes <= -curve.price[1:][apart] + 1e-6).all()


def test_the_distance_above_the_curve():
    q, p = [0.5, 0.3, 0.15, 0.05], [0.6, 0.35, 0.04, 0.01]
    best = rationalize(q, entropy(p))
    assert above_curve(p, q) == close(0.020427)
    assert above_curve(p, q) == close(kl_divergence(p, best.p) / best.mu)
    assert above_curve(escort(q, 0.4), q) == close(0)
    assert above_curve([0.5, 0.5], [1, 0]) == math.inf


def test_a_huge_mu_on_a_million_outcomes():
    log_q = special.log_softmax(np.random.default_rng(0).uniform(0, 1, 10**6))
    result = rationalize(np.exp(log_q), mu=5000)
    np.testing.assert_allclose(result.p, special.softmax(5000 * log_q), rtol=1e-7, atol=1e-30)
    assert rationalize(np.exp(log_q), max_entropy=result.entropy).mu == pytest.approx(5000)


@pytest.mark.parametrize("q", [[0.1 + 0.2, 0.3, 0.2, 0.2], [0.4 + 1e-12, 0.4, 0.2], [0.6, 0.4, 1e-320]])
def test_near_ties_and_tiny_probabilities(q):
    assert entropy(rationalize(q, 0.5).p) == close(0.5)
    assert entropy(rationalize(q, min_entropy=math.log2(len(q)) - 0.01).p) == close(math.log2(len(q)) - 0.01)


def test_results_are_frozen_and_the_input_is_not():
    q = np.array(Q)
    for array in (rationalize(q, mu=1).p, tradeoff(q).mu):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert q.flags.writeable


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({}, "exactly one"),
        ({"mu": 2, "max_entropy": 1}, "exactly one"),
        ({"mu": -1}, "from 0 up"),
        ({"max_entropy": math.nan}, "from 0 up"),
        ({"min_entropy": 1.2}, "2 possible outcomes"),
    ],
)
def test_impossible_budgets_are_refused(budget, message):
    with pytest.raises(InputError, match=message):
        rationalize([0.9, 0, 0.1], **budget)


def test_importing_the_theory_loads_nothing_slow():
    code = "import sys, ratexp.theory.fit; print(*sorted({'torch', 'pandas', 'scipy'} & set(sys.modules)))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def _compositions(total):
    """Every way to share `total` among three outcomes."""
    first, second = np.triu_indices(total + 1)
    return np.stack([first, second - first, total - second], axis=1)
