"""Warnings meant for the user."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ratexp.errors import RatexpWarning


def warn(message: str) -> None:
    warnings.warn_explicit(message, RatexpWarning, "ratexp", 0)  # no line of ours would tell the user more


def printed_warnings(prefix: str = "") -> AbstractContextManager[list[str]]:
    """Print each RatexpWarning once, as a plain line."""
    return _handling(lambda text: print(f"warning: {prefix}{text}", file=sys.stderr, flush=True))


def collected_warnings() -> AbstractContextManager[list[str]]:
    """Collect each RatexpWarning for the report, and pass it on once, under the caller's own filters."""
    filters, show = list(warnings.filters), warnings.showwarning

    def pass_on(text: str) -> None:
        with warnings.catch_warnings():
            warnings.filters, warnings.showwarning = filters, show
            warn(text)

    return _handling(pass_on)


@contextmanager
def _handling(handle: Callable[[str], None]) -> Iterator[list[str]]:
    seen: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", RatexpWarning)
        show_other = warnings.showwarning

        def showwarning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, RatexpWarning):
                show_other(message, category, *where, **more)
            elif str(message) not in seen:
                seen.append(str(message))
                handle(str(message))

        warnings.showwarning = showwarning  # type: ignore[assignment]
        yield seen
