"""Which jobs a sweep has: finding a command's jobs among them, adding the rest, and dropping some."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import count

from ratexp.errors import InputError, RatexpError
from ratexp.framework.comparing.gathering import read_job
from ratexp.framework.comparing.jobs import JobRecord
from ratexp.framework.comparing.settings import Origin, matching
from ratexp.framework.config.overrides import key_of, swept_values
from ratexp.framework.config.planning import Plan
from ratexp.framework.files import PARTIAL_PREFIX, remove, short
from ratexp.framework.jobs.resume import changes_since
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Launch, RunManifest

_OF_SEVERAL_COMMANDS = "sweep over "

Started = Mapping[int, tuple[RunFolder, RunManifest]]  # by the job's number


def started_jobs(sweep: SweepFolder) -> Started:
    """Each job that has a folder with a whole manifest, also if it was dropped."""
    started = {}
    for run in sweep.runs(with_dropped=True):
        with suppress(RatexpError):  # the summary reports a damaged one
            if place := (manifest := run.manifest).sweep:
                started[place.job] = run, manifest
    return started


def add_launch(sweep: SweepFolder, plan: Plan, overrides: list[str], started: Started) -> Launch:
    """Record a command in the locked folder, with a number for each of its jobs. Dropped ones come back.

    A job that the folder has keeps its number, and any other gets the next that is free.
    """
    manifest = sweep.manifest
    same = next((each for each in manifest.launches if each.fingerprint == plan.fingerprint), None)
    keys = list(dict.fromkeys([*(key for swept in manifest.planned.values() for key in swept), *plan.keys]))
    swept = (
        list(map(dict, plan.swept))
        if keys == list(plan.keys)
        else [swept_values(job, keys) for job in plan.grid]
    )
    launch = Launch(
        name=plan.name, overrides=overrides, fingerprint=plan.fingerprint, swept=swept, numbers=[]
    )
    if same:
        launch = same.model_copy(update={"overrides": overrides})
    else:
        launch.numbers.extend(_numbers(sweep, plan, launch, started))

    launches = [each for each in manifest.launches if each is same or not _is_part_of(each, launch)]
    launches = [launch if each is same else each for each in launches] + [launch] * (same is None)
    asked = {number for place, number in enumerate(launch.numbers) if place not in plan.left_out}
    unwanted = dict.fromkeys(set(launch.numbers) - asked - manifest.planned.keys())
    dropped = {number: tag for number, tag in manifest.dropped.items() if number not in asked} | unwanted

    name = manifest.name
    if name in [each.name for each in manifest.launches] or name.startswith(_OF_SEVERAL_COMMANDS):
        name = (
            launch.name
            if len(launches) == 1
            else _OF_SEVERAL_COMMANDS + (", ".join(keys) or "several commands")
        )
    sweep.update(name=name, launches=launches, dropped=dropped)
    return launch


def next_number(sweep: SweepFolder, started: Started) -> int:
    """The number after those of all jobs that the sweep has had or planned."""
    numbered = [
        int(path.name) for path in sweep.path.glob("*/") if path.name.isdecimal() and any(path.iterdir())
    ]
    return max([-1, *started, *sweep.manifest.planned, *sweep.manifest.dropped, *numbered]) + 1


def jobs_to_drop(sweep: SweepFolder, conditions: Sequence[str]) -> list[JobRecord]:
    """The sweep's jobs that meet every KEY=VALUE, dropped ones too. It is an error if there are none."""
    manifest = sweep.manifest
    if manifest.sources:
        raise InputError(
            f"{short(sweep.path)} only sums up other folders. Drop the jobs there, and summarize again."
        )
    jobs = [read_job(run, with_results=False) for run in sweep.runs(with_dropped=True)]
    accounted = {job.number for job in jobs} | sweep.repeats | manifest.dropped.keys()
    for number, swept in manifest.planned.items():
        if number not in accounted:
            jobs.append(JobRecord(number, Origin({}, swept), "not started"))
    facts = [job.origin.texts() | {"job": str(job.number), "outcome": job.outcome} for job in jobs]
    if not (places := matching(facts, conditions)):
        raise InputError(
            f"No job has all of {' '.join(conditions)}. `ratexp ls {short(sweep.path)}` lists the jobs."
        )
    return [jobs[place] for place in places]


