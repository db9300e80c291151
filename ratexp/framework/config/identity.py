"""Whether two configs describe the same run."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ratexp.framework.hiding import MARKS, MASK, TYPED, revealed
from ratexp.framework.masking import masked_config
from ratexp.framework.options import plain
from ratexp.framework.plugins.components import import_target
from ratexp.framework.plugins.declarations import traits_of

if TYPE_CHECKING:
    from ratexp.contracts.result import Result

# These do not change a run's results, so they may differ between its start and its continuation.
# A component adds its own with the trait `ignored`.
_IGNORED = (
    "tracking",
    "objective",
    "trainer.progress",
    "trainer.threads",
    "trainer.seeds_at_once",
    "trainer.share",
)


def identity(config: Mapping[str, Any]) -> dict[str, str]:
    """The keys that decide a run's results, each with its value as JSON."""
    return {key: json.dumps(value, ensure_ascii=False) for key, value in deciding_values(config).items()}


def deciding_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """The values that decide a run's results, by dotted key. A secret is there as its mark."""
    return dict(_leaves(masked_config(dict(config)), ""))


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Each deciding key that differs, with both values.

    A key that `before` lacks is no change while it has its default, since a release or a plugin may add keys.
    """
    old, new = deciding_values(before), deciding_values(now)
    changed = [key for key in old if key not in new or not is_as_recorded(old[key], new[key], key)]
    changed += [key for key in new if key not in old and MARKS not in key and not _has_default(now, key)]
    was, now_is = identity(before), identity(now)
    return {key: (was.get(key, "unset"), now_is.get(key, "unset")) for key in changed}


def is_as_recorded(recorded: Any, value: Any, key: str) -> bool:
    """Whether a key's value is the recorded one. Format 3 kept the environment's text, and no marks."""
    if json.dumps(recorded) == json.dumps(value):
        return True
    masked = json.dumps(masked_config(revealed(value), key.rpartition(".")[2]))
    return json.dumps(recorded) in (masked, TYPED.sub(MASK, masked))


def job_digest(config: Mapping[str, Any], swept: Mapping[str, str]) -> str:
    """Equal for the jobs of a sweep that repeat each other. Ignored keys count when they are swept."""
    deciding = identity(config)
    ignored = {key: value for key, value in swept.items() if _is_ignored(config, key)}
    return digest([deciding, ignored])


def own_values(swept: Mapping[str, str], config: Mapping[str, Any]) -> dict[str, str]:
    """A job's swept values, less those of the keys that its data set or model does not have."""

    def is_foreign(key: str) -> bool:
        group, dot, option = key.partition(".")
        options = config.get(group)
        return (
            group in swept
            and bool(dot)
            and isinstance(options, Mapping)
            and option.split(".")[0] not in options
        )

    return {key: value for key, value in swept.items() if not is_foreign(key)}


def result_digest(result: Result) -> str:
    """A hash of an analysis's options and of what it read itself."""
    return digest([identity(result.options), result.code])[:16]


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _leaves(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    ignored = traits_of(config).ignored
    for key, value in config.items():
        if f"{prefix}{key}" in _IGNORED or key in ignored:
            continue
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_ignored(config: Mapping[str, Any], key: str) -> bool:
    options, name = _beside(config, key)
    return key in _IGNORED or name in traits_of(options).ignored


def _beside(config: Mapping[str, Any], key: str) -> tuple[Mapping[str, Any], str]:
    """The section of the config that holds a dotted key, and the key's name there."""
    *parents, name = key.split(".")
    for parent in parents:
        config = config.get(parent) or {}
    return config, name


def _has_default(config: Mapping[str, Any], key: str) -> bool:
    """Whether the key's value is the default in the signature of the `_target_` beside it."""
    config, name = _beside(config, key)
    if name.startswith("_") or "_target_" not in config:
        return False
    parameter = inspect.signature(import_target(config["_target_"])).parameters.get(name)
    return parameter is not None and plain(parameter.default) == config[name]
