"""What a sweep will run, worked out before it starts."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ratexp.errors import InputError, RatexpError, RatexpWarning, describe
from ratexp.framework.config.composer import Composer, choices_of, foreseen_config
from ratexp.framework.config.identity import digest, identity
from ratexp.framework.config.overrides import MAX_JOBS, TOO_MANY_JOBS, count_values, job_name, swept_values
from ratexp.framework.config.spec import RunSpec
from ratexp.framework.masking import masked_argument
from ratexp.framework.plugins.components import import_target
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import GROUPS

_CHECKED_JOBS = 6  # composing all of a large grid would take minutes


@dataclass(frozen=True)
class PlannedJob:
    swept: Mapping[str, str]
    config: Mapping[str, Any]
    choices: Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    """A sweep, with the `keys` that it varies and each job's values of them in `swept`.

    `job` composes the job at a given place. Under a sweeper that chooses its jobs as it goes, `swept` is
    empty, and every number gives a job like theirs. `optional_keys` belong to only some of the swept data
    sets or models. `direction` is "minimize" or "maximize" under a sweeper that looks for the best job.
    """

    name: str
    keys: Sequence[str]
    swept: Sequence[Mapping[str, str]]
    job: Callable[[int], PlannedJob]
    first: Mapping[str, Any]
    fingerprint: str
    optional_keys: Sequence[str] = ()
    direction: str | None = None
    grid: Sequence[Sequence[str]] = ()  # each job's overrides
    seeds: Sequence[Any] = ()  # a search trains each of its trials with all of these
    left_out: frozenset[int] = frozenset()  # the places of jobs that are not to be run

    def side_by_side(self, places: Iterable[int]) -> list[int]:
        """These jobs in the best order for several workers.

        A setting's seeds come together, since jobs of one seed would wait for each other's layers. Of
        stacked models the deepest come first, and leave the others nothing to train or to encode.
        """
        stacked = f"model.{traits_of(self.first.get('model')).stacked}"
        first_of_setting: dict[str, int] = {}
        for place, swept in enumerate(self.swept):
            first_of_setting.setdefault(setting_of(swept), place)

        def turn(place: int) -> tuple[int, int]:
            depth = self.swept[place].get(stacked, "").count(",")
            return -depth, first_of_setting[setting_of(self.swept[place])]

        return sorted(places, key=turn)

    def companions(self, number: int, job: PlannedJob) -> dict[int, PlannedJob]:
        """If this job leads a batch of seeds that train together, return the others by their numbers."""
        trainer = job.config.get("trainer", {})
        size = trainer.get("seeds_at_once")
        if trainer.get("engine") != "batched" or not isinstance(size, int) or size < 2:
            return {}
        setting = setting_of(self.swept[number])
        alike = [n for n, swept in enumerate(self.swept) if setting_of(swept) == setting]
        if (place := alike.index(number)) % size:
            return {}
        others = {n: self.job(n) for n in alike[place + 1 : place + size]}
        return {n: other for n, other in others.items() if _differs_in_seed_alone(other.config, job.config)}


def setting_of(swept: Mapping[str, str]) -> str:
    """A job's swept values but for its seed, as a text that is the same for all seeds."""
    return str(sorted((key, value) for key, value in swept.items() if key != "seed"))


