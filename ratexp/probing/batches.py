"""An array, a DataLoader or any iterable, as one stream of batches that says which rows are held out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, SequentialSampler

from ratexp.errors import InputError

_HELD_OUT_ONE_IN = 5


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows, as the module takes them.

    `inputs` is the module's one argument, or its arguments by name, each with the rows on its first axis.
    `targets` is what came beside the inputs, if anything. `held_out` has a bool for each row.
    """

    inputs: Tensor | dict[str, Tensor]
    targets: np.ndarray | None
    held_out: np.ndarray


class GivenRows:
    """Rows in the form in which the user gave them. `name` is the argument's, for messages.

    `rows` is their number if that is known beforehand. `is_shuffled` says that their order is not the data's,
    and `repeats` that a second pass gives the same rows in the same order.
    """

    def __init__(self, given: Any, batch_size: int, name: str) -> None:
        self.name, self.batch_size = name, batch_size
        self.rows: int | None = None
        self.is_shuffled = False
        self.repeats = isinstance(given, list | tuple)
        if isinstance(given, Dataset):
            given = DataLoader(given, batch_size)
        self.is_array = hasattr(given, "shape") or (self.repeats and _holds_numbers(given))
        if self.is_array:
            given = given if isinstance(given, Tensor) else np.asarray(given)
            self.rows = len(given) if given.ndim else 0
            self.repeats = True
        elif isinstance(given, DataLoader) and not isinstance(given.dataset, IterableDataset):
            self.repeats = _is_in_order(given)
            self.is_shuffled = not self.repeats
            if self.repeats and given.batch_size and not given.drop_last and isinstance(given.dataset, Sized):
                self.rows = len(given.dataset)
        elif not isinstance(given, Iterable) or isinstance(given, str | Mapping):
            raise InputError(
                f"{name} must be a tensor, an array or a DataLoader, not {type(given).__name__}."
            )
        self.given = given

    def batches(self, held_out: Iterator[bool]) -> Iterator[Batch]:
        """One pass over the rows, without empty batches. `held_out` is asked once for each row, in order."""
        items = self.given
        if self.is_array:
            starts = range(0, self.rows or 0, self.batch_size)
            items = (self.given[start : start + self.batch_size] for start in starts)
        for item in items:
            inputs, targets = _inputs_and_targets(item)
            if isinstance(inputs, Mapping):
                inputs = {key: self._copy(value) for key, value in inputs.items()}
                rows = len(next(iter(inputs.values())))
            else:
                inputs = self._copy(inputs)
                rows = len(inputs)
            if rows:
                yield Batch(inputs, as_labels(targets), np.fromiter(islice(held_out, rows), bool))

    def _copy(self, values: Any) -> Tensor:
        """A batch of values as a tensor of its own, since a module may work in place."""
        try:
            tensor = values.detach().clone() if isinstance(values, Tensor) else torch.tensor(np.array(values))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} must hold numbers, in rows of one shape ({error})") from error
        if not tensor.ndim:
            raise InputError(f"{self.name} must yield batches of rows, but gave a single number.")
        return tensor


def all_batches(inputs: GivenRows, test_inputs: GivenRows | None) -> Iterator[Batch]:
    """One pass over everything. Without test inputs, a fixed random fifth of the rows is held out."""
    yield from inputs.batches(_one_in_five() if test_inputs is None else repeat(False))
    if test_inputs is not None:
        yield from test_inputs.batches(repeat(True))


def as_labels(values: Any) -> np.ndarray | None:
    """A tensor or a sequence as an array of its own, without a last axis of length 1."""
    if values is None:
        return None
    array = np.array(values.tolist() if isinstance(values, Tensor) else values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _inputs_and_targets(item: Any) -> tuple[Any, Any]:
    """Split one batch as the user gave it: inputs alone, a tuple that starts with them, or a dict of them.

    The targets are a dict's "labels", else a tuple's second part, else None.
    """
    inputs, targets = item, None
    if isinstance(item, list | tuple):
        inputs = item[0] if item else ()
        targets = item[1] if len(item) > 1 else None
    if isinstance(inputs, Mapping):
        targets = inputs.get("labels", targets)
        inputs = {key: value for key, value in inputs.items() if key != "labels"}
    return inputs, targets


def _one_in_five() -> Iterator[bool]:
    """Marks one of every five rows in turn, so the split needs no length and ignores the batch size."""
    random = np.random.default_rng(0)
    while True:
        marked = random.integers(_HELD_OUT_ONE_IN, size=(1024, 1)) == np.arange(_HELD_OUT_ONE_IN)
        yield from marked.ravel().tolist()


def _holds_numbers(values: Any) -> bool:
    """Whether nested lists end in plain numbers, as rows do. A list of batches ends in arrays."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return isinstance(values, int | float | np.number)


def _is_in_order(loader: DataLoader) -> bool:
    """Whether a loader gives its data set's rows from the first to the last."""
    sampler: Any = loader.batch_sampler or loader.sampler
    if type(loader.batch_sampler) is BatchSampler:  # a subclass may reorder the rows
        sampler = loader.batch_sampler.sampler
    return isinstance(sampler, SequentialSampler) and loader.in_order
