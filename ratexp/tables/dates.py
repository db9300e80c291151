"""Texts as dates and times of day, whose values are whole seconds since 1970 or since midnight."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ratexp.tables.source import DateOrder
from ratexp.tables.text import in_ascii_digits, shapes_of, show_value

DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_FIRST_YEAR_OF_TWO_DIGITS = 1950
_MONTHS = (  # in English, German, French, Spanish, Portuguese, Italian and Dutch
    "january januar janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
_FILLER = re.compile(
    r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|de|er|um|uhr|às?|[mtг年月日년월일]"
)
_CLOCK = re.compile(
    r"(?<!9)(?P<hour>99?)(?:[:h](?P<minute>99)(?::(?P<second>99)(?:[.,]9+)?)?(?!9)|(?= ?(?i:[ap]\.?m)\b))"
    r" ?(?P<half>(?i:[ap]\.?m\.?))? ?(?:Z|[A-Z]{2,3}T|UTC)?"
    r" ?(?:(?P<sign>[+-])(?P<zone_hour>99):?(?P<zone_minute>99)?$)?"
)
_CLOCK_LIMITS = {"hour": 23, "minute": 59, "second": 60, "zone_hour": 14, "zone_minute": 59}
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# Dates and times are whole seconds, so `> t` is printed as `>= t + 1`, which is the round instant.
Scale = Literal["", "dates", "times"]
Span = tuple[int, int]


class _Layout(NamedTuple):
    """Where the texts of one shape have their fields.

    `readings` has the spans of y, m, d, q or w for each order that may hold. `month` is that of a name.
    """

    readings: Mapping[DateOrder, Mapping[str, Span]]
    month: int
    clock: re.Match[str] | None


class Dates:
    """A column's different texts, tried as dates.

    Attributes
    ----------
    seconds : dict
        For each order of day, month and year that the texts may be in, their values, with NaN for no date.
        Texts such as 2023-04-06 and 6 Apr 2023 are the same in any order, which is then None.
    likely : list
        Those of the orders that one would mean, where neither an option nor training says which.
    found : bool array
        Which texts are dates.
    are_times : bool
        Whether they are times of day, with no date.
    """

    def __init__(self, texts: list[str]) -> None:
        texts = in_ascii_digits(texts)
        shapes = shapes_of(texts, "0123456789")
        layouts = {place: found for place, shape in enumerate(shapes.texts) if (found := _layout(shape))}
        self.are_times = bool(layouts) and not any(layout.readings for layout in layouts.values())
        seconds = {order: np.full(len(texts), np.nan) for order in _ORDERS}
        every_text = np.array(texts, dtype=object)
        members = np.split(np.argsort(shapes.places, kind="stable"), np.cumsum(shapes.counts))
        for place, layout in layouts.items():
            own = members[place]
            digits = every_text[own].astype(str).view(np.int32).reshape(len(own), -1) - ord("0")
            time = _time_of_day(layout.clock, digits)
            for order in _ORDERS:
                if self.are_times:
                    seconds[order][own] = time % DAY
                elif order in layout.readings:
                    seconds[order][own] = DAY * _days(layout.readings[order], layout.month, digits) + time
        if _may_be_days(layouts.values(), seconds["ymd"]):
            seconds = {order: np.full(len(texts), np.nan) for order in _ORDERS}
        self.seconds = _fitting(seconds)
        self.likely = _likely(self.seconds, all("9.9" in shapes.texts[place] for place in layouts))
        self.found = np.isfinite(self.seconds[self.likely[0]])
        self._layouts = list(layouts.values())

    def in_doubtful_century(self, order: DateOrder | None) -> np.ndarray:
        """Which texts are in the 2040s, if years have two digits and others are in the 1950s."""
        years = [layout.readings.get(order or "ymd", {}).get("y", (0, 0)) for layout in self._layouts]
        year = 1970 + self.seconds[order] / (365.25 * DAY) - _FIRST_YEAR_OF_TWO_DIGITS
        wraps = any(end - start == 2 for start, end in years) and bool((year < 10).any())
        return wraps & (year >= 90)


def instant(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def show_instant(seconds: float, is_time: bool = False) -> str:
    """A date or a time of day as in ISO 8601, less a midnight and any seconds that are 0."""
    date, time = instant(seconds).isoformat().split("T")
    time = time.removesuffix(":00")
    if is_time:
        return time
    return date if time == "00:00" else f"{date} {time}"


def show_cut(threshold: float, scale: Scale, spelled: Mapping[str, float]) -> str:
    """A threshold as it is printed: the last value below the cut or, on a scale of time, the first above."""
    return show_instant(threshold + 1, scale == "times") if scale else show_value(threshold, spelled)


def roundest_instant(after: float, at_most: float) -> float:
    """In (after, at_most], the first start of a year, or else of a quarter, month, day, hour or minute."""
    for unit in ("Y", "3M", "M", "D", "h", "m"):
        periods = np.datetime64(int(after), "s").astype(f"datetime64[{unit}]").astype(np.int64)  # since 1970
        start = (periods + 1).astype(f"datetime64[{unit}]")
        if (seconds := float(start.astype("datetime64[s]").astype(np.int64))) <= at_most:
            return seconds
    return after + 1


def _may_be_days(layouts: Iterable[_Layout], seconds: np.ndarray) -> bool:
    """Whether texts such as Apr-23 or 04/23 end in a day and no year: most of 1 to 31, and no more."""
    spans = [layout.readings.get("ymd", {}) for layout in layouts]
    if not all(own and "d" not in own and own["y"][1] - own["y"][0] == 2 for own in spans):
        return False
    years = {instant(each).year - 2000 for each in seconds[np.isfinite(seconds)]}
    return len(years) > 20 and min(years) >= 1 and 28 <= max(years) <= 31


def _fitting(seconds: dict[DateOrder, np.ndarray]) -> dict[DateOrder | None, np.ndarray]:
    """The readings under which most texts are dates."""
    if all(np.array_equal(values, seconds["ymd"], equal_nan=True) for values in seconds.values()):
        return {None: seconds["ymd"]}
    counts = {order: np.isfinite(values).sum() for order, values in seconds.items()}
    return {order: seconds[order] for order in _ORDERS if counts[order] == max(counts.values())}


def _likely(seconds: dict[DateOrder | None, np.ndarray], is_dotted: bool) -> list[DateOrder | None]:
    """The orders that fit, less those that nobody would mean."""
    orders = list(seconds)
    if len(orders) == 1 or (is_dotted and orders[0] == "dmy"):
        return orders[:1]
    spans = {order: np.nanmax(seconds[order]) - np.nanmin(seconds[order]) for order in orders}
    if spans.get("ymd", -1) >= spans[orders[0]]:  # days taken for years lie decades apart
        orders.remove("ymd")
    return orders


@lru_cache(10_000)
def _layout(shape: str) -> _Layout | None:
    """The layout of a text with a 9 for each digit, or None if that is no date and no time."""
    if len(shape) > 60:
        return None
    shape = re.sub(r"(?<=9[ T])99\.99\.99(?!9)", "99:99:99", shape)  # as Oracle and DB2 write the time
    if clock := _CLOCK.search(shape):
        shape = shape[: clock.start()] + " " * len(clock[0]) + shape[clock.end() :]
        if not shape.strip():
            return _Layout({}, 0, clock)
    words = [word for word in re.findall(r"[^9 ,./:'’_-]+", shape.lower()) if not _FILLER.fullmatch(word)]
    numbers = [found.span() for found in re.finditer("9+", shape)]
    widths = "".join("n" if end - start <= 2 else str(min(end - start, 9)) for start, end in numbers)
    month = month_named(words[0]) if len(words) == 1 else 0
    ends_in_two_digits = bool(re.search(r"(?<!9)99$", shape.rstrip(" ,Tt")))
    if words == ["q"]:
        fields = {"4n": "yq", "n4": "qy", "nn": "qy" if ends_in_two_digits else None}.get(widths)
    elif words == ["w"]:
        fields = {"4n": "yw"}.get(widths)
    elif shape == "99/99":
        fields = "my"
    elif month:
        short_years = {"n": "y", "nn": "dy"} if ends_in_two_digits else {}
        fields = {"4": "y", "n4": "dy", "4n": "yd", **short_years}.get(widths)
    elif words:
        fields = None
    elif widths == "8":
        start = numbers[0][0]
        fields, numbers = "ymd", [(start, start + 4), (start + 4, start + 6), (start + 6, start + 8)]
    elif widths == "nn4" or (widths == "nnn" and ends_in_two_digits):
        orders = _ORDERS if widths == "nnn" and shape.startswith("99") else _ORDERS[:2]
        return _Layout({order: dict(zip(order, numbers, strict=True)) for order in orders}, 0, clock)
    else:
        is_number = re.fullmatch(r"-?(9999[., ]9+|9[., ]9999|99[, ]9999)|-99\.9999", shape)
        fields = None if is_number else {"4nn": "ymd", "4n": "ym", "n4": "my"}.get(widths)
    if fields is None or shape.startswith("-"):
        return None
    return _Layout({order: dict(zip(fields, numbers, strict=True)) for order in _ORDERS}, month, clock)


def month_named(word: str) -> int:
    """The month whose name begins so, from 1, or 0 if there is no single one."""
    months = [place + 1 for place, names in enumerate(_MONTHS) if f" {word}" in f" {names}"]
    return months[0] if len(word) >= 3 and len(months) == 1 else 0


def _field(digits: np.ndarray, span: Span) -> np.ndarray:
    """The number within a span of each row of `digits`, which has the shape (texts, characters)."""
    start, end = span
    return digits[:, start:end] @ 10 ** np.arange(end - start)[::-1]


def _days(spans: Mapping[str, Span], named_month: int, digits: np.ndarray) -> np.ndarray:
    """Days since 1970, or NaN where there is no such date. A longer period counts as its first day."""
    fields = {name: _field(digits, span) for name, span in spans.items()}
    year, day = fields["y"], fields.get("d", 1)
    if "w" in fields:  # the first week is that of 4 January, and 1970 began on a Thursday
        fourth = (year - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64) + 3
        return np.where(fields["w"] <= 53, fourth - (fourth + 3) % 7 + 7 * (fields["w"] - 1), np.nan)
    month = 3 * fields["q"] - 2 if "q" in fields else fields.get("m", named_month)
    if spans["y"][1] - spans["y"][0] == 2:
        year = _FIRST_YEAR_OF_TWO_DIGITS + (year - _FIRST_YEAR_OF_TWO_DIGITS) % 100
    months = 12 * (year - 1970) + month - 1
    starts = np.array([months, months + 1]).astype("datetime64[M]")
    first, following = starts.astype("datetime64[D]").astype(np.int64)
    is_surely_a_date = "d" in fields and digits.shape[1] > 8  # 20230406 and 04/2023 could be other things
    is_year = (year >= 1) if is_surely_a_date else (year >= 1900) & (year <= 2100)
    exists = is_year & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(exists, first + day - 1, np.nan)


def _time_of_day(clock: re.Match[str] | None, digits: np.ndarray) -> np.ndarray | float:
    """Seconds since midnight, in UTC if an offset is written. NaN where there is no such time."""
    if clock is None:
        return 0.0
    fields = {name: _field(digits, clock.span(name)) for name in _CLOCK_LIMITS}  # 0 where absent
    exists = np.all([fields[name] <= limit for name, limit in _CLOCK_LIMITS.items()], axis=0)
    hour = fields["hour"]
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"][0] in "pP" else 0)
    offset = (60 * fields["zone_hour"] + fields["zone_minute"]) * (-1 if clock["sign"] == "-" else 1)
    return np.where(exists, 60 * (60 * hour + fields["minute"] - offset) + fields["second"], np.nan)
