"""`ratexp figures FOLDER`."""

from __future__ import annotations

import argparse
import sys


def figures(argv: list[str]) -> int:
    """Add the PDFs that a sweep's jobs leave out, and return the exit code."""
    parser = argparse.ArgumentParser(
        "ratexp figures", description="Write PDFs of a job's figures, or of every job's in a sweep."
    )
    parser.add_argument("folder")
    arguments = parser.parse_args(argv)

    from ratexp.errors import InputError, RatexpError
    from ratexp.framework.files import short
    from ratexp.framework.jobs.resume import add_pdfs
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
                problems = add_pdfs(run) if run.is_trained else ["It has not finished training."]
        except RatexpError as error:
            problems = [str(error)]
        for problem in problems:
            print(f"error: {short(run.path)}: {problem}", file=sys.stderr)
        if not problems:
            print(f"The PDFs are in {short(run.path / 'figures')}", flush=True)
        has_failed |= bool(problems)
        collect_between_jobs()
    return int(has_failed)
