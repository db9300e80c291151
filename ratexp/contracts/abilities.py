"""What a model may offer beyond `Model`. It needs only the method: there is nothing to inherit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ratexp.contracts.dataset import Dataset, Values
from ratexp.contracts.model import Training


@runtime_checkable
class Decodes(Protocol):
    """A model that can rebuild its input. `analysis=adequacy` then reports a reconstruction error.

    Examples
    --------
    >>> isinstance(ratexp.DBN([8, 4]), Decodes)
    True
    """

    def decode(self, layer: int, states: np.ndarray) -> np.ndarray:
        """Rebuild the input from one layer's states.

        Parameters
        ----------
        layer : int
            Counted from 1.
        states : numpy.ndarray
            As `encode` gives them for that layer.

        Returns
        -------
        numpy.ndarray
            A row of values in [0, 1] for each state.
        """
        ...


@runtime_checkable
class HasPaths(Protocol):
    """A model whose states are rules on the input's bits. `analysis=adequacy` then prints those rules.

    Examples
    --------
    >>> class Stump:
    ...     def paths(self, layer):
    ...         return [[(0, False)], [(0, True)]]
    >>> isinstance(Stump(), HasPaths)
    True
    """

    def paths(self, layer: int) -> Sequence[Sequence[tuple[int, bool]]]:
        """List one layer's rules.

        Parameters
        ----------
        layer : int
            Counted from 1.

        Returns
        -------
        sequence
            For each rule its tests, as (bit, the value that it must have). Every row passes exactly one rule.
        """
        ...


@runtime_checkable
class EncodesValues(Protocol):
    """A model that reads a table's values. On a table it gets those, and `encode` gets no bits.

    Examples
    --------
    >>> from ratexp.models.rules import Rules
    >>> isinstance(Rules(), EncodesValues)
    True
    """

    def encode_values(self, values: Values) -> Sequence[np.ndarray]:
        """Give each row its state in each layer.

        Parameters
        ----------
        values : mapping of str to numpy.ndarray
            A Dataset's `train_values` or `test_values`.

        Returns
        -------
        sequence of numpy.ndarray
            As `Model.encode` gives them.
        """
        ...


@runtime_checkable
class FitsTogether(Protocol):
    """A model that trains several seeds at once. A sweep with `trainer.engine=batched` then lets it.

    Examples
    --------
    >>> isinstance(ratexp.DBN([8, 4]), FitsTogether)
    True
    """

    def fit_together(self, dataset: Dataset, trainings: Sequence[Training]) -> None:
        """Train a model for each seed, and leave checkpoints from which `fit` only has to load it.

        Parameters
        ----------
        dataset : Dataset
            The data that all share.
        trainings : sequence of Training
            One for each seed, each with its own `checkpoints` folder.
        """
        ...


@runtime_checkable
class HasParams(Protocol):
    """A model that tells its options, so that `ratexp.train` can record those of a model object.

    Without it, each of the constructor's parameters is read from the attribute of the same name.

    Examples
    --------
    >>> ratexp.DBN([8, 4], epochs=3).get_params()["epochs"]
    3
    """

    def get_params(self) -> Mapping[str, Any]:
        """Give the arguments that would make this model again.

        Returns
        -------
        mapping
            Numbers, text, None and lists of those, by parameter name.
        """
        ...


@runtime_checkable
class StacksRBMs(Protocol):
    """A stack of restricted Boltzmann machines, which `analysis=generation` and shuffled weights need.

    Examples
    --------
    >>> isinstance(ratexp.testing.example_run().model, StacksRBMs)
    True
    """

    @property
    def rbms(self) -> Sequence[Any]:
        """A `ratexp.models.rbm.RBM` for each layer."""
        ...

    def with_rbms(self, rbms: Sequence[Any]) -> Any:
        """Return a copy of the model that has these machines."""
        ...

    def next_states(self, rbm: Any, below: np.ndarray) -> np.ndarray:
        """Return what one machine passes up: bits, or probabilities, whose state is 1 above 1/2."""
        ...

    def decode(self, layer: int, states: np.ndarray) -> np.ndarray:
        """As in `Decodes`."""
        ...
