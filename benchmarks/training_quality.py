"""Does the fast engine train the same networks as the reference engine, but for chance?

    python benchmarks/training_quality.py FOLDER [--recipes binary grey song] [--seeds 20] [--epochs 3]

Each result is saved in the folder as it comes, and a second call goes on where the first one stopped.
The likelihood is that of the test images in black and white, whatever the network trained on.

Both engines train each seed, from the same first weights and on the same minibatches, but with their own
Gibbs samples. If they are alike, a seed's differences are as likely to have all their signs turned. Turning
them at random shows how large the largest |t| of a recipe's dependent measures gets by chance. Each recipe
has a third of the 5% level, so all intervals of all three hold together with a probability of 95%.
"""

from __future__ import annotations

import argparse
import os
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from ratexp.contracts import Dataset, Training, encode_layers
from ratexp.data.mnist import mnist
from ratexp.models.dbn import DBN
from ratexp.models.likelihood import log_likelihood
from ratexp.theory.information import resolution

WIDTHS = (500, 250, 120, 60, 30, 25, 20, 15, 10, 5)
MEASURES = ("test log-likelihood, 500 units", *(f"H[s], {width} units" for width in WIDTHS))
RECIPES: dict[str, dict[str, Any]] = {
    "binary": {},
    "grey": {"states": "probability"},
    "song": {
        "states": "probability",
        "reconstruction": "probability",
        "init_scale": 96,
        "rate_schedule": "late",
        "weight_decay": 1e-4,
    },
}
FIRST_SEED = 100
LEVEL = 0.05 / len(RECIPES)
SIGN_DRAWS = 20_000


@cache
def images(grey: bool) -> Dataset:
    return mnist(os.environ.get("RATEXP_DATA"), **({"threshold": None} if grey else {}))


def measure(
    folder: Path, recipe: str, engine: Literal["fast", "reference"], seed: int, epochs: int
) -> np.ndarray:
    """One network's MEASURES, in bits. It is trained only if the folder lacks them."""
    file = folder / f"{recipe}-{engine}-seed{seed}-epochs{epochs}.txt"
    if not file.exists():
        dataset = images(grey=recipe != "binary")
        model = DBN(WIDTHS, epochs, **RECIPES[recipe])
        model.fit(dataset, Training(seed, engine=engine, threads=1))
        with threadpool_limits(1):
            likelihood = log_likelihood(model.rbms[0], images(grey=False).test_samples, seed).value
            entropies = [resolution(layer.counts) for layer in encode_layers(model, dataset)]
        np.savetxt(file, [likelihood, *entropies])
    return np.loadtxt(file)


def standard_error(differences: np.ndarray) -> np.ndarray:
    """That of the mean over seeds, for an array of (..., seeds, measures).

    It is never quite 0, although the widest layer's H[s] may be the same for every seed.
    """
    return np.maximum(differences.std(axis=-2, ddof=1), 1e-9) / np.sqrt(differences.shape[-2])


def print_table(recipe: str, fast: np.ndarray, reference: np.ndarray) -> None:
    """Compare two arrays of (seeds, measures)."""
    differences = fast - reference
    signs = np.random.default_rng(0).choice([-1, 1], (SIGN_DRAWS, len(differences), 1))
    turned = signs * differences
    largest_t_by_chance = np.abs(turned.mean(axis=1) / standard_error(turned)).max(axis=1)
    critical_t = np.quantile(largest_t_by_chance, 1 - LEVEL)

    print(f"\n| {recipe} | fast, mean ± s.d. | reference | difference, with its interval | t | corrected p |")
    print("| --- " * 6 + "|")
    for index, name in enumerate(MEASURES):
        cells = [
            f"{each[:, index].mean():.3f} ± {each[:, index].std(ddof=1):.3f}" for each in (fast, reference)
        ]
        mean, error = differences[:, index].mean(), standard_error(differences)[index]
        p = min(1, len(RECIPES) * np.mean(largest_t_by_chance >= abs(mean / error)))
        cells += [f"{mean:+.3f} ± {critical_t * error:.3f}", f"{mean / error:+.1f}", f"{p:.3f}"]
        print("|", " | ".join([name, *cells]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the fast engine's networks with the reference's.")
    parser.add_argument("folder", type=Path, help="keeps each network's measures")
    parser.add_argument("--recipes", choices=RECIPES, nargs="+", default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    folder, seeds = options.folder, range(FIRST_SEED, FIRST_SEED + options.seeds)
    folder.mkdir(parents=True, exist_ok=True)
    for recipe in options.recipes:
        fast = [measure(folder, recipe, "fast", seed, options.epochs) for seed in seeds]
        reference = [measure(folder, recipe, "reference", seed, options.epochs) for seed in seeds]
        print_table(recipe, np.array(fast), np.array(reference))


if __name__ == "__main__":
    main()
