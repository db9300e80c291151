"""Results on disk.

analyses/NAME.json is what ratexp reads back: one file, replaced whole, with exact values, its own checksum
and those of its outputs. The outputs are the CSV files and figures, which are for people.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ratexp.contracts import Plot
from ratexp.contracts.result import STORED_FIELDS, Result, flat
from ratexp.files import atomic, csv_bytes, sha256
from ratexp.store.folder import DamagedFile, read_json

if TYPE_CHECKING:
    from ratexp.plots.saving import Surroundings

_REMEDY = "run that analysis again"

Files = Mapping[str, bytes]  # contents, by their paths inside a folder


def write_result(
    folder: Path, result: Result, plots: Mapping[str, Plot], only: Collection[str] | None = None
) -> None:
    """Write a result with its outputs, or `only` those named."""
    rendered = [render() for render in renderers(result, plots)]
    write_rendered(folder, result.name, result.to_json(), rendered, only)


def renderers(result: Result, plots: Mapping[str, Plot]) -> list[Callable[[], Files]]:
    """Calls that make a result's outputs. They touch no file, so any process can make them."""
    from ratexp.plots.saving import Surroundings

    figures = [partial(_plot_files, key, plot, Surroundings.here()) for key, plot in plots.items()]
    return [partial(_table_files, result.tables), *figures]


def write_rendered(
    folder: Path,
    name: str,
    record: Mapping[str, Any],
    rendered: Iterable[Files],
    only: Collection[str] | None = None,
) -> None:
    """Write a result's record and outputs. No file is replaced until all are written."""
    outputs = {
        file: data for files in rendered for file, data in files.items() if only is None or file in only
    }
    checksums = {} if only is None else output_checksums(folder, name)
    checksums |= {file: hashlib.sha256(data).hexdigest() for file, data in outputs.items()}
    content = {**record, "outputs": checksums}
    text = json.dumps(content | {"checksum": _checksum(content)})
    with ExitStack() as staged:
        for file, data in {f"analyses/{name}.json": text.encode(), **outputs}.items():  # renamed in reverse
            staged.enter_context(atomic(folder / file)).write_bytes(data)


def _table_files(tables: Mapping[str, pd.DataFrame]) -> Files:
    return {f"{key}.csv": csv_bytes(table) for key, table in tables.items()}


def _plot_files(key: str, plot: Plot, surroundings: Surroundings) -> Files:
    from ratexp.plots.saving import render_figure

    with surroundings.applied():
        files = render_figure(plot.figure)
    if plot.data is not None:
        files["csv"] = csv_bytes(flat(plot.data))
    return {f"figures/{key}.{kind}": data for kind, data in files.items()}


def read_result(folder: Path, name: str) -> Result:
    return Result.from_json(name, _read(folder, name))


def output_checksums(folder: Path, name: str) -> dict[str, str | None]:
    """Each output of a result with its SHA-256, which is None where format 1 wrote the file."""
    content = _read(folder, name)
    if "outputs" in content:
        return content["outputs"]
    figures = [f"figures/{figure}.{kind}" for figure in content["captions"] for kind in ("png", "pdf")]
    return dict.fromkeys([*(f"{table}.csv" for table in content["tables"]), *figures])


def is_intact(file: Path, checksum: str | None) -> bool:
    """Whether a file has this checksum or, where none is known, any content."""
    return file.is_file() and (sha256(file) == checksum if checksum else file.stat().st_size > 0)


def _read(folder: Path, name: str) -> dict[str, Any]:
    file = folder / "analyses" / f"{name}.json"
    content = read_json(file, STORED_FIELDS, _REMEDY)
    checksum = content.pop("checksum", None)
    if (checksum or "outputs" in content) and checksum != _checksum(content):
        raise DamagedFile(file, _REMEDY)
    return content


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
