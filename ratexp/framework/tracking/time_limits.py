"""Calling MLflow with a time limit, and with settings that last no longer than the call.

A store can hang in many ways: a locked file, a silent server, a driver that retries for minutes. So the calls
to one store are made in turn on a thread of their own, and the caller stops waiting. That also keeps Ctrl-C
out of an SQLite write, which would keep its lock if it were cut short.
"""

from __future__ import annotations

import queue
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any, TypeVar

from ratexp.errors import RatexpError
from ratexp.framework.process import added_environment

T = TypeVar("T")

# A user's own values win.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # No file stays open between calls. Windows could not rename it, and a notebook may outlive it.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    # The defaults wait minutes for a server that is gone, while the run folder already has everything.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_ONE_TRY = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}  # so that a call with no limit of ours has MLflow's, once


class NoAnswer(RatexpError):
    """The store took longer than the caller would wait."""


def mlflow_settings() -> AbstractContextManager[None]:
    """Put SETTINGS in the environment, where MLflow reads them when it is imported and when it is called."""
    return added_environment(SETTINGS)


def within(seconds: float | None, location: str, call: Callable[[], T]) -> T:
    """Make a call on the thread of the store at `location`, and wait so long for it, or without limit."""
    future: Future[T] = Future()
    with added_environment(SETTINGS if seconds else SETTINGS | _ONE_TRY):
        _queue_of(location).put((future, call))
        try:
            if not wait([future], seconds).done:
                raise NoAnswer(f"it did not answer within {seconds:g} seconds")
            return future.result()
        except Exception as error:
            if waited := re.search(r"read timeout=([\d.]+)", str(error)):  # MLflow's own, as in an upload
                raise NoAnswer(f"it did not answer within {waited[1]} seconds") from error
            raise
        finally:
            future.cancel()  # one that has not begun must not be made later


class TimeLimited:
    """Stands for an object, and makes each call of its methods `within` a time limit."""

    def __init__(self, target: object, seconds: float | None, location: str) -> None:
        self._target, self._within = target, partial(within, seconds, location)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._target, name)
        return lambda *args, **kwargs: self._within(partial(method, *args, **kwargs))


@cache
def _queue_of(location: str) -> queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]]:
    """A ThreadPoolExecutor would not do: the process could not exit while one of its calls hangs."""

    def serve() -> None:
        while True:
            future, call = calls.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
    threading.Thread(target=serve, daemon=True).start()
    return calls
