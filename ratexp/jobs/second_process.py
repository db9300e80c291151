"""A command's second process, which talks to MLflow and renders figures while the first trains and analyses.

It only ever saves time. A call that it cannot take or does not survive is made in the first process instead,
so such calls must be safe to repeat. It writes nothing into a run's folder, and ends when the first does.
multiprocessing would not do: its workers outlive a killed parent, and it imports the user's script again.
"""

from __future__ import annotations

import _thread
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Generic, TypeVar

from joblib import cpu_count

from ratexp.jobs.garbage import collect_between_jobs, collect_rarely
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.connection import import_mlflow

T = TypeVar("T")
_SECONDS_TO_CLEAN_UP = 1


class Task(Generic[T]):
    """A call that was handed to the second process or, with no `answer` to wait for, is made at once."""

    def __init__(self, call: Callable[[], T], answer: Future[T] | None = None) -> None:
        self._call, self._answer = call, answer or _finished(call())

    @property
    def is_waiting(self) -> bool:
        return not self._answer.done()

    @property
    def has_value(self) -> bool:
        return not (self.is_waiting or self._answer.cancelled() or self._answer.exception())

    def take_back(self) -> None:
        """Make the call here, unless the second process has begun it."""
        if self._answer.cancel():
            self.value()

    def value(self) -> T:
        """Wait for the answer. Failing that, make the call here, where its error can be explained."""
        try:
            with suppress(Exception):
                return self._answer.result()
        except BaseException:
            if _second:
                _second.end()  # whoever pressed Ctrl-C will not wait for a long upload
            raise
        self._answer = _finished(self._call())
        return self._answer.result()


def submit(call: Callable[[], T]) -> Task[T]:
    """Have the second process make this call after all earlier ones. Without one, make it now."""
    return _second.submit(call) if _second else Task(call)


@dataclass(frozen=True)
class _Step:
    name: str
    tasks: Sequence[Task[Any]]
    use: Callable[[list[Any]], None]

    def take(self) -> None:
        self.use([task.value() for task in self.tasks])


class Backlog:
    """Steps that each use the values of some calls. They are taken in order, as soon as those arrive."""

    def __init__(self) -> None:
        self._steps: deque[_Step] = deque()
        self._lock = threading.Lock()

    def add(self, name: str, calls: Iterable[Callable[[], T]], use: Callable[[list[T]], None]) -> None:
        """`use` may run on another thread, until `finish` or `abandon` is called."""
        step = _Step(name, [submit(call) for call in calls], use)
        if _second:
            self._steps.append(step)
            _second.afterwards(self._take_ready_steps)
        else:
            step.take()

    def finish(self) -> Iterator[tuple[str, Exception]]:
        """Share the remaining calls, from the last backwards. Yields each failed step's name and error."""
        for task in reversed([task for step in self._steps.copy() for task in step.tasks]):
            with suppress(Exception):  # met again below
                task.take_back()
        for step in self.abandon():
            try:
                step.take()
            except Exception as error:
                yield step.name, error

    def abandon(self) -> list[_Step]:
        """Let a step that is under way end, and return those that will now not be taken."""
        with self._lock:
            steps = list(self._steps)
            self._steps.clear()
        return steps

    def _take_ready_steps(self) -> None:
        """Runs on the thread that listens to the second process. A step that raises is left for `finish`."""
        with self._lock:
            while self._steps and all(task.has_value for task in self._steps[0].tasks):
                self._steps[0].take()
                self._steps.popleft()


class _SecondProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        )
        self._thread = ThreadPoolExecutor(1)
        self.afterwards = self._thread.submit

    def submit(self, call: Callable[[], T]) -> Task[T]:
        try:
            request = pickle.dumps(call)
        except Exception:  # as for a plugin's figure that holds a lambda
            return Task(call)
        answer = self._thread.submit(self._ask, dict(os.environ), request)
        return Task(partial(_call_as_pickled, request, call), answer)

    def end(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLEAN_UP)
        self._process.kill()

    def close(self) -> None:
        self.end()
        self._thread.shutdown()
        with suppress(OSError):
            self._process.communicate()  # closes the pipes

    def _ask(self, environment: dict[str, str], request: bytes) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump((environment, request), self._process.stdin)
        self._process.stdin.flush()
        return pickle.loads(pickle.load(self._process.stdout))  # the empty answer to a failed call raises


_second: _SecondProcess | None = None


@contextmanager
def second_process(threads: int | None, store: MlflowStore | None = None) -> Iterator[None]:
    """Have a second process within the block, unless the user allows one thread or there is one core.

    It begins with the slow imports that figures need, and those that the `store` will.
    """
    global _second
    if (threads or cpu_count()) == 1:
        yield
        return
    _second = _SecondProcess()
    try:
        submit(partial(_import_ahead, store))
        yield
    finally:
        ending, _second = _second, None
        ending.close()


def _call_as_pickled(request: bytes, call: Callable[[], T]) -> T:
    """Make a call with its arguments as they were when it was handed over. They may have changed since."""
    with suppress(Exception):
        call = pickle.loads(request)
    return call()


def _import_ahead(store: MlflowStore | None) -> None:
    import_module("ratexp.plots.saving")
    if store:
        import_mlflow(store)


def _finished(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


def _serve() -> None:
    """Answer each pickled call with its pickled value."""
    requests: queue.SimpleQueue[tuple[dict[str, str], bytes]] = queue.SimpleQueue()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for an answer

    def listen() -> None:
        with suppress(Exception):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        _thread.interrupt_main(signal.SIGTERM)  # the first process is gone
        time.sleep(_SECONDS_TO_CLEAN_UP)
        os._exit(0)

    collect_rarely()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding removes a half-made store
    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            (environment, request), answer = requests.get(), b""
            os.environ.clear()
            os.environ.update(environment)  # a job may have set MLflow's credentials
            with suppress(Exception):
                answer = pickle.dumps(pickle.loads(request)())
            pickle.dump(answer, answers)
            answers.flush()
            collect_between_jobs()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
