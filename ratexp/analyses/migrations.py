"""What the built-in analyses' options were in earlier run folders."""

from __future__ import annotations

from typing import Any

_FIRST_CONTROLS = ["shuffled_weights", "shuffled_columns", "random_merge"]


def manifest(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's manifest that was stored in format `version`. Format 1 had fewer controls by default."""
    kinds = (stored["config"].get("analysis") or {}).get("controls", {}).get("kinds")
    if stored.get("first_format", version) != 1 or kinds != _FIRST_CONTROLS:
        return stored
    today = {"analysis.controls.kinds": [*kinds, "unrelated_network", "thinned"]}
    return stored | {"newer_defaults": stored.get("newer_defaults", {}) | today}
