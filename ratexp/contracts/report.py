"""What an analysis gives."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ratexp.contracts.page import Answer, Section
from ratexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Component = TypeVar("Component", bound=Callable[..., Any])


@dataclass(frozen=True)
class Plot:
    """A figure for a Report, with the numbers that it draws.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        Saved as PNG and PDF.
    data : pandas.DataFrame, optional
        Saved as a CSV beside the figure.
    caption : str, optional
        Shown under it in the report.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> plot = Plot(Figure(), pd.DataFrame({"x": [1, 2]}), "Two points.")
    >>> Report(figures={"points": plot}).plots["points"].caption
    'Two points.'
    """

    figure: Figure
    data: pd.DataFrame | None = None
    caption: str = ""


Drawing = Callable[[], "Plot | Figure"]


class _DrawnOnUse(Mapping[str, Any]):
    """Figures by name. One that was given as a function is drawn when it is first asked for."""

    def __init__(self, figures: Mapping[str, Any]) -> None:
        self._figures = dict(figures)

    def __getitem__(self, name: str) -> Any:
        if callable(self._figures[name]):
            self._figures[name] = self._figures[name]()
        return self._figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)


@dataclass(frozen=True)
class Report:
    """An analysis's results. Names become file names.

    Parameters
    ----------
    metrics : mapping of str to float, optional
        Single numbers, which go to MLflow, `Run.metrics` and a sweep's tables. One that is named
        ``headline/NAME`` stands for the whole run.
    tables : mapping of str to pandas.DataFrame, optional
        One with a row for each `layer`, or for each pair's `deep` layer, joins a sweep's summary, and its
        numeric columns become MLflow metrics stepped by layer.
    figures : mapping of str to Plot or matplotlib.figure.Figure, optional
        Shown in the report. In place of one, a function that returns it spares the drawing in those of a
        sweep's jobs that leave it out.
    findings : sequence of str, optional
        Plain sentences that open the report.
    records : mapping, optional
        JSON for programs, read back through `Run.records`.
    answer : Answer, optional
        Opens the page, and ends the terminal's output.
    parts : sequence of Section, optional
        Further parts of the page. A table that one of them shows is not shown again.

    Examples
    --------
    >>> def depth(run):
    ...     return Report({"depth": len(run.layers)}, findings=[f"There are {len(run.layers)} layers."])
    >>> depth(ratexp.testing.example_run()).metrics
    {'depth': 3}
    """

    metrics: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    figures: Mapping[str, Plot | Figure | Drawing] = field(default_factory=dict)
    findings: Sequence[str] = ()
    records: Mapping[str, Any] = field(default_factory=dict)
    answer: Answer | None = None
    parts: Sequence[Section] = ()

    def __post_init__(self) -> None:
        for name in (*self.tables, *self.figures, *self.records):
            if not re.fullmatch(r"\w[\w-]*", name, flags=re.ASCII):
                raise InputError(f"{name!r} cannot name a file. Use letters, digits, _ and -.")
        for name, value in self.metrics.items():
            if not isinstance(value, numbers.Real):
                raise InputError(f"The metric {name!r} is a {type(value).__name__}. Give a single number.")
        if isinstance(self.findings, str):
            raise InputError("A Report's findings are a list of sentences, not one string.")
        if not isinstance(self.answer, Answer | None):
            raise InputError("A Report's answer is an Answer, as in Answer(question, sentences).")
        if not all(isinstance(part, Section) for part in self.parts):
            raise InputError("A Report's parts are a list of Sections, from ratexp.contracts.")
        if not isinstance(self.figures, _DrawnOnUse) and any(map(callable, self.figures.values())):
            object.__setattr__(self, "figures", _DrawnOnUse(self.figures))

    def plot(self, name: str) -> Plot:
        """The figure of this name, as a Plot."""
        figure: Any = self.figures[name]
        return figure if isinstance(figure, Plot) else Plot(figure)

    @property
    def plots(self) -> dict[str, Plot]:
        """The figures, each as a Plot."""
        return {name: self.plot(name) for name in self.figures}


def gives(*names: str) -> Callable[[Component], Component]:
    """Declare a component's numbers, so that a mistyped `objective.metric` is refused before training.

    Parameters
    ----------
    *names : str
        Every metric and every per-layer column that an analysis can give, or every curve that a model logs.

    Returns
    -------
    callable
        A decorator for the analysis or the model, which stays as it is.

    Examples
    --------
    >>> @gives("depth")
    ... def depth(run):
    ...     return Report({"depth": len(run.layers)})
    >>> ratexp.testing.check_analysis(depth)
    """

    def mark(analysis: Component) -> Component:
        analysis.given_names = names  # type: ignore[attr-defined]
        return analysis

    return mark


def drawn_by(draw: Callable[..., Mapping[str, Plot | Drawing]]) -> Callable[[Component], Component]:
    """Tell `Run.figure` how to draw an analysis's figures from its stored results.

    Without this, `Run.figure` repeats the whole analysis, which suits one that is quick and needs no model.

    Parameters
    ----------
    draw : callable
        Called as ``draw(run, **options)`` with the analysis's stored options. It reads `run.tables`,
        `run.records` or `run.layers`, and returns Plots by name. For a name that it leaves out, the analysis
        is repeated.

    Returns
    -------
    callable
        A decorator for the analysis, which stays the same function.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> def draw(run, **options):
    ...     figure = Figure()
    ...     figure.add_subplot().plot(run.tables["sizes"]["states"])
    ...     return {"sizes": Plot(figure)}
    >>> @drawn_by(draw)
    ... def sizes(run):
    ...     tables = {"sizes": pd.DataFrame({"states": [len(layer.counts) for layer in run.layers]})}
    ...     return Report(tables=tables, figures=draw(run.with_tables(tables)))
    >>> list(sizes(ratexp.testing.example_run()).figures)
    ['sizes']
    """

    def mark(analysis: Component) -> Component:
        analysis.draw_stored = draw  # type: ignore[attr-defined]
        return analysis

    return mark
