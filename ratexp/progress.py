"""Showing how far a long stage of work has come."""

from __future__ import annotations

import sys

from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, *, is_shown: bool, done: int = 0) -> tqdm:
    """A bar that counts `unit`s, such as "rows", of which `done` need no more work.

    Only a terminal can redraw a line. A log file, a pipe or a notebook gets one line as the stage begins.
    """
    has_bar = is_shown and sys.stderr.isatty()
    if is_shown and not has_bar:
        print(f"{title}: {total - done:,} {unit} to go", file=sys.stderr, flush=True)
    return tqdm(desc=title, total=total, initial=done, unit=f" {unit}", leave=False, disable=not has_bar)
