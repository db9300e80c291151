"""Warnings and progress, as the user sees them."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ratexp.errors import RatexpWarning
from ratexp.framework.masking import masked_message


class _PassingWarning(RatexpWarning):
    """A warning about the command under way, which no page repeats."""


def warn(message: str, category: type[Warning] = RatexpWarning) -> None:
    warnings.warn_explicit(message, category, "ratexp", 0)  # no line of ours would tell the user more


def tell(message: str) -> None:
    """Warn of something that says nothing about the results, and so is not kept with them."""
    warn(message, _PassingWarning)


def printed_warnings(prefix: str = "") -> AbstractContextManager[list[str]]:
    """Print each RatexpWarning once, as a plain line."""
    return _handling(lambda text, _: print(f"warning: {prefix}{text}", file=sys.stderr, flush=True))


def collected_warnings() -> AbstractContextManager[list[str]]:
    """Collect each RatexpWarning for the report, and pass it on once, under the caller's own filters."""
    filters, show = list(warnings.filters), warnings.showwarning

    def pass_on(text: str, category: type[Warning]) -> None:
        with warnings.catch_warnings():
            warnings.filters, warnings.showwarning = filters, show
            warn(text, category)

    return _handling(pass_on)


@contextmanager
def _handling(handle: Callable[[str, type[Warning]], None]) -> Iterator[list[str]]:
    """Hand each RatexpWarning's text and class to `handle`, once. Yields a list of the texts to keep."""
    seen: set[str] = set()
    kept: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", RatexpWarning)
        show_other = warnings.showwarning

        def showwarning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, RatexpWarning):
                show_other(message, category, *where, **more)
            elif str(message) not in seen:
                seen.add(str(message))
                if category is not _PassingWarning:
                    kept.append(masked_message(str(message)))
                handle(masked_message(str(message)), category)

        warnings.showwarning = showwarning  # type: ignore[assignment]
        yield kept


def progress_bar(title: str, total: int, unit: str, *, is_shown: bool, done: int = 0) -> Any:
    """A bar that counts `unit`s, such as "rows", of which `done` need no more work.

    Only a terminal can redraw a line. A log file, a pipe or a notebook gets one line as the stage begins.
    """
    from tqdm import tqdm

    has_bar = is_shown and sys.stderr.isatty()
    if is_shown and not has_bar:
        print(f"{title}: {total - done:,} {unit} to go", file=sys.stderr, flush=True)
    return tqdm(desc=title, total=total, initial=done, unit=f" {unit}", leave=False, disable=not has_bar)
