"""Texts as amounts, such as ($1,200.50), and as bands of them, such as 700-709 or $50k and over.

An amount has digits in a regular grouping, a sign before or after, and one unit.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ratexp.tables.source import Mark
from ratexp.tables.text import in_ascii_digits, shapes_of

PERIOD = "(?:fy|year|quarter|month|week|wk|day|hour|minute)s?"  # a number after such a word counts time
_SIGNS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # decimal, and grouping
_AMOUNT = re.compile(
    r"(?P<before>\D*?)"
    r"(?P<digits>(?:(?<![\w/])[.,])?\d(?:[\d.,'’_ ]*\d)?(?:[eE][+-]?\d+)?)"
    r"(?:[.,]-*|/[-=])?"  # as in 120,- and 120/- for a whole amount
    r"(?P<after>\D*)"
)
_INFINITY = re.compile(r"(?i)[+-]?(inf|infinity|∞)%?")
_NO_UNIT = re.compile(r"-[^\W\d]|^(xx+|X+)$")  # after digits: a compound word, or a mask
_CURRENCY = re.compile(r"[A-Z]{3}|(?i:kr|rs|fr|rp|rm|ksh|zł|kč|ft|lei|лв|руб|грн|tl|euro?|円|元|원|đ)\.?")
_WRITTEN_WITH_A_POINT = ("$", "US$", "USD", "£", "GBP", "¥", "₹")  # so $66,400 is not 66.4
_LONGEST_UNIT = 16
_UNIT_WITH_DIGITS = re.compile(r"(?![eE][-+\d])(?=[^\W\d_])\D*[\w/^](?<!\d)\d")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹", "^")
_BELOW = (
    r"[<≤]|未満|以下|\b(?:under|below|less|fewer|lower|younger|before|earlier|up to|at most"
    r"|unter|weniger|bis|moins|menos|hasta|até|abaixo)\b"
)
_ABOVE = (
    r"[>≥]|以上|\b(?:over|above|more|greater|higher|older|after|later|plus|and up|at least"
    r"|über|mehr|ab|más|mais|acima)\b"
)
OPEN_END = re.compile(f"{_BELOW}|{_ABOVE}", re.IGNORECASE)

_INCLUDES_ITS_EDGE = re.compile(r"[=≤]|以下|\b(?:or|and|to|most|bis|hasta|até|oder|ou|o)\b")
_BETWEEN = re.compile(r"[-~〜<≤]|\.\.|\b(?:to|and|through|bis|à|a|tot)\b")
_FILLERS = {"or", "and", "than", "oder", "und", "ou", "et", "o", "y"}
_INTERVAL = re.compile(r"[\[(] ?({0}) ?[,;] ?({0}) ?([\])])".format(r"-?(?:inf|\d+\.?\d*(?:e[+-]?\d+)?)"))
_GROUPED = r"[1-9]\d{0,2}(?:[,. ']\d{2,3})*[,. ']\d{3}(?!\d)"
MAGNITUDES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_NUMBER = re.compile(
    rf"(?P<sign>(?<![\w%])(?<!\d )-)?(?:(?P<grouped>{_GROUPED})(?P<cents>[.,]\d\d)?|(?P<plain>\d*[.,]?\d+))"
    rf"(?:(?: (?=\w\w))?(?P<magnitude>{'|'.join(MAGNITUDES)})\b)?"
)


class _Form(NamedTuple):
    """How the amounts of one shape are written. Their `digits` start at `start`, and fit the `marks`.

    The amount is the digits times `factor`, which holds the sign and any magnitude, such as the M of $2.6M.
    """

    start: int = 0
    digits: str = ""
    factor: float = 1
    unit: str = ""
    has_prefix: bool = False
    marks: tuple[Mark, ...] = ()

    @property
    def has_mark(self) -> bool:
        return "." in self.digits or "," in self.digits

    @property
    def suits_any_unit(self) -> bool:
        return not self.unit and (not self.digits.strip("0.,") or self.digits.isalpha())


class Amounts:
    """A column's different texts, tried as amounts.

    A text in the `known_unit` is read as written. Rules that were stored with the unit $M count in millions.

    Attributes
    ----------
    unit : str
        That of most of the different amounts.
    marks : list of {"point", "comma"}
        The decimal marks under which most texts are amounts in that unit.
    in_any_unit : bool array
        Which texts are amounts in some unit, under some mark.
    """

    def __init__(self, texts: list[str], only: Mark | None = None, known_unit: str = "") -> None:
        self._texts = _with_raised_unit(in_ascii_digits(texts))
        self._shapes = shapes = shapes_of(self._texts)
        every_shape = "\n".join(shapes.texts)
        in_myriads = bool(re.search(r"\d,\d{4},\d{4}", every_shape))
        signs_follow = bool(re.search(r"(?m)\d-$", every_shape))
        forms = [_form(shape, in_myriads, signs_follow, known_unit) for shape in shapes.texts]
        units: Counter[str] = Counter()
        for form, count in zip(forms, shapes.counts.tolist(), strict=True):
            if form.marks and not form.suits_any_unit:
                units[form.unit] += count
        self.unit, self.unit_count = max(units, key=units.__getitem__, default=""), len(units)
        self.in_any_unit = np.array([bool(form.marks) for form in forms], bool)[shapes.places]
        self._forms = [form if form.unit == self.unit or form.suits_any_unit else _Form() for form in forms]
        fitting = {mark: shapes.counts[self._fits(mark)].sum() for mark in _SIGNS if only in (None, mark)}
        self.marks = [mark for mark, count in fitting.items() if count == max(fitting.values())]

    def _fits(self, mark: Mark) -> np.ndarray:
        return np.array([mark in form.marks for form in self._forms], bool)

    @property
    def with_mark(self) -> np.ndarray:
        """Which texts are amounts with a point or a comma."""
        return np.array([form.has_mark for form in self._forms], bool)[self._shapes.places]

    def values(self, mark: Mark) -> np.ndarray:
        """Each text's amount, or NaN if it is none in the column's unit and with this decimal mark."""
        decimal, grouping = _SIGNS[mark]
        places, texts = self._shapes.places, self._texts
        fits = self._fits(mark)
        if not (fits.all() and [form.digits for form in self._forms] == self._shapes.texts):
            spans = [
                slice(form.start, form.start + len(form.digits)) if fit else None
                for form, fit in zip(self._forms, fits, strict=True)
            ]
            row_spans = map(spans.__getitem__, places.tolist())
            texts = [text[span] if span else "nan" for text, span in zip(texts, row_spans, strict=True)]
        digits = "\n".join(texts).replace("∞", "inf").replace(grouping, "").replace(decimal, ".")
        digits = digits.replace(" ", "").replace("'", "").replace("’", "").replace("_", "")
        values = np.fromiter(map(float, digits.split("\n")), float, len(texts))
        factors = np.array([form.factor for form in self._forms])[places]
        values *= factors
        is_scaled = np.abs(factors) > 1
        values[is_scaled] = values[is_scaled].round(3)  # 1.1 * 1000 is a little over 1100
        is_zero = [_is_dash(shape, self.unit) for shape in self._shapes.texts]
        values[np.array(is_zero)[places]] = 0
        return values

    def likely_marks(self, point_is_decimal: bool) -> set[Mark]:
        """What the file's format and the unit suggest for a column such as 1,234, which fits both marks."""
        has_comma = any("," in form.digits for form in self._forms)
        likely: set[Mark] = set()
        if self.unit in _WRITTEN_WITH_A_POINT if has_comma else point_is_decimal:
            likely.add("point")
        is_money = is_currency(self.unit) or any(form.has_prefix for form in self._forms)
        if is_money and any(re.match(r"\d\d+[.,]", form.digits) for form in self._forms):
            likely.add("point" if has_comma else "comma")  # only small prices have three decimals
        return likely

    @property
    def are_labels(self) -> bool:
        """Whether these are numbered things, such as A11 or Zone 3, though R500 is written alike.

        Letters stand before whole numbers that are padded, or all as long, or mostly consecutive.
        """
        forms = [form for form in self._forms if form.has_prefix]
        if not forms or any(form.has_mark or " " in form.digits or form.factor > 1 for form in forms):
            return False
        if re.fullmatch(PERIOD, self.unit.lower()) or (is_currency(self.unit) and not self.unit.isupper()):
            return False
        if all(form.factor < 0 for form in forms) or any(re.match(r"0\d", form.digits) for form in forms):
            return True
        if is_currency(self.unit) and all(form.start > len(self.unit) for form in forms):  # as in KES 500
            return False
        values = self.values("point")
        gaps = np.diff(np.unique(values[np.isfinite(values)]))
        return len({len(form.digits) for form in forms}) == 1 or bool(np.median(gaps) == 1)


