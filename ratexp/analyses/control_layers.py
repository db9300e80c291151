"""Layers in which nothing was learned, made to resemble those of a trained model."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ratexp.contracts import Dataset, Layer, Model, Run, Samples, StacksRBMs
from ratexp.models.rbm import RBM
from ratexp.theory.counts import resolution

_CALIBRATION_ROWS = 4096
_BISECTIONS = 16
_SATURATED = 12  # a pre-activation at which a sampled unit is as good as fixed


def shuffled_network(run: Run, network: StacksRBMs, rng: np.random.Generator) -> Model:
    """Permute each layer's weights, and reset its biases so that every unit fires as often as before.

    Label weights are left out, so a supervised network's control knows nothing of the labels.
    """
    samples = run.dataset.train_samples
    below = samples.take(rng.permutation(len(samples))[:_CALIBRATION_ROWS])
    rbms = []
    for rbm, layer in zip(network.rbms, run.layers, strict=True):
        weights = rng.permutation(rbm.weights.ravel()).reshape(rbm.weights.shape)
        unbiased = RBM(weights, rbm.visible_bias, np.zeros_like(rbm.hidden_bias))
        rates = states_of(layer, layer.train).mean()
        rbms.append(_with_rates(unbiased, below, rates, network.next_states))
        below = network.next_states(rbms[-1], below)
    return network.with_rbms(rbms)


def states_of(layer: Layer, states: np.ndarray) -> Samples:
    """A binary layer's given states, as rows that stay packed."""
    return Samples(layer.codes[states], layer.width)


def shuffled_columns(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Every feature keeps its frequency, and loses all relation to the others and to the label."""
    return Dataset(
        _permuted(dataset.train_samples, rng),
        _permuted(dataset.test_samples, rng),
        dataset.train_labels,
        dataset.test_labels,
        feature_names=dataset.feature_names,
        label_names=dataset.label_names,
        image_shape=dataset.image_shape,
        encoding=dataset.encoding,
    )


def random_merge(shallow: Layer, deep: Layer, rng: np.random.Generator) -> Layer:
    """Join two random groups of `shallow`'s states again and again, until H[s] is nearest to `deep`'s.

    That is the same as laying the states out in random order, and removing the walls between them in turn.
    """
    states = len(shallow.codes)
    place, removal = rng.permutation(states), rng.permutation(states - 1)

    def groups(merges: int) -> np.ndarray:
        return np.r_[0, np.cumsum(removal >= merges)][place]

    def shortfall(merges: int) -> float:
        return target - resolution(np.bincount(groups(merges)[: len(shallow.counts)], shallow.counts))

    target = resolution(deep.counts)
    enough = bisect.bisect_left(range(states - 1), 0.0, key=shortfall)
    group = groups(min(max(enough - 1, 0), enough, key=lambda merges: abs(shortfall(merges))))
    counts = np.bincount(group[shallow.train], minlength=group.max() + 1)
    by_rank = np.argsort(-counts, kind="stable")
    state = np.argsort(by_rank)[group]
    return Layer(
        deep.number, int(np.count_nonzero(counts)), state[shallow.train], state[shallow.test], by_rank
    )


def _with_rates(
    rbm: RBM, below: np.ndarray, rates: np.ndarray, encode: Callable[[RBM, np.ndarray], np.ndarray]
) -> RBM:
    """Bisect for all hidden biases at once. A rate can jump where inputs tie, so the nearer side is kept."""

    def misses(bias: np.ndarray) -> np.ndarray:
        return encode(replace(rbm, hidden_bias=bias), below).mean(axis=0) - rates

    inputs = rbm.hidden_input(below)
    low, high = -inputs.max(axis=0) - _SATURATED, -inputs.min(axis=0) + _SATURATED
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        too_often = misses(middle) > 0
        low, high = np.where(too_often, low, middle), np.where(too_often, middle, high)
    return replace(rbm, hidden_bias=np.where(np.abs(misses(low)) <= np.abs(misses(high)), low, high))


def _permuted(samples: Samples, rng: np.random.Generator) -> Samples:
    if not samples.is_binary:
        return Samples(rng.permuted(samples.stored, axis=0), samples.width)
    stored = np.empty_like(samples.stored)
    for byte in range(stored.shape[1]):
        column = np.ascontiguousarray(samples.stored[:, byte])
        stored[:, byte] = sum(rng.permutation(column & (1 << bit)) for bit in range(8))
    return Samples(stored, samples.width)
