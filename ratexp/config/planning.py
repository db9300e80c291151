"""What a sweep will run, worked out before it starts."""

from __future__ import annotations

import inspect
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ratexp.config.composer import Composer, choices_of, foreseen_config
from ratexp.config.identity import digest, identity
from ratexp.config.overrides import swept_values
from ratexp.config.spec import RunSpec
from ratexp.errors import InputError, RatexpError, RatexpWarning, describe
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
    """A sweep's jobs, with the `keys` that it varies.

    `jobs` is empty under a sweeper that chooses them as it goes. `first` is then a config like theirs.
    `optional_keys` belong to only some of the swept data sets or models.
    """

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
        first = foreseen_config(composer.compose(composer.accept_new_keys(fixed)), 0)
        if not swept.keys() & set(GROUPS):
            RunSpec.of(first)
        search = {key: str(value) for key, value in sweeper.items() if key != "n_trials"}
        return Plan(name, list(swept), [], first, digest([name, identity(first), first["objective"], search]))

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
        name, list(swept), jobs, jobs[0].config, digest([identity(job.config) for job in jobs]), optional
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
        RunSpec.of(foreseen_config(composer.compose(accepted), 0))  # names a mistyped key
    of_sweep = _launch_settings(composer.compose(composer.overrides, sweep=True))
    jobs = []
    for number, each in enumerate(expanded):
        config, swept = composer.compose(each), swept_values(each, keys)
        for part, settings in _launch_settings(config).items():
            if settings != of_sweep[part]:
                raise InputError(
                    f"{job_name(swept, number)} sets hydra/{part}, but a swept file cannot choose the "
                    f"{part}, which all jobs share. Set it on the command line, or run a sweep for each."
                )
        jobs.append(PlannedJob(swept, foreseen_config(config, number), choices_of(config.hydra)))
    return jobs


def _launch_settings(config: DictConfig) -> dict[str, Any]:
    return {part: OmegaConf.to_container(config.hydra[part]) for part in ("launcher", "sweeper")}


def job_name(swept: Mapping[str, str], number: int) -> str:
    return " ".join(f"{key}={value}" for key, value in swept.items()) or f"job {number}"


def _check(jobs: Sequence[PlannedJob]) -> None:
    """Refuse a sweep in which no job can run. Otherwise say now which will fail, and let the rest run."""
    problems = {}
    for number, job in enumerate(jobs):
        try:
            RunSpec.of(job.config)
        except Exception as error:  # a plugin's constructor may raise anything
            problems[job_name(job.swept, number)] = describe(error)
            if len(problems) == len(jobs):
                raise RatexpError(next(iter(problems.values()))) from error
    for problem in dict.fromkeys(problems.values()):
        failing = list(problems.values()).count(problem)
        warnings.warn(f"{failing} of {len(jobs)} jobs will fail: {problem}", RatexpWarning, stacklevel=2)


def _size(override: Any) -> int:
    """The number of values, counted no further than the limit."""
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} needs a sweeper that samples. Add hydra/sweeper=optuna.")
    size = sum(1 for _ in zip(range(MAX_JOBS + 1), override.sweep_string_iterator(), strict=False))
    if not size:
        raise InputError(f"{override.input_line} has no values. Give at least one.")
    return size
