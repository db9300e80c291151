"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * int(number != 1)}"


def joined(parts: Iterable[str], most: int | None = None) -> str:
    """Return "a, b and c", or "a, b and 5 more"."""
    parts = list(parts)
    if most is not None and len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def percent(share: float, digits: int = 1) -> str:
    """A share that is rounded onto neither 0% nor 100%."""
    step = 10 ** -(digits + 2)
    return f"{min(max(share, step), 1 - step) if 1e-9 < share < 1 - 1e-9 else share:z.{digits}%}"


def as_heading(name: str) -> str:
    """For a name that no glossary has a heading for."""
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]
