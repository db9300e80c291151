"""What data sets, models and analyses hand to one another, built-in or not."""

from ratexp.contracts.abilities import Decodes, EncodesValues, FitsTogether, HasParams, HasPaths, StacksRBMs
from ratexp.contracts.dataset import Dataset, split_rows
from ratexp.contracts.layer import Layer, encode_layers
from ratexp.contracts.model import Model, Training
from ratexp.contracts.numbers import by_layer
from ratexp.contracts.page import Answer, Block, Choice, Section
from ratexp.contracts.report import Drawing, Plot, Report, drawn_by, gives
from ratexp.contracts.result import Result
from ratexp.contracts.run import Run
from ratexp.contracts.samples import Samples

__all__ = [
    "Answer",
    "Block",
    "Choice",
    "Dataset",
    "Decodes",
    "Drawing",
    "EncodesValues",
    "FitsTogether",
    "HasParams",
    "HasPaths",
    "Layer",
    "Model",
    "Plot",
    "Report",
    "Result",
    "Run",
    "Samples",
    "Section",
    "StacksRBMs",
    "Training",
    "by_layer",
    "drawn_by",
    "encode_layers",
    "gives",
    "split_rows",
]
