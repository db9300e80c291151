"""Ctrl-C and SIGTERM as one exception, so that both end a run the same way."""

from __future__ import annotations

import _thread
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from types import FrameType

from ratexp.errors import Interrupted
from ratexp.framework.process import free_memory

_SECONDS_TO_CLEAN_UP = 10
_MOST_SECONDS_FOR_AN_IMPORT = 60
_SECONDS_BETWEEN_TRIES = 0.1


@dataclass
class _Watch:
    """The signals of one command or Python call. `outer_imports` were under way when it began."""

    outer_imports: int
    number: int | None = None
    received_at: float = 0.0
    raised_at: float | None = None
    retries: list[threading.Timer] = field(default_factory=list)

    def receive(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if self.raised_at is not None and now - self.raised_at < _SECONDS_TO_CLEAN_UP:
            return  # a launcher may pass on a signal that its workers also got
        if self.number is None:
            self.number, self.received_at = number, now
        if _imports_under_way(frame) > self.outer_imports and (
            now - self.received_at < _MOST_SECONDS_FOR_AN_IMPORT
        ):
            # A library such as torch cannot be imported again after half an import.
            self.retries.append(threading.Timer(_SECONDS_BETWEEN_TRIES, _thread.interrupt_main, [number]))
            self.retries[-1].start()
        else:
            self.raise_if_received()

    def raise_if_received(self) -> None:
        if self.number is not None:
            self.raised_at = time.monotonic()
            raise Interrupted(self.number)


_watches: list[_Watch] = []


@contextmanager
def interruptible(signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM)) -> Iterator[None]:
    """Turn these signals into `Interrupted` within the block, and forget them after it."""
    if _watches or threading.current_thread() is not threading.main_thread():
        yield  # an outer block watches already, or this thread gets no signals
        return
    watch = _Watch(_imports_under_way(sys._getframe()))
    previous = {number: signal.signal(number, watch.receive) for number in signals}
    _watches.append(watch)
    try:
        yield
        if watch.raised_at is None:  # it came during an import, and is still to be raised
            watch.raise_if_received()
    except Exception:
        watch.raise_if_received()
        raise
    finally:
        for retry in watch.retries:
            retry.cancel()
            retry.join()
        _watches.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def cleaning_up_first(signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM)) -> Iterator[None]:
    """Let the block end in order on a signal, then hand the signal to whoever would have had it."""
    try:
        with interruptible(signals):
            yield
    except Interrupted as interruption:
        if interruption.signal_number == signal.SIGINT:
            raise KeyboardInterrupt(*getattr(interruption, "__notes__", ())) from None
        number = interruption.signal_number
    else:
        return
    signal.raise_signal(number)
    raise SystemExit(128 + number)


def raise_if_interrupted() -> None:
    """Raise a signal's exception again, since libraries swallow one that lands in a callback."""
    for watch in _watches:
        watch.raise_if_received()


@cache
def exit_with_parent(parent: int, least_memory: float = 0) -> None:
    """End this worker when its sweep's process is gone. It would otherwise go on holding a run folder.

    It also ends when fewer than `least_memory` bytes are free, before the system swaps or kills at random.
    """
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(parent)
            while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
                if least_memory and free_memory() < least_memory:
                    break
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _imports_under_way(frame: FrameType | None) -> int:
    frames = traceback.walk_stack(frame) if frame else ()
    return sum(each.f_code.co_name == "_find_and_load" for each, _ in frames)
