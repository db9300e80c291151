"""What `analysis=probe` stored in run folders of format 2, as today's record."""

from __future__ import annotations

from pathlib import Path
from typing import Any


def result(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of an analyses/NAME.json. Such a probe pooled nothing, and did not hash its weights."""
    if "probe" not in content["records"]:
        return content
    return content | {
        "records": {"probe": {"pool": "none", "weights_hash": None} | content["records"]["probe"]}
    }
