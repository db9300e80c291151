"""`data=ising`: a square Ising lattice with periodic edges, at a given temperature."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ratexp.contracts import Dataset, Samples

Rows = Annotated[int, Field(ge=1, le=2_000_000)]
BURN_IN = 100


def ising(
    size: Annotated[int, Field(ge=3, le=64)] = 12,
    temperature: Annotated[float, Field(gt=0)] = 2.269,
    samples: Rows = 20_000,
    test_samples: Rows = 4_000,
    sweeps: Annotated[int, Field(ge=1, le=1000)] = 10,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Spins drawn from exp(sum over neighbours of s_i s_j / T), labelled by the sign of their sum."""
    rng = np.random.default_rng(seed)
    train, test = (
        Samples.from_bits(_draw(n, size, temperature, sweeps, rng)) for n in (samples, test_samples)
    )
    train_labels, test_labels = (
        np.concatenate([np.sign(2 * chunk.sum(axis=1, dtype=int) - size**2) + 1 for chunk in rows.chunks()])
        for rows in (train, test)
    )
    names = ["down", "balanced", "up"]
    return Dataset(train, test, train_labels, test_labels, label_names=names, image_shape=(size, size))


def _draw(
    rows: int, size: int, temperature: float, sweeps: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    spins = np.ones((min(rows, 100), size, size), dtype=bool)
    for start in range(0, rows, len(spins)):
        for _ in range(sweeps if start else BURN_IN):
            spins = _flip_clusters(spins, temperature, rng)
        yield spins.reshape(len(spins), -1)[: rows - start]


def _flip_clusters(spins: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """A Swendsen-Wang sweep of each lattice. Single flips would stall at and below the critical point."""
    sites = np.arange(spins.size, dtype=np.int32).reshape(spins.shape)
    ends = []
    for axis in (1, 2):
        bonded = (spins == np.roll(spins, 1, axis)) & (rng.random(spins.shape) < -np.expm1(-2 / temperature))
        ends.append([sites[bonded], np.roll(sites, 1, axis)[bonded]])
    left, right = np.hstack(ends)
    count, cluster = connected_components(
        coo_array((np.ones(len(left)), (left, right)), (spins.size,) * 2), False
    )
    return (rng.random(count) < 0.5)[cluster].reshape(spins.shape)
