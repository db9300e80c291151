"""Results on disk.

analyses/NAME.json is what ratexp reads back: one file, replaced whole, with exact values, its own checksum
and those of its outputs. The outputs are the CSV files and figures, which are for people.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ratexp.contracts import Plot
from ratexp.contracts.result import STORED_FIELDS, Result, flat
from ratexp.files import atomic, sha256, write_csv
from ratexp.store.folder import DamagedFile, read_json

_REMEDY = "run that analysis again"


def write_result(
    folder: Path, result: Result, plots: Mapping[str, Plot], only: Collection[str] | None = None
) -> None:
    """Write a result with its outputs, or `only` those named. No file is replaced until all are written."""
    from ratexp.plots.saving import save_figure

    checksums = {} if only is None else output_checksums(folder, result.name)
    with ExitStack() as staged:
        record = staged.enter_context(atomic(folder / "analyses" / f"{result.name}.json"))  # renamed last

        def write(file: str, writer: Any, **options: Any) -> None:
            if only is None or file in only:
                partial = staged.enter_context(atomic(folder / file))
                writer(partial, **options)
                checksums[file] = sha256(partial)

        for key, table in result.tables.items():
            write(f"{key}.csv", write_csv, table=table)
        for key, plot in plots.items():
            for kind in ("png", "pdf"):
                write(f"figures/{key}.{kind}", save_figure, figure=plot.figure)
            if plot.data is not None:
                write(f"figures/{key}.csv", write_csv, table=flat(plot.data))
        content = result.to_json() | {"outputs": checksums}
        record.write_text(json.dumps(content | {"checksum": _checksum(content)}), encoding="utf-8")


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
