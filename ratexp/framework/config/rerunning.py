"""From what a run or a sweep recorded back to the overrides that compose it here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ratexp.errors import InputError
from ratexp.framework.config.composer import Composer, composing, foreseen_config
from ratexp.framework.config.identity import is_as_recorded
from ratexp.framework.config.overrides import assigning, key_of
from ratexp.framework.config.planning import plan_sweep
from ratexp.framework.hiding import MARKS, MASK
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import GROUPS, all_options, find_plugins, offered_targets

# Of Hydra's own keys, these say what is searched or suit any machine. The rest were the first machine's.
_KEPT_OF_HYDRA = re.compile(
    r"\+*hydra([./]sweeper(?!\.storage)|/launcher=(basic|joblib)$|\.launcher\.n_jobs=)"
)
_SEVERAL_VALUES = re.compile(r"\],|^[^[]*,")  # as in a,b or [a],[b], and unlike the one list [a,b]


@dataclass(frozen=True)
class RecordedJob:
    """What the record says of a run, or of a sweep and one of its jobs.

    `config` has every analysis that the run has now, with its last options. A sweep has the `overrides` that
    were typed for it, and its `config` is that of the job with this number, or empty if no job is at hand.
    """

    config: Mapping[str, Any]
    choices: Mapping[str, str]
    overrides: Sequence[str] | None = None
    job: int = 0


def overrides_to_repeat(recipe: RecordedJob, typed: Sequence[str], config_dir: str | None) -> list[str]:
    """Return the overrides that give the recorded config, whatever the defaults are now, and then `typed`.

    They choose the config files, and then pin each value that those would no longer give. A key that follows
    another, as `data.seed: ${seed}` does, is left to follow it.
    """
    is_sweep = recipe.overrides is not None
    chosen = _of_sweep(recipe) if is_sweep else _of_run(recipe)
    chosen = _safe(_still_wanted(chosen, typed))
    groups = [text for text in typed if key_of(text) in GROUPS and not _SEVERAL_VALUES.search(text)]
    with composing("config", [*chosen, *groups], is_sweep, config_dir) as composer:
        today, swept = _job_today(composer, recipe)
        written = OmegaConf.to_container(composer.compose(composer.overrides, is_sweep))

    unpinned = [*swept, *_followers(written, recipe.config), *_of_first_machine(recipe.config)]
    pins = list(_pins(recipe.config, today))
    pins = _safe(_still_wanted(pins, [*unpinned, *typed]))
    pinned = set(map(key_of, pins))
    return [*(text for text in chosen if key_of(text) not in pinned), *pins, *typed]


def _job_today(composer: Composer, recipe: RecordedJob) -> tuple[Mapping[str, Any], Sequence[str]]:
    """The config that the recipe's job gets from today's defaults, and the keys that its sweep varies."""
    if recipe.overrides is None:
        return foreseen_config(composer.compose(composer.overrides)), []
    plan = plan_sweep(composer)
    number = recipe.job if recipe.job < len(plan.swept) else 0
    return plan.job(number).config, plan.keys


def _followers(written: Any, recorded: Mapping[str, Any], key: str = "") -> Iterator[str]:
    """Yield the keys whose interpolation, within the recorded config, gives their recorded value.

    `written` is today's config before it is resolved, or its value under `key`.
    """
    if isinstance(written, dict):
        for name in written.keys() - {"hydra"}:
            yield from _followers(written[name], recorded, f"{key}.{name}".lstrip("."))
    elif isinstance(written, str) and "${" in written:
        with suppress(OmegaConfBaseException):
            config = OmegaConf.create(dict(recorded))
            value = OmegaConf.select(config, key)
            OmegaConf.update(config, key, written, merge=False)
            if OmegaConf.select(config, key) == value:
                yield key


def _of_first_machine(recorded: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys of ignored options, such as where downloads are kept, whose text is no path here."""
    for group in ("data", "model"):
        options = recorded.get(group, {})
        for name in traits_of(options).ignored:
            if isinstance(options.get(name), str) and not Path(options[name]).expanduser().exists():
                yield f"{group}.{name}"


