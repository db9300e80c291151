"""Helpers that ratexp's own components use, for plugins too. None of them loads torch."""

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
    "write_arrays",
]
