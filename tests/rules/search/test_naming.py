import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from ratexp.rules.search.grid import BinnedRows
from ratexp.rules.search.naming import contexts_in, nameable


def named(categories, other, classes):
    count = categories.max() + 1
    bins = np.column_stack([categories, other]).astype(np.uint16)
    grid = BinnedRows(bins, np.array([1, 16]), np.array([count, 16]))
    return nameable(categories, count, classes, lambda: contexts_in(grid, classes))


def test_on_all_rows_it_is_scipys_g_test_with_bonferronis_correction():
    rng = np.random.default_rng(0)
    categories = rng.integers(30, size=6000)
    classes = (rng.random(6000) < 0.3 + 0.01 * categories).astype(int)
    expected = []
    for category in range(30):
        table = np.bincount(2 * (categories == category) + classes).reshape(2, 2)
        g = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
        expected.append(chi2.sf(g, 1) < 0.025 / 30)
    assert 3 < sum(expected) < 27
    assert nameable(categories, 30, classes, lambda: [np.arange(2)]).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 60])
def test_noise_is_seldom_named(count):
    rng = np.random.default_rng(0)
    false_alarms = 0
    for _ in range(100):
        other = rng.integers(16, size=1500)
        classes = (rng.random(1500) < other / 20).astype(int)
        false_alarms += named(rng.integers(count, size=1500), other, classes).any()
    assert false_alarms <= 10  # at a rate of 5%, more has a chance of 1%


def test_an_effect_that_shows_only_with_another_column_is_found():
    rng = np.random.default_rng(0)
    categories, other = rng.integers(4, size=2000), rng.integers(16, size=2000)
    assert named(categories, other, ((categories == 2) ^ (other >= 8)).astype(int))[2]
