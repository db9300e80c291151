"""Telling the columns that name a person, an account or a row from those that describe it.

The values decide. A heading is a last net, for what they cannot show: a few people, each in many rows.
"""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import pandas as pd

from ratexp.tables.text import Distinct, fold

_EMAIL = re.compile(r"\S@\S+\.\w")
_LONG_REFERENCE = re.compile(r"(?:\d\D{0,2}){6}")  # as in a telephone number, an IBAN or a national number
_TITLE_OR_INITIAL = re.compile(r"^(Dr|Mrs?|Ms|Prof)\.? [A-Z]|^([A-Z]\. ?)+[A-Z][a-z]|[a-z],? [A-Z]\.$")
_TWO_CAPITALS = re.compile(r"^[A-Z]\S* .*[A-Z]")
_GIVEN_NAME = re.compile(
    r"(?i)(?:^|, |\. |Dr )(ahmed|ali|ana|anna|carlos|daniel|david|elena|emma|fatima|james|jean|john|jos[eé]"
    r"|juan|laura|linda|mar[ií]a|marie|mary|michael|mohamm[ae]d|paul|peter|priya|robert|sarah?|thomas|wei)\b"
)

# These patterns are for a heading in words: "CustomerID" and "customer_id" are both "customer id".
_ROLE = (
    "agent|applicant|author|borrower|client|contact|customer|doctor|driver|employee|holder|manager|member"
    "|officer|owner|patient|person|reviewer|student|teacher|underwriter|user"
)
_PERSONAL = re.compile(
    rf"^names?$|(^| )(({_ROLE}|first|last|given|family|middle|full|sur|fore|father|mother) ?names?"
    r"|ssn|iban|passport)$"
)
_MAY_BE_PERSONAL = re.compile(f"{_ROLE}|account|address|e ?mail|(tele)?phone|mobile")
_ENDS_IN_A_ROLE = re.compile(rf"(^| )({_ROLE}|\w+ed (by|to))$")
_REFERENCE = re.compile(
    r"(^| )(id|uuid|key|no\.?|nr)$|^id |^(index|row)$"
    rf"|({_ROLE}|account|application|case|loan|order|phone|policy) ?(id|number)$"
)
_SAVED_INDEX = re.compile(r"column 1|Unnamed: 0(\.\d+)?|level_0")  # what row names end up as
_ANY_NUMBER = re.compile(r"(number|nummer|num|ref|reference|serial|code|#)$")
_TIME = re.compile(r"(^| )(t|time|date|second|minute|hour|day|week|month|quarter|year|period)s?( |$)")
_INSTANT = re.compile(r"time|date| at$")  # seconds since 1970 are long too, and begin alike
_POSTCODE = re.compile(r"(^| )(zip|plz|post(al)? ?code|zip ?code)$")

_FEW, _SEVERAL, _MANY = 3, 12, 30  # different values
_MOSTLY_RARE = 0.4  # of the rows. Names give over a half, and the categories of large tables under a third
_PLAIN = 10_000  # ages, years and most counts reach below it
_REPEATS_DUE = 20  # where chance would repeat so many numbers, it repeats none once in e^20 tables


def are_identifying_texts(name: str, cells: Distinct) -> bool:
    """Whether a column's texts are mostly rare, or are written as e-mail addresses, references or names."""
    counts = Counter(dict(zip(cells.chosen(cells.filled), cells.counts[cells.filled].tolist(), strict=True)))
    rows, fewest = len(cells.places), rows_to_be_named(len(cells.places))
    rare_rows = sum(count for count in counts.values() if count < fewest)
    if len(counts) > 0.9 * rows or (len(counts) > 2 * _MANY and rare_rows > _MOSTLY_RARE * counts.total()):
        return True
    commonest = [text for text, _ in counts.most_common(_MANY)]

    def most_hold(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.search(text)) for text in commonest) > len(commonest)

    if (
        most_hold(_EMAIL)
        or most_hold(_TITLE_OR_INITIAL)
        or (len(counts) > _MANY and most_hold(_LONG_REFERENCE))
    ):
        return True
    given_names = [found[1].lower() for found in map(_GIVEN_NAME.search, commonest) if found]
    if len(set(given_names)) >= (2 if most_hold(_TWO_CAPITALS) else _FEW):
        return True
    is_of_a_role = len(counts) > _FEW + 1 and _ENDS_IN_A_ROLE.search(_in_words(name))
    return bool(is_of_a_role and most_hold(_TWO_CAPITALS)) or is_named_identifier(name, len(counts), rows)


def are_record_numbers(name: str, values: np.ndarray, may_count: bool) -> bool:
    """Whether plain numbers, with NaN for a missing cell, are references and no measurements.

    References are whole, and have no plain range: there are very many of them, or all are long. Their heading
    must agree, unless they recur and begin alike. With `may_count`, numbers that count the rows are
    references unless they count time, and so are those that never repeat though they lie so close that
    measurements would have.
    """
    seen, words = values[~np.isnan(values)], _in_words(name)
    if len(seen) < 2 or not np.isfinite(seen).all() or (seen != np.floor(seen)).any():
        return False
    different = len(pd.unique(seen))
    are_very_many = different > len(values) / 4 or (different > 100 and words.endswith("id"))
    if are_very_many and (_REFERENCE.search(words) or _SAVED_INDEX.fullmatch(name)):
        return True
    if seen.min() >= _PLAIN and different > _SEVERAL and is_named_identifier(name):
        return True
    if _TIME.search(words):
        return False
    if different < len(values):
        return different > _MANY and _share_a_prefix(seen) and not _INSTANT.search(words)
    if _ANY_NUMBER.search(words):
        return True
    counts_rows = np.ptp(values) < 1.05 * len(values) - 1
    repeats_due = len(values) ** 2 / (2 * np.ptp(values))  # at the least, as in the birthday problem
    is_crowded = repeats_due > _REPEATS_DUE and np.diff(np.sort(values)).min() == 1  # not an even grid
    return may_count and bool(counts_rows or is_crowded)


def _share_a_prefix(numbers: np.ndarray) -> bool:
    """Whether all have nine digits or more and begin alike, as the telephone numbers of a town do."""
    return bool(numbers.min() >= 1e8 and np.ptp(numbers) < 0.01 * numbers.min())


def is_named_identifier(name: str, different: int = 1000, rows: int = 1000) -> bool:
    """Whether a column with so many different values is headed as people or records are.

    `first_name` is, and `customer_id` even where customers return. `account` is not while it has only a few
    values, such as "savings", and neither is `branch_id`.
    """
    words = _in_words(name)
    if _PERSONAL.search(re.sub(r"['’]s\b|[():]| ?\d+$", "", words)):
        return different > _FEW
    if _MAY_BE_PERSONAL.fullmatch(re.sub(r" ?(id|no\.?|number)$", "", words)):
        return different > _SEVERAL
    return bool(_REFERENCE.search(words)) and different > min(rows / 2, 100)


def rows_to_be_named(rows: int) -> int:
    """How many of so many rows must share a category before it is named: ten, or fewer in a tiny table."""
    return min(max(rows // 20, 2), 10)


def is_named_postcode(name: str) -> bool:
    return _POSTCODE.search(_in_words(name)) is not None


def _in_words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)[.-](?=\w{2})", " ", name))
