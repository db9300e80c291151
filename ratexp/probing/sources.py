"""Where a named network comes from, and whether it is still the same. Nothing here loads one."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ratexp.framework.plugins.fingerprints import NO_OWN_CODE, fingerprint_of
from ratexp.toolkit import group_options, sha256

NAMED_NETWORK = "ratexp.probing.named.NamedNetwork"

# What timm and transformers read from a folder. An optimiser's state beside them is no part of the network.
_NETWORK_FILES = ("*.safetensors", "pytorch_model*.bin", "*.pth", "*config.json", "tokenizer*", "vocab*")


def plugin_options(name: str) -> dict[str, Any] | None:
    """The `_target_` and the options of the plugin's network of this name, if there is one."""
    file = group_options("networks").get(name)
    return None if file is None else yaml.safe_load(file.read_bytes()) or {}


def networks_in(options: Mapping[str, Any]) -> list[str]:
    """The networks and the checkpoint that these options of `model=probe` name."""
    return [str(options[key]) for key in ("network", "checkpoint", "unrelated") if options.get(key)]


def network_fingerprint(options: Mapping[str, Any]) -> str:
    """Of the weights and the plugins' code on this machine that `model=probe` reads with these options.

    A run is held to them as to a model's code. A name on the Hub counts as a library does.
    """
    parts = []
    for name in networks_in(options):
        if (plugin := plugin_options(name)) is not None:
            parts += [repr(plugin), str(fingerprint_of(str(plugin.get("_target_"))))]
            continue
        path = Path(name).expanduser().absolute()
        files = {path, *(file for pattern in _NETWORK_FILES for file in path.glob(pattern))}
        parts += [_checksum(file, file.stat().st_mtime_ns) for file in sorted(files) if file.is_file()]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16] if parts else NO_OWN_CODE


@cache
def _checksum(file: Path, modified: int) -> str:
    """A large file is hashed once. `modified` is only part of the cache's key."""
    return sha256(file)
