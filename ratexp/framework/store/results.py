"""Results on disk.

analyses/NAME.json is what ratexp reads back: one file, replaced whole, with exact values, its own checksum
and those of its outputs. The outputs are the CSV files and figures, which are for people.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ratexp.contracts import Plot
from ratexp.contracts.result import Result, flat, shown_as_json
from ratexp.framework.files import atomic, csv_bytes, sha256, write_text
from ratexp.framework.store.folder import DamagedFile, read_json
from ratexp.framework.store.migrations import migrated_result, with_outputs
from ratexp.framework.store.outputs import UNKNOWN, checksum_of, newest, place_keeping_edits

_REMEDY = "run that analysis again"
_NEEDED_FIELDS = ("options", "metrics", "findings", "tables", "captions", "records")
_ANY_FILE = "*"
FIGURE_FORMATS = ("png", "pdf")

Files = Mapping[str, bytes]  # contents, by their paths inside a folder


def write_result(
    folder: Path, result: Result, plots: Mapping[str, Plot], only: Collection[str] | None = None
) -> None:
    """Write a result's record with its outputs, or with `only` those at these paths inside the folder."""
    write_rendered(folder, result.name, result.to_json(), render_outputs(result, plots), only)


def renderers(
    result: Result, plots: Mapping[str, Plot], formats: Collection[str] = FIGURE_FORMATS
) -> list[Callable[[], Files]]:
    """Return calls that make a result's outputs in memory: one for its tables, and one for each figure."""
    figures = [partial(_plot_files, key, plot, formats) for key, plot in plots.items()]
    return [partial(_table_files, result.tables), *figures]


def render_outputs(result: Result, plots: Mapping[str, Plot]) -> list[Files]:
    """Make each of a result's `renderers` calls, and return their files."""
    return [render() for render in renderers(result, plots)]


def write_rendered(
    folder: Path,
    name: str,
    record: Mapping[str, Any],
    rendered: Iterable[Files],
    only: Collection[str] | None = None,
) -> None:
    """Write the result `name`, given its `to_json()` and its outputs. No file is replaced until all exist.

    With `only`, the other outputs keep their files and their recorded checksums.
    """
    outputs = {file: data for files in rendered for file, data in files.items()}
    checksums = {}
    if only is not None:
        outputs = {file: data for file, data in outputs.items() if file in only}
        checksums = output_checksums(folder, name)
    checksums |= {file: checksum_of(data) for file, data in outputs.items()}
    content = {**record, "outputs": checksums}
    text = json.dumps(content | {"checksum": _checksum(content)})

    files = {folder / "analyses" / f"{name}.json": text.encode()}
    written = _written_before(folder, name) if any((folder / file).exists() for file in outputs) else {}
    for file, data in outputs.items():
        if place := place_keeping_edits(folder / file, data, written.get(file, written.get(_ANY_FILE, ()))):
            files[place] = data
    dropped = _dropped_outputs(folder, name, checksums)
    with ExitStack() as staged:  # renames them in reverse, so the record comes last
        for place, data in files.items():
            draft = staged.enter_context(atomic(place))
            draft.write_bytes(data)
    for place in dropped:
        place.unlink()


def write_presentation(folder: Path, result: Result) -> None:
    """Store how a result is now shown, and leave all else in its record as it is."""
    content, shown = _read(folder, result.name), shown_as_json(result.shown)
    if json.dumps(content.get("shown")) != json.dumps(shown):
        content["shown"] = shown
        text = json.dumps(content | {"checksum": _checksum(content)})
        write_text(folder / "analyses" / f"{result.name}.json", text)


def read_result(folder: Path, name: str) -> Result:
    """Read the result `name` from a run's or a sweep's folder, or raise DamagedFile."""
    return Result.from_json(name, migrated_result(_read(folder, name), folder))


def output_checksums(folder: Path, name: str) -> dict[str, str | None]:
    """Return each output of a result with its SHA-256 as written, or with None if that was not recorded."""
    return _read(folder, name)["outputs"]


def _written_before(folder: Path, name: str) -> dict[str, list[str | None]]:
    """The checksums that the folder's results record for each output, before `name` is replaced."""
    written: dict[str, list[str | None]] = {}
    for record in (folder / "analyses").glob("[!.]*.json"):
        try:
            for file, checksum in output_checksums(folder, record.stem).items():
                written.setdefault(file, []).append(checksum)
        except DamagedFile:
            if record.stem == name:
                written[_ANY_FILE] = [UNKNOWN]
    return written


def _dropped_outputs(folder: Path, name: str, outputs: Collection[str]) -> list[Path]:
    """The files of the stored result `name` that are no longer among its `outputs`, nor another result's.

    They would pass for current. One that the user edited is theirs, and is not listed.
    """
    try:
        before = {file: old for file, old in output_checksums(folder, name).items() if file not in outputs}
    except DamagedFile:
        return []
    written = _written_before(folder, name) if before else {}
    places = {newest(folder / file): old for file, old in before.items() if len(written[file]) == 1}
    return [
        place
        for place, checksum in places.items()
        if place.resolve().is_relative_to(folder) and place.is_file() and sha256(place) == checksum
    ]


def _table_files(tables: Mapping[str, pd.DataFrame]) -> Files:
    """Return a CSV file for each table."""
    return {f"{key}.csv": csv_bytes(table) for key, table in tables.items()}


def _plot_files(key: str, plot: Plot, formats: Collection[str]) -> Files:
    """Return a figure's pictures and, if it has them, its numbers as a CSV file."""
    from ratexp.framework.figures.style import render_figure

    files = render_figure(plot.figure, formats)
    if plot.data is not None:
        files["csv"] = csv_bytes(flat(plot.data))
    return {f"figures/{key}.{kind}": data for kind, data in files.items()}


def _read(folder: Path, name: str) -> dict[str, Any]:
    """Return a result's record, checked against its own checksum. One with no `outputs` has none."""
    file = folder / "analyses" / f"{name}.json"
    content = read_json(file, _NEEDED_FIELDS, _REMEDY)
    checksum = content.pop("checksum", None)
    if (checksum or "outputs" in content) and checksum != _checksum(content):
        raise DamagedFile(file, _REMEDY)
    return content if "outputs" in content else with_outputs(content, folder)


def _checksum(content: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a record, which must not hold its own checksum."""
    return checksum_of(json.dumps(content).encode())