def _of_run(recipe: RecordedJob) -> list[str]:
    """The overrides that choose a run's config groups."""
    options, choice = all_options(find_plugins()), recipe.choices.get("model")
    model = recipe.config.get("model", {})
    class_name = model.get("given") or str(model.get("_target_")).rpartition(".")[2]
    if choice in (None, class_name) and f"model={choice}" not in options:
        raise InputError(
            "This run's model was given as an object in Python, which its record cannot make again. "
            "Repeat that call, with a new folder."
        )
    overrides = [f"model={choice}", _analyses(recipe.config), "hydra.mode=RUN"]
    if "_target_" in recipe.config.get("data", {}):
        overrides.append(f"data={recipe.choices['data']}")
    if (experiment := f"experiment={recipe.choices.get('experiment')}") in options:
        overrides.append(experiment)
    return overrides


def _of_sweep(recipe: RecordedJob) -> list[str]:
    """What was typed for a sweep, with the analyses that were added to its jobs since."""
    typed = [
        text
        for text in recipe.overrides or ()
        if not key_of(text).startswith("hydra") or _KEPT_OF_HYDRA.match(text)
    ]
    sweeps_analyses = any(key_of(text) == "analysis" and _SEVERAL_VALUES.search(text) for text in typed)
    if not recipe.config or sweeps_analyses:
        return typed
    return [*(text for text in typed if key_of(text) != "analysis"), _analyses(recipe.config)]


def _analyses(config: Mapping[str, Any]) -> str:
    """The override that chooses a config's analyses. An option may be named otherwise than its analysis."""
    offers, options = offered_targets("analysis"), all_options(find_plugins())
    names = []
    for name, own in (config.get("analysis") or {}).items():
        is_named_alike = f"analysis={name}" in options or own["_target_"] not in offers
        names.append(name if is_named_alike else offers[own["_target_"]][0])
    return f"analysis=[{','.join(dict.fromkeys(names))}]"


def _pins(recorded: Mapping[str, Any], today: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the overrides that turn today's config, or its section under `prefix`, into the recorded one."""
    if "given" in recorded:  # data from Python, for which the run's own rows stand in
        return
    if recorded.get("_target_") != today.get("_target_"):
        yield from (f"~{prefix}{key}" for key in today if key not in recorded)
    for key, value in recorded.items():
        is_section = isinstance(value, Mapping) and "_target_" not in recorded
        if is_section:
            yield from _pins(value, today.get(key) or {}, f"{prefix}{key}.")
        elif key != MARKS and (key not in today or not is_as_recorded(value, today[key], key)):
            if isinstance(today.get(key), Mapping) and today[key]:  # Hydra would merge the two mappings
                yield f"~{prefix}{key}"
            yield assigning(f"{prefix}{key}", value)


def _still_wanted(overrides: Sequence[str], typed: Sequence[str]) -> list[str]:
    """The overrides that the `typed` ones, or bare keys, leave standing. A new group drops its options."""
    values = {key_of(text): text.partition("=")[2] for text in typed}

    def stands(key: str) -> bool:
        group, *inner = key.split(".")
        if key in values or ("experiment" in values and group in GROUPS):
            return False
        if group == "analysis" and inner and group in values:
            return inner[0] in re.findall(r"[\w-]+", values[group])
        return group not in values

    return [text for text in overrides if stands(key_of(text))]


def _safe(overrides: Sequence[str]) -> list[str]:
    """Refuse a recorded override that lacks its secret, or would run code that no option here offers."""
    for text in overrides:
        key, value = key_of(text), text.partition("=")[2].strip("'\"")
        if MASK in value:
            raise InputError(f"The record keeps no secrets, so it lacks {key}. Add {key}=... to the command.")
        if "_target_" in text and value not in offered_targets(key.partition(".")[0]):
            raise InputError(
                f"The record sets {key}={value}, which no built-in or plugin offers here. If you trust that "
                "code, add the same to the command."
            )
    return list(overrides)
