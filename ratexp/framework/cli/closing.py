"""How a command ends: a compact table, where things are, and what to type next."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from ratexp.contracts.numbers import overview
from ratexp.contracts.result import Result
from ratexp.framework.files import short
from ratexp.framework.jobs.mirror import warn_if_behind
from ratexp.framework.pages.answer import answers_of, with_folder
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.outputs import newest
from ratexp.framework.store.results import read_result
from ratexp.framework.store.sweep_folder import SWEEP
from ratexp.framework.text import counted, joined, terminal_table
from ratexp.framework.tracking.address import DEFAULT_EXPERIMENT, MlflowStore

_SWEEP_ROWS = 40
_WIDTH = 100


def close_run(folder: RunFolder, store: MlflowStore | None, program: str) -> None:
    """Print a run's table of layers, its answers and where to go from here."""
    results = folder.results()
    print("\n" + terminal_table(overview(results)))
    _print_answers(results)
    _next_steps(folder, results, store, program)
    warn_if_behind(folder, store)


def close_sweep(
    sweep: SweepFolder, store: MlflowStore | None, program: str, reused: Mapping[str, int] | None = None
) -> None:
    """Print a sweep's tables, its answers, a search's winner, what was `reused` and what to do next."""
    result = read_result(sweep.path, SWEEP)
    if result.shown.overview is not None:
        _print_table(result.shown.overview, "means.csv")
        if result.records["leading_singles"]:
            names = [each for name in result.records["leading_singles"] for each in (name, f"{name}_sd")]
            _print_table(result.tables["metrics"].filter(["setting", "jobs", *names]), "metrics.csv")
        for contrasts in (part.blocks[0].table for part in result.shown.parts if part.name == "contrasts"):
            assert contrasts is not None
            _print_table(contrasts.drop(columns=["paired", "p_value"]), "contrasts.csv")
        _print_answers([result])
    if best := result.records.get("best"):
        winner = RunFolder(sweep.path / best["folder"])
        tracking = winner.manifest.tracking
        print(f"\nBest:    {best['words']}\n         Its folder is {short(winner.path)}", end="")
        print(f", and its MLflow run is {tracking.run_id}." if tracking and tracking.run_id else ".")
    jobs = result.tables["jobs"]
    finished = jobs[jobs["outcome"] == "finished"]
    print(f"\n{len(finished)} of {len(jobs)} jobs finished.")
    if reused:
        print(f"Reused:  {joined(counted(count, kind) for kind, count in sorted(reused.items()))}")
    _next_steps(sweep, [] if sweep.manifest.sources else [result], store, program)
    warn_if_behind(sweep, store, [RunFolder(sweep.path / name) for name in finished["folder"]])


def _print_table(table: pd.DataFrame, file: str) -> None:
    print("\n" + terminal_table(table.head(_SWEEP_ROWS)))
    if len(table) > _SWEEP_ROWS:
        print(f"... and {len(table) - _SWEEP_ROWS} more rows in {file}")


def _print_answers(results: Sequence[Result]) -> None:
    """Each question and its answer, word for word as on the page, and the page's notices."""
    for answer, _ in answers_of(results):
        print(f"\n{answer.question}")
        print(*(textwrap.fill(each, _WIDTH) for each in answer.paragraphs), sep="\n\n")
    for notice in (notice for result in results for notice in result.shown.notices):
        print(f"\n{textwrap.fill(notice, _WIDTH)}")


def _next_steps(
    folder: RunFolder | SweepFolder, results: Sequence[Result], store: MlflowStore | None, program: str
) -> None:
    print(f"\nReport:  {short(newest(folder.path / REPORT))}")
    if store:
        print(f"Browse:  {store if store.is_server else _ui_command(store)}")
    answer, _ = answers_of(results)[0]
    if command := with_folder(answer, folder.path).next:
        if program.endswith(".py"):  # whoever uses the checkout's scripts may not have `ratexp` on the path
            command = command.replace("ratexp analyze", program.replace("train", "analyze"))
        print(f"Next:    {command}", flush=True)


def _ui_command(store: MlflowStore) -> str:
    command = ["ratexp", "ui"]
    if store.file != Path("mlflow.db").resolve():
        command += ["--uri", short(store.file) if store.file else str(store)]
    if store.experiment != DEFAULT_EXPERIMENT:
        command += ["--experiment", store.experiment]
    return shlex.join(command)
