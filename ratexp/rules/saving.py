"""An explainer on disk: one JSON file, alone or in a folder that is an MLflow model."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

import ratexp
from ratexp.errors import InputError
from ratexp.files import write_json, write_text

FORMAT, VERSION = "ratexp rules", 1
_FILE = "rules.json"


def write_explainer(path: Path, content: Mapping[str, Any]) -> None:
    """A path with no suffix, or a folder, gets MLflow's layout. Writing that takes no MLflow."""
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
