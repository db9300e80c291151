"""Opening folders that earlier releases wrote.

A manifest is brought up to date in memory each time it is read, so a read-only folder opens too. It reaches
the disk in the new format when something else in it changes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ratexp.errors import RatexpError

FORMAT_VERSION = 2


def migrated(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Apply every migration from the manifest's format to the current one."""
    version = manifest["format_version"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RatexpError(
            f"{folder} has format {version}, which is newer than {FORMAT_VERSION}. Upgrade ratexp."
        )
    if version != FORMAT_VERSION and version not in list(_MIGRATIONS):
        raise RatexpError(f"{folder} has format {version!r}, which no release wrote. Restore its manifest.")
    for step in range(version, FORMAT_VERSION):
        manifest = _MIGRATIONS[step](manifest) | {"format_version": step + 1}
    return manifest


def config_as_of(first_format: int, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's config with the values that keep it meaning what it meant in that format."""
    config = dict(config)
    if first_format < 2 and config.get("data", {}).get("_target_") == "ratexp.data.table.table":
        config["data"] = {**config["data"], "edition": 1}
    controls = (config.get("analysis") or {}).get("controls", {})
    if first_format < 2 and isinstance(controls.get("kinds"), list):
        kinds = [kind for kind in controls["kinds"] if kind not in ("unrelated_network", "thinned")]
        config["analysis"] = {**config["analysis"], "controls": controls | {"kinds": kinds}}
    return config


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Tables have since been cut into bits by other rules. The checksums that it lacks are optional."""
    config = {"config": config_as_of(1, manifest["config"])} if "config" in manifest else {}
    return manifest | config | {"first_format": 1}


# For each earlier format, the step to the next. It is given the manifests of runs and of sweeps.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format_1}
