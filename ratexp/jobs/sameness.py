"""Holding a folder to the config and the data that it was begun with."""

from __future__ import annotations

import json
from dataclasses import replace

from ratexp.config.identity import changes, digest, identity
from ratexp.contracts import Dataset
from ratexp.errors import InputError
from ratexp.files import short
from ratexp.jobs.job import Job
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.migrations import FORMAT_VERSION, config_as_of


def as_begun(job: Job, folder: RunFolder) -> Job:
    """Return the job as the release that began its folder or its sweep meant it. Refuse another config."""
    job = replace(job, config=config_as_of(_first_format(job, folder), job.config))
    if folder.exists and (changed := changes(folder.manifest.config, job.config)):
        key, (before, now) = next(iter(changed.items()))
        only_analyses = all(name.startswith("analysis") for name in changed)
        raise InputError(
            f"{short(folder.path)} holds a run with a different config: {key} was {before} and is now {now}. "
            + ("Add analyses with the analyze command." if only_analyses else "Choose a new folder.")
        )
    return job


def claim(job: Job, folder: RunFolder) -> Job:
    """Begin the folder if it is new, and return `as_begun`. The caller holds its lock."""
    job = as_begun(job, folder)
    if not folder.exists:
        folder.create(job.name, job.config, job.choices, job.place, _first_format(job, folder))
    return job


def pin_data(folder: RunFolder, dataset: Dataset, sweep: SweepFolder | None = None) -> None:
    """Record the data's hashes. Refuse data other than the folder's, or than its sweep has used."""
    manifest = folder.manifest
    hashes = {"data_hash": dataset.digest(), "names_hash": names_hash(dataset)}
    names_before = manifest.names_hash
    if names_before is None and folder.is_trained:  # format 1, which took no names from a DataFrame
        stored = folder.load_dataset()
        stored.feature_names = stored.feature_names or dataset.feature_names
        names_before = names_hash(stored)
    for what, before, now in (
        ("data", manifest.data_hash, hashes["data_hash"]),
        ("data's names, labels or thresholds", names_before, hashes["names_hash"]),
    ):
        if before not in (None, now):
            raise InputError(
                f"The {what} have changed since {short(folder.path)} was started. Choose a new folder."
            )
    if sweep:
        question, answer = digest(identity({"data": manifest.config["data"]})), json.dumps(hashes)
        if sweep.agreed(question, answer) != answer:
            raise InputError(
                "The data have changed since an earlier job of this sweep read them, so the jobs could not "
                "be compared. Restore the data, or start a new sweep."
            )
    folder.update(**hashes)


def names_hash(dataset: Dataset) -> str:
    """Hash the names of the features and labels. A table's thresholds are part of its features' names."""
    return digest([dataset.feature_names, dataset.label_names, dataset.image_shape])


def _first_format(job: Job, folder: RunFolder) -> int:
    begun = folder if folder.exists else job.sweep
    return begun.manifest.first_format if begun else FORMAT_VERSION
