"""Are ratexp's reasons the model's own? It measures them for the held-out rows that a model declines.

    python benchmarks/reasons.py [policies] [models] [--splits 3] [--only NAME ...]

`policies` gives ratexp only the decisions of policies whose inputs are known, and counts the reasons that
cite a column which is not read. `models` compares it with TreeSHAP's top four, without and with the black
box. docs/rule-results.md defines the figures. Factors depend on no budget of bits, so the search for
predicting rules is skipped. It needs the `benchmark` extra, and credit/decisions.csv and adult/adult.csv.gz
under RATEXP_DATA.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from reason_measures import Cited, Reason, hold, measure, tree_shap
from reason_models import MODELS, lender
from reason_policies import DEVELOPMENT, HELD_OUT, Policy

from ratexp import RatexpWarning, RuleExplainer
from ratexp.rules.factors import Factor

Row = dict[str, Any]

_SIZES = (1000, 5000, 20_000)
_HELD_OUT_ROWS, _MOST_DECLINED = 5000, 500


def fitted(rows: pd.DataFrame, decisions: np.ndarray, black_box: Any = None) -> tuple[RuleExplainer, float]:
    """An explainer, and the CPU seconds that fitting it took."""
    start = time.process_time()
    explainer = RuleExplainer(max_rules=1).fit(rows, decisions, black_box)
    return explainer, time.process_time() - start


def of_policy(policy: Policy, size: int, split: int) -> Row:
    """The figures without the model. A factor's code names its twins, which count as cited."""
    order = np.random.default_rng(split).permutation(len(policy.table))
    train, test = policy.table.iloc[order[:size]], policy.table.iloc[order[-_HELD_OUT_ROWS:]]
    explainer, seconds = fitted(train, policy.decide(train))
    declined = test[policy.decide(test) == "decline"][:_MOST_DECLINED]
    factors = explainer.factors(declined, ["decline"] * len(declined))
    named = [
        {column, *code.split("|")[1:]}
        for column, code in zip(factors["column"], factors["code"], strict=True)
    ]
    cited: dict[Any, set[str]] = {label: set() for label in declined.index}
    for label, columns in zip(factors.index, named, strict=True):
        cited[label] |= columns

    def share(of_factors: Iterable[bool]) -> float:
        """Of the declined rows, those with such a factor."""
        return factors.index[list(of_factors)].nunique() / len(declined)

    risks = policy.risks(test)
    safe = test[risks <= np.median(risks)]
    return {
        "unread": share(columns.isdisjoint(policy.reads) for columns in named),
        "twin": share(len(columns) > 1 for columns in named),
        "unread first": share(~factors["column"].isin(policy.reads)),
        "hold": hold(policy.decide, train, declined, list(cited.values())),
        "coverage": factors.index.nunique() / len(declined),
        "override": explainer.explain(safe, ["decline"] * len(safe))["code"].notna().mean(),
        "seconds": seconds,
    }


def reasons_of(explainer: RuleExplainer, rows: pd.DataFrame) -> list[Reason]:
    """What `factors` lists for each of these declined rows."""

    def cited(factor: Factor) -> Cited:
        def holds(cells: np.ndarray) -> np.ndarray:
            is_text = cells.dtype.kind == "O"
            return factor.condition.holds(pd.Categorical(cells) if is_text else cells.astype(float))

        return Cited(factor.condition.column, holds)

    by_condition = {each.printed: cited(each) for each in explainer._reasons.factors.every_factor}
    listed = explainer.factors(rows, ["decline"] * len(rows))["condition"].groupby(level=0).agg(list)
    return [[by_condition[condition] for condition in listed.get(label, [])] for label in rows.index]


def of_model(name: str, split: int, root: Path) -> Iterator[Row]:
    """The figures of TreeSHAP, and of ratexp without and with the black box."""
    model = lender(name, split, root)
    rows = model.test[model.decide(model.test) == "decline"][:_MOST_DECLINED]
    yield {"method": "TreeSHAP", **measure(model, rows, tree_shap(model, rows))}
    for method, black_box in (("ratexp", None), ("ratexp, black box", model.decide)):
        explainer, seconds = fitted(model.train, model.decide(model.train), black_box)
        right = explainer.explain(rows, ["decline"] * len(rows))["right"].mean()
        figures = measure(model, rows, reasons_of(explainer, rows))
        yield {"method": method, **figures, "right": right, "seconds": seconds}


def policies(splits: int, is_chosen: Callable[[str], bool], root: Path) -> None:
    rows = []
    for half, makers in (("development", DEVELOPMENT), ("held out", HELD_OUT)):
        for make in (each for each in makers if is_chosen(each.__name__)):
            policy = make(root)
            for size, split in product(_SIZES, range(splits)):
                keys = {"half": half, "policy": make.__name__, "rows": size, "split": split}
                rows.append(logged(keys | of_policy(policy, size, split)))
    results = pd.DataFrame(rows).set_index(["half", "policy", "rows", "split"])
    for levels in (["half", "policy"], ["half", "rows"], ["half"]):
        print(results.groupby(levels, sort=False).mean().round(3).to_string(), end="\n\n")


def models(splits: int, is_chosen: Callable[[str], bool], root: Path) -> None:
    rows = []
    for name, split in product(filter(is_chosen, MODELS), range(splits)):
        rows += [logged({"model": name, "split": split, **row}) for row in of_model(name, split, root)]
    results = pd.DataFrame(rows).set_index(["model", "split", "method"])
    for levels in (["model", "method"], ["method"]):
        print(results.groupby(levels, sort=False).mean().round(3).to_string(), end="\n\n")
    gains = results.drop(index="TreeSHAP", level="method") - results.xs("TreeSHAP", level="method")
    print("Less TreeSHAP's, with the standard error between splits:")
    by_model = gains[["hold", "helped"]].groupby(["model", "method"], sort=False)
    print(by_model.agg(["mean", "sem"]).round(3).to_string())


def logged(row: Row) -> Row:
    print(json.dumps(row), file=sys.stderr, flush=True)
    return row


def main() -> None:
    parts = {"policies": policies, "models": models}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help="policies, models or both")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="the names of some policies or models")
    args = parser.parse_args()
    root = Path(os.environ.get("RATEXP_DATA", "."))
    warnings.simplefilter("ignore", RatexpWarning)
    RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20)  # so that no timed fit compiles
    print(f"Means over {args.splits} splits. `seconds` is the CPU time of one fit.")
    for part in args.parts:
        parts[part](args.splits, lambda name: args.only is None or name in args.only, root)


if __name__ == "__main__":
    main()
