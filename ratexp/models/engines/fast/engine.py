"""Drives the kernels from Python."""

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
    def __init__(self, learner: Learner, recipe: Recipe, threads: int) -> None:
        self.features, self.hidden = learner.rbm.weights.shape
        self.space = space = workspace.lay_out(learner, recipe)
        self.labels = workspace.lay_out_labels(learner, space)
        self.real = workspace.lay_out_real(learner, recipe, space)
        products = space.batch * space.weights.size
        self.steps_at_once = max(1, _PRODUCTS_AT_ONCE // (products * recipe.gibbs_steps))
        most_tiles = max(len(space.hidden), len(space.visible))
        self.threads = max(1, min(threads, most_tiles, _MOST_THREADS, products // _PRODUCTS_PER_THREAD))
        self.tasks = schedule.plan(space, recipe, self.threads)
        self.counters = workspace.aligned(((1 + len(self.tasks)) * schedule.COUNTER_SPACING,), np.int64)
        self.shared = (space, self.labels, self.real, self.tasks, self.counters)
        self.work = compiled(schedule.work, *self.shared, 0, 0, 0, 0)
        self.finished = threading.Event()
        self.helpers = ThreadPoolExecutor(self.threads)

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        self.space.order[:], self.key = shuffles[0].order, shuffles[0].key
        self.space.rates[:] = rates
        self.counters[:] = 0
        workspace.round_weights(self.space, self.real)

    def run(self, steps: range) -> None:
        self.finished.clear()
        helping = [self.helpers.submit(self._work, steps.stop, thread) for thread in range(1, self.threads)]
        self._work(steps.stop, 0)
        for helper in helping:
            helper.result()

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        labels = self.labels.size if self.labels else 0
        return [workspace.read_back(self.space, self.features, self.hidden, labels)]

    def close(self) -> None:
        self.helpers.shutdown()

    def _work(self, stop: int, thread: int) -> None:
        while not self.work(*self.shared, self.key, stop, thread, self.threads):
            self.finished.wait(_NAP_SECONDS)
        self.finished.set()
