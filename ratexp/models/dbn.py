"""Deep belief networks: stacks of RBMs, each trained on what the one below passes up."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ratexp.contracts import Dataset, Samples, Training, gives
from ratexp.errors import InputError, RatexpError, RatexpWarning
from ratexp.models import options
from ratexp.models.rbm import RBM
from ratexp.models.recipe import RateSchedule, Recipe, Reconstruction
from ratexp.models.states import StateRule, as_bits, next_states
from ratexp.models.storage import read_arrays, write_arrays
from ratexp.toolkit import checked, describe_call, plain

WEIGHTS_FILE = "weights.npz"
_FEW_UPDATES = 1000  # of one layer


_CURVES = ("reconstruction_error", "pseudo_likelihood")


@gives(*_CURVES)
class DBN:
    """A deep belief network: a stack of Bernoulli RBMs, trained one after another. It is `model=dbn`.

    Only `fit` needs more than NumPy.

    Parameters
    ----------
    widths : sequence of int
        The units in each hidden layer, from the input up.
    epochs : int, default 10
        Passes over the training rows, for each layer. 0 leaves the network untrained.
    batch_size : int, default 100
        Rows in a minibatch, and the number of Gibbs chains.
    learning_rate : float, default 0.1
        The rate at the start of each layer.
    method : {"pcd", "cd"}, default "pcd"
        "pcd" keeps the chains between minibatches, and "cd" starts them from the data.
    gibbs_steps : int, default 1
        The k of PCD-k or CD-k.
    weight_decay : float, default 0
        An L2 penalty on the weights.
    states : {"threshold", "sample", "probability"}, default "threshold"
        What a layer passes up: its units' probabilities thresholded at 1/2, a sample from them, or the
        probabilities themselves, which are then thresholded only to count states.
    init_scale : float, optional
        Weights start with the variance ``init_scale / (inputs + units)``. Without it, with 0.01².
    rate_schedule : {"linear", "constant", "late"}, default "linear"
        "linear" falls to 0. "late" holds the rate, and divides it by 1, 2, 3, ... in the last tenth of
        the epochs.
    reconstruction : {"sample", "probability"}, default "sample"
        Whether a Gibbs chain samples its visible units or keeps their probabilities, which suits real-valued
        inputs.
    snapshots : sequence of int, optional
        The epochs after which each layer is measured, for `analysis=dynamics`. They change no weight.

    Examples
    --------
    >>> data = ratexp.testing.example_dataset()
    >>> network = ratexp.DBN([12, 4], epochs=2)
    >>> network.fit(data, ratexp.Training(seed=0))
    >>> [states.shape for states in network.encode(data.test)]
    [(300, 12), (300, 4)]
    """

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
        states: StateRule = "threshold",
        init_scale: options.InitScale = None,
        rate_schedule: RateSchedule = "linear",
        reconstruction: Reconstruction = "sample",
        snapshots: options.Snapshots = None,
    ) -> None:
        self.widths = tuple(widths)
        self.recipe = Recipe(
            epochs,
            batch_size,
            learning_rate,
            method,
            gibbs_steps,
            weight_decay,
            init_scale=init_scale,
            rate_schedule=rate_schedule,
            reconstruction=reconstruction,
            snapshots=tuple(snapshots or ()),
        )
        self.states = states
        self.seed = 0
        self._rbms: tuple[RBM, ...] = ()
        self._encoding: Training | None = None  # set once the fast engine is loaded, and can encode too

    def get_params(self) -> dict[str, Any]:
        """Return the arguments that would make this network again, by name."""
        known = {**vars(self.recipe), "widths": self.widths, "states": self.states}
        known["snapshots"] = self.recipe.snapshots or None
        return {
            name: plain(known[name]) for name in inspect.signature(type(self)).parameters if name in known
        }

    def __repr__(self) -> str:
        return describe_call(type(self), self.get_params())

    @property
    def rbms(self) -> tuple[RBM, ...]:
        """Each layer's machine, from the input up."""
        if not self._rbms:
            raise RatexpError("This network has no weights yet. Call fit or load first.")
        return self._rbms

    def with_rbms(self, rbms: Sequence[RBM]) -> Self:
        """A copy with other weights."""
        other = copy.copy(self)
        other._rbms = tuple(rbms)
        other.widths = tuple(len(rbm.hidden_bias) for rbm in rbms)
        return other

    def fit(self, dataset: Dataset, training: Training) -> None:
        """Train each layer in turn, continuing from the checkpoints in `training.checkpoints`, if any."""
        (self._rbms,) = self._train(dataset, [training])
        self.seed = training.seed
        if training.engine == "fast" and self.states == "threshold":
            self._encoding = Training(threads=training.threads)
        _warn_if_undertrained(self.recipe, len(dataset.train_samples))

    def fit_together(self, dataset: Dataset, trainings: Sequence[Training]) -> None:
        """Train a network for each seed at once, leaving finished checkpoints for `fit` to load."""
        folders = {training.checkpoints for training in trainings}
        if None in folders or len(folders) < len(trainings):
            raise InputError("Networks that train together each need a checkpoint folder of their own.")
        if trainings:
            self._train(dataset, trainings)

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each layer's states, as rows of 0s and 1s."""
        below = options.checked_rows(samples, len(self.rbms[0].visible_bias), "the samples")
        layers = []
        if self._encoding and below.dtype == np.uint8 and len(below):
            from ratexp.models.engines import passed_up

            packed = Samples.from_bits([below])
            for rbm in self.rbms:
                packed = passed_up(rbm, packed, self.states, self._encoding)
                layers.append(packed.take())
            return layers
        for rbm in self.rbms:
            below = self.next_states(rbm, below)
            layers.append(as_bits(below))
        return layers

    def next_states(self, rbm: RBM, below: np.ndarray) -> np.ndarray:
        """What one machine passes up: bits, or probabilities. A unit's state is 1 where this exceeds 1/2."""
        return next_states(rbm, below, self.states, self.seed)

    def decode(self, layer: int, states: np.ndarray) -> np.ndarray:
        """Pass a layer's states down as probabilities, to the input's. Layers count from 1."""
        if not 1 <= layer <= len(self.rbms):
            raise InputError(f"The layers are numbered 1 to {len(self.rbms)}, so there is no layer {layer}.")
        above = options.checked_rows(states, self.widths[layer - 1], f"layer {layer}'s states")
        for rbm in reversed(self.rbms[:layer]):
            above = rbm.visible_probabilities(above)
        return above

    def save(self, folder: Path) -> None:
        """Write the weights and the seed to a file in the folder."""
        arrays = {
            _stored_name(layer, name): array
            for layer, rbm in enumerate(self.rbms, start=1)
            for name, array in rbm.arrays().items()
        }
        write_arrays(folder / WEIGHTS_FILE, {"seed": str(self.seed), **arrays})

    def load(self, folder: Path) -> None:
        """Read what `save` wrote. It must come from a network of this kind, with these widths."""
        path, remedy = folder / WEIGHTS_FILE, "Train the model again."
        saved = read_arrays(path, remedy)
        seed = str(saved.pop("seed", ""))
        # The numbers of inputs and labels are not among the options, so the file is taken at its word.
        inputs = np.size(saved.get(_stored_name(1, "visible_bias"), ()))
        labels = np.size(saved.get(_stored_name(1, "label_bias"), ()))
        shapes_by_layer = dict(enumerate(self._shapes(inputs, labels), start=1))
        expected = {
            _stored_name(layer, name): shape
            for layer, shapes in shapes_by_layer.items()
            for name, shape in shapes.items()
        }
        if {name: array.shape for name, array in saved.items()} != expected or not seed.isdecimal():
            raise InputError(
                f"{path} does not hold a {type(self).__name__} with widths {list(self.widths)}. "
                "Load it with the options that it was trained with."
            )
        if not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in saved.values()):
            raise InputError(f"{path} holds weights that are not finite numbers. {remedy}")
        rbms = []
        for layer, shapes in shapes_by_layer.items():
            rbms.append(RBM(**{name: saved[_stored_name(layer, name)] for name in shapes}))
        self._rbms = tuple(rbms)
        self.seed = int(seed)

    def _shapes(self, inputs: int, labels: int) -> list[dict[str, tuple[int, ...]]]:
        """For each layer, the shape of each of its RBM's arrays, on data with so many features and labels."""
        return [
            {"weights": (visible, hidden), "visible_bias": (visible,), "hidden_bias": (hidden,)}
            for visible, hidden in pairwise([inputs, *self.widths])
        ]

    def _label_counts(self, dataset: Dataset) -> np.ndarray | None:
        """How many training rows have each label, for a network that learns from labels."""
        return None

    def _train(self, dataset: Dataset, trainings: Sequence[Training]) -> list[tuple[RBM, ...]]:
        """Check the limits, and return the machines of one network for each of the `trainings`."""
        options.check_size(dataset.width, self.widths, self.recipe.batch(len(dataset.train_samples)))
        if self.states == "probability":
            options.check_probabilities(len(dataset.train_samples), self.widths)
        label_counts = self._label_counts(dataset)
        from ratexp.models.greedy import GreedyTrainer

        return GreedyTrainer(self.widths, self.recipe, self.states, dataset, label_counts).train(trainings)


