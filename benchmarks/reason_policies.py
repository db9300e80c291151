"""The policies of benchmarks/reasons.py. Each reads known columns of a table that also has correlated ones.

ratexp's method and constants were chosen with `DEVELOPMENT` in view. `HELD_OUT` played no part in that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

Risk = Callable[[pd.DataFrame], Any]

_DEFAULT_RATES = {"raise limit": 0.07, "keep": 0.15, "review": 0.33, "cut limit": 0.68}  # in each band


@dataclass(frozen=True)
class Policy:
    """Declines the riskiest `share` of a table. Its `risk` is given only the columns that it `reads`."""

    table: pd.DataFrame
    reads: Sequence[str]
    risk: Risk
    share: float = 0.15

    def risks(self, rows: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.risk(rows[list(self.reads)]))

    def decide(self, rows: pd.DataFrame) -> np.ndarray:
        return np.where(self.risks(rows) > self._cut, "decline", "approve")

    @cached_property
    def _cut(self) -> float:
        return float(np.quantile(self.risks(self.table), 1 - self.share))


@cache
def adult(root: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Adult's features, and whether each income is high."""
    table = pd.read_csv(root / "adult/adult.csv.gz")
    return table.drop(columns="income"), (table["income"] == ">50K").to_numpy(float)


@cache
def credit(root: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Credit's features, and defaults that are drawn at the rate of each client's band of risk."""
    table = pd.read_csv(root / "credit/decisions.csv")
    defaults = np.random.default_rng(0).random(len(table)) < table["decision"].map(_DEFAULT_RATES)
    return table.drop(columns=["ID", "decision"]), defaults.to_numpy(float)


@cache
def bureau(rows: int = 30_000) -> pd.DataFrame:
    """Invented applicants. Age correlates 0.96 with the length of the history, and sex with the income."""
    rng = np.random.default_rng(0)
    age, is_woman, strain = rng.integers(19, 76, rows), rng.random(rows) < 0.5, rng.normal(size=rows)
    income = rng.lognormal(10.2 + 0.008 * age - 0.3 * is_woman, 0.45)
    limit = income * rng.lognormal(-1.4, 0.5, rows)
    used = 1 / (1 + np.exp(0.6 - 0.9 * strain - rng.normal(size=rows)))
    late = rng.poisson(np.exp(-1.2 + 0.7 * strain))
    return pd.DataFrame(
        {
            "age": age,
            "sex": np.where(is_woman, "female", "male"),
            "history": np.maximum(11 * (age - 18) + rng.normal(0, 55, rows), 0).round(),
            "income": income.round(-2),
            "rent": (income / 45 * rng.lognormal(0, 0.25, rows)).round(-1),
            "debt": (income * rng.lognormal(-1.2 + 0.3 * strain, 0.5)).round(-2),
            "limit": limit.round(-2),
            "balance": (limit * used).round(-1),
            "utilisation": used.round(2),
            "late_payments": late,
            "reminders": late + rng.poisson(0.4, rows),
            "inquiries": rng.poisson(np.exp(0.3 + 0.3 * strain)),
            "years_employed": np.where(
                rng.random(rows) < 0.08, np.nan, ((age - 18) * rng.beta(1, 3, rows)) // 1
            ),
            "home": np.where(
                age + rng.normal(0, 12, rows) < 42, "rent", rng.choice(["mortgage", "own"], rows)
            ),
            "bankrupt": np.where(rng.random(rows) < 0.03 * np.exp(0.5 * strain), "yes", "no"),
            "region": rng.choice(list("ABCDEFGH"), rows),
        }
    )


def as_inputs(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The rows with their texts as the table's categories, which is how LightGBM takes them."""
    texts = rows.select_dtypes(exclude="number")
    return rows.astype({name: pd.CategoricalDtype(sorted(table[name].unique())) for name in texts})


def boosted(table: pd.DataFrame, outcome: np.ndarray, reads: Sequence[str], share: float) -> Policy:
    """A policy whose risk is LightGBM's log odds of the outcome."""
    model = LGBMRegressor(objective="cross_entropy", random_state=0, n_jobs=1, verbose=-1)
    model.fit(as_inputs(table[list(reads)], table), outcome)
    return Policy(table, reads, lambda rows: model.predict(as_inputs(rows, table), raw_score=True), share)


def adult_scorecard(root: Path) -> Policy:
    jobs = {"Exec-managerial": -0.5, "Prof-specialty": -0.5, "Craft-repair": -0.3, "Transport-moving": -0.3}
    jobs |= {"Adm-clerical": 0.4, "Other-service": 0.6, "Priv-house-serv": 0.9, "Sales": 0.2}
    employers = {"Federal-gov": -0.5, "Self-emp-inc": -0.4, "Self-emp-not-inc": 0.4, "unknown": 0.9}

    def risk(rows: pd.DataFrame) -> Any:
        points = rows["occupation"].map(jobs).fillna(0) + rows["workclass"].map(employers).fillna(0)
        return (
            points - 0.3 * rows["education_num"] - 0.05 * rows["hours"] - 0.2 * np.log1p(rows["capital_gain"])
        )

    reads = ["education_num", "hours", "capital_gain", "occupation", "workclass"]
    return Policy(adult(root)[0], reads, risk, 0.25)


def bureau_branches(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        short = 2 - 0.015 * rows["history"] + 0.45 * rows["inquiries"] - 1.2 * np.log(rows["income"] / 30_000)
        long = 3 * rows["utilisation"] + 0.8 * rows["late_payments"] - 0.002 * rows["history"]
        return np.where(rows["history"] < 180, short, long)

    return Policy(bureau(), ["history", "inquiries", "income", "utilisation", "late_payments"], risk)


def credit_ratios(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        used = (rows["BILL_AMT1"] / rows["LIMIT_BAL"]).clip(0, 1.5)
        repaid = (rows["PAY_AMT1"] / rows["BILL_AMT2"].clip(lower=100)).clip(0, 1)
        return 2 * used - 1.5 * repaid + 0.7 * rows["PAY_0"].clip(lower=0)

    return Policy(credit(root)[0], ["BILL_AMT1", "LIMIT_BAL", "PAY_AMT1", "BILL_AMT2", "PAY_0"], risk)


def bureau_knockouts(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        is_out = (rows["bankrupt"] == "yes") | ((rows["late_payments"] >= 2) & (rows["home"] == "rent"))
        return 100 * is_out + 3 * rows["debt"] / rows["income"] + 2 * rows["utilisation"] ** 2

    return Policy(bureau(), ["bankrupt", "late_payments", "home", "debt", "income", "utilisation"], risk, 0.2)


def adult_boosted(root: Path) -> Policy:
    table, is_rich = adult(root)
    return boosted(
        table, is_rich, list(table.columns.drop(["education", "relationship", "race", "sex"])), 0.15
    )


def credit_boosted(root: Path) -> Policy:
    table, defaults = credit(root)
    unread = ["SEX", "AGE", "MARRIAGE", "PAY_2", "BILL_AMT2", "BILL_AMT4", "PAY_AMT5"]
    return boosted(table, defaults, list(table.columns.drop(unread)), 0.2)


def credit_scorecard(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        arrears = 0.6 * rows["PAY_0"].clip(lower=0) + 0.3 * rows["PAY_3"].clip(lower=0)
        amounts = 0.5 * np.log(rows["LIMIT_BAL"]) + 0.12 * np.log1p(rows["PAY_AMT2"])
        return arrears - amounts + rows["BILL_AMT3"] / 200_000

    return Policy(credit(root)[0], ["PAY_0", "PAY_3", "LIMIT_BAL", "PAY_AMT2", "BILL_AMT3"], risk, 0.2)


def bureau_affordability(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        outgoings = (12 * rows["rent"] + 0.25 * rows["debt"]) / rows["income"]
        return 6 * outgoings + 0.4 * rows["late_payments"] - 0.4 * np.log1p(rows["history"] / 12)

    return Policy(bureau(), ["rent", "debt", "income", "late_payments", "history"], risk, 0.1)


def adult_branches(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        married = 4.2 - 0.3 * rows["education_num"] - 0.03 * rows["hours"]
        single = 2.4 - 0.06 * rows["age"].clip(upper=50) + 0.8 * (rows["workclass"] != "Private")
        return np.where(rows["marital"].str.startswith("Married"), married, single)

    return Policy(adult(root)[0], ["marital", "education_num", "hours", "age", "workclass"], risk, 0.2)


def credit_knockouts(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        is_out = (rows["PAY_0"] >= 3) | ((rows["PAY_4"] >= 2) & (rows["LIMIT_BAL"] <= 50_000))
        return 100 * is_out + rows["BILL_AMT2"] / rows["LIMIT_BAL"] - 0.1 * np.log1p(rows["PAY_AMT3"])

    return Policy(credit(root)[0], ["PAY_0", "PAY_4", "LIMIT_BAL", "BILL_AMT2", "PAY_AMT3"], risk)


def bureau_boosted(root: Path) -> Policy:
    """Defaults depend on age and sex too, which the model can only guess from the other columns."""
    table = bureau()
    odds = 2 * table["utilisation"] + 0.5 * table["late_payments"] + table["debt"] / table["income"]
    odds += 0.4 * (table["sex"] == "male") + 0.15 * table["inquiries"] - 0.03 * table["age"] - 2.5
    defaults = np.random.default_rng(1).random(len(table)) < 1 / (1 + np.exp(-odds))
    reads = ["history", "income", "debt", "utilisation", "late_payments", "inquiries", "home", "region"]
    return boosted(table, defaults.to_numpy(float), reads, 0.15)


def adult_product(root: Path) -> Policy:
    pay = {"Doctorate": 2.0, "Prof-school": 2.2, "Masters": 1.7, "Bachelors": 1.5, "HS-grad": 1.1}

    def risk(rows: pd.DataFrame) -> Any:
        experience = 1 - ((rows["age"] - 48) / 50) ** 2
        return (
            rows["capital_loss"] / 100 - rows["education"].map(pay).fillna(0.9) * experience * rows["hours"]
        )

    return Policy(adult(root)[0], ["education", "age", "hours", "capital_loss"], risk, 0.25)


def bureau_scorecard(root: Path) -> Policy:
    homes = {"rent": 0.5, "mortgage": 0.1, "own": 0.0}

    def risk(rows: pd.DataFrame) -> Any:
        employed = np.sqrt(rows["years_employed"].fillna(1))
        habits = 0.35 * rows["reminders"] + 0.2 * rows["inquiries"] + rows["home"].map(homes)
        return habits - 0.3 * employed - 0.8 * np.log(rows["limit"])

    return Policy(bureau(), ["years_employed", "reminders", "inquiries", "home", "limit"], risk, 0.2)


def credit_branches(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        behind = 1 + 0.4 * rows["PAY_5"] - 0.1 * np.log1p(rows["PAY_AMT1"])
        current = 0.9 * rows["BILL_AMT4"] / rows["LIMIT_BAL"] - 0.05 * np.log1p(rows["PAY_AMT4"])
        return np.where(rows["PAY_2"] > 0, behind, current)

    reads = ["PAY_2", "PAY_5", "PAY_AMT1", "BILL_AMT4", "LIMIT_BAL", "PAY_AMT4"]
    return Policy(credit(root)[0], reads, risk, 0.2)


def adult_knockouts(root: Path) -> Policy:
    def risk(rows: pd.DataFrame) -> Any:
        is_out = (rows["workclass"] == "unknown") | ((rows["hours"] < 25) & (rows["capital_gain"] == 0))
        is_manual = rows["occupation"].isin(["Craft-repair", "Transport-moving", "Handlers-cleaners"])
        return 100 * is_out + 0.7 * is_manual - 0.04 * rows["age"] - 0.03 * rows["hours"]

    return Policy(adult(root)[0], ["workclass", "hours", "capital_gain", "occupation", "age"], risk, 0.3)


def adult_blind_boosted(root: Path) -> Policy:
    """It is kept from age, sex and family, which its other columns partly give away."""
    table, is_rich = adult(root)
    reads = ["workclass", "education", "occupation", "hours", "capital_gain", "capital_loss"]
    return boosted(table, 1 - is_rich, reads, 0.25)


DEVELOPMENT = (
    *(adult_scorecard, credit_ratios, adult_product, bureau_branches),
    *(adult_branches, bureau_knockouts, adult_boosted, credit_boosted),
)
HELD_OUT = (
    *(credit_scorecard, bureau_scorecard, bureau_affordability, credit_branches),
    *(credit_knockouts, adult_knockouts, bureau_boosted, adult_blind_boosted),
)
