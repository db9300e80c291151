"""An array, a tokenizer's output, a DataLoader or any iterable, as one stream of batches of tensors."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    SequentialSampler,
    default_collate,
)

from ratexp.errors import InputError
from ratexp.probing.positions import may_be_mask

T = TypeVar("T")

_IN_MEMORY = 2**26  # bytes


class GivenRows:
    """Rows in the form in which the user gave them. `name` is the argument's, for messages.

    `rows` is their number if that is known beforehand. `is_shuffled` says that their order is not the data's,
    and `repeats` that a second pass gives the same rows in the same order. `has_rows_first` says that the
    batches were cut here or by torch's default, so that their first axis is surely the rows.
    """

    def __init__(self, given: Any, batch_size: int, name: str) -> None:
        self.name, self.batch_size = name, batch_size
        self.rows: int | None = None
        self.is_shuffled = False
        self.repeats = isinstance(given, list | tuple)
        if isinstance(given, Dataset):
            given = DataLoader(given, batch_size)
        self._is_whole = self.has_rows_first = _is_one_batch(given)
        if self._is_whole:
            given = self._as_arrays(list(given) if _holds_numbers(given) else given)
            self.rows, self.repeats = self._count_rows(given), True
        elif isinstance(given, DataLoader):
            self.has_rows_first = given.collate_fn is default_collate
            if not isinstance(given.dataset, IterableDataset):
                self.repeats = _is_in_order(given)
                self.is_shuffled = not self.repeats
            if self.repeats and given.batch_size and not given.drop_last and isinstance(given.dataset, Sized):
                self.rows = len(given.dataset)
        elif not isinstance(given, Iterable) or isinstance(given, str):
            raise InputError(
                f"{name} must be a tensor, an array or a DataLoader, not {type(given).__name__}."
            )
        self._given = given
        self._keeps_first_pass = False

    def make_repeatable(self) -> None:
        """Have the first pass kept, if a second would not give the same rows."""
        self._keeps_first_pass = not self.repeats

    def batches(self) -> Iterator[Any]:
        """One pass over the rows. A batch is a tensor of its own, or a tuple or a dict of such."""
        items = self._given
        if self._is_whole:
            starts = range(0, self.rows or 0, self.batch_size)
            items = (_mapped(partial(_cut, start, self.batch_size), self._given) for start in starts)
        kept: Spool[Any] = Spool()
        for item in items:
            batch = _mapped(_copied, self._as_arrays(item))
            if self._keeps_first_pass:
                kept.append(batch)
            yield batch
        if self._keeps_first_pass:
            self._given, self._keeps_first_pass, self.repeats = kept, False, True

    def _as_arrays(self, value: Any) -> Any:
        """The same structure of tuples and dicts, with a tensor or an array for each table of values."""
        if isinstance(value, Mapping):
            return {key: self._as_arrays(part) for key, part in value.items()}
        if isinstance(value, list | tuple) and _holds_parts(value):
            return tuple(map(self._as_arrays, value))
        if isinstance(value, Tensor) or not (hasattr(value, "shape") or isinstance(value, list | tuple)):
            return value
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InputError(
                f"{self.name} must hold numbers, in rows of one shape. Give a tokenizer padding=True."
            ) from error
        # A DataFrame of numbers beside booleans gives objects.
        is_mixed = hasattr(value, "columns") and all(kind.kind in "biuf" for kind in value.dtypes)
        return array.astype(float) if is_mixed and array.dtype == object else array

    def _count_rows(self, whole: Any) -> int:
        """The length that all the arrays of one whole batch share."""
        parts = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, tuple) else [whole]
        lengths = {len(part) for part in parts if getattr(part, "ndim", 0)}
        if len(lengths) > 1:
            raise InputError(f"The parts of {self.name} must have one length, not {sorted(lengths)}.")
        return lengths.pop() if lengths else 0


Inputs = tuple[GivenRows, GivenRows | None]
"""The training rows, and any held-out ones that were given apart."""


def prepared_rows(numbers: Any, prepare: Callable[[list[int]], Any], batch_size: int) -> GivenRows:
    """The rows with these numbers, of which `prepare` makes a batch with the rows first."""
    rows = GivenRows(DataLoader(numbers, batch_size, collate_fn=prepare), batch_size, "inputs")
    rows.has_rows_first = True
    return rows


def _is_one_batch(given: Any) -> bool:
    """Whether this is all rows at once: an array, nested lists, a dict, or a tuple such as (ids, mask)."""
    if not isinstance(given, list | tuple):
        return hasattr(given, "shape") or isinstance(given, Mapping)
    if not given or not all(getattr(part, "ndim", 0) for part in given):
        return _holds_numbers(given)
    first, *others = given
    if any(len(part) != len(first) for part in others):
        return False
    # Equal batches of one tensor are alike in kind, and a mask or labels are unlike their inputs.
    return any(part.ndim != first.ndim or (may_be_mask(part) and not may_be_mask(first)) for part in others)


def _holds_parts(values: list[Any] | tuple[Any, ...]) -> bool:
    """Whether a sequence holds the parts of a batch, and not its rows or labels."""
    if isinstance(values, list) and _holds_numbers(values):
        return False
    return not all(map(np.isscalar, values))


def _holds_numbers(values: Any) -> bool:
    """Whether nested lists end in plain numbers, as rows do. A list of batches ends in arrays."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return isinstance(values, int | float | np.number)


def _mapped(function: Callable[[Any], Any], batch: Any) -> Any:
    """The same tuples and dicts, with the function applied to each part."""
    if isinstance(batch, dict):
        return {key: _mapped(function, part) for key, part in batch.items()}
    return tuple(_mapped(function, part) for part in batch) if isinstance(batch, tuple) else function(batch)


def _cut(start: int, rows: int, part: Any) -> Any:
    return part[start : start + rows] if getattr(part, "ndim", 0) else part


def _copied(part: Any) -> Any:
    """A new tensor for an array of numbers, since a module may work in place."""
    if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
        return torch.from_numpy(np.array(part, part.dtype.newbyteorder("="), order="C"))
    return part.detach().clone() if isinstance(part, Tensor) else part


def _is_in_order(loader: DataLoader) -> bool:
    """Whether a loader gives its data set's rows from the first to the last."""
    sampler: Any = loader.batch_sampler or loader.sampler
    if type(loader.batch_sampler) is BatchSampler:  # a subclass may reorder the rows
        sampler = loader.batch_sampler.sampler
    return isinstance(sampler, SequentialSampler) and getattr(loader, "in_order", True)


class Spool(Generic[T]):
    """A list that moves to a temporary file when large. That has no name, so its pickles are our own."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> T:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)