@gives(*_CURVES)
class SupervisedDBN(DBN):
    """A DBN whose every RBM learns the label too. It is `model=supervised_dbn`.

    It encodes without the label, by summing over the labels, so no row's own label reaches its states.

    Parameters
    ----------
    widths, epochs, batch_size, learning_rate, method, gibbs_steps, weight_decay, states
        As for `DBN`.
    label_weight : float, default 10
        Each RBM maximises ``log P(input) + label_weight * log P(label | input)``. 1 is the joint likelihood.
    init_scale, rate_schedule, reconstruction, snapshots
        As for `DBN`.

    Examples
    --------
    >>> network = SupervisedDBN([12, 4], epochs=2, label_weight=3)
    >>> network.fit(ratexp.testing.example_dataset(), ratexp.Training(seed=0))
    >>> network.rbms[-1].label_weights.shape
    (3, 4)
    """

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
        states: StateRule = "threshold",
        label_weight: options.LabelWeight = 10.0,
        init_scale: options.InitScale = None,
        rate_schedule: RateSchedule = "linear",
        reconstruction: Reconstruction = "sample",
        snapshots: options.Snapshots = None,
    ) -> None:
        super().__init__(
            widths,
            epochs,
            batch_size,
            learning_rate,
            method,
            gibbs_steps,
            weight_decay,
            states,
            init_scale,
            rate_schedule,
            reconstruction,
            snapshots,
        )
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


