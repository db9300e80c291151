"""The whole process: its environment, its memory, and when it collects cyclic garbage."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_CONTROL_GROUPS = Path("/sys/fs/cgroup")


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


def free_memory() -> int:
    """The bytes that this process could still take, on its machine and within a container's limit."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError):  # only Linux has control groups
        own = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # it has no limit
                limit = int((_CONTROL_GROUPS / group / "memory.max").read_text())
                usage = (_CONTROL_GROUPS / group / "memory.stat").read_text().split()
                free = min(free, limit - int(usage[usage.index("anon") + 1]))
    return free


@cache
def collect_rarely() -> None:
    """Search for garbage seldom, and not at exit.

    The libraries make millions of lasting objects, and Python's default would spend seconds searching them.
    """
    gc.set_threshold(100_000, 50)
    atexit.register(gc.freeze)


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """Search for no garbage within the block, and leave all that exists by its end out of later searches."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_between_jobs() -> None:
    """Free the last job's figures and arrays, and leave what outlived it out of every later search."""
    gc.collect()
    gc.freeze()