def _differs_in_seed_alone(config: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    seed = config.get("seed")
    is_valid = isinstance(seed, int) and seed >= 0
    return is_valid and identity({**config, "seed": None}) == identity({**other, "seed": None})


def plan_sweep(composer: Composer) -> Plan:
    """Check a sample of the jobs' configs. Adds to the composer's overrides what the sweep needs."""
    sweeper = composer.hydra_settings().sweeper
    from_config = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    parsed = {each.key_or_group: each for each in composer.parse([*from_config, *composer.overrides])}
    swept = {key: override for key, override in parsed.items() if override.is_sweep_override()}
    if any(key.startswith("tracking.") for key in swept):
        raise InputError("A sweep has one MLflow parent, so it cannot vary tracking keys. Run one for each.")
    typed = [masked_argument(str(override.input_line).lstrip("+")) for override in swept.values()]
    name = " ".join(["sweep", *typed])

    if not sweeper._target_.endswith("BasicSweeper"):
        if "sampler" in sweeper and sweeper.sampler.get("seed", 0) is None:
            composer.overrides.append("hydra.sweeper.sampler.seed=0")  # continuing must meet the same trials
        fixed = [str(override.input_line) for key, override in parsed.items() if key not in swept]
        first = foreseen_config(composer.compose(composer.accept_new_keys(fixed)), 0)
        if not swept.keys() & set(GROUPS):
            RunSpec.of(first)
        search = {key: str(value) for key, value in sweeper.items() if key != "n_trials"}
        fingerprint = digest([name, identity(first), first["objective"], search])
        direction = sweeper.get("direction")
        direction = getattr(direction, "name", direction)
        job = PlannedJob({}, first, {})
        repeats_seeds = len(swept) > 1 and "seed" in swept and swept["seed"].is_discrete_sweep()
        if repeats_seeds and _size(swept["seed"]) > MAX_JOBS:
            raise InputError(TOO_MANY_JOBS)
        seeds = list(swept["seed"].sweep_iterator()) if repeats_seeds else []
        return Plan(
            name, list(swept), [], lambda _: job, first, fingerprint, direction=direction, seeds=seeds
        )

    with composer.plain_errors():
        if math.prod(_size(override) for override in swept.values()) > MAX_JOBS:
            raise InputError(TOO_MANY_JOBS)
    # As in `model=this,that model.epochs=5`, a key may belong to only some of a swept group's options.
    shared = [
        key for key in parsed if key.count(".") == 1 and key.split(".")[0] in swept.keys() & {"data", "model"}
    ]
    composer.overrides = [_forced(text, shared) for text in composer.overrides]
    return _plan_grid(composer, name, [*from_config, *composer.overrides], list(swept), shared)


def _plan_grid(
    composer: Composer, name: str, overrides: Sequence[str], keys: Sequence[str], shared: Sequence[str]
) -> Plan:
    expanded = composer.expand(overrides)
    if (accepted := composer.accept_new_keys(expanded[0])) != expanded[0]:
        RunSpec.of(foreseen_config(composer.compose(accepted), 0))  # names a mistyped key
    swept = [swept_values(each, keys) for each in expanded]
    of_sweep = _launch_settings(composer.compose(composer.overrides, sweep=True))

    def compose(number: int, optional: Sequence[str] = ()) -> PlannedJob:
        config = composer.compose(expanded[number])
        for part, settings in _launch_settings(config).items():
            if settings != of_sweep[part]:
                raise InputError(
                    f"{job_name(swept[number], number)} sets hydra/{part}, but a swept file cannot choose "
                    f"the {part}, which all jobs share. Set it on the command line, or run a sweep for each."
                )
        plain = without_foreign_keys(foreseen_config(config, number), optional)
        return PlannedJob(swept[number], plain, choices_of(config.hydra))

    sample = {n: compose(n) for n in _sample(swept, [key for key in keys if composer.is_group(key)])}
    optional = [key for key in shared if any(_takes(job.config, key) for job in sample.values())]
    configs = {n: without_foreign_keys(job.config, optional) for n, job in sample.items()}
    _check({job_name(swept[n], n): config for n, config in configs.items()}, len(configs) == len(swept))
    fingerprint = digest([swept, *map(identity, configs.values())])
    job = lru_cache(64)(partial(compose, optional=optional))
    return Plan(name, keys, swept, job, configs[0], fingerprint, optional, grid=expanded)


def _sample(swept: Sequence[Mapping[str, str]], groups: Sequence[str]) -> list[int]:
    """The jobs to check before any starts: all of a small sweep, and of a large one a few.

    What does not compose would stop the launcher, so there is one for each combination of config files and of
    lists or mappings as values. A few more go through the values of every key together, from first to last.
    """
    if len(swept) <= _CHECKED_JOBS:
        return list(range(len(swept)))

    def shape(job: Mapping[str, str]) -> tuple[object, ...]:
        return tuple(v if key in groups else v.startswith(("[", "{")) and v[0] for key, v in job.items())

    chosen = {shape(job): n for n, job in reversed(list(enumerate(swept)))}.values()
    values = [list(dict.fromkeys(job[key] for job in swept)) for key in swept[0]]
    diagonal = {
        tuple(each[round(step * (len(each) - 1) / (_CHECKED_JOBS - 1))] for each in values)
        for step in range(_CHECKED_JOBS)
    }
    number_of = {tuple(job.values()): n for n, job in enumerate(swept)}
    return sorted({0, *chosen, *(number_of[job] for job in diagonal)})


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


def _launch_settings(config: DictConfig) -> dict[str, Any]:
    return {part: OmegaConf.to_container(config.hydra[part]) for part in ("launcher", "sweeper")}


def _check(configs: Mapping[str, Mapping[str, Any]], are_all: bool) -> None:
    """Refuse a sweep if none of these jobs can run. Otherwise say now which will fail."""
    problems = {}
    for name, config in configs.items():
        try:
            RunSpec.of(config)
        except Exception as error:  # a plugin's constructor may raise anything
            problems[name] = describe(error)
            # Where a sample fails for several reasons, a job that has none of them may be left.
            if len(problems) == len(configs) and (are_all or len(set(problems.values())) == 1):
                raise RatexpError(next(iter(problems.values()))) from error
    for problem in dict.fromkeys(problems.values()):
        failing = [name for name, own in problems.items() if own == problem]
        which = f"{len(failing)} of {len(configs)} jobs" if are_all else f"Jobs such as {failing[0]}"
        warnings.warn(f"{which} will fail: {problem}", RatexpWarning, stacklevel=2)


def _size(override: Any) -> int:
    """The number of values of one swept key in a grid."""
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} needs a sweeper that samples. Add hydra/sweeper=optuna.")
    size = count_values(override)
    if not size:
        raise InputError(f"{override.input_line} has no values. Give at least one.")
    return size
