"""Pairs of layers that lack one thing which a trained model's pairs have, and otherwise resemble them."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ratexp.contracts import Dataset, Layer, Model, Run, Samples, StacksRBMs
from ratexp.theory.all_ranks import fit_all_ranks
from ratexp.theory.information import resolution
from ratexp.toolkit import RBM

_CALIBRATION_ROWS = 4096
_BISECTIONS = 16
_THINNINGS = 21
_LEAST_THINNED_ROWS = 50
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
    """The data set with each feature's values permuted among the rows.

    Every feature keeps its frequency, and loses all relation to the others and to the label.
    """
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
    place = rng.permutation(states)  # of each state in the line
    turn = rng.permutation(states - 1)  # in which each wall goes
    target = deep.resolution

    def groups(merges: int) -> np.ndarray:
        """Each state's group after so many merges: the number of walls that still stand before it."""
        return np.r_[0, np.cumsum(turn >= merges)][place]

    def shortfall(merges: int) -> float:
        """By how many bits H[s] then lies below the target. It rises with `merges`."""
        group_of_seen = groups(merges)[: len(shallow.counts)]
        return target - resolution(np.bincount(group_of_seen, shallow.counts))

    enough = bisect.bisect_left(range(states - 1), 0.0, key=shortfall)
    nearest = min(max(enough - 1, 0), enough, key=lambda merges: abs(shortfall(merges)))
    group = groups(nearest)
    counts = np.bincount(group[shallow.train], minlength=group.max() + 1)
    by_rank = np.argsort(-counts, kind="stable")
    state = np.argsort(by_rank)[group]  # a Layer numbers its states by rank
    width = int(np.count_nonzero(counts))
    neighbours = {k: random_merge(shallow.neighbours[k], other, rng) for k, other in deep.neighbours.items()}
    return Layer(
        deep.number, width, state[shallow.train], state[shallow.test], by_rank, neighbours=neighbours
    )


def nearest_in_entropy(layers: Sequence[Layer], target: Layer) -> Layer:
    """The one of `layers` whose H[s] is nearest to `target`'s."""
    return min(layers, key=lambda layer: abs(layer.resolution - target.resolution))


def thinned(
    shallow: Layer, deep: Layer, target: Layer, rng: np.random.Generator
) -> tuple[Layer, Layer] | None:
    """The pair on so few rows that as large a share of them is alone in a shallow state as in `target`.

    Few rows give a noisy fit, so of several draws this is the one with the median share explained over all
    ranks. It is None where that would take under 50 rows.
    """
    q = shallow.counts / len(shallow.train)
    target_alone = np.count_nonzero(target.counts == 1) / len(target.train)

    def is_enough(rows: int) -> bool:
        """Whether the share of so many rows that is expected to be alone has fallen to the target's."""
        return bool(q @ (1 - q) ** (rows - 1) <= target_alone)

    rows = bisect.bisect_left(range(len(shallow.train)), True, lo=1, key=is_enough)
    if rows < _LEAST_THINNED_ROWS:
        return None
    draws = (rng.choice(len(shallow.train), rows, replace=False) for _ in range(_THINNINGS))
    pairs = [(_on_rows(shallow, kept), _on_rows(deep, kept)) for kept in draws]
    pairs.sort(key=lambda pair: fit_all_ranks(pair[0].counts, pair[1].counts).explained or 0)
    return pairs[_THINNINGS // 2]


def _on_rows(layer: Layer, rows: np.ndarray) -> Layer:
    """The layer on these training rows and no test rows."""
    seen, state, counts = np.unique(layer.train[rows], return_inverse=True, return_counts=True)
    by_rank = np.argsort(-counts, kind="stable")
    train, codes = np.argsort(by_rank)[state], layer.codes[seen[by_rank]]
    return replace(layer, train=train, test=layer.test[:0], codes=codes, neighbours={})


def _with_rates(
    rbm: RBM, below: np.ndarray, rates: np.ndarray, encode: Callable[[RBM, np.ndarray], np.ndarray]
) -> RBM:
    """The RBM with the hidden biases under which `encode` turns each unit on at its rate in `rates`.

    `below` is a sample of its inputs, of shape (rows, visible units). All biases are bisected at once. A rate
    can jump where inputs tie, so the nearer side is kept.
    """

    def misses(bias: np.ndarray) -> np.ndarray:
        return (encode(replace(rbm, hidden_bias=bias), below) > 0.5).mean(axis=0) - rates

    inputs = rbm.hidden_input(below)
    low = -inputs.max(axis=0) - _SATURATED  # with this bias a unit is never on
    high = -inputs.min(axis=0) + _SATURATED  # and with this one always
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        too_often = misses(middle) > 0
        low, high = np.where(too_often, low, middle), np.where(too_often, middle, high)
    return replace(rbm, hidden_bias=np.where(np.abs(misses(low)) <= np.abs(misses(high)), low, high))


def _permuted(samples: Samples, rng: np.random.Generator) -> Samples:
    """The samples with each column in a random order of its own. Bits stay packed throughout."""
    if not samples.is_binary:
        return Samples(rng.permuted(samples.stored, axis=0), samples.width)
    stored = np.empty_like(samples.stored)
    for byte in range(stored.shape[1]):
        column = np.ascontiguousarray(samples.stored[:, byte])
        stored[:, byte] = sum(rng.permutation(column & (1 << bit)) for bit in range(8))
    return Samples(stored, samples.width)
