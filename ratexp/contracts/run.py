"""A trained model's record: what an analysis is given, and what `ratexp.train` returns."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ratexp.contracts.dataset import Dataset
from ratexp.contracts.layer import Encoder, Layer, encode_layers
from ratexp.contracts.model import Model, Training
from ratexp.errors import InputError, MissingModel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ratexp.contracts.result import Result

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained model's states, with the results of its analyses.

    `ratexp.train`, `ratexp.analyze` and `ratexp.load_run` return one. It can be pickled, and in Jupyter it
    shows its findings and its table of layers.

    Attributes
    ----------
    layers : tuple of Layer
        Each sample's state in each layer, finest layer first.
    seed : int
        The only source of randomness that an analysis should use.
    tables : mapping of str to pandas.DataFrame
        Every analysis's tables, such as ``"layers"``.
    records : mapping
        The JSON that analyses left for programs.
    config : mapping
        The options that the run was trained with. `choices` names its data, model and experiment.
    name : str
        From ``tracking.name``, or else made of its model, data and seed. `tags` are ``tracking.tags``.
    warnings : sequence of str
        The notices that were given while it was made.
    curves : sequence of mapping
        A ``layer``, an ``epoch`` and the metrics for each point that the model logged.
    folder : pathlib.Path or None
        Where it is stored, if anywhere.
    train_again : callable
        ``train_again(dataset, seed=None)`` fits a new model with this run's options, by default with its
        seed too.

    Examples
    --------
    >>> run = ratexp.analyze(ratexp.testing.example_run(), "relevance")
    >>> run.tables["layers"]["width"].tolist()
    [12, 8, 4]
    >>> run.findings[0][:23]
    'The 1,200 training rows'
    >>> run.figure("relevance_plane").savefig("plane.pdf")
    """

    layers: tuple[Layer, ...]
    seed: int
    load_dataset: Callable[[], Dataset]
    load_model: Callable[[], Model]
    train_again: Callable[..., Model]
    config: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    records: Mapping[str, Any] = field(default_factory=dict)
    name: str = "a run"
    choices: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    curves: Sequence[Mapping[str, float]] = ()
    folder: Path | None = None
    results: Sequence[Result] = ()
    draw: Callable[[Run, Result, str], Figure] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    code: Mapping[str, str] = field(default_factory=dict)  # a hash of what the data and the model read
    inputs: Mapping[str, Any] = field(default_factory=dict)  # the modules and files behind each such hash

    @classmethod
    def fit(cls, make_model: Callable[[], Model], dataset: Dataset, seed: int = 0) -> Run:
        """Train and encode with no analyses, no folder and no tracking, as an analysis's tests need.

        Parameters
        ----------
        make_model : callable
            Returns a new, untrained model.
        dataset : Dataset
            The rows to train on and to encode.
        seed : int, default 0
            Passed to the model.

        Returns
        -------
        Run
            With layers, and no tables yet.
        """
        return cls.of(make_model, dataset, _trained(make_model, Training(seed=seed), dataset), Training(seed))

    @classmethod
    def of(
        cls,
        make_model: Callable[[], Model],
        dataset: Dataset,
        model: Model,
        training: Training,
        encode: Encoder = encode_layers,
    ) -> Run:
        """Encode a data set with a model that `make_model` made and that was then fitted with `training`."""
        train_again = partial(_trained, make_model, training.repeatable())
        layers = encode(model, dataset)
        return cls(layers, training.seed, partial(_same, dataset), partial(_same, model), train_again)

    @cached_property
    def dataset(self) -> Dataset:
        """The rows that the model was trained and tested on, read on first use."""
        return self.load_dataset()

    @cached_property
    def model(self) -> Model:
        """The trained model, read on first use."""
        return self.load_model()

    @property
    def pairs(self) -> list[tuple[Layer, Layer]]:
        """Adjacent layers, as (shallow, deep)."""
        return list(pairwise(self.layers))

    @property
    def metrics(self) -> dict[str, float]:
        """Every analysis's single numbers, by name."""
        return {name: value for result in self.results for name, value in result.metrics.items()}

    @property
    def findings(self) -> list[str]:
        """What the analyses found, in sentences."""
        return [finding for result in self.results for finding in result.findings]

    @property
    def figure_names(self) -> list[str]:
        """The names that `figure` takes."""
        return [name for result in self.results for name in result.captions]

    def figure(self, name: str) -> Figure:
        """Draw one of the run's figures afresh, to show, restyle or save.

        Parameters
        ----------
        name : str
            One of `figure_names`, such as ``"distributions"``.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure on each call. Changing it changes nothing in the run.
        """
        for result in self.results:
            if name in result.captions and self.draw:
                return self.draw(self, result, name)
        raise InputError(
            f"This run has no figure {name!r}. It has: {', '.join(self.figure_names) or 'none'}. "
            "ratexp.analyze adds an analysis with its figures."
        )

    def model_with(self, ability: Any) -> Any:
        """Return the model if it has an optional ability, such as `ratexp.contracts.Decodes`, else None.

        It is None too where the model cannot be rebuilt, so that an analysis can do without it.
        """
        try:
            return self.model if isinstance(self.model, ability) else None
        except MissingModel:
            return None

    def with_tables(
        self, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Any] | None = None
    ) -> Run:
        """Return a copy of the run that has these tables and records too."""
        return replace(self, tables={**self.tables, **tables}, records={**self.records, **(records or {})})

    def with_results(self, results: Sequence[Result]) -> Run:
        """Return a copy of the run that has these results, with their tables and records, and no others."""
        tables = {name: table for result in results for name, table in result.tables.items()}
        records = {name: record for result in results for name, record in result.records.items()}
        return replace(self, results=tuple(results), tables=tables, records=records)

    def with_model_of(self, other: Run) -> Run:
        """Return a copy of a stored run with the model of its twin in memory, which needs no rebuilding."""
        return replace(self, load_model=other.load_model, train_again=other.train_again)

    def __repr__(self) -> str:
        widths = "-".join(str(layer.width) for layer in self.layers)
        return f"<Run: {self.name}; widths {widths}; tables {', '.join(self.tables) or 'none'}>"

    def _repr_html_(self) -> str:
        from ratexp.contracts.numbers import overview

        parts = [f"<p><b>{html.escape(self.name)}</b></p>"]
        parts += [f"<p><b>Warning:</b> {html.escape(warning)}</p>" for warning in self.warnings]
        parts += ["<ul>", *(f"<li>{html.escape(finding)}</li>" for finding in self.findings), "</ul>"]
        if self.results:
            parts.append(overview(self.results).to_html(index=False, na_rep="", float_format="{:.3f}".format))
        for kind, names in (("Tables", self.tables), ("Figures", self.figure_names)):
            parts.append(f"<p><small>{kind}: {html.escape(', '.join(names) or 'none')}</small></p>")
        # The classes keep Jupyter from reading dollar signs in users' text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _trained(
    make_model: Callable[[], Model], training: Training, dataset: Dataset, seed: int | None = None
) -> Model:
    model = make_model()
    model.fit(dataset, training if seed is None else replace(training, seed=seed))
    return model


def _same(value: T) -> T:
    """With `partial`, a function that returns a fixed value and, unlike a lambda, can be pickled."""
    return value
