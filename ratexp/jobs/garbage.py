"""When a command collects cyclic garbage.

The libraries make millions of lasting objects, and Python's default would spend seconds searching them.
"""

from __future__ import annotations

import atexit
import gc
from functools import cache


@cache
def collect_rarely() -> None:
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def collect_between_jobs() -> None:
    """Free the last job's figures and arrays, and leave what outlived it out of every later search."""
    gc.collect()
    gc.freeze()
