"""Whether two configs describe the same run."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from ratexp.masking import masked_config
from ratexp.options import plain
from ratexp.plugins.components import import_target

# These do not change a run's results, so they may differ between its start and its continuation.
_CIRCUMSTANCES = (
    "tracking",
    "objective",
    "data.root",
    "data.mirror",
    "data.timeout",
    "trainer.progress",
    "trainer.threads",
    "trainer.seeds_at_once",
)


def identity(config: Mapping[str, Any]) -> dict[str, str]:
    """The keys that decide a run's results, each with its value as JSON."""
    return {key: json.dumps(value, ensure_ascii=False) for key, value in deciding_values(config).items()}


def deciding_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """The values that decide a run's results, by dotted key. A secret decides nothing, and is masked."""
    return dict(_leaves(masked_config(dict(config)), ""))


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Each deciding key that differs, with both values.

    A key that `before` lacks is no change while it has its default, since a release or a plugin may add keys.
    """
    old, new = identity(before), identity(now)
    return {
        key: (old.get(key, "unset"), new.get(key, "unset"))
        for key in old | new
        if old.get(key) != new.get(key) and (key in old or not _has_default(now, key))
    }


def job_digest(config: Mapping[str, Any], swept: Mapping[str, str]) -> str:
    """Equal for the jobs of a sweep that repeat each other. A circumstance that is swept sets jobs apart."""
    return digest([identity(config), {key: swept[key] for key in swept if key in _CIRCUMSTANCES}])


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _leaves(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if f"{prefix}{key}" in _CIRCUMSTANCES:
            continue
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _has_default(config: Mapping[str, Any], key: str) -> bool:
    """Whether the key's value is the default in the signature of the `_target_` beside it."""
    *parents, name = key.split(".")
    for parent in parents:
        config = config.get(parent, {})
    if name == "_target_" or "_target_" not in config:
        return False
    parameter = inspect.signature(import_target(config["_target_"])).parameters.get(name)
    return parameter is not None and plain(parameter.default) == config[name]
