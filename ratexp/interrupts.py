"""Ctrl-C and SIGTERM as one exception, so that both end a run the same way."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ratexp.errors import Interrupted

_SECONDS_TO_CLEAN_UP = 10
_received: list[tuple[int, float]] = []
_postponing = False


@contextmanager
def interruptible() -> Iterator[None]:
    def interrupt(number: int, frame: object) -> None:
        # A launcher may pass on a signal that its workers also got. The echo must not stop the clean-up.
        if not _received or time.monotonic() - _received[-1][1] > _SECONDS_TO_CLEAN_UP:
            _received.append((number, time.monotonic()))
            if not _postponing or len(_received) > 1:
                raise Interrupted(number)

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def postponed_interrupts() -> Iterator[None]:
    """The first signal waits for the end of the block. A later one gets through, should the block hang."""
    global _postponing
    outer, earlier = _postponing, len(_received)
    _postponing = True
    try:
        yield
    finally:
        _postponing = outer
    if len(_received) > earlier and not outer:
        raise_if_interrupted()


def raise_if_interrupted() -> None:
    """Libraries swallow or rename an exception that lands in an import, a destructor or a callback."""
    if _received:
        raise Interrupted(_received[0][0])


@cache
def exit_with_parent(parent: int) -> None:
    """A local worker whose sweep was killed outright would go on holding its run folder."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
