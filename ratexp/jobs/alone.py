"""A run in a folder that is no part of a sweep."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ratexp.jobs.job import Job
from ratexp.jobs.mirroring import store_for
from ratexp.jobs.objective import objective_value
from ratexp.jobs.train import train
from ratexp.store import RunFolder
from ratexp.tracking.address import MlflowStore


def train_alone(
    job: Job, folder: RunFolder, launch: Callable[[Callable[[], bool]], bool] = lambda task: task()
) -> MlflowStore | None:
    """Start or continue the run through `launch`, and return the store that mirrors it."""
    spec = job.spec()
    folder.refuse_foreign_files()
    store = store_for(folder, spec.tracking)
    try:
        if not launch(partial(train, replace(job, store=store), folder)):
            print("This run had already finished.")
    finally:
        with suppress(OSError):
            folder.path.rmdir()  # Hydra made it, and bad input left it empty
    objective_value(folder, spec.objective)  # a plugin's metrics are known only once it has run
    return store
