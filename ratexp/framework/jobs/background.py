"""A command's second process, which talks to MLflow and renders figures while the first trains and analyses.

It only ever saves time. A call that it cannot take or does not survive is made in the first process instead,
so such calls must be safe to repeat. It writes nothing into a run's folder, and ends when the first does.
The pool is loky's, which unlike multiprocessing's does not import the user's script again.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import ProcessPoolExecutor

from ratexp.framework.process import added_environment, collect_between_jobs, collect_rarely

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from ratexp.framework.tracking.address import MlflowStore

T = TypeVar("T")
_SECONDS_TO_CLEAN_UP = 1
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}  # a random.py in the working folder must not replace Python's own

_pool: _Pool | None = None


@contextmanager
def second_process(threads: int | None, store: MlflowStore | None = None) -> Iterator[None]:
    """Have a second process within the block, unless the user allows one thread or there is one core.

    It begins with the slow imports that figures need, and those that the `store` will.
    """
    global _pool
    if (threads or cpu_count()) != 1:
        with suppress(OSError, NotImplementedError):  # a system with no shared memory has no pools
            _pool = _Pool(partial(import_ahead, store))
    try:
        yield
    finally:
        ending, _pool = _pool, None
        if ending:
            ending.close()


def submit(call: Callable[[], T]) -> Promise[T]:
    """Have the second process make this call after all earlier ones. Without one, make it now."""
    return _pool.submit(call) if _pool else Promise(call)


@contextmanager
def preparing(workers: Parallel | None, prepare: Callable[[], None]) -> Iterator[None]:
    """Have a sweep's workers, if it has any, start and `prepare` themselves while the block runs."""
    if workers is None:
        yield
        return
    prepared = workers(delayed(prepare)() for _ in range(workers.n_jobs))
    try:
        yield
        with suppress(Exception):  # a job meets the same error, and reports it
            list(prepared)
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the calls that it cancels
            prepared.close()


def make_all(calls: Sequence[Callable[[], T]], workers: Parallel | None = None) -> list[T]:
    """Return the values of calls that render figures, made by a sweep's idle workers or by both processes."""
    if workers:
        settings = _PlotSettings.current()
        with suppress(Exception):  # met again below
            return list(workers(delayed(settings.apply_to)(call) for call in calls))
    backlog, values = Backlog(), list[T]()
    try:
        backlog.add("", calls, values.extend)
        for _, error in backlog.finish():
            raise error
    finally:
        backlog.abandon()
    return values


class Promise(Generic[T]):
    """The value of a call. `answer` is the second process's. With none, the call is made at once."""

    def __init__(self, call: Callable[[], T], answer: Future[T] | None = None) -> None:
        self._call = call
        self._answer = answer or _answered(call())

    @property
    def is_waiting(self) -> bool:
        """Whether the second process has yet to finish the call, or to fail at it."""
        return not self._answer.done()

    @property
    def has_value(self) -> bool:
        """Whether `value` would return at once."""
        return self._answer.done() and not self._answer.cancelled() and not self._answer.exception()

    def take_back(self) -> None:
        """Make the call here, unless the second process has begun it."""
        if self._answer.cancel():
            self.value()

    def value(self) -> T:
        """Wait for the answer. Failing that, make the call here, where its error can be explained."""
        try:
            return self._answer.result()
        except Exception:
            pass
        except BaseException:
            if _pool:
                _pool.stop()  # whoever pressed Ctrl-C will not wait for a long upload
            raise
        self._answer = _answered(self._call())
        return self._answer.result()


@dataclass(frozen=True)
class _Step:
    """One entry of a Backlog: `use` is to be called with the values of the `promises`."""

    name: str
    promises: Sequence[Promise[Any]]
    use: Callable[[list[Any]], None]

    def take(self) -> None:
        """Wait for the values, and use them."""
        self.use([promise.value() for promise in self.promises])


class Backlog:
    """Steps that each use the values of some calls. They are taken in order, as soon as those arrive.

    So an analysis is stored once its figures are rendered, and a kill during the next one cannot lose it.
    """

    def __init__(self) -> None:
        self._steps: deque[_Step] = deque()
        self._lock = threading.Lock()

    def add(self, name: str, calls: Iterable[Callable[[], T]], use: Callable[[list[T]], None]) -> None:
        """Submit the calls, with matplotlib's settings as they are now, and then `use` their values.

        `use` may run on another thread, until `finish` or `abandon` is called.
        """
        if _pool is None:
            use([call() for call in calls])
            return
        settings = _PlotSettings.current()
        promises = [_pool.submit(partial(settings.apply_to, call)) for call in calls]
        self._steps.append(_Step(name, promises, use))
        _pool.afterwards(self._take_ready_steps)

    def finish(self) -> Iterator[tuple[str, Exception]]:
        """Take the remaining steps, and yield the name and the error of each that fails.

        This process makes their calls from the last backwards, until it meets the second one.
        """
        promises = [promise for step in self._steps.copy() for promise in step.promises]
        for promise in reversed(promises):
            with suppress(Exception):  # met again below
                promise.take_back()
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
        """Take the first steps that have all their values. One that raises is left for `finish`."""
        with self._lock:
            while self._steps and all(promise.has_value for promise in self._steps[0].promises):
                self._steps[0].take()
                self._steps.popleft()


