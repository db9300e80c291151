"""`ratexp analyze`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ratexp.errors import RatexpError
from ratexp.framework.cli.arguments import parse_arguments, shown_if_asked
from ratexp.framework.files import short

if TYPE_CHECKING:
    from ratexp.framework.config.calls import AnalysisRequest
    from ratexp.framework.store import RunFolder, SweepFolder

DESCRIPTION = """\
Add analyses to a stored run, or to every run of a sweep, and rebuild the reports. Nothing is retrained.

examples:
  {program} run=outputs/FOLDER analysis=controls
  {program} run=multirun/FOLDER 'analysis=[adequacy,generation]'
  {program} run=MLFLOW_RUN_ID
  {program} -m run=FIRST,SECOND"""


def main(argv: list[str], program: str = "ratexp analyze") -> int:
    arguments = parse_arguments(argv, program, DESCRIPTION.format(program=program), ["analysis"])

    from ratexp.framework.config.calls import analysis_requests
    from ratexp.framework.config.composer import composing
    from ratexp.framework.plugins.origin import begin_command

    begin_command([*program.split(), *argv])
    with composing("analyze", arguments.overrides, arguments.multirun, arguments.config_dir) as composer:
        if shown_if_asked(composer, arguments):
            return 0
        requests = analysis_requests(composer, arguments.multirun)

    from ratexp.framework.jobs.analyze import locate

    folders = [locate(request.run, request.tracking) for request in requests]
    return max(_analyze(*each, program) for each in zip(requests, folders, strict=True))


def _analyze(request: AnalysisRequest, folder: RunFolder | SweepFolder, program: str) -> int:
    from ratexp.framework.cli.closing import close_run, close_sweep
    from ratexp.framework.jobs.analyze import analyze_run, analyze_sweep, relabel
    from ratexp.framework.jobs.background import second_process
    from ratexp.framework.jobs.mirror import store_for
    from ratexp.framework.process import collect_between_jobs
    from ratexp.framework.store import RunFolder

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
            problem = analyze_sweep(folder, request.analyses, store, report)
            close_sweep(folder, store, program)
            if problem:
                raise RatexpError(problem)
    return int(bool(errors))