def is_currency(unit: str) -> bool:
    return any(unicodedata.category(sign) == "Sc" for sign in unit) or bool(_CURRENCY.fullmatch(unit))


def _with_raised_unit(texts: list[str]) -> list[str]:
    """The texts, with the digits raised in a unit that they share, such as m2, so that those do not count."""
    found = (re.search(r"\d[\d.,' ]*(.*)", text.rstrip(")-")) for text in texts[:50])
    endings = {each[1] for each in found if each}
    if len(endings) != 1 or not _UNIT_WITH_DIGITS.match(unit := endings.pop()):
        return texts
    return "\n".join(texts).replace(unit, unit.translate(_RAISED)).split("\n")


@lru_cache(10_000)
def _form(shape: str, in_myriads: bool, signs_follow: bool, known_unit: str) -> _Form:
    """How a text is written as an amount. If it is none, its form fits no mark.

    The column's habits say whether digits are grouped in fours, and whether 5+ is a number and no open end.
    """
    if infinity := _INFINITY.fullmatch(shape):
        return _Form(infinity.start(1), infinity[1], -1 if shape[0] == "-" else 1, marks=tuple(_SIGNS))
    found = _AMOUNT.fullmatch(shape) if len(shape) < 100 else None
    if found is None or _NO_UNIT.search(found["after"]) or ("+" in found["after"] and not signs_follow):
        return _Form()
    around = f"{found['before']} {found['after']}"
    brackets = around.count("(")
    minus_signs = around.count("-") + brackets
    before, after = (found[part].strip("()+- ") for part in ("before", "after"))
    scale = 1.0
    if _unit(before, after) != known_unit:
        if after in ("DR", "Dr"):  # a debit is a negative credit
            after, minus_signs = "C" + after[1], minus_signs + 1
        scale, after = _magnitude(before, after)
    unit = _unit(before, after)
    if minus_signs > 1 or brackets != around.count(")") or OPEN_END.search(around) or not _is_unit(unit):
        return _Form()
    marks = tuple(mark for mark in _SIGNS if re.fullmatch(_digits(mark, in_myriads), found["digits"]))
    factor = (-1) ** minus_signs * scale
    return _Form(found.start("digits"), found["digits"], factor, unit, bool(before), marks)


