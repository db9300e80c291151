"""What an analysis gives."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ratexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """A figure with the numbers that it draws, which are saved as a CSV beside it."""

    figure: Figure
    data: pd.DataFrame | None = None
    caption: str = ""


@dataclass(frozen=True)
class Report:
    """An analysis's results. Names become file names.

    A table with one row for each `layer`, or for each pair's `deep` layer, joins a sweep's summary, and its
    numeric columns become MLflow metrics stepped by layer. `findings` are plain sentences that open the
    HTML report. `records` are JSON for programs, read back through `Run.records`.
    """

    metrics: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    figures: Mapping[str, Plot | Figure] = field(default_factory=dict)
    findings: Sequence[str] = ()
    records: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (*self.tables, *self.figures, *self.records):
            if not re.fullmatch(r"\w[\w-]*", name, flags=re.ASCII):
                raise InputError(f"{name!r} cannot name a file. Use letters, digits, _ and -.")
        for name, value in self.metrics.items():
            if not isinstance(value, numbers.Real):
                raise InputError(f"The metric {name!r} is a {type(value).__name__}. Give a single number.")
        if isinstance(self.findings, str):
            raise InputError("A Report's findings are a list of sentences, not one string.")

    @property
    def plots(self) -> dict[str, Plot]:
        return {name: item if isinstance(item, Plot) else Plot(item) for name, item in self.figures.items()}
