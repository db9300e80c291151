import numpy as np
import pytest
from scipy.stats import multivariate_normal

from ratexp.data.gaussian import gaussian_decisions
from ratexp.data.synthetic import hierarchy
from ratexp.errors import InputError


@pytest.mark.parametrize("make", [hierarchy, gaussian_decisions])
def test_the_seed_alone_decides_the_rows(make):
    first, again, other = (make(samples=300, test_samples=50, seed=seed) for seed in (0, 0, 1))
    assert first.digest() == again.digest() != other.digest()
    assert np.array_equal(make(samples=900, test_samples=50).test, first.test)
    assert first.train_samples.is_binary


@pytest.mark.parametrize("make", [hierarchy, gaussian_decisions])
def test_absurd_sizes_are_refused_before_any_work(make):
    with pytest.raises(InputError, match="past the limit"):
        make(samples=10**12)


def test_without_noise_the_rows_are_the_leaves_with_uneven_weights():
    data = hierarchy(samples=20_000, bits=200, branching=[2, 5], flip_rates=[0.3, 0.1], noise=0)
    leaves, first, counts = np.unique(
        data.train_samples.stored, axis=0, return_index=True, return_counts=True
    )
    assert len(leaves) == 10
    assert counts.max() > 3 * counts.min()
    assert np.bincount(data.train_labels[first]).tolist() == [5, 5]


def test_rows_differ_as_the_flip_rates_predict():
    data = hierarchy(samples=400, bits=20_000, branching=[2], flip_rates=[0.2], noise=0.1, test_samples=1)
    left, right = (data.train[data.train_labels == label] for label in (0, 1))
    assert (left[0] != left[1]).mean() == pytest.approx((1 - 0.8**2) / 2, abs=0.01)
    assert (left[0] != right[0]).mean() == pytest.approx((1 - 0.8**2 * 0.6**2) / 2, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"branching": [2, 2]}, "they have 2 and 4"),
        ({"branching": [], "flip_rates": []}, "at least one"),
        ({"branching": [1000] * 4}, "Lower data.branching"),
    ],
)
def test_a_malformed_tree_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        hierarchy(**options)


@pytest.mark.parametrize("mixture", [False, True])
def test_gaussian_bits_cut_at_quantiles_and_correlate_as_theory_says(mixture):
    data = gaussian_decisions(samples=40_000, features=4, thresholds=3, rho=0.4, mixture=mixture)
    assert data.train_samples.mean() == pytest.approx([0.75, 0.5, 0.25] * 4, abs=0.012)
    assert data.feature_names[4] == "x2 > 0"
    means = [1, -1] if mixture else [0]
    both_below = np.mean([multivariate_normal([m, m], [[1, 0.4], [0.4, 1]]).cdf([0, 0]) for m in means])
    assert (data.train[:, [1, 4]] == 0).all(axis=1).mean() == pytest.approx(both_below, abs=0.01)


@pytest.mark.parametrize(("rule", "used"), [("linear", 4), ("additive", 4), ("piecewise", 3)])
def test_only_the_first_features_move_the_decision(rule, used):
    data = gaussian_decisions(samples=40_000, features=6, thresholds=7, rho=0, rule=rule)
    assert 0.3 < data.train_labels.mean() < 0.7
    effect = np.abs(np.corrcoef(data.train.T, data.train_labels)[-1, :-1]).reshape(6, 7).max(axis=1)
    assert effect[:used].min() > 0.05
    assert effect[used:].max() < 0.02


def test_the_linear_rule_has_its_weights():
    data = gaussian_decisions(samples=40_000, features=5, thresholds=1, rho=0)
    expected = 0.5 + np.arcsin(np.array([4, 3, 2, 1, 0]) / np.sqrt(30)) / np.pi
    assert (data.train_labels == data.train.T).mean(axis=1) == pytest.approx(expected, abs=0.01)
