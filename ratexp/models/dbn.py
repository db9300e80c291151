"""Deep belief networks: stacks of RBMs, each trained on the states of the one below."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ratexp.contracts import Dataset, Samples, Training
from ratexp.errors import InputError, RatexpError
from ratexp.models import options
from ratexp.models.rbm import RBM
from ratexp.models.recipe import Recipe
from ratexp.models.states import next_states
from ratexp.models.storage import read_arrays, write_arrays
from ratexp.options import checked, describe_call

WEIGHTS_FILE = "weights.npz"


class DBN:
    """A deep belief network with the given hidden widths. Only `fit` needs more than NumPy."""

    @checked("model")
    def __init__(
        self,
        widths: options.Widths,
        epochs: options.Epochs = 10,
        batch_size: options.BatchSize = 100,
        learning_rate: options.LearningRate = 0.1,
        method: Literal["pcd", "cd"] = "pcd",
        gibbs_steps: options.GibbsSteps = 1,
        weight_decay: options.WeightDecay = 0.0,
        states: Literal["threshold", "sample"] = "threshold",
    ) -> None:
        self.widths = tuple(widths)
        self.recipe = Recipe(epochs, batch_size, learning_rate, method, gibbs_steps, weight_decay)
        self.states = states
        self.seed = 0
        self._rbms: tuple[RBM, ...] = ()

    def get_params(self) -> dict[str, Any]:
        """Return the arguments that would make this network again, by name."""
        known = {**vars(self.recipe), "widths": list(self.widths), "states": self.states}
        return {name: known[name] for name in inspect.signature(type(self)).parameters if name in known}

    def __repr__(self) -> str:
        return describe_call(type(self), self.get_params())

    @property
    def rbms(self) -> tuple[RBM, ...]:
        if not self._rbms:
            raise RatexpError("This network has no weights yet. Call fit or load first.")
        return self._rbms

    def with_rbms(self, rbms: Sequence[RBM]) -> Self:
        """A copy with other weights."""
        other = copy.copy(self)
        other._rbms, other.widths = tuple(rbms), tuple(len(rbm.hidden_bias) for rbm in rbms)
        return other

    def fit(self, dataset: Dataset, training: Training) -> None:
        (self._rbms,) = self._train(dataset, [training])
        self.seed = training.seed

    def fit_together(self, dataset: Dataset, trainings: Sequence[Training]) -> None:
        """Train a network for each seed at once, leaving finished checkpoints for `fit` to load."""
        folders = {training.checkpoints for training in trainings}
        if None in folders or len(folders) < len(trainings):
            raise InputError("Networks that train together each need a checkpoint folder of their own.")
        if trainings:
            self._train(dataset, trainings)

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each layer's states, as rows of 0s and 1s."""
        below, layers = _checked_rows(samples, len(self.rbms[0].visible_bias), "the samples"), []
        for rbm in self.rbms:
            below = self.next_states(rbm, below)
            layers.append(below)
        return layers

    def next_states(self, rbm: RBM, below: np.ndarray) -> np.ndarray:
        """One layer's states, given those of the layer below."""
        return next_states(rbm, below, self.seed if self.states == "sample" else None)

    def decode(self, layer: int, states: np.ndarray) -> np.ndarray:
        """Pass a layer's states down as probabilities, to the input's. Layers count from 1."""
        if not 1 <= layer <= len(self.rbms):
            raise InputError(f"The layers are numbered 1 to {len(self.rbms)}, so there is no layer {layer}.")
        above = _checked_rows(states, self.widths[layer - 1], f"layer {layer}'s states")
        for rbm in reversed(self.rbms[:layer]):
            above = rbm.visible_probabilities(above)
        return above

    def save(self, folder: Path) -> None:
        arrays = {
            f"layer{layer}_{name}": array
            for layer, rbm in enumerate(self.rbms, start=1)
            for name, array in rbm.arrays().items()
        }
        write_arrays(folder / WEIGHTS_FILE, {"seed": str(self.seed), **arrays})

    def load(self, folder: Path) -> None:
        path, remedy = folder / WEIGHTS_FILE, "Train the model again."
        saved = read_arrays(path, remedy)
        sizes = {name: array.size for name, array in saved.items()}
        shapes = self._shapes(sizes.get("layer1_visible_bias", 0), sizes.get("layer1_label_bias", 0))
        expected = {
            f"layer{n}_{name}": shape for n, one in enumerate(shapes, 1) for name, shape in one.items()
        }
        seed = str(saved.pop("seed", ""))
        if {name: array.shape for name, array in saved.items()} != expected or not seed.isdecimal():
            raise InputError(
                f"{path} does not hold a {type(self).__name__} with widths {list(self.widths)}. "
                "Load it with the options that it was trained with."
            )
        if not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in saved.values()):
            raise InputError(f"{path} holds weights that are not finite numbers. {remedy}")
        self._rbms = tuple(
            RBM(**{name: saved[f"layer{n}_{name}"] for name in one}) for n, one in enumerate(shapes, 1)
        )
        self.seed = int(seed)

    def _shapes(self, inputs: int, labels: int) -> list[dict[str, tuple[int, ...]]]:
        return [
            {"weights": (visible, hidden), "visible_bias": (visible,), "hidden_bias": (hidden,)}
            for visible, hidden in zip((inputs, *self.widths), self.widths, strict=False)
        ]

    def _label_counts(self, dataset: Dataset) -> np.ndarray | None:
        """How many training rows have each label, for a network that learns from labels."""
        return None

    def _train(self, dataset: Dataset, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        options.check_size(dataset.width, self.widths, self.recipe.batch(len(dataset.train_samples)))
        label_counts = self._label_counts(dataset)
        from ratexp.models.greedy import Stack

        return Stack(self.widths, self.recipe, self.states == "sample", dataset, label_counts).train(
            trainings
        )


class SupervisedDBN(DBN):
    """A network whose every RBM learns the label too. It encodes without it, by summing over the labels."""

    @checked("model")
    def __init__(
        self,
        widths: options.Widths,
        epochs: options.Epochs = 10,
        batch_size: options.BatchSize = 100,
        learning_rate: options.LearningRate = 0.1,
        method: Literal["pcd", "cd"] = "pcd",
        gibbs_steps: options.GibbsSteps = 1,
        weight_decay: options.WeightDecay = 0.0,
        states: Literal["threshold", "sample"] = "threshold",
        label_weight: options.LabelWeight = 10.0,
    ) -> None:
        super().__init__(widths, epochs, batch_size, learning_rate, method, gibbs_steps, weight_decay, states)
        self.recipe = dataclasses.replace(self.recipe, label_weight=label_weight)

    def _shapes(self, inputs: int, labels: int) -> list[dict[str, tuple[int, ...]]]:
        return [
            {**shapes, "label_weights": (labels, hidden), "label_bias": (labels,)}
            for shapes, hidden in zip(super()._shapes(inputs, labels), self.widths, strict=True)
        ]

    def _label_counts(self, dataset: Dataset) -> np.ndarray:
        if dataset.train_labels is None:
            raise InputError(
                "supervised_dbn needs labels, and this data has none. Add them or use model=dbn."
            )
        # Labels that only test rows carry get no unit, so that the test labels cannot reach any state.
        _, counts = np.unique(dataset.train_labels, return_counts=True)
        if len(counts) > options.MAX_LABELS:
            raise InputError(
                f"supervised_dbn takes up to {options.MAX_LABELS} labels, and this data has {len(counts):,}. "
                "Group them, or use model=dbn."
            )
        return counts


@checked("model")
def tapered_dbn(
    depth: options.Depth,
    first_width: options.Width,
    last_width: options.Width,
    epochs: options.Epochs = 10,
    batch_size: options.BatchSize = 100,
    learning_rate: options.LearningRate = 0.1,
    method: Literal["pcd", "cd"] = "pcd",
    gibbs_steps: options.GibbsSteps = 1,
    weight_decay: options.WeightDecay = 0.0,
    states: Literal["threshold", "sample"] = "threshold",
) -> DBN:
    """A DBN whose widths change by a constant factor. With one layer it has `first_width` units."""
    widths = [round(width) for width in np.geomspace(first_width, last_width, depth)]
    return DBN(widths, epochs, batch_size, learning_rate, method, gibbs_steps, weight_decay, states)


def _checked_rows(rows: np.ndarray, width: int, what: str) -> np.ndarray:
    given = Samples.of(rows, what).width
    if given != width:
        raise InputError(f"{what} have {given} columns, but the network needs {width}.")
    return np.asarray(rows)
