"""Do the supervised network's rules beat the tree's at equal bits and at equal conditions?

    python benchmarks/credit_rules.py FILE

Each seed draws its own held-out rows. The tree's fidelity is interpolated between its sizes at the rules' own
bits and conditions. The control is the same rule search on the labels, with no network.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import yaml

from ratexp.analyses.adequacy import adequacy
from ratexp.contracts import Run
from ratexp.data.table import table
from ratexp.models.dbn import SupervisedDBN
from ratexp.rules.layers import Subject

ROOT = Path(__file__).resolve().parents[1]
TREE_SIZES = (256, 192, 128, 96, 64, 48, 40, 32, 28, 24, 20, *range(16, 1, -1))


def compare(path: Path, label: str, seed: int, subjects: list[Subject]) -> pd.DataFrame:
    from ratexp_tree import Tree

    dataset = table(path, label, seed=seed)
    preset = yaml.safe_load((ROOT / "ratexp/rules/conf/preset/credit/supervised_dbn.yaml").read_text())
    network = Run.fit(lambda: SupervisedDBN(**preset), dataset, seed)
    tree = adequacy(Run.fit(lambda: Tree(TREE_SIZES), dataset, seed)).tables["adequacy"][::-1]
    rows = []
    for subject in subjects:
        rules = adequacy(network, rules_for=subject).tables["adequacy"].assign(rules_for=subject, seed=seed)
        for cost in ("rule_bits", "conditions"):
            rules[f"gain_at_{cost}"] = rules["rule_fidelity"] - np.interp(
                rules[cost], tree[cost], tree["rule_fidelity"]
            )
        rows.append(rules)
    return pd.concat(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--label", default="decision")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rules-for", nargs="+", default=["decisions", "labels"], choices=get_args(Subject))
    args = parser.parse_args()
    sys.path.insert(0, str(ROOT / "plugins"))

    results = pd.concat(compare(args.file, args.label, seed, args.rules_for) for seed in range(args.seeds))
    gains = ["gain_at_rule_bits", "gain_at_conditions"]
    shown = ["bits", "fidelity", "rules", "rule_bits", "conditions", "rule_fidelity", *gains]
    print("Means over seeds:")
    print(results.groupby(["rules_for", "layer"])[shown].mean().round(3).to_string())
    print("\nGain over the tree, averaged over layers, with its standard deviation between seeds:")
    by_seed = results.groupby(["rules_for", "seed"])[gains].mean()
    print(by_seed.groupby("rules_for").agg(["mean", "std", "min"]).round(4).to_string())


if __name__ == "__main__":
    main()
