"""Numbers, lists and tables as text, for pages, papers and the terminal alike."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

_NOISE = 1e-9  # what rounding leaves of a difference that is really 0
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a row's end they would be its options
)


def cell(value: Any) -> str:
    """One value as text: "" if it is missing, and a float with three decimals, or an exponent if tiny."""
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.1e}" if _NOISE < math.fabs(value) < 0.0005 else f"{value:z.3f}"
    return str(value)


def single_number(value: float) -> str:
    """A metric as text. A whole number gets commas and no decimals."""
    return f"{value:z,.0f}" if value % 1 == 0 and abs(value) < 1e15 else cell(value)


def text_rows(table: pd.DataFrame, thousands: str = "") -> list[list[str]]:
    """The table's cells as text, row by row. `thousands` may be a comma, to group whole numbers' digits."""
    columns = []
    for _, column in table.items():
        values = column.tolist()
        if _holds_whole_numbers(column):
            columns.append([f"{int(value):{thousands}}" if cell(value) else "" for value in values])
        else:
            columns.append([cell(value) for value in values])
    return [list(row) for row in zip(*columns, strict=True)]


def _holds_whole_numbers(column: pd.Series) -> bool:
    """Whether a column has integers, or counts that a missing value made floats. 0s and 1s may be shares."""
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    numbers = [value for value in column.tolist() if cell(value)]
    return all(x % 1 == 0 and abs(x) < 1e15 for x in numbers) and any(x > 1 for x in numbers)


def is_numeric(table: pd.DataFrame) -> list[bool]:
    """For each column, whether it holds numbers."""
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def terminal_table(table: pd.DataFrame) -> str:
    """The table as lines under its columns' names, with numbers set to the right and text to the left."""
    rows = [list(map(str, table.columns)), *text_rows(table)]
    rows = [[" ".join(text.split()) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if numeric else str.ljust for numeric in is_numeric(table)]
    lines = []
    for row in rows:
        cells = [align(text, width) for align, text, width in zip(aligners, row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def markdown_table(table: pd.DataFrame) -> str:
    """The table in Markdown, in which no cell is read as markup."""
    heads, *rows = _escaped_rows(table, lambda text: re.sub(r"[\\`*_\[\]<>&|~$]", r"\\\g<0>", text))
    rule = ["---:" if numeric else "---" for numeric in is_numeric(table)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rule, *rows))


def latex_table(table: pd.DataFrame) -> str:
    """The table as a tabular that needs no package, and in which no cell is read as a command."""
    heads, *rows = (
        " & ".join(row) + r" \\" for row in _escaped_rows(table, lambda text: text.translate(_LATEX))
    )
    sides = "".join("r" if numeric else "l" for numeric in is_numeric(table))
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\hline",
        heads,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _escaped_rows(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """The columns' names and then each row, with every cell on one line and escaped."""
    rows = [list(map(str, table.columns)), *text_rows(table)]
    return [[escape(" ".join(text.split())) for text in row] for row in rows]


def counted(number: float, noun: str) -> str:
    """Return "1 rule" or "1,200 rules"."""
    plural = "" if number == 1 else "s"
    return f"{number:,.0f} {noun}{plural}"


def joined(parts: Iterable[str], most: int | None = None) -> str:
    """Return "a, b and c". Two or more parts past the first `most` are counted: "a, b and 5 more"."""
    parts = list(parts)
    if most is not None and len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def percent(share: float, digits: int = 1) -> str:
    """A share as a percentage with so many decimals. Only 0 is written as 0%, and only 1 as 100%."""
    if 1e-9 < share < 1 - 1e-9:
        step = 10 ** -(digits + 2)
        share = min(max(share, step), 1 - step)
    return f"{share:z.{digits}%}"


def as_heading(name: str) -> str:
    """Turn `my_table` into "My table", for a name that no glossary has a heading for."""
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]
