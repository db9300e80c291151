"""Reports on disk.

analyses/NAME.json is what ratexp reads back: one file, replaced whole, with exact values. The CSV files and
figures beside it are for people, who may open and save them in a spreadsheet without harming the record.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ratexp.contracts import Report
from ratexp.files import atomic, write_csv
from ratexp.store.folder import DamagedFile, read_json


@dataclass(frozen=True)
class Result:
    """A stored Report. `captions` has a key for each figure."""

    name: str
    options: Mapping[str, Any]
    metrics: Mapping[str, float]
    findings: list[str]
    tables: Mapping[str, pd.DataFrame]
    captions: Mapping[str, str]
    records: Mapping[str, Any]


def write_result(folder: Path, name: str, report: Report, options: Mapping[str, Any]) -> None:
    """Nothing replaces an earlier file until every new one is written."""
    from ratexp.plots.style import paper_style

    tables = {key: _flat(table) for key, table in report.tables.items()}
    content = {
        "options": options,
        "metrics": {key: float(value) for key, value in report.metrics.items()},
        "findings": [str(finding) for finding in report.findings],
        "tables": {key: _columns_of(table) for key, table in tables.items()},
        "captions": {key: plot.caption for key, plot in report.plots.items()},
        "records": report.records,
    }
    with ExitStack() as staged, paper_style():

        def stage(file: str) -> Path:
            return staged.enter_context(atomic(folder / file))

        stage(f"analyses/{name}.json").write_text(json.dumps(content, default=_plain))  # renamed last
        for key, table in tables.items():
            write_csv(stage(f"{key}.csv"), table)
        for key, plot in report.plots.items():
            plot.figure.savefig(stage(f"figures/{key}.png"))
            plot.figure.set_layout_engine("none")  # laid out once; doing it again would double the time
            plot.figure.savefig(stage(f"figures/{key}.pdf"), metadata={"CreationDate": None})
            if plot.data is not None:
                write_csv(stage(f"figures/{key}.csv"), _flat(plot.data))


def read_result(folder: Path, name: str) -> Result:
    keys = ("options", "metrics", "findings", "tables", "captions", "records")
    content = read_json(folder / "analyses" / f"{name}.json", keys, "run that analysis again")
    content["tables"] = {key: _table_of(columns) for key, columns in content["tables"].items()}
    return Result(name, **{key: content[key] for key in keys})


def is_whole(folder: Path, name: str) -> bool:
    try:
        result = read_result(folder, name)
    except DamagedFile:
        return False
    figures = [f"figures/{figure}.{kind}" for figure in result.captions for kind in ("png", "pdf")]
    return all((folder / file).is_file() for file in [*figures, *(f"{table}.csv" for table in result.tables)])


def tables_of(results: Iterable[Result]) -> dict[str, pd.DataFrame]:
    return {name: table for result in results for name, table in result.tables.items()}


def by_layer(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`layers` joined with every table that has one row a layer. A pair stands on its deep layer's row."""
    joined = tables["layers"]
    first = [name for name in ("pairs", "adequacy") if name in tables]  # these keep their column names
    for name in dict.fromkeys([*first, *sorted(tables.keys() - {"layers"})]):
        table = tables[name]
        key = "layer" if "layer" in table else "deep"
        if key not in table or not table[key].is_unique or not table[key].isin(joined["layer"]).all():
            continue
        aligned = table.set_index(table[key].to_numpy()).reindex(joined["layer"]).reset_index(drop=True)
        for column in aligned:
            if column not in joined:
                joined = joined.assign(**{str(column): aligned[column]})
            elif column != key and not _same(joined[column], aligned[column]):
                joined = joined.assign(**{f"{name}_{column}": aligned[column]})
    return joined.astype({column: "Int64" for column in ("shallow", "deep") if column in joined})


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """A named index, as groupby leaves it, is data."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def _same(left: pd.Series, right: pd.Series) -> bool:
    return left.dropna().to_dict() == right.dropna().to_dict()


def _columns_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "name": str(name),
            "type": str(column.dtype) if column.dtype.kind in "biuf" else None,
            "values": column.astype(object).where(column.notna(), None).tolist(),
        }
        for name, column in table.items()
    ]


def _table_of(columns: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {column["name"]: pd.Series(column["values"], dtype=column["type"]) for column in columns}
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