@dataclass(frozen=True)
class _PlotSettings:
    """What a plugin may have changed in matplotlib, which another process must have to render its figure."""

    changed: Any  # the rcParams that differ from those at import
    font_count: int

    @classmethod
    def current(cls) -> _PlotSettings:
        """Return those of this process."""
        from matplotlib import rcParams, rcParamsOrig
        from matplotlib.font_manager import fontManager

        keys = [key for key in rcParams if key != "backend"]  # reading that one would import pyplot
        changed = {key: rcParams[key] for key in keys if rcParams[key] != rcParamsOrig[key]}
        return cls(changed, len(fontManager.ttflist))

    def apply_to(self, call: Callable[[], T]) -> T:
        """Make the call under these settings, or raise in a process that lacks a font."""
        from matplotlib import rc_context
        from matplotlib.font_manager import fontManager

        if len(fontManager.ttflist) < self.font_count:
            raise LookupError("This process lacks a font that the figure's own process added.")
        with rc_context(self.changed):
            return call()


class _Pool:
    """A pool of one process, which starts with `first_call`.

    A thread hands it one call at a time, since loky would queue several and they could not be taken back.
    The lifeline is a pipe that carries nothing. It closes when this process stops the other, or is killed.
    """

    def __init__(self, first_call: Callable[[], None]) -> None:
        # loky replaces a worker that has grown by 300 MB, and warns of it although no call is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        other_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        # The processes that track loky's locks start here too, and would print a warning after a kill.
        with _output_discarded(), added_environment(_SAFE_PATH):
            self._process = ProcessPoolExecutor(
                1, initializer=_start_worker, initargs=[other_end], env=_SAFE_PATH | {"OMP_NUM_THREADS": "1"}
            )
            self._process.submit(_call_in_worker, dict(os.environ), pickle.dumps(first_call))
        self._thread = ThreadPoolExecutor(1)

    def submit(self, call: Callable[[], T]) -> Promise[T]:
        """Queue the call, with its arguments and the environment as they are now."""
        try:
            pickled = pickle.dumps(call)
        except Exception:  # as for a plugin's figure that holds a lambda
            return Promise(call)
        environment = dict(os.environ)
        answer = self._thread.submit(
            lambda: self._process.submit(_call_in_worker, environment, pickled).result()
        )
        return Promise(partial(_call_as_pickled, pickled, call), answer)

    def afterwards(self, call: Callable[[], None]) -> Future[None]:
        """Make this call in this process, on the pool's thread, once all earlier calls have ended."""
        return self._thread.submit(call)

    def stop(self) -> None:
        """Give the call under way a moment to clean up, and kill the process. All further calls fail."""
        self._lifeline.close()
        wait([self.afterwards(lambda: None)], _SECONDS_TO_CLEAN_UP)
        self._process.shutdown(kill_workers=True)

    def close(self) -> None:
        """Stop the process, and the thread too."""
        self.stop()
        self._thread.shutdown()


@contextmanager
def _output_discarded() -> Iterator[None]:
    """Send stdout and stderr nowhere within the block, and for good in the processes that start there."""
    sys.stdout.flush()
    sys.stderr.flush()
    with ExitStack() as restore:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        restore.callback(os.close, nowhere)
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            restore.callback(os.close, original)
            restore.callback(os.dup2, original, descriptor)
            os.dup2(nowhere, descriptor)
        yield


def _call_as_pickled(pickled: bytes, call: Callable[[], T]) -> T:
    """Make a call with its arguments as they were when it was handed over. They may have changed since."""
    with suppress(Exception):
        call = pickle.loads(pickled)
    return call()


def _answered(value: T) -> Future[T]:
    """Return a future that has this value already."""
    future: Future[T] = Future()
    future.set_result(value)
    return future


# The rest runs in the second process.

_is_calling = False
_must_stop = False


def _start_worker(lifeline: Connection) -> None:
    """Make this process stop on Ctrl-C, on SIGTERM, and when the lifeline closes."""

    def watch_lifeline() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_TO_CLEAN_UP)
        os._exit(0)

    collect_rarely()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop_worker)
    threading.Thread(target=watch_lifeline, daemon=True).start()


def _stop_worker(number: int, frame: FrameType | None) -> None:
    """Unwind the call under way, which removes a half-made store.

    Between calls it only takes note, because the pool would wait for ever for an answer that was cut short.
    """
    global _must_stop
    is_first_signal, _must_stop = not _must_stop, True
    if _is_calling and is_first_signal:
        raise KeyboardInterrupt


def _call_in_worker(environment: dict[str, str], pickled: bytes) -> Any:
    """Make a pickled call in this environment, where a job may have put MLflow's credentials."""
    global _is_calling
    try:
        _is_calling = True
        if _must_stop:
            raise KeyboardInterrupt
        os.environ.clear()
        os.environ.update(environment)
        value = pickle.loads(pickled)()
        collect_between_jobs()
        return value
    except (Exception, SystemExit):  # the first process repeats the call, and meets the error itself
        raise RuntimeError("The call failed in the second process.") from None
    finally:
        _is_calling = False
        if _must_stop:
            os._exit(0)


def import_ahead(store: MlflowStore | None) -> None:
    """Import what renders figures and, given a store, MLflow."""
    from ratexp.framework.tracking.connection import import_mlflow

    import_module("ratexp.framework.figures.style")
    if store:
        import_mlflow(store)
