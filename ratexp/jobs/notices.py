"""Warnings meant for the user."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ratexp.errors import RatexpWarning


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def notices(show: Callable[[str], None] = warn) -> Iterator[list[str]]:
    """Show each RatexpWarning once, as a plain line, and collect them for the report."""
    collected: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", RatexpWarning)
        show_other = warnings.showwarning

        def showwarning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, RatexpWarning):
                show_other(message, category, *where, **more)
            elif str(message) not in collected:
                collected.append(str(message))
                show(str(message))

        warnings.showwarning = showwarning  # type: ignore[assignment]
        yield collected
