"""Where a named network comes from, and whether it is still the same. Nothing here loads one."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ratexp.files import sha256
from ratexp.plugins.discovery import find_plugins

# What timm and transformers read from a folder. An optimiser's state beside them is no part of the network.
_NETWORK_FILES = ("*.safetensors", "pytorch_model*.bin", "*.pth", "*config.json", "tokenizer*", "vocab*")


def plugin_networks() -> dict[str, Path]:
    """Each plugin's files conf/networks/NAME.yaml, by NAME."""
    folders = [plugin.folder for plugin in find_plugins() if plugin.folder and not plugin.problem]
    return {file.stem: file for folder in folders for file in sorted(folder.glob("conf/networks/*.yaml"))}


def plugin_options(name: str) -> dict[str, Any] | None:
    """The `_target_` and the options of the plugin's network of this name, if there is one."""
    file = plugin_networks().get(name)
    return None if file is None else yaml.safe_load(file.read_bytes()) or {}


def local_hash(options: Mapping[str, Any]) -> str:
    """A hash of the files on this machine that `model=probe` with these options reads, or "" for none."""
    files = []
    for name in (str(options[key]) for key in ("network", "checkpoint", "unrelated") if options.get(key)):
        path = plugin_networks().get(name) or Path(name).expanduser()
        inside = {file for pattern in _NETWORK_FILES for file in path.glob(pattern)}
        files += sorted(file for file in (path, *inside) if file.is_file())
    return hashlib.sha256("".join(map(sha256, files)).encode()).hexdigest()[:16] if files else ""
