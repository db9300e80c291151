"""What sets runs apart. Runs that differ only in their seed share a setting, and only those are averaged."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from ratexp.contracts import Run
from ratexp.errors import InputError
from ratexp.framework.config.identity import deciding_values
from ratexp.framework.store.manifest import RunManifest
from ratexp.framework.text import joined

SEED, DATA_HASH, SOURCE_HASH = "seed", "data_hash", "source_hash"
_CHOICES = ("experiment", "data", "model")


@dataclass(frozen=True)
class Origin:
    """All that made one job, by dotted key. `launch` is equal for the jobs that one command made."""

    values: Mapping[str, Any]
    swept: Mapping[str, str] = field(default_factory=dict)
    launch: Hashable = None

    def text(self, key: str) -> str | None:
        """A key's value as it would be typed, or None if the job does not have the key."""
        return as_typed(self.values[key]) if key in self.values else self.swept.get(key)

    def texts(self) -> dict[str, str]:
        """Every key's value as it would be typed."""
        return {**self.swept, **{key: as_typed(value) for key, value in self.values.items()}}


def values_of(
    run: Run | RunManifest, analyses: Mapping[str, Any], code: Mapping[str, str | None], data_hash: str | None
) -> dict[str, Any]:
    """A run's choices, options, code and data, by dotted key.

    `analyses` has each analysis's last options, which count in place of those at training, and `code` each
    one's fingerprint.
    """
    options = deciding_values({**run.config, "analysis": analyses})
    options = {key: value for key, value in options.items() if not key.endswith(("_target_", "data.given"))}
    parts = {**run.code, **{f"analysis.{name}": fingerprint for name, fingerprint in code.items()}}
    hashes = {f"{part}.code": fingerprint for part, fingerprint in parts.items()} | {DATA_HASH: data_hash}
    hashes = {key: digest[:12] for key, digest in hashes.items() if digest}
    return {SEED: run.seed, **run.choices, **options, **hashes}


def as_typed(value: Any) -> str:
    """A plain value as it would be typed after `key=`, less the noise in a float's last digits."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, float):
        return repr(float(f"{value:.15g}"))
    return str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)


def is_same_value(typed: str, value: str | None) -> bool:
    """Whether what a user typed means a value that `as_typed` wrote: 1e-3 is 0.001, and [8, 4] is [8,4]."""
    try:
        return value is not None and float(typed) == float(value)
    except ValueError:
        return typed.strip("'\"").replace(", ", ",") == str(value).replace(", ", ",")


def is_hash(key: str) -> bool:
    """Whether a key stands for code or data, and so cannot be typed."""
    return key in (DATA_HASH, SOURCE_HASH) or key.endswith(".code")


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped key, metric or value, which lists the real ones."""
    known = list(known)
    close = get_close_matches(name, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"There is no {what} {name!r} here.{hint} There are: {joined(known, 80) or 'none'}.")


def matching(runs: Sequence[Mapping[str, str]], conditions: Sequence[str]) -> list[int]:
    """The places of the runs whose values meet every condition, which is KEY=VALUE or KEY=THIS,THAT."""
    places = list(range(len(runs)))
    for condition in conditions:
        key, equals, typed = condition.partition("=")
        if not equals:
            raise InputError(f"Cannot read {condition!r}. Write KEY=VALUE, with no spaces around the =.")
        values = list(dict.fromkeys(run[key] for run in runs if key in run))
        if not values:
            raise unknown("key", key, dict.fromkeys(each for run in runs for each in run))
        is_whole = any(is_same_value(typed, value) for value in values)
        meant = set()
        for text in [typed] if is_whole else re.findall(r"\[[^]]*\]|[^,]+", typed) or [typed]:
            if not (same := {value for value in values if is_same_value(text, value)}):
                raise unknown(f"value of {key}", text, values)
            meant |= same
        places = [place for place in places if runs[place].get(key) in meant]
    return places


def differing_keys(values: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that have several values among the runs that have them."""
    seen = defaultdict(set)
    for each in values:
        for key, value in each.items():
            seen[key].add(as_typed(value))
    return [key for key, texts in seen.items() if len(texts) > 1]


def keys_of(jobs: Sequence[Origin]) -> list[str]:
    """The keys that name these jobs: those that were swept, and every further one in which they differ.

    A key is left out where it only follows another, as a model's options follow the model, or `data.seed`
    the seed.
    """
    keys = list(dict.fromkeys(key for job in jobs for key in job.swept))
    others = [key for key in differing_keys([job.values for job in jobs]) if key not in keys]
    options = [key for key in others if not is_hash(key) and key not in (SEED, *_CHOICES)]

    def varies(key: str, within: Collection[str], in_one_launch: bool = False) -> bool:
        """Whether the key differs between two jobs that agree in the keys `within`."""
        seen = defaultdict(set)
        for job in jobs:
            if key in job.values and (job.launch is not None or not in_one_launch):
                seen[in_one_launch and job.launch, *map(job.text, within)].add(job.text(key))
        return any(len(texts) > 1 for texts in seen.values())

    def is_derived(key: str, within: Collection[str] = ()) -> bool:
        """Whether one command gave the key several values unasked. An analysis's may have changed since."""
        is_the_seed = all(job.text(key) in (None, job.text(SEED)) for job in jobs)
        return is_the_seed or (not key.startswith("analysis.") and varies(key, within, in_one_launch=True))

    of_the_seed = [key for key in options if is_derived(key, [each for each in keys if each != SEED])]
    keys += [key for key in _CHOICES if key in others and not is_derived(key)]
    keys += [key for key in options if varies(key, _CHOICES) and not is_derived(key, _CHOICES)]
    for key in (*_CHOICES, *options):  # what follows a key in one command may have been typed in another
        setting = [each for each in keys if each != SEED] + [SEED] * (key in of_the_seed)
        if key not in keys and varies(key, setting):
            keys.append(key)
    for key in filter(is_hash, others):
        if key == SOURCE_HASH and DATA_HASH not in others:  # the same rows, saved another way
            continue
        part = key.removesuffix(".code") if key.endswith(".code") else "data"
        own = [each for each in {*keys, *options} if each.startswith(f"{part}.") and not is_hash(each)]
        if key != DATA_HASH:  # code covers the files that an option names, and a number names none
            own = [each for each in own if any(isinstance(job.values.get(each), str | list) for job in jobs)]
        if varies(key, [part, *own, *filter(is_hash, keys)]):
            keys.append(key)
    return keys + [SEED] * (SEED in others)


def setting_name(values: Mapping[str, Any]) -> str:
    """These values but the seed, as "key=value key=value". With none it is "all jobs"."""
    named = [f"{key}={value}" for key, value in values.items() if key != SEED and isinstance(value, str)]
    return " ".join(named) or "all jobs"
