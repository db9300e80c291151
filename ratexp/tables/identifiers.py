"""Telling the columns that name a person, an account or a row from those that describe it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ratexp.tables.text import fold

# These patterns are for a column's name in words: "CustomerID" and "customer_id" are both "customer id".
_ROLE = (
    "account|acct|agent|applicant|author|beneficiary|borrower|buyer|candidate|card ?holder|client|cliente"
    "|contact|cust|customer|doctor|driver|employee|guest|holder|insured|kunden?|manager|member|officer|owner"
    "|patient|payee|payer|person|physician|recipient|reviewer|seller|sender|staff|student|underwriter|user"
    "|adjuster|advis[eo]r|analyst|assignee|broker|caseworker|guarantor|handler|interviewer|judge|landlord|login"
    "|nurse|passenger|player|rep|respondent|salesperson|supervisor|surgeon|teacher|tenant"
)
_REFERENCE = r"id|no\.?|nr|num|number|nummer|ref|key|#"
_ADDRESS = "e[ -]?mail|(tele)?phone|tel|telefon|mobile|cell|fax|address|street"
_PERSONAL = re.compile(
    rf"(^| )(({_ROLE}) ?(name|{_REFERENCE})|({_ADDRESS}) ?(address|{_REFERENCE})"
    rf"|(first|last|given|family|middle|maiden|full|nick|sur|fore|vor|nach|f|l) ?names?"
    "|(legal|father|mother|spouse) ?name"
    rf"|(nat|national|nhs|insurance|social security|tax|personal|card|passport|licen[cs]e) ?({_REFERENCE})"
    r"|ssn|nino|mrn|iban|passport|aadhaar|cpf|dni|bsn|pesel|pr[eé]nom|apellidos?)$"
    rf"|^(names?|nom|nombre|naam|nome)$|^name (first|last|of (the )?({_ROLE}))$"
)
_MAY_BE_PERSONAL = re.compile(f"(?!staff$|insured$)({_ROLE})( code)?|{_ADDRESS}")  # those two are amounts
_ENDS_IN_A_ROLE = re.compile(rf"(^| )({_ROLE}|\w+ed by|assigned to)$")
_RECORD = re.compile(
    r"(^| )(id|uuid|guid|key|no|nr)$|^id |^(index|row)$"
    r"|(application|case|invoice|loan|order|policy|record|transaction) ?(id|number)$"
)
_ANY_NUMBER = re.compile(r"(number|nummer|num|num[eé]ro|ref|reference|serial|code|#|\bno\.?|\bnr)$")
_SAVED_INDEX = re.compile(r"column 1|Unnamed: 0(\.\d+)?|level_0")  # what row names end up as
_POSTCODE = re.compile(r"(^| )(zip|plz|post(al)? ?code|zip ?code)$")

# Common given names, less those of places and things. A few of them show a column of people.
_GIVEN_NAME = re.compile(
    r"(?i)(?:^|, )(?:(?:dr|mrs?|ms)\.? )?(ahmed|aisha|alex|ali|alice|amanda|amit|amy|ana|andrea|andrew|anna"
    "|anne|anthony|barbara|ben|bob|brian|carlos|carol|charles|chris|christopher|daniel|david|elena|emily|emma"
    "|eric|eva|fatima|george|hannah|hans|helen|ivan|james|jane|jason|jean|jennifer|jessica|john|jos[eé]"
    "|joseph|juan|julia|karen|kevin|laura|lena|linda|lisa|luca|lucas|luis|marco|mar[ií]a|marie|mary|matthew"
    "|michael|michelle|mike|mohamm[ae]d|muhammad|nancy|nina|olga|oliver|olivia|omar|patricia|paul|pedro|peter"
    "|pierre|priya|rahul|richard|robert|ryan|sandra|sarah?|sophie|steven|susan|thomas|tom|wei|william|yuki)"
    r"\b"
)
_EMAIL = re.compile(r"\S@\S+\.\w")
_LONG_REFERENCE = re.compile(r"(?:\d\D{0,2}){6}")  # as in a telephone number, an IBAN or a national number
_FEW, _SEVERAL, _MANY = 3, 12, 30  # different values
_REPEATS_DUE = 20  # where chance would repeat so many numbers, it repeats none once in e^20 tables


def is_named_identifier(name: str, different: int, rows: int) -> bool:
    """Whether a column with so many different values is named as people or records are.

    `first_name` is, and `customer_id` even where customers return. `account` is not while it has only a few
    values, such as "savings", and neither is `branch_id`.
    """
    words = _in_words(name)
    if _PERSONAL.search(re.sub(r"['’]s\b|[():]| ?\d+$", "", words)):
        return different > _FEW
    if _MAY_BE_PERSONAL.fullmatch(words):
        return different > _SEVERAL
    if _SAVED_INDEX.fullmatch(name):
        return different > min(rows / 4, 100)  # it repeats after tables are joined end to end
    return bool(_RECORD.search(words)) and different > min(rows / 2, 100)


def are_identifying_texts(name: str, texts: Sequence[str], rows: int) -> bool:
    """Whether a column's different texts hardly repeat, or are e-mail addresses, references or names."""
    if len(texts) > 0.9 * rows:
        return True
    sample = [text for text in texts[:200] if text]

    def most(found: list[object]) -> bool:
        return 2 * sum(map(bool, found)) > len(sample)

    if most([_EMAIL.search(text) for text in sample]):
        return True
    if len(texts) > _MANY and most([_LONG_REFERENCE.search(text) for text in sample]):
        return True
    given_names = [found[1].lower() for found in map(_GIVEN_NAME.search, sample) if found]
    if len(set(given_names)) >= _FEW and 6 * len(given_names) >= len(sample):
        return True
    words = _in_words(name)
    is_of_a_role = len(texts) > _FEW + 1 and _ENDS_IN_A_ROLE.search(words) and not words.endswith("account")
    return bool(is_of_a_role) and most([re.search(r"^[A-Z]\S* .*[A-Z]", text) for text in sample])


