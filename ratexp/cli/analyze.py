"""`ratexp analyze`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ratexp.cli.arguments import parse_arguments, shown_if_asked
from ratexp.errors import RatexpError
from ratexp.files import short

if TYPE_CHECKING:
    from ratexp.config.analysing import AnalysisRequest
    from ratexp.store import RunFolder, SweepFolder

DESCRIPTION = """\
Add analyses to a stored run, or to every run of a sweep, and rebuild the reports. Nothing is retrained.

examples:
  {program} run=outputs/FOLDER analysis=controls
  {program} run=multirun/FOLDER 'analysis=[adequacy,generation]'
  {program} run=MLFLOW_RUN_ID
  {program} -m run=FIRST,SECOND"""


def main(argv: list[str], program: str) -> int:
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), ["analysis"])

    from ratexp.config.analysing import analysis_requests
    from ratexp.config.composer import composing
    from ratexp.plugins.origin import begin_command

    begin_command([*program.split(), *argv])
    with composing("analyze", arguments.overrides, arguments.multirun, arguments.config_dir) as composer:
        if shown_if_asked(composer, arguments):
            return 0
        requests = analysis_requests(composer, arguments.multirun)

    from ratexp.jobs.analyze import locate

    folders = [locate(request.run, request.tracking) for request in requests]
    return max(_analyze(*each, program) for each in zip(requests, folders, strict=True))


def _analyze(request: AnalysisRequest, folder: RunFolder | SweepFolder, program: str) -> int:
    from ratexp.cli.closing import close_run, close_sweep
    from ratexp.jobs.analyze import analyze_run, analyze_sweep, relabel
    from ratexp.jobs.background import second_process
    from ratexp.jobs.mirror import store_for
    from ratexp.process import collect_between_jobs
    from ratexp.store import RunFolder

    store, errors = store_for(folder, request.tracking), []
    relabel(folder, request.tracking)

    def report(job: RunFolder, error: RatexpError | None) -> None:
        collect_between_jobs()
        if error:
            errors.append(error)
            print(f"error: {short(job.path)}: {error}", file=sys.stderr)
        else:
            print(f"{job.manifest.name}: {'analysed' if job.is_trained else 'not trained'}", flush=True)

    with second_process(None, store):
        if isinstance(folder, RunFolder):
            analyze_run(folder, request.analyses, store)
            close_run(folder, store, program)
        else:
            close_sweep(folder, analyze_sweep(folder, request.analyses, store, report), store, program)
    return int(bool(errors))
