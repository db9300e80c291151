"""Opening folders that earlier releases wrote.

A manifest is brought up to date in memory each time it is read, so a read-only folder opens too. It reaches
the disk in the new format when something else in it changes. Plugins declare the steps for what is theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from ratexp.contracts import Samples
from ratexp.errors import RatexpError
from ratexp.framework.masking import masked_argument
from ratexp.framework.notices import tell
from ratexp.framework.plugins.components import declared_function
from ratexp.framework.plugins.declarations import all_declarations, declarations_of, declarer_of

FORMAT_VERSION = 4
UNKNOWN_SOURCE = "unknown"  # the `source_hash` of a table that an earlier release read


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
    for migrate in _declared("manifest") if version < FORMAT_VERSION and "config" in manifest else ():
        manifest = migrate(manifest, version)
    return {key: value for key, value in manifest.items() if key != "first_format"}


def migrated_result(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of an analyses/NAME.json, as its plugin stores it today."""
    plugin = declarer_of(content["options"].get("_target_"))
    if plugin is None:
        return content
    declared = declarations_of(plugin)
    if not declared.migrations.result or content.get("format", 0) >= declared.format:
        return content
    migrate = declared_function(plugin, "migrations: result", declared.migrations.result)
    return migrate({"format": 0} | content, folder) | {"format": declared.format}


def with_outputs(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of an analyses/NAME.json that lists no outputs, with None for each one's checksum."""
    tables = [f"{table}.csv" for table in content["tables"]]
    figures = [f"figures/{figure}.{kind}" for figure in content["captions"] for kind in ("png", "pdf")]
    numbers = [f"figures/{figure}.csv" for figure in content["captions"]]  # not every figure has any
    figures += [file for file in numbers if (folder / file).exists()]
    return content | {"outputs": dict.fromkeys([*tables, *figures])}


def migrated_data(description: dict[str, Any], train: Samples, test: Samples, folder: Path) -> dict[str, Any]:
    """The description in a data.npz of format 1 or 2, as the arguments of today's Dataset."""
    for migrate in _declared("data"):
        description = migrate(description, train, test, folder)
    return description


def _declared(kind: str) -> Iterator[Callable[..., Any]]:
    """Yield every plugin's migration of this kind. A broken plugin must not close other runs' folders."""
    for plugin, declared in all_declarations():
        if name := getattr(declared.migrations, kind):
            try:
                yield declared_function(plugin, f"migrations: {kind}", name)
            except RatexpError as error:
                tell(str(error))


def _from_format_1(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 lacks only optional fields."""
    return manifest | {"first_format": 1}


def _from_format_2(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 2 recorded no command and no code."""
    manifest = dict(manifest)
    manifest["outputs"] = {"report.html": [manifest.pop("report_checksum", None)]}
    if "config" in manifest:
        return manifest
    return manifest | {"swept": manifest.get("name"), "overrides": _overrides(folder), "fingerprint": None}


def _from_format_3(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A sweep of format 3 was made by one command, whose jobs had their places in it as numbers."""
    if "config" in manifest:
        return manifest
    manifest = dict(manifest)
    planned = manifest.pop("planned")
    launch = {"name": manifest.pop("swept"), "numbers": list(range(len(planned))), "swept": planned}
    launch |= {key: manifest.pop(key) for key in ("overrides", "fingerprint")}
    return manifest | {"launches": [launch]}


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
    3: _from_format_3,
}