def _unit(before: str, after: str) -> str:
    """The texts around the digits as one unit, in the singular."""
    return before + re.sub(r"(?<=[^\W\d]{2})s$", "", after)


def _magnitude(before: str, after: str) -> tuple[float, str]:
    """The factor that begins the text `after` the digits, and the rest. Without money, m may be metres."""
    word, _, rest = after.partition(" ")
    is_sure = len(word) > 1 or word == "k" or is_currency(before) or is_currency(rest)
    return (MAGNITUDES[word.lower()], rest) if is_sure and word.lower() in MAGNITUDES else (1, after)


def _is_dash(text: str, unit: str) -> bool:
    """Whether a text is as `$ -`, which is how accountants write zero."""
    return bool(unit) and text.replace(" ", "") in (f"{unit}-", f"-{unit}")


def _is_unit(text: str) -> bool:
    """Whether a text is short, and made of letters, raised digits, and the signs of money and measures."""
    others = [sign for sign in text if sign not in '%‰°/.×"″′ ']
    kinds = {unicodedata.category(sign) for sign in others}
    return len(text) <= _LONGEST_UNIT and all(kind in ("Sc", "No") or kind[0] in "LM" for kind in kinds)


def _digits(mark: Mark, in_myriads: bool) -> str:
    """A pattern for a number with this decimal mark, which may be grouped as 1,234,567 or 12,34,567."""
    decimal, grouping = (re.escape(sign) for sign in _SIGNS[mark])
    gap = f"[{grouping} '’_]"
    grouped = rf"[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({grouping}\d\d)+{grouping}\d{{3}}"
    if in_myriads:
        grouped = rf"[1-9]\d{{0,3}}({gap}\d{{4}})+"
    return rf"(\d+|\d*{decimal}\d+)([eE][+-]?\d+)?|({grouped})({decimal}\d+)?"


