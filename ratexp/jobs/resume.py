"""Working in a folder that was begun before: holding it to its config and data, and making what it lacks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from ratexp.analyses.redrawing import redraw
from ratexp.config.identity import changes, digest, identity
from ratexp.config.spec import Analysis
from ratexp.contracts import Dataset, encode_layers
from ratexp.contracts.result import CORE
from ratexp.errors import InputError, MissingData, RatexpError
from ratexp.files import short
from ratexp.jobs.job import Job, load_dataset
from ratexp.notices import warn
from ratexp.plugins.components import stored_component
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder, SweepFolder
from ratexp.store.folder import REPORT
from ratexp.store.migrations import FORMAT_VERSION, config_as_of
from ratexp.store.results import write_result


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


def check_data(job: Job, folder: RunFolder) -> None:
    """Read the data again, and raise if they have changed or can no longer be read."""
    with suppress(MissingData, FileNotFoundError):  # the folder has its own copy of a source that is gone
        pin_data(folder, load_dataset(job.spec()), job.sweep)


def restore_samples(folder: RunFolder) -> None:
    """Complete a folder that came from MLflow, which has the weights but neither the data nor the states."""
    dataset: Dataset = stored_component(folder.manifest.config.get("data", {}), "data")()
    manifest = folder.manifest
    if dataset.digest() != manifest.data_hash or manifest.names_hash not in (None, names_hash(dataset)):
        raise RatexpError(
            "The data on this machine differ from those that the run was trained on. Give its folder."
        )
    folder.write_samples(dataset, encode_layers(folder.load_model(), dataset))


def names_hash(dataset: Dataset) -> str:
    """Hash the names of the features and labels. A table's thresholds are part of its features' names."""
    return digest([dataset.feature_names, dataset.label_names, dataset.image_shape])


def _first_format(job: Job, folder: RunFolder) -> int:
    begun = folder if folder.exists else job.sweep
    return begun.manifest.first_format if begun else FORMAT_VERSION


def unlist_damaged(folder: RunFolder, configured: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Unlist the analyses whose record is damaged, and return them with their last options, to run again.

    `configured` are the job's own analyses. One that was added later is rebuilt from its stored options.
    """
    damaged = folder.damaged_results()
    again = {}
    for name in damaged:
        warn(f"{short(folder.path / 'analyses' / name)}.json is damaged or missing. It is made again.")
        options = folder.options_of(name)
        if name in configured:
            again[name] = configured[name].after(options, name)
        elif name != CORE and options:
            again[name] = Analysis(stored_component(options, "analysis"), options)
    folder.unlist_results(damaged)
    return again


def remake_missing(folder: RunFolder) -> None:
    """Name and remake each table, figure or page that is gone. A file that is there is left as it is."""
    lacks_page = CORE in folder.manifest.analyses and not (folder.path / REPORT).is_file()
    if lacks_page:
        warn(f"{short(folder.path / REPORT)} is missing. It is made again.")
    lacked_outputs = remake_missing_outputs(folder)
    if lacks_page or lacked_outputs:
        write_run_page(folder)


def remake_missing_outputs(folder: RunFolder) -> bool:
    """Name and remake each table or figure that is gone, from the stored results. Returns whether any was."""
    missing = folder.missing_outputs()
    if not missing:
        return False
    warn(f"In {short(folder.path)}, these files are missing, and are made again: {', '.join(missing)}.")
    run = folder.load()
    for result in run.results:
        files = [file for file, owner in missing.items() if owner == result.name]
        if not files:
            continue
        figures = {PurePosixPath(file).stem for file in files if file.startswith("figures/")}
        try:
            write_result(folder.path, result, redraw(run, result, figures), only=files)
        except RatexpError as error:
            warn(f"{', '.join(files)} cannot be made again. {error}")
    return True
