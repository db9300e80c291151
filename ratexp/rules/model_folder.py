"""The folder of an MLflow model: saved rules, a signature, and a copy of the modules that apply them.

It is written without MLflow, which takes seconds to import.
"""

from __future__ import annotations

import ast
import hashlib
import json
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

import ratexp
from ratexp.errors import InputError
from ratexp.rules.reasons import Reasons
from ratexp.rules.saving import RULES_FILE, is_foreign, write_rules
from ratexp.rules.serving import signature
from ratexp.tables.text import listing
from ratexp.toolkit import atomic, remove, sha256

_LOADER = "ratexp.tracking.rule_model"
_REQUIREMENTS = ("mlflow", "numpy", "pandas")
_CHECKSUMS = "ratexp_files"  # in the model's metadata: what was written, and so may be replaced


def write_model(folder: Path, reasons: Reasons, estimator: Mapping[str, Any]) -> None:
    """Write the model, replacing only files that an earlier save wrote and nobody has edited since."""
    package, modules = _own_copy(applying_modules())
    files = modules | _environment()
    checksums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    files["MLmodel"] = _description(reasons, package, checksums)  # last, as it vouches for the others

    earlier = _saved_earlier(folder)
    in_the_way = [name for name in files if name not in earlier and _differs(folder / name, files[name])]
    if (folder / "code").is_file():
        in_the_way.append("code")
    if is_foreign(folder / RULES_FILE):
        in_the_way.append(RULES_FILE)
    if in_the_way:
        raise InputError(
            f"Saving to {folder} would overwrite {listing(in_the_way, 5)}, which ratexp did not write, or "
            "which was edited since. Choose another folder, or delete that."
        )
    write_rules(folder / RULES_FILE, reasons, estimator)
    for name, text in files.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(text.encode())
    for name in earlier - files.keys():
        remove(folder / name)


def applying_modules() -> dict[str, str]:
    """The source of the model's loader, and of each module of ratexp that importing it brings in, by name."""
    root = Path(ratexp.__file__).parent.parent
    sources, wanted = {}, [_LOADER]
    while wanted:
        module = wanted.pop()
        if module in sources:
            continue
        sources[module] = root.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
        for statement in ast.parse(sources[module]).body:
            if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith("ratexp."):
                wanted.append(str(statement.module))
    return dict(sorted(sources.items()))


def _differs(path: Path, text: str) -> bool:
    """Whether something is at this path, other than a file with this text."""
    return path.is_dir() or (path.exists() and path.read_bytes() != text.encode())


def _own_copy(sources: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A package of these modules: its name, and each file's text by its path in the model's folder.

    The name comes from the source, so one process can hold ratexp and the models of any of its releases.
    """
    package = "ratexp_" + hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:12]
    files = {}
    for module, source in sources.items():
        file = PurePosixPath("code", package, *module.split(".")[1:]).with_suffix(".py")
        files[str(file)] = re.sub(r"(?m)^( *from )ratexp\.", rf"\g<1>{package}.", source)
        files[str(file.with_name("__init__.py"))] = ""
    return package, files


def _environment() -> dict[str, str]:
    """The files from which MLflow builds an environment, with pip, uv or conda, by name."""
    python = platform.python_version()
    requirements = [f"{name}=={version(name)}" for name in _REQUIREMENTS]
    for_pip = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    for_conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    return {
        "requirements.txt": "\n".join(requirements) + "\n",
        "python_env.yaml": yaml.safe_dump(for_pip),
        "conda.yaml": yaml.safe_dump(for_conda),
    }


def _description(reasons: Reasons, package: str, checksums: Mapping[str, str]) -> str:
    """The text of the MLmodel file."""
    flavor = {
        "loader_module": _LOADER.replace("ratexp", package, 1),
        "code": "code",
        "data": RULES_FILE,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    return yaml.safe_dump(
        {
            "flavors": {"python_function": flavor},
            "signature": {part: json.dumps(specs) for part, specs in signature(reasons).items()},
            "mlflow_version": version("mlflow"),
            "metadata": {_CHECKSUMS: dict(checksums)},
        }
    )


def _saved_earlier(folder: Path) -> set[str]:
    """The paths in the folder, but for the rules, of the files that an earlier save left as they are now."""
    try:
        description = yaml.safe_load((folder / "MLmodel").read_bytes())
        if description["flavors"]["python_function"]["loader_module"] == _LOADER:
            return _saved_in_format_1(folder)
        checksums = description["metadata"][_CHECKSUMS]
    except (OSError, yaml.YAMLError, LookupError, TypeError):  # no model, or another's
        return set()
    inside = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    unchanged = {name for name in checksums if name in inside and sha256(inside[name]) == checksums[name]}
    return {"MLmodel", *unchanged}


def _saved_in_format_1(folder: Path) -> set[str]:
    """Those models have no checksums. What their users had reason to edit is the list of requirements."""
    is_unedited = re.fullmatch(rb"ratexp==\S+\s*", (folder / "requirements.txt").read_bytes())
    return {"MLmodel", "python_env.yaml", "requirements.txt"} if is_unedited else set()
