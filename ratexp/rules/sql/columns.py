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
from ratexp.tables.dates import instant, show_instant
from ratexp.tables.schema import Reading
from ratexp.tables.storage import Storage
from ratexp.tables.text import is_word_code, listing, near_twins, show_number

_TRUTHS = {"true": "1", "false": "0"}  # as SQLite and MySQL store them
_EXACT = 2**53  # whole numbers above this share floats


@dataclass(frozen=True)
class StoredColumn:
    """One column in one dialect. `markers` are the texts that mark a missing number in new rows."""

    reading: Reading
    dialect: Dialect
    markers: Sequence[str] = ()

    @cached_property
    def storage(self) -> Storage:
        """The recorded one, or else the little that the reading shows."""
        reading = self.reading
        has_twins = bool(near_twins({*reading.known, *reading.twins}))
        return reading.storage or Storage(reading.name, has_twins=has_twins, is_opaque=bool(reading.unit))

    @cached_property
    def name(self) -> str:
        return self.dialect.name(self.storage.name)

    def meets(self, condition: Condition) -> str:
        """The test that a row's cell meets the condition."""
        if self.storage.is_opaque:
            remedy = "numbers" if self.reading.kind == "numbers" else "dates or times, or as ISO 8601 text"
            raise InputError(
                f"SQL cannot read the column {listing([self.reading.name])} as it was stored in training. "
                f"Store it as plain {remedy}, and fit the rules again."
            )
        if self.reading.is_numeric:
            return self._by_number(condition)
        if self.storage.type in ("double", "single"):  # engines do not agree on the text of a float
            return self._by_number(replace(condition, values=tuple(map(float, condition.values))))
        categories = [*map(str, condition.values), *([""] if condition.missing else [])]
        spelled = [text for each in categories for text in (each, *self.storage.spellings.get(each, ()))]
        return _with_gaps(self.name, [self._is_written(spelled)], condition)

    def _is_written(self, texts: Iterable[str]) -> str:
        """The test that the cell is one of these texts, whichever type the engine has given it.

        As in Python, case and outer spaces do not count, unless they told two of training's values apart.
        """
        dialect, cell = self.dialect, self.dialect.cast(self.name, "text")
        if self.storage.has_twins:
            literals = [dialect.text(text) for text in texts]
        else:
            cell = f"LOWER(TRIM({cell}))"
            literals = [self._lowered(form) for text in texts for form in _as_engines_print(text)]
        return f"{dialect.exactly(cell)} IN ({', '.join(dict.fromkeys(literals))})"

    def _lowered(self, text: str) -> str:
        """A literal that is trimmed and in lower case. Beyond ASCII, the engine must say what that is."""
        if text.isascii() and text.isprintable():
            return self.dialect.text(text.strip().lower())
        return f"LOWER(TRIM({self.dialect.text(text)}))"

    @cached_property
    def _listed(self) -> dict[str, float]:
        """The texts that no cast can read, such as bands, words and markers, with the value of each."""
        reading, storage = self.reading, self.storage
        gaps = [*storage.spellings.get("", ()), *map(show_number, reading.unseen_codes)]
        if storage.type == "text" and not reading.is_ranked:
            gaps += ["", *self.markers]
        elif storage.type == "text" or (self._is_imported_as_text and reading.may_be_missing):
            gaps.append("")
        listed = dict.fromkeys(gaps, math.nan) | dict(reading.levels) | dict(reading.words)
        for value, texts in storage.spellings.items():
            if value and reading.is_numeric:
                listed |= dict.fromkeys(texts, float(value))
        return listed

    @property
    def _is_imported_as_text(self) -> bool:
        """SQLite imports a text file's numbers as text, and its gaps as empty texts."""
        return not self.storage.is_typed and self.dialect.engine == "sqlite"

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
        value = self._value(is_huge=any(abs(bound) >= _EXACT for bound in bounds))
        options, within = [], []
        if condition.above is not None:
            within.append(f"{value} {self._bound(condition.above, is_upper=False)}")
        if condition.at_most is not None:
            within.append(f"{value} {self._bound(condition.at_most, is_upper=True)}")
        if within and (exceptions := self._codes(condition.except_for)):
            within.append(f"{value} NOT IN ({exceptions})")
        if within:
            options.append(" AND ".join(within))
        if codes := self._codes(condition.values):
            options.append(f"{value} IN ({codes})")
        return _with_gaps(value, options, condition)

    def _value(self, is_huge: bool) -> str:
        """The cell as a value to compare. With `is_huge`, it is rounded to a float, as in Python."""
        dialect, storage = self.dialect, self.storage
        if self.reading.kind == "times":  # which sort as their texts do
            return f"TRIM({dialect.cast(self.name, 'text')})"
        if self.reading.kind == "dates" and storage.layout != "digits":
            return self._as_instant(f"TRIM({self.name})" if storage.type == "text" else self.name)
        number = dialect.cast(self.name, "text") if storage.replaced else self.name
        for character, replacement in storage.replaced.items():
            number = f"REPLACE({number}, {dialect.text(character)}, {dialect.text(replacement)})"
        may_be_text = storage.type == "text" or dialect.engine == "sqlite"  # which would put "10" below 9
        if may_be_text or self._listed or is_huge:
            number = dialect.cast(number, "double")
        is_never_nan = storage.type == "text" or (
            storage.type == "integer" and not self.reading.may_be_missing
        )
        return number if is_never_nan else dialect.without_nan(number)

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

    def _codes(self, codes: Collection[str | float]) -> str:
        """The literals of those codes that are numbers. The ones that stand for words are listed."""
        numbers = [float(code) for code in codes if not is_word_code(float(code))]
        if self.storage.type == "single":
            numbers = [float(np.float32(number)) for number in numbers]
        return ", ".join(map(self.dialect.number, numbers))


def _with_gaps(value: str, options: Sequence[str], condition: Condition) -> str:
    """The test that any of the options holds, negated as the condition is, and with its verdict on NULL."""
    if condition.negated:
        options = [f"NOT ({' OR '.join(options)})" if options else f"{value} IS NOT NULL"]
    if condition.missing != condition.negated:
        options = [*options, f"{value} IS NULL"]
    if len(options) > 1:
        return f"({' OR '.join(options)})"
    return options[0] if options else "FALSE"


def _as_engines_print(text: str) -> list[str]:
    """A text, and what a cast gives for it where it has been stored as a truth value or a float."""
    number = _TRUTHS.get(text.strip().lower(), text.strip())
    return [text, number, f"{number}.0"] if re.fullmatch(r"-?(0|[1-9]\d*)", number) else [text]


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
