"""Telling the columns that name a row from those that describe it."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ratexp.tables.table import Table
from ratexp.tables.text import matches

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr)$|^id[\W_]|^(index|row|column 1)$)|[a-z]I[dD]$")
_RECORD_NUMBER = re.compile(
    r"(?i)(account|applicant|application|case|client|customer|invoice|loan|member|order|patient|policy|record"
    r"|transaction|user)(id|[\W_]?number)$"
)
_ANY_NUMBER = re.compile(
    r"(?i:(number|nummer|num|num[eé]ro|ref|reference|serial|code|#|\bno\.)$)|[a-z]N[or]$"
)
_SAVED_INDEX = re.compile(r"column 1|Unnamed: 0(\.\d+)?|level_0")  # what pandas' row numbers end up as
_FRACTION = r"-?(0?[.,]\d+|\d+[.,](\d\d?|\d{4,}))"  # not 1,234, which may be a whole number
_REPEATS_DUE = 20  # where chance would repeat so many numbers, it repeats none once in e^20 tables


def is_named_identifier(table: Table, name: str) -> bool:
    """A `branch_id` with a few values is a feature; a `customer_id` is not, even where customers return."""
    if _SAVED_INDEX.fullmatch(name) and matches(table.texts(name), r"\d+").all():
        return True  # even with repeats, as after joining tables end to end
    named = _ID_NAME.search(name) or _RECORD_NUMBER.search(name)
    if not named or table.cells[name].nunique() <= min(len(table) / 2, 100):
        return False
    return bool(2 * matches(table.texts(name), _FRACTION).sum() < len(table))  # a price `index`


def identifies_rows(values: np.ndarray | pd.Series, name: str) -> bool:
    """Whether these are texts that hardly repeat, or record numbers.

    Record numbers are whole and never repeat. They also count the rows, or are named as numbers, or lie so
    close together that measurements would have repeated.
    """
    if values.dtype.kind != "f":
        return len(pd.unique(values)) > 0.9 * len(values)
    if len(values) < 2 or not (values % 1 == 0).all() or len(pd.unique(values)) < len(values):
        return False
    if np.ptp(values) < 1.05 * len(values) - 1:
        return True
    repeats_due = len(values) ** 2 / (2 * np.ptp(values))  # at the least, as in the birthday problem
    is_crowded = repeats_due > _REPEATS_DUE and np.diff(np.sort(values)).min() == 1  # not an even grid
    return bool(is_crowded or is_named_as_number(name))


def is_named_as_number(name: str) -> bool:
    """Whether a column's name ends as that of a reference does, like `EmployeeNumber` or `order #`."""
    return _ANY_NUMBER.search(name) is not None
