"""What data sets, models and analyses hand to one another, built-in or not."""

from ratexp.contracts.dataset import Dataset
from ratexp.contracts.layer import Layer, encode_layers
from ratexp.contracts.model import Model, Training
from ratexp.contracts.report import Plot, Report
from ratexp.contracts.run import Run
from ratexp.contracts.samples import Samples

__all__ = ["Dataset", "Layer", "Model", "Plot", "Report", "Run", "Samples", "Training", "encode_layers"]