class Band(NamedTuple):
    """The numbers from `low` to `high`, which may be infinite. `label` precedes them, and `unit` follows."""

    low: float
    high: float
    has_high: bool = True
    label: str = ""
    unit: str = ""

    @property
    def position(self) -> float:
        """Its place among numbers: the last that it holds or, with no upper end, just past its start."""
        if self.high == math.inf:
            return math.nextafter(self.low, math.inf)
        return self.high if self.has_high else math.nextafter(self.high, -math.inf)


def read_band(text: str, mark: Mark | None = None) -> Band | None:
    """The band that a text names, or None. `mark` is the decimal mark of plain numbers beside it."""
    text = text.lower()
    if interval := _INTERVAL.fullmatch(text):  # as pandas and R write them
        return Band(float(interval[1]), float(interval[2]), interval[3] == "]")
    found = list(_NUMBER.finditer(text))
    if len(found) not in (1, 2):
        return None
    numbers = [_number(each, mark) for each in found]
    scales = [MAGNITUDES.get(each["magnitude"], 1) for each in found]
    label, unit = _words(text[: found[0].start()]), _words(text[found[-1].end() :])
    high = numbers[-1] * scales[-1]
    if len(found) == 2:
        shares_scale = not found[0]["magnitude"] and numbers[0] <= numbers[1]  # as in 10-20k
        low = numbers[0] * scales[-1 if shares_scale else 0]
        between = text[found[0].end() : found[1].start()]
        has_high = not re.search(r"<(?!=)[^<]*$|under|less", between)
        return Band(low, high, has_high, label, unit) if low < high and _BETWEEN.search(between) else None
    if re.search(_BELOW, text):
        return Band(-math.inf, high, bool(_INCLUDES_ITS_EDGE.search(text)), label, unit)
    if re.search(_ABOVE, text) or "+" in text[found[0].end() :]:
        return Band(high, math.inf, True, label, unit)
    return None


def are_in_order(bands: Iterable[Band], plain: np.ndarray, unit: str) -> bool:
    """Whether bands share a unit with the `plain` numbers beside them, and none overlaps another or those."""
    bands = sorted(bands)
    units = {band.unit for band in bands} | {unit.lower() if unit.isalpha() else ""}
    # 18-24 and "18 to 24" are one band, but "men 18-24" and "women 18-24" are two.
    pairs = [(one, later) for one, later in pairwise(bands) if one[:4] != later[:4]]
    overlap = any(later.low < one.high for one, later in pairs)
    closed = [band for band in bands if math.isfinite(band.high - band.low)]
    holds_plain = any(((plain > band.low) & (plain < band.high)).any() for band in closed)
    shares_a_place = np.isin([band.position for band in bands], plain).any()
    return len(units - {""}) <= 1 and not (overlap or holds_plain or shares_a_place)


def _words(text: str) -> str:
    """A text's words, less plural endings and those that only say where a band ends."""
    words = re.findall(r"[^\W\d]+", OPEN_END.sub(" ", text))
    return " ".join(word.removesuffix("s") for word in words if word not in _FILLERS)


def _number(found: re.Match[str], mark: Mark | None) -> float:
    """A match of _NUMBER, less its magnitude. With no mark to go by, 1.250 and 1,250 are thousands."""
    sign, grouped, cents, plain, _ = found.groups()
    if grouped:
        decimal = "" if cents else {"point": ".", "comma": ","}.get(mark or "", "")
        plain = "".join(
            each for each in grouped if each.isdigit() or (each == decimal and grouped.count(each) == 1)
        )
    return float(((sign or "") + plain + (cents or "")).replace(",", "."))
