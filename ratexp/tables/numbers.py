"""Reading a column of numbers: its decimal mark, its thousands marks and its unit."""

from __future__ import annotations

import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratexp.errors import InputError
from ratexp.tables.source import Mark
from ratexp.tables.table import Distinct, Table
from ratexp.tables.text import MISSING, listing, matches

TOP_ROWS = 1000  # enough to show a file's habits

_SIGNS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_PLAIN: dict[Mark, str] = {
    mark: rf"[+\-−]?((\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][+-]?\d+)?"
    rf"|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+([{decimal}]\d+)?)"
    for mark, (decimal, group) in _SIGNS.items()
}
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|(?:kr|Rs|Fr)\.?"
    "|AED|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SEK|SGD|TRY|USD|ZAR"
)
_WRITTEN_WITH_A_POINT = ("$", "US$", "USD", "£", "GBP", "¥", "₹")  # so $66,400 is not 66.4
_WITH_UNIT = (
    rf"^(?P<opening>\(?)(?P<sign>[+\-−]?)(?P<before>{_CURRENCY}|) ?(?P<digits>[+\-−]?(?:[\d.,][\d., '’]*)?\d)"
    r" ?(?P<after>[%‰]|[\p{Sc}°\pL][\p{Sc}\pL/.²³]{0,11}|)(?P<closing>\)?)$"
)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(0[1-9]|1[0-2])[-/.](19|20)\d\d"
    rf"|(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, )\d\d(\d\d)?)([ T].*)?"
)
_SHOWN: WeakKeyDictionary[Table, frozenset[Mark]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column's floats, with NaN for a missing cell. `mark` is None if no cell has a point or a comma."""

    values: np.ndarray
    mark: Mark | None = None
    unit: str = ""


def read_numbers(table: Table, name: str) -> Numbers:
    """A column as floats. A cell that is neither missing nor a finite number is an error."""
    if not table.stores_numbers(name):
        return Numerals(table, name).read()
    return _checked(table, name, Numbers(table.cells[name].to_numpy(np.float64, na_value=np.nan)))


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most of a column's filled cells are numbers."""
    if table.stores_numbers(name):
        return True
    numerals = Numerals(table, name)
    return numerals.cells.is_mostly(numerals.is_number)


def is_currency(unit: str) -> bool:
    return bool(matches(pa.array([unit]), _CURRENCY)[0])


class Numerals:
    """A column of text, tried as numbers. Each array has an entry for each of its different texts.

    `digits` are the texts less their `units`. `fits` says under which decimal mark those are numbers.
    """

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self.cells = Distinct.of(table.cells[name]).without(table.source.markers(name, usual=MISSING))
        self.digits, self.units = self.cells.texts, None
        self.fits = self._fits()
        if (self.cells.filled & ~self.is_number).any():
            self.digits, self.units = _split_units(self.cells.texts, self.is_number)
            self.fits = self._fits()

    def _fits(self) -> dict[Mark, np.ndarray]:
        return {mark: matches(self.digits, pattern) for mark, pattern in _PLAIN.items()}

    @property
    def is_number(self) -> np.ndarray:
        """Which texts are numbers, in any unit and with either mark."""
        return self.fits["point"] | self.fits["comma"]

    @property
    def holds_dates(self) -> bool:
        return self.cells.is_mostly(matches(self.cells.texts, _DATE))

    @cached_property
    def unit(self) -> str:
        """The unit of most of the different numbers."""
        if self.units is None:
            return ""
        return max(Counter(self.units[self._needs_unit]).most_common(1), default=("", 0))[0]

    @cached_property
    def _needs_unit(self) -> np.ndarray:
        """Zero is the same in any unit."""
        assert self.units is not None
        return self.is_number & ~(matches(self.digits, "0([.,]0+)?") & (self.units == ""))

    @cached_property
    def _misfits(self) -> dict[Mark, np.ndarray]:
        """For each mark that the user allows, the filled texts that are no numbers with it in the unit."""
        other_unit = False if self.units is None else self._needs_unit & (self.units != self.unit)
        return {
            mark: self.cells.filled & (~fits | other_unit)
            for mark, fits in self.fits.items()
            if self.table.source.decimal in (None, mark)
        }

    @property
    def odd(self) -> np.ndarray:
        """The texts that keep this from being a column of numbers."""
        return min(self._misfits.values(), key=lambda misfits: self.cells.counts[misfits].sum())

    @property
    def marks(self) -> list[Mark]:
        """The decimal marks under which every filled cell is a number."""
        return [mark for mark, misfits in self._misfits.items() if not misfits.any()]

    @cached_property
    def _has_mark(self) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(self.digits, "[.,]"))

    @property
    def is_ambiguous(self) -> bool:
        """Whether the column is like 1,234 throughout."""
        return len(self.marks) > 1 and bool(self._has_mark.any())

    def error(self, chosen: np.ndarray, problem: str) -> InputError:
        """An error at the first row that has one of the chosen texts. `problem` follows that text."""
        row = self.cells.first_row(chosen)
        return self.table.source.error(
            f"{listing([self.name])} has {listing([self.cells.at(row)])}, which {problem}",
            self.table.cells.index[row],
        )

    def refusal(self, remedy: str) -> InputError:
        return self.error(self.odd, f"is no number with the column's decimal mark and unit. {remedy}")

    def read(self, usual: Mark | None = None) -> Numbers:
        """The numbers. `usual` is the mark to take where the column fits both."""
        if not self.marks:
            raise self.refusal("Correct the cell.")
        mark = self._mark(usual) if self._has_mark.any() else None
        decimal, group = _SIGNS[mark or "point"]
        digits = pc.if_else(self.cells.filled, self.digits, "nan")
        if mark == "comma" or pc.any(pc.match_substring_regex(digits, "[+−, '’]")).as_py():
            digits = pc.replace_substring_regex(digits, f"^[+]|[{group} '’]", "")
            digits = pc.replace_substring(pc.replace_substring(digits, "−", "-"), decimal, ".")
        values = np.asarray(digits.cast(pa.float64()))[self.cells.places]
        return _checked(self.table, self.name, Numbers(values, mark, self.unit))

    def _mark(self, usual: Mark | None) -> Mark:
        table, marks = self.table, self.marks
        if len(marks) == 1:
            return marks[0]
        if table.stored_as.get(self.name) in ("numbers", "days"):
            return "point"
        if usual is not None:
            return usual
        shown = {*marks_shown(table), *self._likely_marks()}
        if len(shown) == 1:
            return shown.pop()
        raise self.error(
            self._has_mark,
            "could have a decimal mark or a thousands mark. Say which with "
            f"{table.source.option('decimal', 'point')} or {table.source.option('decimal', 'comma')}.",
        )

    def _likely_marks(self) -> set[Mark]:
        """What the format and the unit suggest for a column that fits both marks."""
        has_comma = pc.any(pc.match_substring(self.digits, ",")).as_py()
        likely: set[Mark] = set()
        if self.unit in _WRITTEN_WITH_A_POINT if has_comma else self.table.point_is_decimal:
            likely.add("point")
        if self.unit and is_currency(self.unit) and matches(self.digits, r"\D?\d\d+[.,].*").any():
            likely.add("point" if has_comma else "comma")  # only small prices have three decimals
        return likely


