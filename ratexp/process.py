"""Settings of the whole process: its environment, and when it collects cyclic garbage."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache


@contextmanager
def added_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables within the block. Those that the user has set keep their values."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@cache
def collect_rarely() -> None:
    """Search for garbage seldom, and not at exit.

    The libraries make millions of lasting objects, and Python's default would spend seconds searching them.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def collect_between_jobs() -> None:
    """Free the last job's figures and arrays, and leave what outlived it out of every later search."""
    gc.collect()
    gc.freeze()
