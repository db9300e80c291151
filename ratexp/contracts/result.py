"""What is kept of an analysis's Report: plain data, which a page can show without the analysis's code."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ratexp.contracts.page import Answer, Block, Choice, Section
from ratexp.contracts.report import Plot, Report

CORE = "layers"  # the result that every run has, whatever its analyses
HEADLINE = "headline/"  # starts the name of a metric that stands for a whole run


@dataclass(frozen=True)
class Presentation:
    """How a result is shown. Unlike the result itself, it may change when the run gains other results.

    `notices` stand under the page's answer. `overview` has columns by `layer` for the run's brief table.
    `row_keys` and `leading` are the analysis's traits of those names.
    """

    answers: Sequence[Answer] = ()
    parts: Sequence[Section] = ()
    notices: Sequence[str] = ()
    headlines: Mapping[str, float] = field(default_factory=dict)
    overview: pd.DataFrame | None = None
    row_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    leading: Sequence[str] | None = None


@dataclass(frozen=True)
class Result:
    """What one analysis left in a run. A plugin's `conclude` and `summary` are given these.

    Attributes
    ----------
    name : str
        The analysis's name in the config, or "layers" for the result that every run has.
    options : mapping
        Its options, with its `_target_`, which is also its `target`.
    metrics, findings, tables, records
        As in its `Report`.
    captions : mapping of str to str
        For each of its figures. That of one which a sweep's job has not drawn is empty.

    Examples
    --------
    >>> result = ratexp.analyze(ratexp.testing.example_run(), "relevance").results[-1]
    >>> result.target, list(result.tables)
    ('ratexp.analyses.relevance.relevance', ['relevance'])
    """

    name: str
    options: Mapping[str, Any]
    metrics: Mapping[str, float]
    findings: list[str]
    tables: Mapping[str, pd.DataFrame]
    captions: Mapping[str, str]
    records: Mapping[str, Any]
    code: str | None = None  # the fingerprint of the analysis's code, where it is known
    inputs: Mapping[str, Any] | None = None  # the modules and files behind `code`
    lacked_model: bool = False  # the analysis asked for the run's model, and had to do without it
    format: int = 0  # that of its plugin, when it was made
    shown: Presentation = field(default_factory=Presentation)

    @property
    def target(self) -> str | None:
        return self.options.get("_target_")

    @classmethod
    def of(cls, name: str, report: Report, options: Mapping[str, Any]) -> Result:
        """Pass a Report through JSON, so that it is the same whether or not it is ever stored."""
        result = cls(
            name,
            options,
            {key: float(value) for key, value in report.metrics.items()},
            [str(finding) for finding in report.findings],
            {key: flat(table) for key, table in report.tables.items()},
            {key: plot.caption for key, plot in report.plots.items()},
            report.records,
            shown=Presentation([report.answer] if report.answer else [], report.parts),
        )
        return cls.from_json(name, json.loads(json.dumps(result.to_json(), default=_plain)))

    @classmethod
    def from_json(cls, name: str, content: Mapping[str, Any]) -> Result:
        stored = {key: content[key] for key in _STORED_FIELDS if key in content}
        stored["tables"] = _StoredTables(content["tables"])
        stored["shown"] = _shown_of(content.get("shown")) or Presentation()
        return cls(name, **stored)

    def with_captions(self, plots: Mapping[str, Plot]) -> Result:
        """Return a copy that has the captions of these figures, which have just been drawn."""
        return replace(
            self, captions={**self.captions, **{name: plot.caption for name, plot in plots.items()}}
        )

    def to_json(self) -> dict[str, Any]:
        content = {key: getattr(self, key) for key in _STORED_FIELDS}
        tables = {key: _columns_of(table) for key, table in self.tables.items()}
        return content | {"tables": tables, "shown": shown_as_json(self.shown)}


_STORED_FIELDS = tuple(field.name for field in fields(Result) if field.name != "name")
_SHOWN_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Presentation, Answer, Section, Block, Choice)
}


class _StoredTables(Mapping[str, pd.DataFrame]):
    """Tables that become DataFrames on first use, since a sweep's summary needs few of its jobs' tables."""

    def __init__(self, stored: Mapping[str, list[dict[str, Any]]]) -> None:
        self._tables: dict[str, Any] = dict(stored)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if isinstance(self._tables[name], list):
            self._tables[name] = _table_of(self._tables[name])
        return self._tables[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


def tables_of(results: Iterable[Result]) -> dict[str, pd.DataFrame]:
    """All these results' tables by name. Of two with one name, the later counts."""
    return {name: table for result in results for name, table in result.tables.items()}


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a named index, as groupby leaves it, into columns."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def shown_as_json(value: Any) -> Any:
    """A Presentation, or anything in it, as JSON. Each object and table names its kind under "is"."""
    if isinstance(value, pd.DataFrame):
        return {"is": "table", "columns": _columns_of(flat(value))}
    if is_dataclass(value):
        parts = {each.name: shown_as_json(getattr(value, each.name)) for each in fields(value)}
        return {"is": type(value).__name__, **parts}
    if isinstance(value, Mapping):
        return {"is": "mapping", "items": [[str(key), shown_as_json(each)] for key, each in value.items()]}
    if isinstance(value, list | tuple):
        return list(map(shown_as_json, value))
    return value if isinstance(value, str | int | float | None) else _plain(value)


def _shown_of(stored: Any) -> Any:
    """What `shown_as_json` was given."""
    if isinstance(stored, list):
        return list(map(_shown_of, stored))
    if not isinstance(stored, dict):
        return stored
    if stored["is"] == "table":
        return _table_of(stored["columns"])
    if stored["is"] == "mapping":
        return dict(stored["items"])
    return _SHOWN_KINDS[stored["is"]](**{key: _shown_of(each) for key, each in stored.items() if key != "is"})


def _columns_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "name": str(name),
            "type": str(column.dtype) if column.dtype.kind in "biuf" else None,
            "values": [
                None if is_gap else value
                for value, is_gap in zip(column.tolist(), column.isna(), strict=True)
            ],
        }
        for name, column in table.items()
    ]


def _table_of(columns: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({column["name"]: _column_of(column["values"], column["type"]) for column in columns})


def _column_of(values: list[Any], kind: str | None) -> Any:
    """NumPy's own types need no Series, which takes far longer to make."""
    return np.array(values, kind) if kind in ("float64", "int64") else pd.Series(values, dtype=kind)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
