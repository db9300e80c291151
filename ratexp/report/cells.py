"""Tables as text, for the page and the terminal alike."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd


def cell(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.1e}" if 0 < math.fabs(value) < 0.0005 else f"{value + 0.0:.3f}"
    return str(value)


def text_rows(table: pd.DataFrame) -> list[list[str]]:
    columns = []
    for _, column in table.items():
        values = column.dropna()
        whole = column.dtype.kind == "f" and bool(((values % 1 == 0) & (values.abs() < 1e15)).all())
        columns.append(
            [cell(value) for value in (column.astype("Int64") if whole and values.gt(1).any() else column)]
        )
    return [list(row) for row in zip(*columns, strict=True)]


def is_numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def terminal_table(table: pd.DataFrame) -> str:
    rows = [list(map(str, table.columns)), *text_rows(table)]
    layout = [(max(len(row[i]) for row in rows), numeric) for i, numeric in enumerate(is_numeric(table))]
    return "\n".join(
        "  ".join(
            text.rjust(width) if numeric else text.ljust(width)
            for text, (width, numeric) in zip(row, layout, strict=True)
        ).rstrip()
        for row in rows
    )
