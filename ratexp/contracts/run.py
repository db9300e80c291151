"""What an analysis is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ratexp.contracts.dataset import Dataset
from ratexp.contracts.layer import Layer, encode_layers
from ratexp.contracts.model import Model, Training
from ratexp.errors import MissingModel

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model's record. The data and the model are read on first use.

    `tables` and `records` hold what earlier analyses stored. `train_again(dataset)` fits a new model with
    this run's options and seed.
    """

    layers: tuple[Layer, ...]
    seed: int
    load_dataset: Callable[[], Dataset] = field(repr=False)
    load_model: Callable[[], Model] = field(repr=False)
    train_again: Callable[..., Model] = field(repr=False)
    config: Mapping[str, Any] = field(default_factory=dict, repr=False)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict, repr=False)
    records: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def fit(cls, make_model: Callable[[], Model], dataset: Dataset, seed: int = 0) -> Run:
        """Train and encode in memory, with no run folder and no tracking."""

        def train(data: Dataset, seed: int = seed) -> Model:
            model = make_model()
            model.fit(data, Training(seed=seed))
            return model

        model = train(dataset)
        return cls(encode_layers(model, dataset), seed, lambda: dataset, lambda: model, train)

    @cached_property
    def dataset(self) -> Dataset:
        return self.load_dataset()

    @cached_property
    def model(self) -> Model:
        return self.load_model()

    def with_tables(
        self, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Any] | None = None
    ) -> Run:
        """Return a copy of the run that has these tables and records too."""
        return replace(self, tables={**self.tables, **tables}, records={**self.records, **(records or {})})

    def model_with(self, ability: Any) -> Any:
        """Return the model if it has an optional ability, such as `ratexp.contracts.Decodes`, else None.

        It is None too where the model cannot be rebuilt, so that an analysis can do without it.
        """
        try:
            return self.model if isinstance(self.model, ability) else None
        except MissingModel:
            return None

    @property
    def pairs(self) -> list[tuple[Layer, Layer]]:
        """Adjacent layers, as (shallow, deep)."""
        return list(pairwise(self.layers))
