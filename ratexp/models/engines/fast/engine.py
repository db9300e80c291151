"""The fast engine as Python sees it: it lays out the arrays, and starts the threads that run the kernels."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ratexp.compiled.compiling import compiled
from ratexp.models.engines.fast import schedule, workspace
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Shuffle

_PRODUCTS_AT_ONCE = 10**10  # rows times weights in one call, which cannot be interrupted: about 0.1 s
_PRODUCTS_PER_THREAD = 1_500_000  # in one step; with fewer, a thread would mostly wait
_MOST_THREADS = 8  # threads exchange weights in every step, and few CPUs share a cache among more
# A thread that runs out of patience shares its core with the one that it waits for, or with another program.
# It stays away for a whole time slice, while the others do its share.
_NAP_SECONDS = 0.004


class FastEngine:
    """An `Engine` for one learner, on at most so many `threads`. Their number changes no result."""

    def __init__(self, learner: Learner, recipe: Recipe, threads: int) -> None:
        self.features, self.hidden = learner.rbm.weights.shape
        self.space = workspace.lay_out(learner, recipe)
        self.labels = workspace.lay_out_labels(learner, self.space)
        self.real = workspace.lay_out_real(learner, recipe, self.space)

        products = self.space.batch * self.space.weights.size  # in one pass up or down
        self.steps_at_once = max(1, _PRODUCTS_AT_ONCE // (products * recipe.gibbs_steps))
        most_tiles = max(len(self.space.hidden), len(self.space.visible))
        useful_threads = min(most_tiles, _MOST_THREADS, products // _PRODUCTS_PER_THREAD)
        self.threads = max(1, min(threads, useful_threads))

        self.tasks = schedule.plan(self.space, recipe, self.threads)
        self.counters = schedule.new_counters(self.tasks)
        self._arrays = (self.space, self.labels, self.real, self.tasks, self.counters)
        self._compiled_work = compiled(schedule.work, *self._arrays, 0, 0, 0, 0)  # the 0s stand for any int
        self._finished = threading.Event()
        self._pool = ThreadPoolExecutor(self.threads)

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        (shuffle,) = shuffles
        self.key = shuffle.key
        self.space.order[:] = shuffle.order
        self.space.rates[:] = rates
        self.counters[:] = 0
        workspace.round_weights(self.space, self.real)

    def run(self, steps: range) -> None:
        self._finished.clear()
        others = [self._pool.submit(self._work, steps.stop, thread) for thread in range(1, self.threads)]
        self._work(steps.stop, thread=0)
        for other in others:
            other.result()

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        labels = self.labels.size if self.labels else 0
        return [workspace.read_back(self.space, self.features, self.hidden, labels)]

    def close(self) -> None:
        self._pool.shutdown()

    def _work(self, stop: int, thread: int) -> None:
        """Work as one of the threads until the steps before `stop` are done, then wake those that sleep."""
        while not self._compiled_work(*self._arrays, self.key, stop, thread, self.threads):
            self._finished.wait(_NAP_SECONDS)
        self._finished.set()
