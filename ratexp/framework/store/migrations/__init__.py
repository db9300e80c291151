"""Opening folders that earlier releases wrote.

A manifest is brought up to date in memory each time it is read, so a read-only folder opens too. It reaches
the disk in the new format when something else in it changes.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ratexp.errors import RatexpError
from ratexp.framework.masking import masked_argument

FORMAT_VERSION = 3
UNKNOWN_SOURCE = "unknown"  # the `source_hash` of a table that an earlier release read

_TABLE = "ratexp.data.table.table"
_LATER_CONTROLS = ["unrelated_network", "thinned"]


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
        manifest = _MIGRATIONS[step](manifest, folder) | {"format_version": step + 1}
    return manifest


def _from_format_1(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 lacks only optional fields."""
    return manifest | {"first_format": 1}


def _from_format_2(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 2 recorded no command and no code, and knew a table only by its bits."""
    manifest = dict(manifest)
    first_format = manifest.pop("first_format", 2)
    manifest["outputs"] = {"report.html": [manifest.pop("report_checksum", None)]}
    if "config" not in manifest:
        return manifest | {
            "swept": manifest.get("name"),
            "overrides": _overrides(folder),
            "fingerprint": None,
        }

    config = manifest["config"]
    newer_defaults: dict[str, Any] = {}
    if isinstance(data := config.get("data"), dict) and data.get("_target_") == _TABLE:
        manifest["config"] = config | {"data": {key: data[key] for key in data if key != "edition"}}
        manifest["source_hash"] = UNKNOWN_SOURCE
        if data.get("thresholds") == 255 and manifest["choices"].get("model") == "rules":
            newer_defaults["data.thresholds"] = 15
    kinds = (config.get("analysis") or {}).get("controls", {}).get("kinds")
    if first_format == 1 and kinds == ["shuffled_weights", "shuffled_columns", "random_merge"]:
        newer_defaults["analysis.controls.kinds"] = [*kinds, *_LATER_CONTROLS]
    return manifest | {"newer_defaults": newer_defaults}


def _overrides(sweep: Path) -> list[str] | None:
    """What was typed for an older sweep, which only Hydra's own file has. None if that is gone."""
    try:
        typed = yaml.safe_load((sweep / "multirun.yaml").read_bytes())["hydra"]["overrides"]
        return [masked_argument(text) for text in (*typed["task"], *typed["hydra"])]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return None


# For each earlier format, the step to the next. It is given the manifest of a run or a sweep, and its folder.
_MIGRATIONS: dict[int, Callable[[dict[str, Any], Path], dict[str, Any]]] = {
    1: _from_format_1,
    2: _from_format_2,
}
