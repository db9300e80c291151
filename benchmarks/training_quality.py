"""Does the fast engine train networks as good as the reference engine's? Prints the docs' table.

    python benchmarks/training_quality.py [--recipe binary|grey|song] [--seeds 5] [--epochs 3]

The engines get different seeds, so that their results are independent samples. The likelihood is that of
the test images in black and white, whatever the network trained on.
"""

from __future__ import annotations

import argparse
import os
import warnings
from typing import Any, Literal

import numpy as np
from scipy.stats import ttest_ind

from ratexp.contracts import Training, encode_layers
from ratexp.data.mnist import mnist
from ratexp.models.dbn import DBN
from ratexp.models.likelihood import log_likelihood
from ratexp.theory.counts import resolution

WIDTHS = (500, 250, 120, 60, 30, 25, 20, 15, 10, 5)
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


def measure(recipe: str, engine: Literal["fast", "reference"], seed: int, epochs: int) -> list[float]:
    root = os.environ.get("RATEXP_DATA")
    binary = mnist(root)
    dataset = binary if recipe == "binary" else mnist(root, threshold=None)
    model = DBN(WIDTHS, epochs, **RECIPES[recipe])
    model.fit(dataset, Training(seed, engine=engine, threads=1))
    likelihood = log_likelihood(model.rbms[0], binary.test_samples, seed).value
    return [likelihood, *(resolution(layer.counts) for layer in encode_layers(model, dataset))]


def print_table(fast: np.ndarray, reference: np.ndarray) -> None:
    names = ["test log-likelihood, 500 units", *(f"H[s], {width} units" for width in WIDTHS)]
    print("| bits, mean ± s.d. over seeds | fast | reference | p (Welch) |\n| --- | --- | --- | --- |")
    warnings.filterwarnings("ignore", "Precision loss")  # in the widest layer, H[s] is log M for every seed
    for name, *both in zip(names, fast.T, reference.T, strict=True):
        cells = " | ".join(f"{values.mean():.3f} ± {values.std(ddof=1):.3f}" for values in both)
        print(f"| {name} | {cells} | {ttest_ind(*both, equal_var=False).pvalue:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the fast engine's networks with the reference's.")
    parser.add_argument("--recipe", choices=RECIPES, default="binary")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    recipe, seeds, epochs = options.recipe, range(options.seeds), options.epochs
    fast = [measure(recipe, "fast", seed, epochs) for seed in seeds]
    reference = [measure(recipe, "reference", len(seeds) + seed, epochs) for seed in seeds]
    print_table(np.array(fast), np.array(reference))


if __name__ == "__main__":
    main()
