"""Runs with no folder: training and analysing them, and giving them one later."""

from __future__ import annotations

from dataclasses import replace

from threadpoolctl import threadpool_limits

from ratexp.analyses.redrawing import redraw
from ratexp.config.calls import config_of_model
from ratexp.contracts import Model, Run
from ratexp.errors import RatexpError, describe
from ratexp.files import atomic
from ratexp.jobs import steps
from ratexp.jobs.analyze import analyze_in_memory
from ratexp.jobs.job import Job
from ratexp.jobs.mirroring import Mirroring
from ratexp.jobs.sameness import pin_data
from ratexp.notices import collected_warnings
from ratexp.report.run_page import write_run_page
from ratexp.store import RunFolder
from ratexp.store.results import renderers
from ratexp.tracking.address import MlflowStore


def train_in_memory(job: Job) -> Run:
    spec = job.spec()
    with collected_warnings() as warned, threadpool_limits(spec.trainer.threads):
        dataset = steps.load_dataset(spec)
        try:
            run = steps.fit(spec, dataset, steps.training_of(job, spec))
        except RatexpError:
            raise
        except (Exception, SystemExit) as error:
            raise RatexpError(describe(error)) from error
        config = {key: value for key, value in job.config.items() if key != "tracking"}
        run = replace(run, name=job.name, config=config, choices=job.choices, warnings=list(warned))
        return analyze_in_memory(run, spec.analyses)


def save(run: Run, folder: RunFolder, store: MlflowStore | None) -> None:
    """Write a run into a new folder, which appears only once it is whole, and mirror it."""
    folder.refuse_any_files()
    run = analyze_in_memory(run, {})  # one from Run.fit has no tables yet
    config = {"seed": run.seed, **run.config}
    if "model" not in config and (model := run.model_with(Model)) is not None:
        config["model"] = config_of_model(model)
    with atomic(folder.path) as path:
        partial = RunFolder(path)
        partial.create(run.name, config, run.choices)
        pin_data(partial, run.dataset)
        partial.write_trained(run)
        for result in run.results:
            calls = renderers(result, redraw(run, result, result.captions))
            partial.write_result(result.name, result.to_json(), [render() for render in calls])
        partial.update(warnings=list(run.warnings))
        partial.mark("finished")
        write_run_page(partial)
        if folder.path.exists():
            folder.path.rmdir()  # Windows replaces no folder, not even an empty one
    with folder.locked():
        Mirroring(store, folder).sync()
