"""Does the fast engine train networks as good as the reference engine's? Prints the docs' table.

    python benchmarks/training_quality.py [--seeds 5] [--epochs 3]

The engines get different seeds, so that their results are independent samples.
"""

from __future__ import annotations

import argparse
import os
import warnings
from typing import Literal

import numpy as np
from scipy.stats import ttest_ind

from ratexp.contracts import Dataset, Training, encode_layers
from ratexp.data.mnist import mnist
from ratexp.models.dbn import DBN
from ratexp.models.likelihood import log_likelihood
from ratexp.theory.counts import resolution

WIDTHS = (500, 250, 120, 60, 30, 25, 20, 15, 10, 5)


def measure(dataset: Dataset, engine: Literal["fast", "reference"], seed: int, epochs: int) -> list[float]:
    model = DBN(WIDTHS, epochs)
    model.fit(dataset, Training(seed, engine=engine, threads=1))
    likelihood = log_likelihood(model.rbms[0], dataset.test_samples, seed).value
    return [likelihood, *(resolution(layer.counts) for layer in encode_layers(model, dataset))]


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the fast engine's networks with the reference's.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    dataset, seeds = mnist(os.environ.get("RATEXP_DATA")), range(options.seeds)
    fast = np.array([measure(dataset, "fast", seed, options.epochs) for seed in seeds])
    reference = np.array([measure(dataset, "reference", len(seeds) + seed, options.epochs) for seed in seeds])

    names = ["test log-likelihood, 500 units", *(f"H[s], {width} units" for width in WIDTHS)]
    print("| bits, mean ± s.d. over seeds | fast | reference | p (Welch) |\n| --- | --- | --- | --- |")
    warnings.filterwarnings("ignore", "Precision loss")  # in the widest layer, H[s] is log M for every seed
    for name, *both in zip(names, fast.T, reference.T, strict=True):
        cells = " | ".join(f"{values.mean():.3f} ± {values.std(ddof=1):.3f}" for values in both)
        print(f"| {name} | {cells} | {ttest_ind(*both, equal_var=False).pvalue:.2f} |")


if __name__ == "__main__":
    main()
