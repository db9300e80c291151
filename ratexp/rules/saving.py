"""An explainer on disk: one JSON file, alone or in a folder that is an MLflow model."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

import ratexp
from ratexp.errors import InputError
from ratexp.files import write_json, write_text
from ratexp.tables.source import Markers
from ratexp.tables.text import MISSING, fold

FORMAT, VERSION = "ratexp rules", 2
_FILE = "rules.json"


def write_explainer(path: Path, content: Mapping[str, Any]) -> None:
    """Write the content as JSON. A path with no suffix, or a folder, gets MLflow's layout around it."""
    content = {"format": FORMAT, "format_version": VERSION, **content}
    if path.is_file() or (path.suffix and not path.is_dir()):
        write_json(path, content)
        return
    if not (path / _FILE).exists() and (path / "MLmodel").exists():
        raise InputError(f"{path} holds another model. Choose another folder.")
    flavor = {
        "loader_module": "ratexp.tracking.rule_model",
        "data": _FILE,
        "env": {"virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    environment = {
        "python": platform.python_version(),
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    write_json(path / _FILE, content)
    write_text(path / "requirements.txt", f"ratexp=={ratexp.__version__}\n")
    write_text(path / "python_env.yaml", yaml.safe_dump(environment))
    write_text(path / "MLmodel", yaml.safe_dump({"flavors": {"python_function": flavor}}))


def read_explainer(path: Path) -> dict[str, Any]:
    """The content that `write_explainer` was given, in this release's format or an earlier one."""
    if (path / "manifest.json").exists():
        raise InputError(f"{path} is a run folder. Open its rules with ratexp.load_explainer.")
    try:
        content = json.loads((path / _FILE if path.is_dir() else path).read_text(encoding="utf-8"))
    except (OSError, ValueError) as problem:
        raise InputError(f"{path} cannot be read as saved rules ({problem}). Check the path.") from problem
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} was not written by RuleExplainer.save. Check the path.")
    if content["format_version"] > VERSION:
        raise InputError(f"{path} was written by a newer ratexp. Upgrade ratexp to open it.")
    return content


def in_current_format(content: Mapping[str, Any]) -> dict[str, Any]:
    """A saved explainer's content in today's format.

    Format 1 kept each column's storage and range beside its schema. Unless it named markers of missing
    cells, the usual ones counted among categories too.
    """
    if content["format_version"] == VERSION:
        return dict(content)
    readings = []
    for reading in content["schema"]["readings"]:
        name = reading["name"]
        readings.append(
            reading | {"storage": content["storage"].get(name), "usual": content["ranges"].get(name)}
        )
    missing = markers_in_every_column(content["schema"]["missing"], [reading["name"] for reading in readings])
    return {**content, "schema": content["schema"] | {"readings": readings, "missing": missing}}


def markers_in_every_column(missing: Markers | None, columns: Iterable[str]) -> Markers:
    """An earlier release's `data.missing`, spelled out so that it marks the same cells today."""
    if missing is None:
        return list(MISSING)
    if not isinstance(missing, Mapping):
        return missing
    named = {fold(str(name)) for name in missing}
    return {**missing, **{name: list(MISSING) for name in columns if fold(name) not in named}}
