"""What a data component gives."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ratexp.contracts.alignment import column_names, in_column_order, in_row_order
from ratexp.contracts.samples import Samples
from ratexp.errors import InputError

Values = Mapping[str, np.ndarray]  # a table's columns by name: floats with NaN, or texts with ""


class Dataset:
    """Training and held-out rows in [0, 1], with optional labels and names.

    Parameters
    ----------
    train, test : array_like, DataFrame or Samples
        A row for each sample. Of two DataFrames, the columns are matched by name.
    train_labels, test_labels : array_like, optional
        Whole numbers from 0 that index `label_names`. Without `label_names` any values will do: they are
        numbered in sorted order. A Series is matched to a DataFrame's rows by its index.
    feature_names : sequence of str, optional
        By default a DataFrame's column names. Rules need them.
    label_names : sequence of str, optional
    image_shape : sequence of int, optional
        Makes figures draw a row as a picture.
    encoding : mapping, optional
        JSON that says how a table's cells became bits, so that new rows can be encoded alike.
    values : pair of mappings, optional
        The training and the test rows of that table before they became bits, which `model=rules` reads:
        for each column, floats with NaN for a missing cell, or texts with "". They become `train_values`
        and `test_values`.
    inputs : mapping, optional
        JSON that stands for rows which are not kept, as a probe's are not. Its ``"hash"`` is theirs.

    Examples
    --------
    >>> bits = pd.get_dummies(pd.DataFrame({"home": ["own", "rent", "rent"]}))
    >>> decisions = pd.Series(["yes", "no", "no"])
    >>> dataset = Dataset(bits[:2], bits[2:], decisions[:2], decisions[2:])
    >>> dataset.feature_names, dataset.label_names, dataset.train_labels.tolist()
    (('home_own', 'home_rent'), ('no', 'yes'), [1, 0])
    """

    def __init__(
        self,
        train: ArrayLike | Samples,
        test: ArrayLike | Samples,
        train_labels: ArrayLike | None = None,
        test_labels: ArrayLike | None = None,
        *,
        feature_names: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        image_shape: Sequence[int] | None = None,
        encoding: Mapping[str, Any] | None = None,
        values: tuple[Values, Values] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        test = in_column_order(test, train)
        feature_names = column_names(train) if feature_names is None else feature_names
        self.train_samples = Samples.of(train, "the training rows")
        self.test_samples = Samples.of(test, "the test rows")
        self.width = self.train_samples.width
        self.feature_names = None if feature_names is None else tuple(map(str, feature_names))
        self.image_shape = None if image_shape is None else tuple(map(int, image_shape))
        self.encoding = encoding
        self.inputs = inputs
        self.train_values = values[0] if values else None
        self.test_values = values[1] if values else None
        self._check_shapes()

        self.train_labels: np.ndarray | None = None
        self.test_labels: np.ndarray | None = None
        self.label_names: tuple[str, ...] = ()
        if train_labels is not None or test_labels is not None:
            self._number_labels(
                np.asarray(in_row_order(train_labels, train, "train_labels")),
                np.asarray(in_row_order(test_labels, test, "test_labels")),
                label_names,
            )

    @property
    def train(self) -> np.ndarray:
        """All training rows, unpacked. `train_samples.chunks()` needs less memory."""
        return self.train_samples.take()

    @property
    def test(self) -> np.ndarray:
        """All held-out rows, unpacked."""
        return self.test_samples.take()

    def digest(self) -> str:
        """SHA-256 of every row, as bits or in [0, 1] and as a table's values, and of every label."""
        digest = hashlib.sha256(f"{self.width},{len(self.train_samples)},{len(self.test_samples)}".encode())
        if self.inputs:
            digest.update(self.inputs["hash"].encode())
        for array in (
            self.train_samples.stored,
            self.test_samples.stored,
            self.train_labels,
            self.test_labels,
        ):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        for values in filter(None, (self.train_values, self.test_values)):
            for cells in values.values():
                digest.update(pd.util.hash_array(cells).data)
        return digest.hexdigest()

    def names_digest(self) -> str:
        """SHA-256 of the names of the features and labels. A table's thresholds are part of the former."""
        names = [self.feature_names, self.label_names, self.image_shape]
        return hashlib.sha256(json.dumps(names).encode()).hexdigest()

    def _check_shapes(self) -> None:
        if not len(self.train_samples) or not len(self.test_samples):
            raise InputError("A data set needs at least one training row and one test row.")
        described = {
            "the test rows have": self.test_samples.width,
            "feature_names has": self.width if self.feature_names is None else len(self.feature_names),
            "image_shape holds": self.width if self.image_shape is None else math.prod(self.image_shape),
        }
        for what, width in described.items():
            if width != self.width:
                raise InputError(f"The training rows have {self.width} features, but {what} {width}.")

    def _number_labels(self, train: np.ndarray, test: np.ndarray, names: Sequence[str] | None) -> None:
        if train.shape != (len(self.train_samples),) or test.shape != (len(self.test_samples),):
            raise InputError("Give one label for each training row and each test row, or no labels at all.")
        labels = np.concatenate([train, test])
        if pd.isna(labels).any():
            raise InputError("The labels hold NaN or None. Drop the rows that have no label.")
        if names is None:
            values, labels = np.unique(labels, return_inverse=True)
            names = values.tolist()
        elif labels.dtype.kind not in "biu" or labels.min() < 0 or labels.max() >= len(names):
            raise InputError(
                f"With {len(names)} label_names, labels must be whole numbers below {len(names)}."
            )
        self.label_names = tuple(map(str, names))
        self.train_labels, self.test_labels = np.split(labels.astype(np.int32), [len(train)])


def split_rows(count: int, test_share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose the held-out rows at random, as `data=table`, `data=array` and `data=images` do.

    Parameters
    ----------
    count : int
        The number of rows.
    test_share : float
        The share to hold out. At least one row is, unless this is 0, and at least two are left to train on.
    seed : int

    Returns
    -------
    train, test : ndarray of int
        The positions of the training and of the held-out rows, each rising.

    Examples
    --------
    >>> [len(part) for part in split_rows(10, 0.2, seed=0)]
    [8, 2]
    """
    order = np.random.default_rng(seed).permutation(count)
    wanted = max(round(count * test_share), 1) if test_share else 0
    held_out = min(wanted, max(count - 2, 0))
    return np.sort(order[held_out:]), np.sort(order[:held_out])
