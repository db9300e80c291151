"""ratexp's rules against pruned CART, LicketySPLIT and STreeD, on the same splits and within the same bits.

    python benchmarks/rule_learners.py [--cache FOLDER] [--splits 5] [--tables credit adult declines]

It needs the `benchmark` extra, and credit/decisions.csv and adult/adult.csv.gz under RATEXP_DATA. Agreement
is with the black box on the 20% of rows held out. The peers fit all the other rows; ratexp holds some back.
A peer's size is chosen on the training rows; `hindsight` is the best that any peer's pruning within the
budget scores on the held-out rows. The peers take about half an hour, so `--cache` keeps their trees.
"""

from __future__ import annotations

import argparse
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rule_peers as peers
from rule_tables import TABLES, load_split
from scipy.stats import entropy

from ratexp import RatexpWarning, RuleExplainer
from ratexp.rules.search.kernels import MOST_VALUES

BUDGETS = (2.5, 3.5, 4.5)
PEERS = ("CART", "LicketySPLIT", "STreeD")
Row = dict[str, Any]


def ours(frame: pd.DataFrame, decisions: np.ndarray, train: np.ndarray, test: np.ndarray) -> Iterator[Row]:
    known, new, real = frame.iloc[train], frame.iloc[test], decisions[test]
    rarest = pd.Series(decisions[train]).value_counts().index[-1]
    for budget in BUDGETS:
        start = time.process_time()
        explainer = RuleExplainer(max_bits=budget).fit(known, decisions[train])
        seconds = time.process_time() - start
        given, rules = explainer.explain(new), explainer.rules_.set_index("code")
        reasons = explainer.explain(new, real)[real == rarest]
        yield {
            "learner": "ratexp",
            "budget": budget,
            "agreement": 100 * np.mean(given["decision"] == real),
            "bits": entropy(explainer.explain(known)["code"].value_counts(), base=2),
            "conditions": given["conditions"].mean(),
            "rules": rules["predicts"].sum(),
            "seconds": seconds,
            "no_rule": 100 * np.mean(given["conditions"] == 0),
            "less_right_alone": 100 * (rules["right"] - rules["right_alone"])[given["code"]].mean(),
            "rarest_covered": 100 * reasons["code"].notna().mean(),
            "rarest_conditions": reasons["conditions"].mean(),
            "rarest_right": 100 * reasons["right"].mean(),
        }


def theirs(
    peer: str,
    frame: pd.DataFrame,
    decisions: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    cache: Path | None,
) -> Iterator[Row]:
    numbers, y = peers.as_numbers(frame), np.unique(decisions, return_inverse=True)[1]
    X = numbers.to_numpy()
    if cache is not None and cache.exists():
        trees = json.loads(cache.read_text())
    else:
        trees = peers.fit_trees(peer, X[train], y[train])
        if cache is not None:
            cache.write_text(json.dumps(trees))
    options = [
        (pruning, tree["seconds"])
        for tree in trees
        for pruning in peers.prunings(tree["leaves"], X, y, train, test)
    ]
    for budget in BUDGETS:
        within = [option for option in options if option[0].bits <= budget]
        best, seconds = min(within, key=lambda option: option[0].loss)
        lengths = [peers.count_conditions(path, list(numbers), MOST_VALUES) for path, _ in best.leaves]
        yield {
            "learner": peer,
            "budget": budget,
            "agreement": 100 * best.hits / len(test),
            "bits": best.bits,
            "conditions": np.average(lengths, weights=[rows for _, rows in best.leaves]),
            "rules": len(best.leaves),
            "seconds": seconds,
            "hindsight": 100 * max(pruning.hits for pruning, _ in within) / len(test),
        }


def against_the_best(results: pd.DataFrame) -> pd.DataFrame:
    """For each table and budget, ratexp less the peer with the best mean, paired by split."""
    rows = []
    for (table, budget), cell in results.groupby(["table", "budget"], sort=False):
        means = cell.groupby("learner").mean(numeric_only=True)
        best = means["agreement"].drop("ratexp").idxmax()
        by_split = cell.pivot(index="split", columns="learner", values="agreement")
        gains = by_split["ratexp"] - by_split[best]
        ratio = means["conditions"]["ratexp"] / means["conditions"][best]
        rows.append((table, budget, best, gains.mean(), gains.sem(), ratio, means["hindsight"].max()))
    return pd.DataFrame(
        rows, columns=["table", "budget", "best peer", "gain", "se", "conditions ratio", "hindsight"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' trees between runs")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    args = parser.parse_args()
    root = Path(os.environ.get("RATEXP_DATA", "."))
    if args.cache is not None:
        args.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", RatexpWarning)
    RuleExplainer().fit([[0], [1]] * 20, [0, 1] * 20)  # so that no timed fit compiles

    rows = []
    for table in args.tables:
        for split in range(args.splits):
            data = load_split(table, split, root)
            found = list(ours(*data))
            for peer in PEERS:
                found += theirs(peer, *data, args.cache and args.cache / f"{table}-{split}-{peer}.json")
            rows += [{"table": table, "split": split, **row} for row in found]
    results = pd.DataFrame(rows)
    means = (
        results.drop(columns="split").groupby(["table", "budget", "learner"], sort=False).mean().sort_index()
    )
    shared = ["agreement", "bits", "conditions", "rules", "seconds"]
    print(f"Means over {args.splits} splits. `seconds` is the CPU time of the one fit that was used.")
    print(means[shared].round(2).to_string())
    print("\nratexp's other figures. `rarest_` are for rows of the rarest decision, given that decision.")
    print(means.xs("ratexp", level="learner").drop(columns=[*shared, "hindsight"]).round(2).to_string())
    compared = against_the_best(results)
    print("\n" + compared.round(2).to_string(index=False))
    print(compared[["gain", "conditions ratio"]].mean().round(2).add_prefix("mean ").to_string())


if __name__ == "__main__":
    main()