def drop(sweep: SweepFolder, jobs: Collection[JobRecord]) -> None:
    """Take these jobs out of the locked sweep. Their folders stay."""
    tags = {job.number: job.manifest and (job.manifest.mirror_id or job.manifest.id) for job in jobs}
    sweep.update(dropped=sweep.manifest.dropped | tags)


def delete(sweep: SweepFolder, run: RunFolder) -> None:
    """Remove a dropped job's folder. It is hidden first, so that a kill leaves no half of a job behind."""
    with run.locked():  # nobody is working there
        pass
    remove(run.path.rename(sweep.path / f"{PARTIAL_PREFIX}{run.path.name}"))


def _numbers(sweep: SweepFolder, plan: Plan, launch: Launch, started: Started) -> list[int]:
    """For each job of a new launch, the number of the same job in the folder, or a new one."""
    by_seed: dict[str, dict[int, RunManifest]] = defaultdict(dict)
    for number, (_, run) in started.items():
        by_seed[str(run.seed)][number] = run
    waiting = {
        _as_typed(earlier, swept): number
        for earlier in sweep.manifest.launches
        for number, swept in zip(earlier.numbers, earlier.swept, strict=True)
        if number not in started
    }
    free, numbers = count(next_number(sweep, started)), []
    for place, swept in enumerate(launch.swept):
        alike = by_seed[swept.get("seed", str(plan.first.get("seed")))]
        found = _same_job(plan, place, swept, alike)
        if found is None:
            found = waiting.pop(_as_typed(launch, swept), None)
        else:
            del alike[found]
        numbers.append(next(free) if found is None else found)
    return numbers


def _same_job(
    plan: Plan, place: int, swept: Mapping[str, str], runs: Mapping[int, RunManifest]
) -> int | None:
    """The number of the run that has this job's config, if any has. Composing is slow, so it comes last."""
    for number, run in runs.items():
        own = {"seed": str(run.seed), **(run.sweep.swept if run.sweep else {})}
        if any(own.get(key, value) != value for key, value in swept.items()):
            continue
        with suppress(RatexpError):  # the job itself will report it
            if swept.keys() <= own.keys() and _fits_the_grid(plan, place, run):
                return number
            if not changes_since(run, plan.job(place).config):
                return number
    return None


def _fits_the_grid(plan: Plan, place: int, run: RunManifest) -> bool:
    """Whether a run differs in nothing but swept keys from the first and last job with this job's files.

    Those two differ in every swept value, so this is false if any other key follows a swept one.
    """
    files = {key: value for key, value in plan.swept[place].items() if key in run.choices}
    places = range(len(plan.swept))
    ends = [
        next(each for each in order if files.items() <= plan.swept[each].items())
        for order in (places, reversed(places))
    ]
    return all(changes_since(run, plan.job(end).config).keys() <= set(plan.keys) for end in ends)


def _as_typed(launch: Launch, swept: Mapping[str, str]) -> frozenset[str]:
    """The overrides that ask for one job of a launch."""
    fixed = [
        text for text in launch.overrides or () if key_of(text) not in swept and not text.startswith("hydra")
    ]
    return frozenset([*(text.lstrip("+") for text in fixed), *map("=".join, swept.items())])


def _is_part_of(earlier: Launch, launch: Launch) -> bool:
    """Whether an earlier command's jobs are all among this one's, so that a rerun needs only this one."""
    return bool(earlier.numbers) and set(earlier.numbers) <= set(launch.numbers)