@gives(*_CURVES)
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
    states: StateRule = "threshold",
    init_scale: options.InitScale = None,
    rate_schedule: RateSchedule = "linear",
    reconstruction: Reconstruction = "sample",
    snapshots: options.Snapshots = None,
) -> DBN:
    """Make a DBN whose widths change by a constant factor. It is `model=tapered_dbn`.

    Parameters
    ----------
    depth : int
        The number of hidden layers. A single one has `first_width` units.
    first_width, last_width : int
        The units in the first and in the last hidden layer.
    epochs, batch_size, learning_rate, method, gibbs_steps, weight_decay, states
        As for `DBN`.
    init_scale, rate_schedule, reconstruction, snapshots
        As for `DBN`.

    Returns
    -------
    DBN
        Not yet trained.

    Examples
    --------
    >>> tapered_dbn(depth=4, first_width=64, last_width=8)
    DBN(widths=[64, 32, 16, 8])
    """
    widths = [round(width) for width in np.geomspace(first_width, last_width, depth)]
    return DBN(
        widths,
        epochs,
        batch_size,
        learning_rate,
        method,
        gibbs_steps,
        weight_decay,
        states,
        init_scale,
        rate_schedule,
        reconstruction,
        snapshots,
    )


def _stored_name(layer: int, name: str) -> str:
    """The name in the weights' file for one of the arrays of a layer, which is counted from 1."""
    return f"layer{layer}_{name}"


def _warn_if_undertrained(recipe: Recipe, rows: int) -> None:
    """Warn if so many training rows give each layer too few updates.

    Fewer epochs than the default are taken as a quick trial, which needs no notice.
    """
    steps = recipe.steps(rows)
    updates = recipe.epochs * steps
    is_trial = recipe.epochs < Recipe.epochs
    if updates < _FEW_UPDATES and not is_trial:
        warnings.warn(
            f"With {rows:,} training rows each layer got only {updates} updates, so the "
            f"network is probably undertrained. Try model.epochs={math.ceil(2 * _FEW_UPDATES / steps)}.",
            RatexpWarning,
            stacklevel=3,
        )
