"""Printing the floats that stand for dates, times, ordered values and words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from ratexp.tables.dates import show_instant
from ratexp.tables.text import quote, show_number

# Dates and times are whole seconds, so `> t` is printed as `>= t + 1`, which is the round instant.
Scale = Literal["", "dates", "times"]


def show_value(value: float, spelled: Mapping[str, float]) -> str:
    """A number, or the user's own words if `spelled` has some for it."""
    return next((quote(text) for text, own in spelled.items() if own == value), show_number(value))


def show_cut(threshold: float, scale: Scale, spelled: Mapping[str, float]) -> str:
    """A threshold as it is printed: the last value below the cut or, on a scale of time, the first above."""
    return show_instant(threshold + 1, scale == "times") if scale else show_value(threshold, spelled)
