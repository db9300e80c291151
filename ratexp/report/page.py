"""The parts of a self-contained HTML page. Everything is escaped, and pictures are inlined."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ratexp.contracts.result import Result
from ratexp.report.cells import is_numeric, text_rows

_ROW_LIMIT = 300
_OPEN_TABLES = ("adequacy", "rules_by_decision", "rules", "label_cost")


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    pictures: Sequence[dict[str, Any]] = field(default_factory=list)
    tables: Sequence[dict[str, Any]] = field(default_factory=list)


def grid(table: pd.DataFrame, name: str = "", *, opened: bool = False) -> dict[str, Any]:
    """A table for a Section. One with a name folds away behind it."""
    return {
        "name": name,
        "open": opened,
        "columns": list(table.columns),
        "numeric": is_numeric(table),
        "rows": text_rows(table.head(_ROW_LIMIT)),
        "total": len(table),
    }


def result_section(folder: Path, result: Result, title: str, skip: Sequence[str] = ()) -> Section:
    tables = [
        grid(table, f"{name}.csv", opened=name in _OPEN_TABLES)
        for name, table in result.tables.items()
        if name not in skip and not table.empty
    ]
    if result.metrics:
        values = [f"{value:.4g}" for value in result.metrics.values()]
        tables.append(grid(pd.DataFrame({"metric": list(result.metrics), "value": values}), "metrics"))
    files = {name: folder / "figures" / f"{name}.png" for name in result.captions}
    pictures = [_picture(file, result.captions[name]) for name, file in files.items() if file.is_file()]
    notes = [f"{key}={value}" for key, value in result.options.items() if key != "_target_"]
    notes += [
        f"{file.name} is missing: run the analysis again" for file in files.values() if not file.is_file()
    ]
    return Section(title, " · ".join(notes), pictures, tables)


def render_page(sections: Sequence[Section], **fields: Any) -> str:
    filled = [section for section in sections if section.pictures or section.tables]
    return _template().render(sections=filled, **fields)


def _picture(file: Path, caption: str) -> dict[str, Any]:
    png = file.read_bytes()
    pixels = int.from_bytes(png[16:20])  # the width, in the PNG's header
    return {
        "name": file.stem,
        "caption": caption,
        "png": base64.b64encode(png).decode(),
        "width": round(pixels * 0.75),
    }


@cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True).from_string(source)
