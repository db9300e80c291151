"""An explainer as one JSON file: writing it, and reading this release's format and the earlier ones."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ratexp.errors import InputError
from ratexp.rules.reasons import Reasons
from ratexp.tables.source import markers_in_every_column
from ratexp.tables.text import near_twins

FORMAT, VERSION = "ratexp rules", 3
RULES_FILE = "rules.json"  # its name in a model's folder

_OPENING = re.compile(rb'\s*\{\s*"format"\s*:\s*"ratexp rules"')
_CHANGED = (
    "was damaged or edited after it was saved. Save the rules again. To change what they say, fit with "
    "`wording`."
)


def write_rules(file: Path, reasons: Reasons, estimator: Mapping[str, Any]) -> None:
    """Write the reasons, and the `estimator`'s own entries, to a new file or over earlier saved rules."""
    if is_foreign(file):
        raise InputError(f"{file} exists, and holds no saved rules. Choose another name, or delete it.")
    content = {"format": FORMAT, "format_version": VERSION, **reasons.to_json(), **estimator}
    from ratexp.toolkit import write_json  # a served model has a copy of this module, and no toolkit

    write_json(file, content | {"checksum": _checksum(content)})


def is_foreign(file: Path) -> bool:
    """Whether a file is there that holds something other than saved rules. Damaged ones are still ours."""
    if not file.exists():
        return False
    with file.open("rb") as stream:
        opening = stream.read(200)
    return bool(opening) and not _OPENING.match(opening)


def read_rules(path: Path) -> tuple[Reasons, dict[str, Any]]:
    """The reasons in a saved file or a model's folder, and all of the file's entries."""
    if (path / "manifest.json").exists():
        raise InputError(f"{path} is a run folder. Open its rules with ratexp.load_explainer.")
    try:
        content = json.loads((path / RULES_FILE if path.is_dir() else path).read_bytes())
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be saved rules. Check the path.") from None
    except (OSError, ValueError) as problem:
        raise InputError(f"{path} cannot be read as saved rules ({problem}). Check the path.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} was not written by RuleExplainer.save. Check the path.")
    version = content.get("format_version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"{path} was written by a newer ratexp. Upgrade ratexp to open it.")
    try:
        reasons = _from_format_1(content) if version == 1 else _from_current_format(content)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as problem:
        raise InputError(f"{path} {_CHANGED}") from problem
    return reasons, content


def _checksum(content: Mapping[str, Any]) -> str:
    """A hash of the content, which a change of layout, such as 1.0 written as 1, leaves as it is."""
    with_floats = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(with_floats).encode()).hexdigest()


def _from_current_format(content: dict[str, Any]) -> Reasons:
    if content.pop("checksum") != _checksum(content):
        raise ValueError("The content does not have its checksum.")
    return Reasons.from_json(content)


def _from_format_1(content: Mapping[str, Any]) -> Reasons:
    """Format 1 kept each column's storage and range beside its schema, and had no checksum.

    Unless it named markers of missing cells, the usual ones counted among categories too.
    """
    readings = []
    for reading in content["schema"]["readings"]:
        usual = content["ranges"].get(reading["name"])
        readings.append(reading | {"storage": _storage_in_format_1(reading, content), "usual": usual})
    missing = markers_in_every_column(content["schema"]["missing"], [reading["name"] for reading in readings])
    schema = content["schema"] | {"readings": readings, "missing": missing}
    reasons = Reasons.from_json({**content, "schema": schema})

    rules = reasons.rules
    printed = [(rule["code"], rule["reason"]) for rule in content["rules"]]
    if printed != list(zip(rules.codes, rules.reasons(), strict=True)):
        raise ValueError("A rule's code or reason is not that of its conditions.")
    if not {rule.decision for rule in rules.rules} <= set(rules.decisions):
        raise ValueError("A rule is for an unknown decision.")
    if not {"params", "features", "feature_names"} <= content.keys():
        raise ValueError("The estimator's entries are missing.")
    return reasons


def _storage_in_format_1(reading: Mapping[str, Any], content: Mapping[str, Any]) -> dict[str, Any]:
    """A column's storage, with what format 1 left to its reading. It kept no unit's spellings."""
    storage = content["storage"].get(reading["name"]) or {"name": reading["name"]}
    is_text = storage.get("type") == "text"
    return storage | {
        "has_twins": bool(near_twins({*reading["known"], *reading["twins"]})),
        "replaced": {",": ""} if is_text else {},
        "is_opaque": bool(reading["unit"]) or (is_text and reading["decimal"] == "comma"),
    }
