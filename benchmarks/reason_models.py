"""The models of benchmarks/reasons.py. Each gives a risk, and declines the riskiest rows of a table."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from reason_policies import adult, credit
from rule_tables import declines
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestRegressor

MODELS = ("adult", "credit", "limits", "bands", "monotone", "segments", "campaign", "forest")
_TRAINING_SHARE = 0.7
_RISK_BANDS = {"raise limit": 0, "keep": 1, "review": 2, "cut limit": 3}
_UNREAD = {
    "adult": ["education", "relationship", "race", "sex"],
    "credit": ["SEX", "AGE", "PAY_2", "BILL_AMT2"],
    "limits": ["SEX", "AGE", "PAY_2", "BILL_AMT2"],
    "bands": ["SEX", "AGE", "PAY_2", "BILL_AMT2"],
    "monotone": ["age", "home", "purpose", "region", "monthly_income"],
    "segments": ["noise", "twin"],
    "campaign": ["age"],
    "forest": ["pixel_3_3", "pixel_4_4"],
}
_IN_LOG_ODDS = ("adult", "credit", "limits", "campaign")
_DECLINED = {"limits": 0.22, "campaign": 0.05}  # the other models decline a tenth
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
        options = {"raw_score": True} if isinstance(self.model, LGBMRegressor) else {}
        return self.model.predict(self.inputs(rows), **options)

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
    if name in _IN_LOG_ODDS:
        model.set_params(objective="cross_entropy")
    elif name == "monotone":
        model.set_params(monotone_constraints=[_MONOTONE.get(column, 1) for column in reads])
    elif name == "forest":
        model = RandomForestRegressor(30, max_depth=8, max_features=0.3, random_state=seed)
    found = Lender(frame.iloc[train], frame.iloc[test], model, reads)
    model.fit(found.inputs(found.train), outcome[train])
    found.cut = float(np.quantile(found.risk(found.train), 1 - _DECLINED.get(name, 0.1)))
    return found


def _table(name: str, root: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The features, and the number that the model learns to predict."""
    if name == "adult":
        return adult(root)
    if name == "credit":
        return credit(root)
    if name in ("limits", "bands"):
        bands = pd.read_csv(root / "credit/decisions.csv")["decision"].map(_RISK_BANDS)
        return credit(root)[0], (bands == 3 if name == "limits" else bands).to_numpy(float)
    if name == "campaign":
        return _campaign(30_000)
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


def _campaign(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Outcomes that are likelier on some days of some months, and a little for five other causes."""
    rng = np.random.default_rng(0)
    months = np.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
    month = rng.choice(12, rows, p=rng.dirichlet(np.full(12, 3)))
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "month": months[month],
            "day": rng.integers(1, 32, rows),
            "balance": rng.lognormal(6, 1.3, rows).round(),
            "calls": rng.geometric(0.4, rows),
            "job": rng.choice(list("ABCDEFGH"), rows),
            "housing": rng.choice(["yes", "no"], rows),
            "contact": rng.choice(["mobile", "landline", "unknown"], rows, p=[0.6, 0.1, 0.3]),
            "earlier": rng.choice(["none", "failure", "success"], rows, p=[0.85, 0.12, 0.03]),
        }
    )
    is_peak = np.abs(frame["day"] - rng.integers(1, 32, 12)[month]) <= 3
    odds = (
        -3
        + is_peak * rng.uniform(0, 2.5, 12)[month]
        + 0.15 * np.log1p(frame["balance"])
        - 0.1 * frame["calls"]
    )
    odds += (
        0.4 * (frame["housing"] == "no") - 0.7 * (frame["contact"] == "unknown") + 0.4 * (frame["job"] > "F")
    )
    odds += 2 * (frame["earlier"] == "success")
    return frame, (rng.random(rows) < 1 / (1 + np.exp(-odds))).to_numpy(float)
