"""What data sets, models and analyses hand to one another, built-in or not."""

from ratexp.contracts.abilities import Decodes, EncodesValues, FitsTogether, HasParams, HasPaths, StacksRBMs
from ratexp.contracts.dataset import Dataset, split_rows
from ratexp.contracts.layer import Layer, encode_layers
from ratexp.contracts.model import Model, Training
from ratexp.contracts.report import Plot, Report, drawn_by, gives
from ratexp.contracts.run import Run
from ratexp.contracts.samples import Samples

__all__ = [
    "Dataset",
    "Decodes",
    "EncodesValues",
    "FitsTogether",
    "HasParams",
    "HasPaths",
    "Layer",
    "Model",
    "Plot",
    "Report",
    "Run",
    "Samples",
    "StacksRBMs",
    "Training",
    "drawn_by",
    "encode_layers",
    "gives",
    "split_rows",
]
