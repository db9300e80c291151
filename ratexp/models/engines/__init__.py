"""Three ways to carry out the same updates: `reference`, `fast` on the CPU, and `batched` for the GPU.

Each is imported only when it is used, since torch and Numba take seconds to load.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ratexp.contracts import Samples, Training
from ratexp.errors import InputError
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe, Shuffle
from ratexp.models.states import StateRule, next_states, pass_up


class Engine(Protocol):
    """Holds its learners' parameters and chains in its own form while it trains them."""

    steps_at_once: int
    """The most minibatches in one call of `run`."""

    def start_epoch(self, shuffles: Sequence[Shuffle], rates: np.ndarray) -> None:
        """Take each learner's shuffle, and each minibatch's learning rate: float32 of shape (steps,)."""

    def run(self, steps: range) -> None:
        """Learn from the epoch's next `steps_at_once` minibatches, or from those that are left."""

    def results(self) -> list[tuple[RBM, np.ndarray]]:
        """A copy of each learner's parameters, and of its chains: uint8 of shape (batch, hidden)."""

    def close(self) -> None:
        """Release the threads and the GPU's memory."""


def check(training: Training) -> None:
    """Raise InputError if this machine cannot train with these settings."""
    if training.seed < 0:
        raise InputError("The seed must be 0 or more.")
    if training.engine not in ("fast", "reference", "batched"):
        raise InputError(f"trainer.engine must be fast, reference or batched, not {training.engine!r}.")
    if training.threads is not None and training.threads < 1:
        raise InputError("trainer.threads must be at least 1, or null for every core.")
    if training.accelerator == "gpu":
        from ratexp.models.engines.gpu import check_card

        check_card()
        if training.engine == "fast":
            raise InputError("The fast engine runs on the CPU only. On a GPU use trainer.engine=batched.")


def groups(learners: Sequence[Learner]) -> list[Sequence[Learner]]:
    """The learners, parted into groups that one engine can train at once."""
    if learners[0].training.engine == "batched":
        return [learners]
    return [[learner] for learner in learners]


def create(learners: Sequence[Learner], recipe: Recipe) -> Engine:
    """The engine that the learners' `training` names, for one of the groups that `groups` gives."""
    training = learners[0].training
    if training.engine == "reference":
        from ratexp.models.engines.reference import ReferenceEngine

        return ReferenceEngine(learners[0], recipe)
    if training.engine == "fast":
        from ratexp.models.engines.fast.engine import FastEngine

        return FastEngine(learners[0], recipe, thread_count(training))
    from ratexp.models.engines.batched import BatchedEngine

    return BatchedEngine(learners, recipe)


def passed_up(rbm: RBM, below: Samples, rule: StateRule, training: Training) -> Samples:
    """What `next_states` gives for the rows, by the quickest way."""
    if below.is_binary and rbm.label_weights is None and rule == "threshold":
        if training.engine == "fast" and rbm.weights.dtype == rbm.hidden_bias.dtype == np.float32:
            from ratexp.models.engines.fast.thresholding import thresholded

            return thresholded(rbm, below, thread_count(training))
        if training.accelerator == "gpu":
            from ratexp.models.engines import batched

            return batched.thresholded(rbm, below, "cuda")
    return pass_up(lambda rows: next_states(rbm, rows, rule, training.seed), below, thread_count(training))


def rounds_inputs(rbm: RBM, below: Samples, rule: StateRule, training: Training) -> bool:
    """Whether `next_inputs` differs from `passed_up`."""
    is_plain = rbm.label_weights is None
    return training.engine == "fast" and rule == "probability" and is_plain and not below.is_binary


def next_inputs(rbm: RBM, below: Samples, rule: StateRule, training: Training) -> Samples:
    """What the next layer trains on: `passed_up`, but for the rounding that the engine trains with anyway."""
    if rounds_inputs(rbm, below, rule, training):
        from ratexp.models.engines.fast.probabilities import probabilities

        return probabilities(rbm, below, thread_count(training))
    return passed_up(rbm, below, rule, training)


def thread_count(training: Training) -> int:
    """The threads asked for, but no more than there are cores; all cores if none were asked for."""
    return min(training.threads, cpu_count()) if training.threads else cpu_count()


@contextmanager
def limited_threads(training: Training) -> Iterator[None]:
    """Inside the `with`, torch has `thread_count` threads.

    NumPy's BLAS has one, since its idle threads would spin on the cores that training needs.
    """
    import torch

    before = torch.get_num_threads()
    with threadpool_limits(1, user_api="blas"):
        torch.set_num_threads(thread_count(training))
        try:
            yield
        finally:
            torch.set_num_threads(before)
