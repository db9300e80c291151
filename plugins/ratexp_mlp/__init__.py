"""`model=mlp`: an ordinary multilayer perceptron. A layer's state says which of its units are positive."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import numpy as np

from ratexp import Dataset, InputError, RatexpError, Training, toolkit
from ratexp_mlp.network import Activation, Weights, hidden_states, shapes

WEIGHTS_FILE = "weights.npz"


class MLP:
    """A multilayer perceptron, trained end to end with AdamW. Only `fit` needs more than NumPy.

    Parameters
    ----------
    widths : sequence of int
        The units in each hidden layer, from the input up.
    task : {"classifier", "autoencoder"}, default "classifier"
        A classifier adds a softmax over the labels. An autoencoder adds the same layers in reverse, whose
        states are not counted, and needs no labels.
    activation : {"tanh", "relu"}, default "tanh"
        Of every hidden layer.
    epochs : int, default 10
        Passes over the training rows. 0 leaves the network untrained.
    batch_size : int, default 100
        Rows in a minibatch.
    learning_rate : float, default 0.003
        The rate at the start. It falls linearly to 0.
    weight_decay : float, default 0
        AdamW's decay.
    snapshots : sequence of int, optional
        The epochs after which each layer is measured, for `analysis=dynamics`. They change no weight.

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> network = MLP([12, 4], task="autoencoder", epochs=1)
    >>> network.fit(data, ratexp.Training(seed=0))
    >>> [states.shape for states in network.encode(data.test)]
    [(300, 12), (300, 4)]
    """

    @toolkit.checked("model")
    def __init__(
        self,
        widths: toolkit.Widths,
        task: Literal["classifier", "autoencoder"] = "classifier",
        activation: Activation = "tanh",
        epochs: toolkit.Epochs = 10,
        batch_size: toolkit.BatchSize = 100,
        learning_rate: toolkit.LearningRate = 0.003,
        weight_decay: toolkit.WeightDecay = 0.0,
        snapshots: toolkit.Snapshots = None,
    ) -> None:
        self.widths = list(widths)
        self.task = task
        self.activation = activation
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.snapshots = snapshots
        self.weights: Weights = {}

    def get_params(self) -> dict[str, Any]:
        """Return the arguments that would make this network again, by name."""
        return {name: value for name, value in vars(self).items() if name != "weights"}

    def __repr__(self) -> str:
        return toolkit.describe_call(type(self), self.get_params())

    def sizes(self, inputs: int, outputs: int) -> list[int]:
        """The size of every layer, from the input to the output."""
        decoder = self.widths[-2::-1] if self.task == "autoencoder" else []
        return [inputs, *self.widths, *decoder, outputs]

    def fit(self, dataset: Dataset, training: Training) -> None:
        """Train, continuing from the checkpoint in `training.checkpoints`, if there is one."""
        if self.task == "classifier" and dataset.train_labels is None:
            raise InputError(
                "A classifier needs labels, and this data has none. Add them or use model.task=autoencoder."
            )
        from ratexp_mlp.training import train

        self.weights = train(self, dataset, training)

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each hidden layer's states, as rows of 0s and 1s."""
        if not self.weights:
            raise RatexpError("This network has no weights yet. Call fit or load first.")
        rows = toolkit.checked_rows(samples, len(self.weights["weights_1"]), "the samples")
        return hidden_states(self.weights, len(self.widths), self.activation, rows)

    def save(self, folder: Path) -> None:
        toolkit.write_arrays(folder / WEIGHTS_FILE, self.weights)

    def load(self, folder: Path) -> None:
        saved = toolkit.read_arrays(folder / WEIGHTS_FILE, "Train the model again.")
        inputs, outputs = (len(saved.get(name, ())) for name in ("weights_1", f"bias_{len(saved) // 2}"))
        if {name: array.shape for name, array in saved.items()} != shapes(self.sizes(inputs, outputs)):
            raise InputError(
                f"{folder / WEIGHTS_FILE} does not hold an MLP {self.task} with widths {self.widths}. "
                "Load it with the options that it was trained with."
            )
        self.weights = saved
