"""Texts as bands of a number, such as 700-709, <1 or $50k and over."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ratexp.tables.source import Mark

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
