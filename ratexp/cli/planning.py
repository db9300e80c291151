"""What a sweep will run, worked out before it starts."""

from __future__ import annotations

import hashlib
import inspect
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from ratexp.cli.composer import Composer, plain_config
from ratexp.errors import InputError, RatexpError, describe
from ratexp.jobs.notices import warn
from ratexp.jobs.recipe import Recipe, identity
from ratexp.plugins.components import import_target
from ratexp.plugins.discovery import GROUPS

MAX_JOBS = 10_000


@dataclass(frozen=True)
class PlannedJob:
    swept: Mapping[str, str]
    config: Mapping[str, Any]
    choices: Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    """`jobs` is empty under a sweeper that chooses them as it goes. `first` is then a config like theirs."""

    name: str
    keys: Sequence[str]
    jobs: Sequence[PlannedJob]
    first: Mapping[str, Any]
    fingerprint: str
    optional_keys: Sequence[str] = ()

    def seed_groups(self) -> dict[int, list[int]]:
        """For each job that leads a batch of seeds, the numbers of the others in the batch."""
        alike = defaultdict(list)
        for number, job in enumerate(self.jobs):
            trainer = job.config.get("trainer", {})
            size, seed = trainer.get("seeds_at_once"), job.config.get("seed")
            if (
                trainer.get("engine") == "batched"
                and isinstance(size, int)
                and isinstance(seed, int)
                and seed >= 0
            ):
                alike[max(size, 1), json.dumps(identity({**job.config, "seed": None}))].append(number)
        return {
            numbers[start]: numbers[start + 1 : start + size]
            for (size, _), numbers in alike.items()
            for start in range(0, len(numbers), size)
        }


def plan_sweep(composer: Composer) -> Plan:
    """Check every job's config. Adds to the composer's overrides what the sweep needs."""
    sweeper = composer.hydra_settings().sweeper
    from_config = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    parsed = {each.key_or_group: each for each in composer.parse([*from_config, *composer.overrides])}
    swept = {key: override for key, override in parsed.items() if override.is_sweep_override()}
    if any(key.startswith("tracking.") for key in swept):
        raise InputError("A sweep has one MLflow parent, so it cannot vary tracking keys. Run one for each.")
    name = " ".join(["sweep", *(str(override.input_line).lstrip("+") for override in swept.values())])

    if not sweeper._target_.endswith("BasicSweeper"):
        if "sampler" in sweeper and sweeper.sampler.get("seed", 0) is None:
            composer.overrides.append("hydra.sweeper.sampler.seed=0")  # continuing must meet the same trials
        fixed = [str(override.input_line) for key, override in parsed.items() if key not in swept]
        first = plain_config(composer.compose(composer.accept_new_keys(fixed)))
        if not swept.keys() & set(GROUPS):
            Recipe.of(first)
        search = {key: str(value) for key, value in sweeper.items() if key != "n_trials"}
        return Plan(
            name, list(swept), [], first, _digest([name, identity(first), first["objective"], search])
        )

    with composer.plain_errors():
        if math.prod(_size(override) for override in swept.values()) > MAX_JOBS:
            raise InputError(f"A sweep is limited to {MAX_JOBS:,} jobs. Split it.")
    # As in `model=dbn,tree model.epochs=5`, a key may belong to only some of a swept group's options.
    shared = [
        key for key in parsed if key.count(".") == 1 and key.split(".")[0] in swept.keys() & {"data", "model"}
    ]
    composer.overrides = [_forced(text, shared) for text in composer.overrides]
    jobs = _compose_jobs(composer, [*from_config, *composer.overrides], list(swept))
    optional = [key for key in shared if any(_takes(job.config, key) for job in jobs)]
    jobs = [replace(job, config=without_foreign_keys(job.config, optional)) for job in jobs]
    _check(jobs)
    return Plan(
        name, list(swept), jobs, jobs[0].config, _digest([identity(job.config) for job in jobs]), optional
    )


def without_foreign_keys(config: Mapping[str, Any], optional: Sequence[str]) -> dict[str, Any]:
    """The config less those of the optional keys that its data set or model does not have."""
    kept = dict(config)
    for group, option in (key.split(".") for key in optional if not _takes(config, key)):
        kept[group] = {name: value for name, value in kept[group].items() if name != option}
    return kept


def _takes(config: Mapping[str, Any], key: str) -> bool:
    group, option = key.split(".")
    try:
        parameters = inspect.signature(import_target(config[group]["_target_"])).parameters
    except (RatexpError, KeyError):  # that job reports its own error
        return False
    return option in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def _forced(override: str, keys: Sequence[str]) -> str:
    bare = override.lstrip("+")
    return f"++{bare}" if bare.partition("=")[0] in keys else override


def _compose_jobs(composer: Composer, overrides: Sequence[str], keys: Sequence[str]) -> list[PlannedJob]:
    expanded = composer.expand(overrides)
    if (accepted := composer.accept_new_keys(expanded[0])) != expanded[0]:
        Recipe.of(plain_config(composer.compose(accepted)))  # names a mistyped key
    configs = map(composer.compose, expanded)
    return [
        PlannedJob(swept_values(each, keys), plain_config(config), choices_of(config.hydra))
        for each, config in zip(expanded, configs, strict=True)
    ]


def swept_values(overrides: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    parsed = {o.key_or_group: o for o in OverridesParser.create().parse_overrides(list(overrides))}
    texts = {
        key: value if isinstance(value := o.value(), str) else o.get_value_element_as_str()
        for key, o in parsed.items()
        if key in keys
    }
    return {key: texts[key] for key in keys if key in texts}


def job_name(swept: Mapping[str, str], number: int) -> str:
    return " ".join(f"{key}={value}" for key, value in swept.items()) or f"job {number}"


def choices_of(hydra: Any) -> dict[str, str]:
    return {group: str(hydra.runtime.choices.get(group)) for group in ("data", "model", "experiment")}


def _check(jobs: Sequence[PlannedJob]) -> None:
    """Refuse a sweep in which no job can run. Otherwise say now which will fail, and let the rest run."""
    problems = {}
    for number, job in enumerate(jobs):
        try:
            Recipe.of(job.config)
        except Exception as error:  # a plugin's constructor may raise anything
            problems[job_name(job.swept, number)] = describe(error)
            if len(problems) == len(jobs):
                raise RatexpError(next(iter(problems.values()))) from error
    for problem in dict.fromkeys(problems.values()):
        warn(f"{list(problems.values()).count(problem)} of {len(jobs)} jobs will fail: {problem}")


def _size(override: Any) -> int:
    """The number of values, counted no further than the limit."""
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} needs a sweeper that samples. Add hydra/sweeper=optuna.")
    size = sum(1 for _ in zip(range(MAX_JOBS + 1), override.sweep_string_iterator(), strict=False))
    if not size:
        raise InputError(f"{override.input_line} has no values. Give at least one.")
    return size


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
