"""Helpers that ratexp's own components use, for plugins too. Importing them loads neither torch nor Numba."""

from ratexp.contracts import Dataset
from ratexp.models.options import (
    BatchSize,
    Epochs,
    LearningRate,
    Snapshots,
    WeightDecay,
    Widths,
    check_size,
    checked_rows,
)
from ratexp.models.storage import read_arrays, write_arrays
from ratexp.options import checked, describe_call
from ratexp.plots.mosaic import mosaic

__all__ = [
    "BatchSize",
    "Epochs",
    "LearningRate",
    "Snapshots",
    "WeightDecay",
    "Widths",
    "check_size",
    "checked",
    "checked_rows",
    "describe_call",
    "mosaic",
    "read_arrays",
    "unnameable_bits",
    "write_arrays",
]


def unnameable_bits(dataset: Dataset) -> list[int]:
    """The places of a labelled table's bits for categories that no printed rule may name.

    A model whose paths are printed as rules should not split on them.
    """
    from ratexp.rules import layers  # it loads Numba

    return layers.unnameable_bits(dataset)
