"""A condition in SQL, on a column's cells as they are stored.

NULL fails every comparison, so a missing cell passes only where a test names it. A test may be NULL where it
fails, and so is never negated from outside.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ratexp.errors import InputError
from ratexp.rules.conditions import Condition
from ratexp.rules.sql.dialects import Dialect
from ratexp.rules.sql.doubts import (
    may_be_other_amount,
    may_be_other_date,
    may_be_other_time,
    may_be_respelled,
)
from ratexp.tables.dates import instant, show_instant
from ratexp.tables.schema import Reading
from ratexp.tables.storage import Storage
from ratexp.tables.text import is_word_code, listing, near_twins

_TRUTHS = {"true": "1", "false": "0"}  # as SQLite and MySQL store them
_LOADED_AS = {  # what a loader that guesses types makes of these texts
    **dict.fromkeys(("true", "t", "yes", "y", "on"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off"), "false"),
}
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")  # every engine prints these as they were written
_NUMERAL = re.compile(r"(?i)[-+]?(\.?\d[-+\d.,:/_ tzex]*|inf|infinity)")  # a number, a date or a time
_EXACT = 2**53  # whole numbers above this share floats


@dataclass(frozen=True)
class StoredColumn:
    """One column in one dialect. `markers` are the texts that mark a missing cell in new rows."""

    reading: Reading
    dialect: Dialect
    markers: Sequence[str] = ()

    @cached_property
    def storage(self) -> Storage:
        """The recorded one, or else the little that the reading shows."""
        return self.reading.storage or Storage(self.reading.name, is_opaque=bool(self.reading.unit))

    @cached_property
    def name(self) -> str:
        return self.dialect.name(self.storage.name)

    def meets(self, condition: Condition) -> str:
        """The test that a row's cell meets the condition, if none of the `doubts` holds."""
        if self.storage.is_opaque:
            remedy = "numbers" if self.reading.kind == "numbers" else "dates or times, or as ISO 8601 text"
            raise InputError(
                f"SQL cannot read the column {listing([self.reading.name])} as it was stored in training. "
                f"Store it as plain {remedy}, and fit the rules again."
            )
        if self.reading.is_numeric:
            return self._by_number(condition)
        if self._holds_numbers:
            return self._by_number(replace(condition, values=tuple(map(float, condition.values))))
        categories = [*map(str, condition.values), *([""] if condition.missing else [])]
        return _with_gaps(self.name, [self._is_written(self._spellings(categories))], condition)

    @cached_property
    def doubts(self) -> list[str]:
        """The tests that Python may read a cell otherwise than `meets` does. None holds for NULL."""
        if self._holds_numbers:
            tests = self._doubts_of_value()
            unless = [self._is_written(self._listed)] if self._listed else []
        else:
            texts = self._spellings([*self._named, ""])
            tests = [may_be_respelled(self._text, texts, self.dialect, self._is_written(texts))]
            unless = [f"{self.dialect.exactly(self._text)} IN ({self.dialect.texts(_trimmed(texts))})"]
        if not tests:
            return []
        is_unlisted = " AND ".join([f"{self.name} IS NOT NULL", *(f"NOT ({test})" for test in unless)])
        return [f"{is_unlisted} AND ({' OR '.join(tests)})", *self.doubts_of_type]

    @property
    def doubts_of_type(self) -> list[str]:
        """The test that a loader has guessed a type in which categories lose their texts, as 01 becomes 1."""
        numerals = [text for text in self._named if _NUMERAL.fullmatch(text)]
        if self._holds_numbers or (self._truths_are_clear and all(map(_WHOLE.fullmatch, numerals))):
            return []
        return [f"{self.name} IS NOT NULL AND NOT {self.dialect.has_type(self.name, 'text')}"]

    def _doubts_of_value(self) -> list[str]:
        """Those of a cell that is not listed, and so must be a number, a date or a time."""
        reading, storage, dialect = self.reading, self.storage, self.dialect
        if reading.is_ranked:
            return ["TRUE"]
        if reading.kind == "times":
            return may_be_other_time(self._text, dialect)
        if reading.kind == "dates":
            return may_be_other_date(self.name, self._text, storage.layout, dialect)
        if self._may_be_text:
            return may_be_other_amount(self._text, self._numeral, reading, storage, dialect)
        return []

    @property
    def _holds_numbers(self) -> bool:
        """Categories that are floats count too, since engines do not agree on the text of a float."""
        return self.reading.is_numeric or self.storage.type in ("double", "single")

    @property
    def _may_be_text(self) -> bool:
        """Whether numbers may come as text. The other engines refuse to compare a text with a number."""
        return self.storage.type == "text" or self.dialect.engine in ("sqlite", "mysql", "spark")

    @cached_property
    def _text(self) -> str:
        """The cell as text, less its outer spaces."""
        return f"TRIM({self.dialect.cast(self.name, 'text')})"

    @cached_property
    def _named(self) -> list[str]:
        """The texts that have a meaning of their own, but for those of a missing cell."""
        reading = self.reading
        return [*reading.known, *reading.twins, *reading.levels, *reading.words]

    def _spellings(self, categories: Iterable[str]) -> list[str]:
        """The texts that are read as these categories, of which "" is a missing cell."""
        texts = []
        for category in categories:
            texts += [
                category,
                *self.storage.spellings.get(category, ()),
                *([] if category else self.markers),
            ]
        return texts

    @cached_property
    def _case_counts(self) -> bool:
        """Whether texts that differ only in form, such as AA and Aa, have different values."""
        has_dotted_i = any("İ" in text for text in self._named)  # engines lower it to i, and Python does not
        return self.storage.has_twins or has_dotted_i or bool(near_twins(set(self._named)))

    @cached_property
    def _truths_are_clear(self) -> bool:
        """Whether a truth value in the column shows which of the named texts it was loaded from."""
        words = [text.lower() for text in set(self._named) if text.lower() in _LOADED_AS]
        if self.dialect.engine in ("sqlite", "mysql") and not _TRUTHS.keys() >= set(words):
            return False  # there it is 1 or 0, which Python does not take for yes or no
        return len(words) == len({_LOADED_AS[word] for word in words})

    def _is_written(self, texts: Iterable[str]) -> str:
        """The test that the cell is one of these texts, whichever type the engine has given it.

        As in Python, outer spaces do not count. Nor does case, unless it told two of training's values apart.
        """
        dialect, texts = self.dialect, _trimmed(texts)
        if self._case_counts:
            literals = [form for text in texts for form in (text, *_with_decimal(text))]
            test = f"{dialect.exactly(self._text)} IN ({dialect.texts(literals)})"
        else:
            lowered = [self._lowered(form) for text in texts for form in _as_engines_print(text)]
            test = f"{dialect.exactly(f'LOWER({self._text})')} IN ({', '.join(dict.fromkeys(lowered))})"
        truths = [_LOADED_AS[word] for word in map(str.lower, texts) if word in _LOADED_AS]
        if self._truths_are_clear and (
            truths := [truth for truth in truths if dialect.text(truth) not in test]
        ):
            is_truth = f"{self._text} IN ({dialect.texts(truths)})"
            test = f"({test} OR {is_truth} AND {dialect.has_type(self.name, 'boolean')})"
        return test

    def _lowered(self, text: str) -> str:
        """A literal in lower case. Beyond ASCII, the engine must say what that is."""
        return self.dialect.text(text.lower()) if text.isascii() else f"LOWER({self.dialect.text(text)})"

    @cached_property
    def _listed(self) -> dict[str, float]:
        """The texts that no cast can read, such as bands, words and markers, with the value of each."""
        reading, storage = self.reading, self.storage
        gaps = list(storage.spellings.get("", ()))
        if storage.type == "text":
            gaps += ["", *self.markers]
        elif self._may_be_text and reading.may_be_missing:  # SQLite imports a file's gaps as empty texts
            gaps.append("")
        listed = dict.fromkeys(gaps, math.nan) | dict(reading.levels) | dict(reading.words)
        for value, texts in storage.spellings.items():
            if value and reading.is_numeric:
                listed |= dict.fromkeys(texts, float(value))
        return listed

    def _by_number(self, condition: Condition) -> str:
        """The listed texts are judged here, by the condition itself. The engine compares all others."""
        *verdicts, if_missing = condition.holds(np.array([*self._listed.values(), math.nan]))
        otherwise = _truth(if_missing) if self.reading.is_ranked else self._compared(condition)
        branches = []
        for verdict in (True, False):
            if texts := [text for text, own in zip(self._listed, verdicts, strict=True) if own == verdict]:
                branches.append(f"WHEN {self._is_written(texts)} THEN {_truth(verdict)}")
        return f"CASE {' '.join(branches)} ELSE {otherwise} END" if branches else otherwise

    def _compared(self, condition: Condition) -> str:
        """The condition on a cell that is a number, a date, a time or NULL."""
        bounds = [bound for bound in (condition.above, condition.at_most) if bound is not None]
        value = self._value(as_float=not bounds or any(abs(bound) >= _EXACT for bound in bounds))
        options, within = [], []
        if condition.above is not None:
            within.append(f"{value} {self._bound(condition.above, is_upper=False)}")
        if condition.at_most is not None:
            within.append(f"{value} {self._bound(condition.at_most, is_upper=True)}")
        if within and (exceptions := self._codes(condition.except_for)):
            within.append(f"{value} NOT IN ({', '.join(exceptions)})")
        if within:
            options.append(" AND ".join(within))
        if codes := self._codes(condition.values):
            options.append(f"{value} IN ({', '.join(codes)})")
        return _with_gaps(value, options, condition)

    def _value(self, as_float: bool) -> str:
        """The cell as a value to compare. With `as_float`, it is rounded to a float, as in Python."""
        dialect, storage = self.dialect, self.storage
        if self.reading.kind == "times":  # which sort as their texts do
            return self._text
        if self.reading.kind == "dates" and storage.layout == "zoned":
            return self._as_instant(self.name if dialect.engine == "spark" else self._text)
        if self.reading.kind == "dates" and storage.layout != "digits":  # an engine would round a fraction
            return self._as_instant(f"SUBSTR({self._text}, 1, 19)")
        number = self._numeral
        if self._may_be_text or self._listed or as_float:  # as text, 10 would lie below 9
            number = dialect.cast(number, "double")
        for marker in self._codes([*filter(_is_number, self.markers), *self.reading.unseen_codes]):
            number = f"NULLIF({number}, {marker})"
        is_never_nan = storage.type == "text" or (
            storage.type == "integer" and not self.reading.may_be_missing
        )
        return number if is_never_nan else dialect.without_nan(number)

    @cached_property
    def _numeral(self) -> str:
        """The cell without the signs and the unit that stood around training's numbers."""
        dialect, replaced = self.dialect, self.storage.replaced
        number = dialect.cast(self.name, "text") if replaced else self.name
        for character, replacement in replaced.items():
            number = f"REPLACE({number}, {dialect.text(character)}, {dialect.text(replacement)})"
        return number

    def _bound(self, bound: float, is_upper: bool) -> str:
        """What follows a value to say that it is at most the bound, or else above it."""
        dialect, layout = self.dialect, self.storage.layout
        if self.reading.kind not in ("dates", "times"):
            bound = _for_32_bits(bound) if self.storage.type == "single" else bound
            return f"{'<=' if is_upper else '>'} {dialect.number(bound)}"
        start = instant(bound + 1)  # the first second that lies above
        if self.reading.kind == "times":
            literal = dialect.text(show_instant(bound + 1, is_time=True))
        elif layout == "digits":
            literal = f"{start:%Y%m%d}"
        else:
            literal = self._as_instant(dialect.text(f"{start}+00:00" if layout == "zoned" else str(start)))
        return f"{'<' if is_upper else '>='} {literal}"

    def _as_instant(self, value: str) -> str:
        return self.dialect.instant(value, is_zoned=self.storage.layout == "zoned")

    def _codes(self, codes: Collection[str | float]) -> list[str]:
        """The literals of those codes that are numbers. The ones that stand for words are listed."""
        numbers = [float(code) for code in codes if not is_word_code(float(code))]
        if self.storage.type == "single":
            numbers = [float(np.float32(number)) for number in numbers]
        return list(map(self.dialect.number, numbers))


