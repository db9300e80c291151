"""The models of benchmarks/reasons.py. Each gives a risk, and declines the riskiest tenth of a table."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from rule_tables import declines
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestRegressor

MODELS = ("adult", "credit", "monotone", "segments", "forest")
_DECLINED = 0.1
_TRAINING_SHARE = 0.7
_RISK_BANDS = {"raise limit": 0, "keep": 1, "review": 2, "cut limit": 3}
_UNREAD = {
    "adult": ["education", "relationship", "race", "sex"],
    "credit": ["SEX", "AGE", "PAY_2", "BILL_AMT2"],
    "monotone": ["age", "home", "purpose", "region", "monthly_income"],
    "segments": ["noise", "twin"],
    "forest": ["pixel_3_3", "pixel_4_4"],
}
_MONOTONE = {"income": -1, "years_employed": -1}  # the other columns raise the risk


@dataclass
class Lender:
    """A tree model that reads only some of a table's columns, with the rows to fit on and those held out."""

    train: pd.DataFrame
    test: pd.DataFrame
    model: Any
    reads: dict[str, Any]  # each column that it reads, with its categories or None
    cut: float = 0.0

    def inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[list(self.reads)].astype({name: kind for name, kind in self.reads.items() if kind})

    def risk(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict(self.inputs(rows))

    def decide(self, rows: pd.DataFrame) -> np.ndarray:
        return np.where(self.risk(rows) > self.cut, "decline", "approve")


def lender(name: str, seed: int, root: Path) -> Lender:
    """The named model, fitted to a seeded 70% of its table."""
    frame, outcome = _table(name, root)
    order = np.random.default_rng(seed).permutation(len(frame))
    train, test = np.split(order, [round(_TRAINING_SHARE * len(frame))])
    reads = {
        column: None if cells.dtype.kind in "iuf" else pd.CategoricalDtype(sorted(set(cells)))
        for column, cells in frame.drop(columns=_UNREAD[name]).items()
    }
    model = LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1)
    if name == "adult":
        model.set_params(objective="cross_entropy")
    elif name == "monotone":
        model.set_params(monotone_constraints=[_MONOTONE.get(column, 1) for column in reads])
    elif name == "forest":
        model = RandomForestRegressor(30, max_depth=8, max_features=0.3, random_state=seed)
    found = Lender(frame.iloc[train], frame.iloc[test], model, reads)
    model.fit(found.inputs(found.train), outcome[train])
    if name == "adult":
        model.set_params(predict_raw_score=True)
    found.cut = float(np.quantile(found.risk(found.train), 1 - _DECLINED))
    return found


def _table(name: str, root: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The features, and the number that the model learns to predict."""
    if name == "adult":
        frame = pd.read_csv(root / "adult/adult.csv.gz")
        return frame.drop(columns="income"), (frame["income"] == ">50K").to_numpy(float)
    if name == "credit":
        frame = pd.read_csv(root / "credit/decisions.csv")
        return frame.drop(columns=["ID", "decision"]), frame["decision"].map(_RISK_BANDS).to_numpy(float)
    if name == "monotone":
        frame = declines(20_000, share=0.3)
        rng = np.random.default_rng(0)
        frame["monthly_income"] = np.round(frame["income"] / 12 * rng.lognormal(0, 0.15, len(frame)))
        return frame.drop(columns="decision"), (frame["decision"] == "decline").to_numpy(float)
    if name == "forest":
        digits = load_digits(as_frame=True)
        return digits.data, (digits.target == 3).to_numpy(float)
    return _segments(20_000)


def _segments(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A risk that is not additive: it has a product, a valley, and a slope that turns with the product."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 9)).round(2), columns=[*"abcdefgh", "noise"])
    frame["twin"] = (frame["a"] + 0.4 * rng.normal(size=rows)).round(2)
    frame["kind"] = rng.choice(["card", "loan", "lease"], rows)
    slope = frame["kind"].map({"card": 1.5, "loan": -1.0, "lease": 0.0})
    risk = slope * frame["a"] + frame["b"] * frame["c"] + 0.5 * frame["d"] ** 2
    risk += np.maximum(frame["e"], frame["f"]) + 0.4 * frame["g"] + (frame["kind"] == "lease") * frame["h"]
    return frame, risk.to_numpy()
