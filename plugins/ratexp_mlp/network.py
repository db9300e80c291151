"""A multilayer perceptron's weights, and its hidden states in NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

Activation = Literal["tanh", "relu"]
Weights = dict[str, np.ndarray]
"""`centre`, to subtract from the input, then `weights_N` and `bias_N` for each linear layer from 1."""


def shapes(sizes: Sequence[int]) -> dict[str, tuple[int, ...]]:
    """The arrays of a network whose layers, from the input to the output, have these sizes."""
    return {"centre": (sizes[0],)} | {
        f"{kind}_{number}": shape
        for number, (inputs, units) in enumerate(pairwise(sizes), start=1)
        for kind, shape in (("weights", (inputs, units)), ("bias", (units,)))
    }


def first_weights(
    sizes: Sequence[int],
    activation: Activation,
    input_means: np.ndarray,
    output_bias: np.ndarray,
    random: np.random.Generator,
) -> Weights:
    """Orthogonal weights, which carry a signal through many narrow layers, and hidden biases of 0."""
    gain = math.sqrt(2) if activation == "relu" else 1
    weights = {"centre": input_means}
    for number, (inputs, units) in enumerate(pairwise(sizes), start=1):
        tall, triangle = np.linalg.qr(random.standard_normal((max(inputs, units), min(inputs, units))))
        tall *= gain * np.sign(triangle.diagonal())
        weights[f"weights_{number}"] = tall if inputs >= units else tall.T
        weights[f"bias_{number}"] = output_bias if number == len(sizes) - 1 else np.zeros(units)
    return {name: np.ascontiguousarray(array, dtype=np.float32) for name, array in weights.items()}


def hidden_states(weights: Weights, depth: int, activation: Activation, rows: np.ndarray) -> list[np.ndarray]:
    """For each of the first `depth` layers, which units are positive."""
    values, states = rows.astype(np.float32) - weights["centre"], []
    for number in range(1, depth + 1):
        inputs = values @ weights[f"weights_{number}"] + weights[f"bias_{number}"]
        states.append((inputs > 0).view(np.uint8))
        values = np.maximum(inputs, 0) if activation == "relu" else np.tanh(inputs)
    return states