def _with_gaps(value: str, options: Sequence[str], condition: Condition) -> str:
    """The test that any of the options holds, negated as the condition is, and with its verdict on NULL."""
    if condition.negated:
        options = [f"NOT ({' OR '.join(options)})" if options else f"{value} IS NOT NULL"]
    if condition.missing != condition.negated:
        options = [*options, f"{value} IS NULL"]
    if len(options) > 1:
        return f"({' OR '.join(options)})"
    return options[0] if options else "FALSE"


def _trimmed(texts: Iterable[str]) -> list[str]:
    return [text.strip(" ") for text in texts]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text))


def _with_decimal(text: str) -> list[str]:
    """What a cast gives for a whole number that has been stored as a float, or nothing for any other text."""
    return [f"{text}.0"] if _WHOLE.fullmatch(text) else []


def _as_engines_print(text: str) -> list[str]:
    """A text, and what a cast gives for it where it has been stored as a truth value or a float."""
    number = _TRUTHS.get(text.lower(), text)
    return [text, number, *_with_decimal(number)]


def _for_32_bits(bound: float) -> float:
    """The bound that parts 32-bit floats in a database as `bound` parts them in Python.

    Python reads such a float as its shortest decimal, where a database widens 0.1 to a little more, or
    rounds the bound to 32 bits. The result lies just above the last float that is at most `bound`.
    """
    last = np.float32(bound)
    if float(last) == float(str(last)) == bound:
        return bound
    if float(str(last)) > bound:
        last = np.nextafter(last, np.float32(-np.inf))
    gap = float(np.nextafter(last, np.float32(np.inf))) - float(last)
    return max(float(str(last)), float(last) + gap / 4)


def _truth(verdict: bool) -> str:
    return "TRUE" if verdict else "FALSE"
