"""The tables of benchmarks/rule_learners.py: rows, a black box's decisions, and a seeded split."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

TABLES = ("credit", "adult", "declines")


def load_split(name: str, seed: int, root: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The features, the decisions, and the positions of the training rows and of the 20% held out."""
    if name == "declines":
        frame = declines(30_000)
    else:
        frame = pd.read_csv(root / ("credit/decisions.csv" if name == "credit" else "adult/adult.csv.gz"))
    order = np.random.default_rng(seed).permutation(len(frame))
    test, train = (np.sort(rows) for rows in np.split(order, [round(0.2 * len(frame))]))
    decisions = frame.pop("income" if name == "adult" else "decision").to_numpy(str)
    frame = frame.drop(columns="ID", errors="ignore")
    if name == "adult":
        typed = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        black_box = HistGradientBoostingClassifier(random_state=0).fit(typed.iloc[train], decisions[train])
        decisions = black_box.predict(typed)
    return frame, decisions, train, test


def declines(rows: int, seed: int = 0, share: float = 0.03) -> pd.DataFrame:
    """Invented applicants, of whom a smooth score with interactions declines the riskiest `share`."""
    rng = np.random.default_rng(seed)
    age = rng.integers(19, 76, rows)
    frame = pd.DataFrame(
        {
            "age": age,
            "income": np.round(rng.lognormal(10.3 + 0.008 * age, 0.5), -2),
            "debt_ratio": np.round(rng.beta(2, 4, rows), 3),
            "utilisation": np.round(rng.beta(1.2, 2, rows), 2),
            "late_payments": rng.poisson(0.4, rows),
            "inquiries": rng.poisson(1.5, rows),
            "years_employed": np.where(rng.random(rows) < 0.08, np.nan, rng.geometric(0.15, rows) - 1),
            "collections": np.where(rng.random(rows) < 0.06, np.round(rng.lognormal(7, 1, rows)), 0),
            "home": rng.choice(["rent", "mortgage", "own"], rows, p=[0.45, 0.35, 0.2]),
            "purpose": rng.choice(["car", "home", "business", "debt", "study", "travel", "other"], rows),
            "region": rng.choice(list("ABCDEFGHIJ"), rows),
        }
    )
    risk = (
        4 * frame["debt_ratio"]
        + frame["late_payments"] * (0.6 + frame["utilisation"])
        + 1.2 * frame["utilisation"] ** 2
        - 1.1 * np.log(frame["income"])
        + 0.15 * frame["inquiries"]
        + 0.6 * (frame["years_employed"].fillna(0) < 2)
        + 0.2 * np.log1p(frame["collections"])
        + 0.4 * (frame["home"] == "rent")
        + 0.5 * frame["purpose"].isin(["business", "debt"])
    )
    return frame.assign(decision=np.where(risk > risk.quantile(1 - share), "decline", "approve"))
