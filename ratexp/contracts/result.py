"""What is kept of an analysis's Report, and the joining of its tables by layer."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from ratexp.analyses.verdicts import shape_verdicts
from ratexp.contracts.report import Report

CORE = "layers"  # the result that every run has, whatever its analyses
CORE_NUMBERS = (
    *("layer", "width", "states", "resolution", "relevance", "shallow", "deep", "mu"),
    *("mu_all_ranks", "explained_all_ranks", "mu_by_parent", "explained_by_parent"),
)

_OVERVIEW = (
    "layer",
    "submodule",
    "width",
    "states",
    "resolution",
    "relevance",
    "status",
    "mu",
    "95% interval",
    "verdict",
)
_OVERVIEW_IF_ANY = ("fidelity", "rule_fidelity", "conditions")
# A table with one of these has several rows for a layer, also where a short run happens to give it one.
_FURTHER_KEYS = {"epoch", "first_rank", "account", "varied", "control", "rule", "decision"}


@dataclass(frozen=True)
class Result:
    """A Report as plain data, with the options that made it. `captions` has a key for each figure.

    `code` is the fingerprint of the analysis's code, where it is known. `lacked_model` says that the analysis
    asked for the run's model and had to do without it.
    """

    name: str
    options: Mapping[str, Any]
    metrics: Mapping[str, float]
    findings: list[str]
    tables: Mapping[str, pd.DataFrame]
    captions: Mapping[str, str]
    records: Mapping[str, Any]
    code: str | None = None
    inputs: Mapping[str, Any] | None = None  # the modules and files behind `code`
    lacked_model: bool = False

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
        )
        return cls.from_json(name, json.loads(json.dumps(result.to_json(), default=_plain)))

    @classmethod
    def from_json(cls, name: str, content: Mapping[str, Any]) -> Result:
        stored = {key: content[key] for key in STORED_FIELDS}
        stored["tables"] = {key: _table_of(columns) for key, columns in content["tables"].items()}
        return cls(name, **stored)

    def to_json(self) -> dict[str, Any]:
        content = {key: getattr(self, key) for key in STORED_FIELDS}
        return content | {"tables": {key: _columns_of(table) for key, table in self.tables.items()}}


STORED_FIELDS = tuple(field.name for field in fields(Result) if field.name != "name")


def tables_of(results: Iterable[Result]) -> dict[str, pd.DataFrame]:
    return {name: table for result in results for name, table in result.tables.items()}


def by_layer(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join `layers` with every table that has one row a layer. A pair stands on its deep layer's row."""
    joined = dict(tables["layers"].items())  # a DataFrame would be copied for each new column
    first = [name for name in ("pairs", "adequacy") if name in tables]  # these keep their column names
    for name in dict.fromkeys([*first, *sorted(tables.keys() - {"layers"})]):
        table = tables[name]
        key = "layer" if "layer" in table else "deep"
        if key not in table or _FURTHER_KEYS & set(table):
            continue
        if not table[key].is_unique or not table[key].isin(joined["layer"]).all():
            continue
        aligned = table.set_index(table[key].to_numpy()).reindex(joined["layer"]).reset_index(drop=True)
        for column, values in aligned.items():
            if column not in joined:
                joined[str(column)] = values
            elif column != key and not _same(joined[column], values):
                joined[f"{name}_{column}"] = values
    pair = {column: joined[column].astype("Int64") for column in ("shallow", "deep") if column in joined}
    return pd.DataFrame(joined | pair)


def overview(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Pick the few columns of `by_layer` that a reader wants first."""
    layers = by_layer(tables)
    if "mu_low" in layers:
        ends = zip(layers["mu_low"], layers["mu_high"], strict=True)
        layers = layers.assign(
            **{"95% interval": [f"{a:.3f} to {b:.3f}" if pd.notna(a) else "" for a, b in ends]}
        )
    if "verdict" in layers:
        layers = layers.assign(verdict=shape_verdicts(layers))
    extras = [name for name in _OVERVIEW_IF_ANY if name in layers and layers[name].notna().any()]
    return layers[[name for name in _OVERVIEW if name in layers] + extras]


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a named index, as groupby leaves it, into columns."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def _same(left: pd.Series, right: pd.Series) -> bool:
    return left.dropna().to_dict() == right.dropna().to_dict()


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
    return pd.DataFrame(
        {column["name"]: pd.Series(column["values"], dtype=column["type"]) for column in columns}
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
