"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: float, noun: str) -> str:
    """Return "1 rule" or "1,200 rules"."""
    plural = "" if number == 1 else "s"
    return f"{number:,.0f} {noun}{plural}"


def joined(parts: Iterable[str], most: int | None = None) -> str:
    """Return "a, b and c". Two or more parts past the first `most` are counted: "a, b and 5 more"."""
    parts = list(parts)
    if most is not None and len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def percent(share: float, digits: int = 1) -> str:
    """A share as a percentage with so many decimals. Only 0 is written as 0%, and only 1 as 100%."""
    if 1e-9 < share < 1 - 1e-9:
        step = 10 ** -(digits + 2)
        share = min(max(share, step), 1 - step)
    return f"{share:z.{digits}%}"


def as_heading(name: str) -> str:
    """Turn `my_table` into "My table", for a name that no glossary has a heading for."""
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]
