"""Deciding what each column is, and fitting its bits to the training rows."""

from __future__ import annotations

import math
import re
from decimal import ROUND_CEILING, Decimal

import numpy as np
import pandas as pd

from ratexp.tables.encoding import Column, is_missing
from ratexp.tables.source import Table
from ratexp.tables.text import listing

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr)$|^id[\W_]|^(index|row|column 1)$)|[a-z]I[dD]$")
_RECORD_NUMBER = re.compile(
    r"(?i)(account|applicant|application|case|client|customer|invoice|loan|member|order|patient|policy|record"
    r"|transaction|user)(id|[\W_]?number)$"
)
_SAVED_INDEX = re.compile(r"column 1|Unnamed: 0(\.\d+)?|level_0")  # what pandas' row numbers end up as
_FRACTION = r"-?(0?[.,]\d+|\d+[.,](\d\d?|\d{4,}))"  # not 1,234, which may be a whole number
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(0[1-9]|1[0-2])[-/.](19|20)\d\d"
    rf"|(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, )\d\d(\d\d)?)([ T].*)?"
)


def is_named_identifier(table: Table, name: str) -> bool:
    """A `branch_id` with a few values is a feature; a `customer_id` is not, even where customers return."""
    if _SAVED_INDEX.fullmatch(name) and table.texts(name).str.fullmatch(r"\d+").all():
        return True  # even with repeats, as after joining tables end to end
    named = _ID_NAME.search(name) or _RECORD_NUMBER.search(name)
    if not named or table.cells[name].nunique() <= min(len(table) / 2, 100):
        return False
    return bool(2 * table.texts(name).str.fullmatch(_FRACTION).sum() < len(table))  # a price `index`


def identifies_rows(values: np.ndarray) -> bool:
    """Texts that hardly repeat, or whole numbers that count the rows, with few gaps."""
    if values.dtype.kind != "f":
        return len(pd.unique(values)) > 0.9 * len(values)
    counts_rows = np.ptp(values) < 1.05 * len(values) - 1 and (values % 1 == 0).all()
    return bool(counts_rows) and len(np.unique(values)) == len(values)


def holds_dates(table: Table, name: str) -> bool:
    texts = table.texts(name)
    return bool(2 * texts.str.fullmatch(_DATE).sum() > (texts != "").sum())


def fit_numbers(name: str, values: np.ndarray, train: np.ndarray, thresholds: int) -> Column:
    seen = values[train][~np.isnan(values[train])]
    distinct = np.unique(seen)
    cuts = np.arange(len(distinct))
    if len(distinct) > thresholds + 1:
        quantiles = np.quantile(seen, np.linspace(0, 1, thresholds + 2)[1:-1], method="lower")
        # A quantile at the maximum would cut nothing off, so it moves one value down.
        cuts = np.unique(np.minimum(np.searchsorted(distinct, quantiles), len(distinct) - 2))
    return Column(
        name,
        is_numeric=True,
        thresholds=[_shortest(distinct[cut], distinct[cut + 1]) for cut in cuts if cut + 1 < len(distinct)],
        missing_bit=0 < len(seen) < len(train),
        has_gaps=bool(is_missing(values).any()),
    )


def fit_categories(table: Table, name: str, values: np.ndarray, train: np.ndarray, most: int) -> Column:
    """Values seen once get no bit: nothing can be learnt of them, and they may be someone's name."""
    counts = pd.Series(values[train]).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    missing = counts.get("", 0)
    counts = counts.drop("", errors="ignore")
    kept = list(counts[(counts > 1) & (counts < len(train))].index[:most])
    if kept:
        table.warn_of_near_twins(name, list(counts.index))
    if 0 < len(kept) < len(counts):
        table.source.warn(
            f"{listing([name])} has {len(counts):,} values, and the {len(kept)} commonest get a bit. The "
            f"rest, in {counts.iloc[len(kept) :].sum():,} training rows, count as none of those."
        )
    return Column(
        name,
        is_numeric=False,
        categories=sorted(kept),
        missing_bit=bool(0 < missing < len(train)),
        has_gaps=bool(is_missing(values).any()),
    )


def _shortest(low: float, high: float) -> float:
    """The number in [low, high) with the fewest decimals. It splits the training rows as `low` does."""
    exact = Decimal(repr(float(low)))
    first = max(0, -math.floor(math.log10(max(abs(low), abs(high)))) - 1)
    for decimals in range(first, -int(exact.as_tuple().exponent)):
        rounded = float(exact.quantize(Decimal(1).scaleb(-decimals), rounding=ROUND_CEILING))
        if rounded < high:
            return rounded
    return float(low)
