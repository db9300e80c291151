import numpy as np
import pytest
from scipy.stats import chisquare

from ratexp_ising import ising


def energy(rows, size):
    spins = 2 * rows.reshape(-1, size, size).astype(int) - 1
    return -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).sum(axis=(1, 2))


def energy_and_magnetisation(rows):
    return (energy(rows, 4) + 32) * 17 + rows.sum(axis=1, dtype=int)


@pytest.mark.parametrize("temperature", [1.2, 2.269, 5.0])
def test_a_small_lattice_matches_exact_enumeration(temperature):
    states = np.arange(2**16)[:, None] >> np.arange(16) & 1
    weights = np.exp(-energy(states, 4) / temperature)
    expected = np.bincount(energy_and_magnetisation(states), 20_000 * weights / weights.sum())
    rows = ising(4, temperature, samples=20_000, test_samples=1).train
    seen = np.bincount(energy_and_magnetisation(rows), minlength=len(expected))
    common = expected >= 5
    assert chisquare(*(np.r_[n[common], n[~common].sum()] for n in (seen, expected))).pvalue > 0.001


@pytest.mark.parametrize("temperature", [1.0, 2.269])
def test_successive_rows_of_a_chain_are_nearly_independent(temperature):
    data = ising(12, temperature, samples=3000, test_samples=1)
    for values in (data.train.mean(axis=1), energy(data.train, 12)):
        assert abs(np.corrcoef(values[:-100], values[100:])[0, 1]) < 0.1
    assert np.array_equal(data.train_labels == data.label_names.index("up"), data.train.mean(axis=1) > 0.5)
