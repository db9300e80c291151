"""Components that need no torch and misbehave on request, for testing the commands."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ratexp import Dataset, Report
from ratexp.contracts import gives

if os.environ.get("QUICK_BLANK_FIGURES"):  # as the fixture `figures` does in the tests' own process
    from matplotlib.figure import Figure

    save = Figure.savefig
    Figure.get_layout_engine = lambda _: None
    Figure.savefig = lambda _, *args, **options: save(Figure((0.1, 0.1)), *args, **options)


@gives("loss", "threads")
class Prefixes:
    """Each layer keeps the first bits of the input, in an order that the seed decides."""

    def __init__(self, widths: list[int], fail: str | None = None, wait_for: str | None = None):
        self.widths, self.fail, self.wait_for = widths, fail, wait_for

    def fit(self, dataset, training):
        self.order = np.random.default_rng(training.seed).permutation(dataset.width)
        training.log(1, 1, {"loss": 2.0, "threads": training.threads or 0})
        if self.wait_for:
            with (training.checkpoints / "starts").open("a") as starts:
                starts.write("x")
            Path("training").touch()
            while not Path(self.wait_for).exists():
                time.sleep(0.05)
        training.log(1, 2, {"loss": 1.0})
        if self.fail == "raise":
            raise ZeroDivisionError("as asked")
        if self.fail == "exit":
            sys.exit(0)
        if self.fail == "crash":
            os._exit(9)

    def encode(self, samples):
        return [samples[:, self.order[:width]] for width in self.widths]

    def save(self, folder):
        np.save(folder / "order.npy", self.order)

    def load(self, folder):
        self.order = np.load(folder / "order.npy")


def from_file(path: str):
    rows = np.load(path)
    return Dataset(rows, rows)


def echo(run, text: str = "hello", fail: bool = False):
    if fail:
        raise KeyError("as asked")
    table = pd.DataFrame({"layer": [layer.number for layer in run.layers], text: 1.5, "note": text})
    return Report({text: 1.0, "endless": float("inf")}, {"echo": table}, findings=[text])
