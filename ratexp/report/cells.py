"""Tables as text, for the page and the terminal alike."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

_NOISE = 1e-9  # what rounding leaves of a difference that is really 0


def cell(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.1e}" if _NOISE < math.fabs(value) < 0.0005 else f"{value:z.3f}"
    return str(value)


def single_number(value: float) -> str:
    return f"{value:z,.0f}" if value % 1 == 0 and abs(value) < 1e15 else cell(value)


def text_rows(table: pd.DataFrame, thousands: str = "") -> list[list[str]]:
    """`thousands` may be a comma, which then groups the digits of whole numbers."""
    columns = []
    for _, column in table.items():
        values = column.tolist()
        numbers = [value for value in values if cell(value)] if column.dtype.kind == "f" else []
        are_counts = all(x % 1 == 0 and abs(x) < 1e15 for x in numbers) and any(x > 1 for x in numbers)
        if are_counts or column.dtype.kind in "iu":
            columns.append([cell(x) and f"{int(x):{thousands}}" for x in values])
        else:
            columns.append(list(map(cell, values)))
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
