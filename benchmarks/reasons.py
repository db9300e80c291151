"""Are ratexp's reasons the model's own? Against TreeSHAP's top four, for the rows that a model declines.

    python benchmarks/reasons.py [--splits 5] [--models adult credit monotone segments forest]

It needs the `benchmark` extra, and credit/decisions.csv and adult/adult.csv.gz under RATEXP_DATA. ratexp is
given the whole table, of which each model reads only a part. `moved` is the share of rows whose first factor
differs between fits on two halves of the training rows. Factors depend on no budget of bits,
so the search for predicting rules is skipped.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from reason_measures import Cited, Reason, measure, moved, tree_shap
from reason_models import MODELS, Lender, lender

from ratexp import RatexpWarning, RuleExplainer
from ratexp.rules.factors import Factor

_MOST_ROWS = 500  # of the declined held-out rows


def reasons_of(explainer: RuleExplainer, rows: pd.DataFrame) -> list[Reason]:
    """What `factors` lists for each of these declined rows."""

    def cited(factor: Factor) -> Cited:
        def holds(cells: np.ndarray) -> np.ndarray:
            is_text = cells.dtype.kind == "O"
            return factor.condition.holds(pd.Categorical(cells) if is_text else cells.astype(float))

        return Cited(factor.condition.column, factor.direction, holds)

    by_condition = {each.condition.words(): cited(each) for each in explainer._reasons.factors.every_factor}
    listed = explainer.factors(rows, ["decline"] * len(rows))["condition"].groupby(level=0).agg(list)
    return [[by_condition[condition] for condition in listed.get(label, [])] for label in rows.index]


def compare(model: Lender) -> Iterator[dict[str, Any]]:
    """The figures of TreeSHAP, and of ratexp without and with the black box."""
    rows = model.test[model.decide(model.test) == "decline"][:_MOST_ROWS]
    yield {"method": "TreeSHAP", **measure(model, rows, tree_shap(model, rows))}
    for method, black_box in (("ratexp", None), ("ratexp, black box", model.decide)):
        start = time.process_time()
        explainer = RuleExplainer(max_rules=1).fit(model.train, model.decide(model.train), black_box)
        seconds = time.process_time() - start
        halves = [
            RuleExplainer(max_rules=1).fit(half, model.decide(half), black_box)
            for half in (model.train[::2], model.train[1::2])
        ]
        yield {
            "method": method,
            **measure(model, rows, reasons_of(explainer, rows)),
            "right": explainer.explain(rows, ["decline"] * len(rows))["right"].mean(),
            "moved": moved(*(reasons_of(half, rows) for half in halves)),
            "seconds": seconds,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    args = parser.parse_args()
    root = Path(os.environ.get("RATEXP_DATA", "."))
    warnings.simplefilter("ignore", RatexpWarning)
    RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20)  # so that no timed fit compiles

    rows = []
    for split in range(args.splits):
        for name in args.models:
            for row in compare(lender(name, split, root)):
                rows.append({"model": name, "split": split, **row})
                print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    results = pd.DataFrame(rows).set_index(["model", "split", "method"])
    print(f"Means over {args.splits} splits. `seconds` is the CPU time of one fit.")
    print(results.groupby(["model", "method"], sort=False).mean().round(3).to_string())
    print("\nMeans over the models:")
    print(results.groupby("method", sort=False).mean().round(3).to_string())
    gains = results.drop(index="TreeSHAP", level="method") - results.xs("TreeSHAP", level="method")
    print("\nLess TreeSHAP's, with the standard error between splits:")
    by_model = gains[["hold", "wrong way"]].groupby(["model", "method"], sort=False)
    print(by_model.agg(["mean", "sem"]).round(3).to_string())


if __name__ == "__main__":
    main()
