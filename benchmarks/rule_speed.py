"""CPU seconds of fitting and applying rules: python benchmarks/rule_speed.py

It needs the `benchmark` extra, and credit/decisions.csv under RATEXP_DATA.
"""

from __future__ import annotations

import os
import time
import timeit
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import rule_peers as peers
from licketysplit import LicketySPLITClassifier
from rule_tables import load_split

from ratexp import RatexpWarning, RuleExplainer


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{time.process_time() - start:6.1f} s  {what}", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", RatexpWarning)
    with timed("a first tiny fit, which compiles or loads the loops"):
        RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20)
    rng = np.random.default_rng(0)
    frame, decisions, train, _ = load_split("credit", 0, Path(os.environ.get("RATEXP_DATA", ".")))
    frame, decisions = frame.iloc[train], decisions[train]

    X, y = peers.as_numbers(frame).to_numpy(), np.unique(decisions, return_inverse=True)[1]
    bits = peers.as_bits(X, peers.best_tests(X, y, 150))
    with timed("LicketySPLIT on credit's 24,000 rows, for about 3.5 bits, given its thresholds"):
        LicketySPLITClassifier(lambda_leaf=0.004, depth_budget=8).fit(bits, y)
    with timed("fit on credit's 24,000 rows"):
        explainer = RuleExplainer().fit(frame, decisions)
    with timed("fit on 2,400 of them"):
        RuleExplainer().fit(frame[:2400], decisions[:2400])

    def copies(count: int) -> tuple[pd.DataFrame, np.ndarray]:
        rows = rng.integers(len(frame), size=count)
        amounts = frame.filter(like="AMT").iloc[rows]
        jittered = (amounts * rng.uniform(0.98, 1.02, amounts.shape)).round()
        return frame.iloc[rows].assign(**{name: jittered[name].to_numpy() for name in amounts}), decisions[
            rows
        ]

    larger, million = copies(240_000), copies(1_000_000)
    with timed("fit on 240,000 jittered copies of them"):
        RuleExplainer().fit(*larger)
    with timed("explain 1,000,000 rows, given their decisions"):
        explainer.explain(*million)
    one_row = timeit.repeat(
        lambda: explainer.explain(frame[:1], decisions[:1]), timer=time.process_time, number=1, repeat=200
    )
    print(f"{1000 * np.median(one_row):6.1f} ms explain one row, given its decision")
    wide = pd.DataFrame(rng.normal(size=(5000, 2000))).add_prefix("x")
    with timed("fit on 5,000 rows of 2,000 columns and 200 labels"):
        RuleExplainer().fit(wide, pd.qcut(wide["x5"] + 0.5 * wide["x77"], 200, labels=False))


if __name__ == "__main__":
    main()
