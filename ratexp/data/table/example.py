"""An invented table of loan decisions to try things on: `python -m ratexp.data.table.example FOLDER`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ratexp.toolkit import write_csv


def loans(rows: int, seed: int = 0) -> pd.DataFrame:
    """Invented applicants, and what a made-up risk score decides about them.

    Parameters
    ----------
    rows : int
    seed : int

    Returns
    -------
    DataFrame
        An identifier, five features, of which one is text and one has missing cells, and `decision`.

    Examples
    --------
    >>> loans(100).shape
    (100, 7)
    """
    rng = np.random.default_rng(seed)
    income = np.round(rng.lognormal(10.6, 0.45, rows), -2)
    debt_ratio = np.round(rng.beta(2, 4, rows), 2)
    late_payments = rng.poisson(0.5, rows)
    years_employed = np.where(rng.random(rows) < 0.08, np.nan, rng.geometric(0.15, rows) - 1)
    home = rng.choice(["rent", "mortgage", "own"], rows, p=[0.45, 0.35, 0.2])
    risk = (
        5 * debt_ratio
        + 1.1 * late_payments
        - 1.2 * np.log(income / 40_000)
        + 0.5 * (home == "rent")
        + 0.7 * (np.nan_to_num(years_employed) < 2)
    )
    decision = np.array(["approve", "review", "decline", "refer to fraud team"])[
        np.where((income > 90_000) & np.isnan(years_employed), 3, np.digitize(risk, [2.8, 4.0]))
    ]
    return pd.DataFrame(
        {
            "applicant_id": [f"A{seed}-{number:05d}" for number in range(1, rows + 1)],
            "income": income.astype(int),
            "debt_ratio": debt_ratio,
            "late_payments": late_payments,
            "years_employed": years_employed,  # floats, as MLflow takes no whole numbers with gaps
            "home": home,
            "decision": decision,
        }
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Write loans.csv and applicants.csv, both invented.")
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), help="default: the working folder")
    folder = parser.parse_args(argv).folder
    tables = {
        folder / "loans.csv": loans(4000),
        folder / "applicants.csv": loans(5, seed=1).drop(columns="decision"),
    }
    for path in tables:
        if path.exists():
            parser.error(f"{path} exists already. Give another folder.")
    for path, table in tables.items():
        write_csv(path, table.astype({"years_employed": "Int64"}))
        print(f"Wrote {path} ({len(table):,} rows)")


if __name__ == "__main__":
    main()
