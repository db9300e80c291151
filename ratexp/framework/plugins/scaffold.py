"""Writing a new plugin that already runs."""

from __future__ import annotations

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from ratexp.errors import InputError
from ratexp.framework.files import atomic, write_text
from ratexp.framework.plugins.discovery import all_options, find_plugins, is_bundled

KINDS = {  # each with the config group that it adds an option to, and the `_target_` in its template
    "data": ("data", "load"),
    "model": ("model", "PrincipalSigns"),
    "lightning": ("model", "Autoencoder"),
    "analysis": ("analysis", "analyse"),
}


def new_plugin(name: str, kind: str) -> Path:
    """Write plugins/NAME, which offers the option NAME in the group of its `kind`."""
    group, target = KINDS[kind]
    folder = Path("plugins", name)
    if not re.fullmatch(r"[a-zA-Z](\w*[a-zA-Z0-9])?", name, flags=re.ASCII) or keyword.iskeyword(name):
        raise InputError(
            f"{name!r} cannot name a Python package. Use letters, digits and _, as in my_{group}."
        )
    if is_bundled(folder.resolve()):
        raise InputError(
            "In this folder, names that begin with ratexp_ are ratexp's own. Choose another name."
        )
    if folder.exists():
        raise InputError(f"{folder} already exists. Choose another name.")
    if f"{group}={name}" in all_options(find_plugins()):
        raise InputError(f"{group}={name} already exists. Choose another name.")
    if importlib.util.find_spec(name):
        raise InputError(f"Python already has a module called {name}. Choose another name.")
    templates = {
        "__init__.py": f"{kind}.py",
        f"conf/{group}/{name}.yaml": f"{kind}.yaml",
        f"test_{name}.py": "test.py",
        "pyproject.toml": "pyproject.toml",
    }
    if kind == "analysis":
        templates["glossary.yaml"] = "glossary.yaml"
    with atomic(folder) as partial:
        for file, template in templates.items():
            text = (Path(__file__).with_name("templates") / f"{template}.txt").read_text(encoding="utf-8")
            write_text(partial / file, Template(text).substitute(name=name, group=group, target=target))
    return folder
