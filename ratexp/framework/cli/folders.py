"""The commands that work on stored folders: `ratexp ls`, `drop`, `summarize` and `figures`."""

from __future__ import annotations

import argparse
import sys


def ls(argv: list[str]) -> int:
    """Print a table of the runs in some folders."""
    parser = argparse.ArgumentParser(
        "ratexp ls", description="List runs with their status, differing options, headlines and size on disk."
    )
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="default: outputs and multirun")
    parser.add_argument(
        "--where", action="append", default=[], metavar="KEY=VALUE", help="keep these runs; may be repeated"
    )
    parser.add_argument(
        "--sort", metavar="METRIC", help="a headline, any other number or a column, highest first"
    )
    parser.add_argument("--format", choices=["table", "csv", "markdown", "latex"], default="table")
    arguments = parser.parse_intermixed_args(argv)

    from ratexp.framework.comparing.listing import list_runs
    from ratexp.framework.files import csv_bytes
    from ratexp.framework.text import latex_table, markdown_table, terminal_table

    table = list_runs(arguments.folders, arguments.where, arguments.sort)
    if arguments.format == "csv":
        print(csv_bytes(table).decode(), end="")
    else:
        print(
            {"table": terminal_table, "markdown": markdown_table, "latex": latex_table}[arguments.format](
                table
            )
        )
    return 0


def drop(argv: list[str]) -> int:
    """Take jobs out of a sweep, and rebuild its summary."""
    parser = argparse.ArgumentParser(
        "ratexp drop",
        description="Take jobs out of a sweep's summary and of MLflow's lists. Their folders stay, and "
        "asking for such a job again brings it back without training.",
    )
    parser.add_argument("sweep", metavar="SWEEP", help="a sweep's folder")
    parser.add_argument("conditions", nargs="+", metavar="KEY=VALUE", help="a job must meet all, as in job=3")
    parser.add_argument("--delete", action="store_true", help="also remove the jobs' folders, for good")
    arguments = parser.parse_intermixed_args(argv)

    from ratexp.errors import InputError, RatexpError
    from ratexp.framework.cli.closing import close_sweep
    from ratexp.framework.comparing.listing import megabytes
    from ratexp.framework.config.spec import TrackingOptions
    from ratexp.framework.files import short
    from ratexp.framework.jobs import growth
    from ratexp.framework.jobs.analyze import refresh_summary
    from ratexp.framework.jobs.mirror import store_for
    from ratexp.framework.plugins.origin import begin_command
    from ratexp.framework.store import RunFolder, SweepFolder, open_folder
    from ratexp.framework.store.provenance import provenance_here

    begin_command(["ratexp", "drop", *argv])
    sweep = open_folder(arguments.sweep)
    if not isinstance(sweep, SweepFolder):
        raise InputError(f"{arguments.sweep} is one run. Give its sweep's folder, and job=NUMBER.")
    store = store_for(sweep, TrackingOptions(enabled=sweep.manifest.tracking is not None))
    with sweep.locked_in_turn():
        jobs = growth.jobs_to_drop(sweep, arguments.conditions)
        doomed = [job.run for job in jobs if arguments.delete and isinstance(job.run, RunFolder)]
        for job in jobs:
            print(f"Dropping job {job.number}: {job.manifest.name if job.manifest else job.outcome}")
        for run in doomed:
            print(f"Deleting {short(run.path)} ({megabytes(run.path):.1f} MB)", flush=True)
        if (
            doomed
            and sys.stdin.isatty()
            and input("That cannot be undone. Go on? [y/N] ").strip().lower() != "y"
        ):
            raise InputError("Nothing was changed. Leave out --delete to keep the folders.")
        growth.drop(sweep, jobs)
        sweep.note_command(provenance_here())
        problem = refresh_summary(sweep, store)
        for run in doomed:
            growth.delete(sweep, run)
    close_sweep(sweep, store, "ratexp drop")
    if problem:
        raise RatexpError(problem)
    return 0


def summarize(argv: list[str]) -> int:
    """Write a sweep's page, tables and figures for any runs and sweeps."""
    parser = argparse.ArgumentParser(
        "ratexp summarize",
        description="Compare any runs and sweeps as one sweep. A job that occurs twice counts once, and no "
        "source is changed.",
    )
    parser.add_argument("folders", nargs="+", metavar="FOLDER", help="of a run or a sweep, or one above them")
    parser.add_argument("--into", required=True, metavar="NEW", help="the folder for the summary")
    arguments = parser.parse_intermixed_args(argv)

    from ratexp.errors import RatexpError
    from ratexp.framework.cli.closing import close_sweep
    from ratexp.framework.jobs.summary import write_joined_summary
    from ratexp.framework.plugins.origin import begin_command
    from ratexp.framework.store import RunFolder, SweepFolder

    begin_command(["ratexp", "summarize", *argv])
    sources = [RunFolder(path) if RunFolder(path).exists else SweepFolder(path) for path in arguments.folders]
    new = SweepFolder(arguments.into)
    problem = write_joined_summary(sources, new)
    close_sweep(new, None, "ratexp summarize")
    if problem:
        raise RatexpError(problem)
    return 0


def figures(argv: list[str]) -> int:
    """Add the figures and PDFs that a sweep's jobs leave out, and return the exit code."""
    parser = argparse.ArgumentParser(
        "ratexp figures",
        description="Draw all of a job's figures, as PNG and PDF, or every job's in a sweep.",
    )
    parser.add_argument("folder")
    arguments = parser.parse_args(argv)

    from ratexp.errors import InputError, RatexpError
    from ratexp.framework.files import short
    from ratexp.framework.jobs.resume import add_figures
    from ratexp.framework.process import collect_between_jobs
    from ratexp.framework.store import SweepFolder, open_folder

    folder = open_folder(arguments.folder)
    runs = folder.runs() if isinstance(folder, SweepFolder) else [folder]
    if not runs:
        raise InputError(f"{short(folder.path)} has no job's folder. Repeat the sweep's command first.")
    has_failed = False
    for run in runs:
        try:
            with run.locked():
                problems = add_figures(run) if run.is_trained else ["It has not finished training."]
        except RatexpError as error:
            problems = [str(error)]
        for problem in problems:
            print(f"error: {short(run.path)}: {problem}", file=sys.stderr)
        if not problems:
            print(f"The PDFs are in {short(run.path / 'figures')}", flush=True)
        has_failed |= bool(problems)
        collect_between_jobs()
    return int(has_failed)
