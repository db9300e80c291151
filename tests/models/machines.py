"""Small machines and data sets, and what enumeration says about them."""

import itertools

import numpy as np
import torch

from ratexp.contracts import Dataset, Samples, Training
from ratexp.models.learner import Learner
from ratexp.models.rbm import RBM

ENGINES = ("reference", "fast", "batched")


def random_rbm(visible, hidden, labels=0, scale=1.0, seed=0, dtype=np.float32):
    random = np.random.default_rng(seed)
    shapes = [(visible, hidden), (visible,), (hidden,)] + [(labels, hidden), (labels,)] * bool(labels)
    return RBM(*((scale * random.standard_normal(shape)).astype(dtype) for shape in shapes))


def all_states(units):
    return np.array(list(itertools.product((0, 1), repeat=units)), dtype=np.uint8)


def negative_energies(weights, visible_bias, hidden_bias, label_weights=None, label_bias=None):
    """-E for every (v, y, h), from float64 tensors or arrays. Without labels, y has one value."""
    weights, visible_bias, hidden_bias = map(torch.as_tensor, (weights, visible_bias, hidden_bias))
    v, h = (torch.tensor(all_states(units), dtype=weights.dtype) for units in weights.shape)
    total = (v @ weights @ h.T + (v @ visible_bias)[:, None] + h @ hidden_bias)[:, None]
    if label_weights is None or not len(label_weights):
        return total
    return total + torch.as_tensor(label_weights) @ h.T + torch.as_tensor(label_bias)[:, None]


def joint(rbm):
    """P(v, y, h)."""
    energies = negative_energies(**rbm.arrays()).double()
    return torch.softmax(energies.flatten(), 0).view(energies.shape).numpy()


def learner_of(rbm, rows, batch, seed=0, real=False, **training):
    """A learner at `rbm`, with random data and chains."""
    random = np.random.default_rng(seed)
    values = random.random((rows, len(rbm.visible_bias)))
    labels = None if rbm.label_bias is None else np.arange(rows) * 7 % len(rbm.label_bias)
    chains = random.integers(2, size=(batch, len(rbm.hidden_bias)), dtype=np.uint8)
    inputs = Samples.of(values if real else values < 0.4)
    return Learner(1, inputs, labels, Training(seed=seed, **training), "", rbm, chains)


def clusters(rows=430, width=40, labels=4, noise=0.05):
    """Noisy copies of one prototype for each label."""
    random = np.random.default_rng(0)
    prototypes, which = random.random((labels, width)) < 0.5, random.integers(labels, size=rows + 100)
    bits = prototypes[which] ^ (random.random((len(which), width)) < noise)
    return Dataset(bits[:rows], bits[rows:], which[:rows], which[rows:])


def same_weights(first, second):
    return all(
        np.array_equal(a, b)
        for one, other in zip(first.rbms, second.rbms, strict=True)
        for a, b in zip(one.arrays().values(), other.arrays().values(), strict=True)
    )