def are_record_numbers(name: str, values: np.ndarray, may_count: bool) -> bool:
    """Whether plain numbers, with NaN for a missing cell, are references and no measurements.

    References are whole. They are named so, or recur though they are as long as a telephone number, or never
    repeat and are named as a number. With `may_count`, numbers that count the rows are references too, and
    so are those that never repeat though they lie so close that measurements would have.
    """
    seen = values[~np.isnan(values)]
    if len(seen) < 2 or not np.isfinite(seen).all() or (seen != np.floor(seen)).any():
        return False
    different = pd.unique(seen)
    if is_named_identifier(name, len(different), len(values)):
        return True
    is_instant = re.search("(?i)time|date|_at$", name)  # as seconds since 1970 are long too
    if _MANY < len(different) < 0.99 * len(seen) and _are_long_references(different) and not is_instant:
        return True
    if len(different) < len(values):
        return False
    if _ANY_NUMBER.search(_in_words(name)):
        return True
    counts_rows = np.ptp(values) < 1.05 * len(values) - 1
    repeats_due = len(values) ** 2 / (2 * np.ptp(values))  # at the least, as in the birthday problem
    is_crowded = repeats_due > _REPEATS_DUE and np.diff(np.sort(values)).min() == 1  # not an even grid
    return may_count and bool(counts_rows or is_crowded)


def only_number_rows(seconds: np.ndarray) -> bool:
    """Whether each row has a date of its own, and most of them lie one step apart."""
    steps = np.diff(np.sort(seconds))
    return len(steps) > 1 and bool(steps.min() > 0 and np.quantile(steps, 0.7) < 1.2 * steps.min())


def rows_to_be_named(rows: int) -> int:
    """How many of so many rows must share a category before it is named: ten, or fewer in a tiny table."""
    return min(max(rows // 20, 2), 10)


def is_named_postcode(name: str) -> bool:
    return _POSTCODE.search(_in_words(name)) is not None


def is_named_as_reference(name: str) -> bool:
    return is_named_identifier(name, different=1000, rows=1000)


def _are_long_references(numbers: np.ndarray) -> bool:
    """Whether whole numbers have nine digits or more, mostly as many, and are not round.

    One in ten may have lost a leading zero.
    """
    widths = np.floor(np.log10(np.maximum(numbers, 1))) + 1
    is_long = widths.max() >= 9 and np.mean(widths == widths.max()) > 0.85
    return bool(is_long and np.mean(numbers % 10 == 0) < 0.5)


def _in_words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)[.-](?=\w{2})", " ", name))
