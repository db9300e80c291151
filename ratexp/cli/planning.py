"""What a sweep will run, worked out before it starts."""

from __future__ import annotations

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from ratexp.cli.composer import Composer, plain_config
from ratexp.errors import InputError, RatexpError, describe
from ratexp.jobs.notices import warn
from ratexp.jobs.recipe import Recipe, identity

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
    sweeper = composer.compose(composer.overrides, RunMode.MULTIRUN).hydra.sweeper
    from_config = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    parsed = {
        override.key_or_group: override for override in composer.parse([*from_config, *composer.overrides])
    }
    swept = {key: override for key, override in parsed.items() if override.is_sweep_override()}
    name = "sweep " + " ".join(str(override.input_line).lstrip("+") for override in swept.values())
    fixed = [str(override.input_line) for key, override in parsed.items() if key not in swept]

    if not sweeper._target_.endswith("BasicSweeper"):
        if "sampler" in sweeper and sweeper.sampler.get("seed", 0) is None:
            composer.overrides.append("hydra.sweeper.sampler.seed=0")  # continuing must meet the same trials
        first = plain_config(composer.compose(fixed))
        if not any(key in first and isinstance(first[key], dict) for key in swept):  # no group is swept
            Recipe.of(first)
        return Plan(name.strip(), list(swept), [], first, _digest([name, identity(first)]))

    with composer.plain_errors():
        if math.prod(_size(override) for override in swept.values()) > MAX_JOBS:
            raise InputError(f"A sweep is limited to {MAX_JOBS:,} jobs. Split it.")
    jobs: list[PlannedJob] = []
    for overrides in composer.expand([*from_config, *composer.overrides]):
        accepted = composer.accept_new_keys(overrides) if not jobs else overrides
        if accepted != overrides:
            Recipe.of(plain_config(composer.compose(accepted)))  # names a mistyped key
        config = composer.compose(overrides)
        jobs.append(
            PlannedJob(swept_values(overrides, list(swept)), plain_config(config), choices_of(config))
        )
    _check(jobs)
    return Plan(
        name.strip(), list(swept), jobs, jobs[0].config, _digest([identity(job.config) for job in jobs])
    )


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


def choices_of(config: DictConfig) -> dict[str, str]:
    return {group: str(config.hydra.runtime.choices.get(group)) for group in ("data", "model", "experiment")}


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