def proven_mark(table: Table, name: str) -> Mark | None:
    """The decimal mark of a column that fits only one."""
    if table.stores_numbers(name):
        return None
    numerals = Numerals(table, name)
    return numerals.marks[0] if len(numerals.marks) == 1 and not numerals.holds_dates else None  # as 01.2024


def marks_shown(table: Table) -> frozenset[Mark]:
    """The decimal marks that the tops of the columns prove."""
    if table not in _SHOWN:
        top = table.take(slice(TOP_ROWS))
        _SHOWN[table] = frozenset(filter(None, (proven_mark(top, name) for name in top.names)))
    return _SHOWN[table]


def _checked(table: Table, name: str, numbers: Numbers) -> Numbers:
    """The numbers with NaN for markers such as -999, none of them infinite, and durations in days."""
    values = numbers.values
    for marker in table.source.markers(name):
        with suppress(ValueError):
            values = np.where(values == float(marker), np.nan, values)
    if (infinite := np.isinf(values)).any():
        line = table.cells.index[infinite][0]
        raise table.source.error(f"{listing([name])} is infinite. Give a number or leave it empty.", line)
    return Numbers(values, numbers.mark, "day" if table.stored_as.get(name) == "days" else numbers.unit)


def _split_units(texts: pa.Array, is_plain: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Each text's signed digits and its unit: "($1,200)" gives "-1,200" and "$". Other texts stay whole."""
    if pc.any(pc.match_substring_regex(texts, r"[^\P{Nd}0-9]")).as_py():
        texts = pa.array(map(_ascii_digits, texts.to_pylist()), texts.type)
    found = pc.extract_regex(texts, _WITH_UNIT)
    opening, sign, before, digits, after, closing = (part.cast(pa.string()) for part in found.flatten())
    is_split = pc.and_(
        pc.equal(pc.binary_length(opening), pc.binary_length(closing)),
        pc.invert(pc.match_substring_regex(after, "^[xX]+$")),  # 118xx is masked, not measured
    )
    is_split = np.asarray(pc.fill_null(is_split, False)) & ~is_plain
    signed = pc.binary_join_element_wise(pc.replace_substring(opening, "(", "-"), sign, digits, "")
    singular = pc.replace_substring_regex(after, r"^(\pL{2,})s$", r"\1")
    units = pc.if_else(is_split, pc.binary_join_element_wise(before, singular, ""), "")
    return pc.if_else(is_split, signed.cast(texts.type), texts), np.asarray(units, dtype=object)


def _ascii_digits(text: str) -> str:
    """Digits of any script, and full-width signs, as ASCII. NFKC on the whole would turn 10² into 102."""
    signs = (unicodedata.normalize("NFKC", sign) if "！" <= sign <= "￦" else sign for sign in text)
    return "".join(str(unicodedata.decimal(sign[0], sign)) for sign in signs)
