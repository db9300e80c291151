"""How a command ends: a compact table, where things are, and what to type next."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ratexp.contracts.result import overview, tables_of
from ratexp.framework.files import short
from ratexp.framework.jobs.mirror import warn_if_behind
from ratexp.framework.pages.answer import SWEEP, Answer, answer_of
from ratexp.framework.pages.sweep_tables import brief_tables
from ratexp.framework.pages.text import terminal_table
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.folder import REPORT
from ratexp.framework.store.outputs import newest
from ratexp.framework.store.results import read_result
from ratexp.framework.tracking.address import DEFAULT_EXPERIMENT, MlflowStore
from ratexp.rules.rule_sets import explains_a_table

_SWEEP_ROWS = 40
_RULE_COLUMNS = ("layer", "rules", "rule_bits", "conditions", "rule_fidelity")


def close_run(folder: RunFolder, store: MlflowStore | None, program: str) -> None:
    results = folder.results()
    for finding in (line for result in results if result.name == "adequacy" for line in result.findings):
        print("\n" + textwrap.fill(finding, 100))  # it names the layer to use, which the table cannot
    tables = tables_of(results)
    layers = tables["adequacy"].filter(_RULE_COLUMNS) if explains_a_table(results) else overview(tables)
    if explains_a_table(results) and "verdict" in overview(tables):  # the escort was tested too
        print("\n" + terminal_table(overview(tables)))
    print("\n" + terminal_table(layers))
    if "verdict" in layers:
        _print_answer(answer_of(folder, results))
    _next_steps(folder, [folder], store, program)


def close_sweep(
    sweep: SweepFolder, tables: Mapping[str, pd.DataFrame], store: MlflowStore | None, program: str
) -> None:
    if "means" in tables:
        means = brief_tables(tables)["means"]
        print("\n" + terminal_table(means.head(_SWEEP_ROWS)))
        if len(means) > _SWEEP_ROWS:
            print(f"... and {len(means) - _SWEEP_ROWS} more rows in means.csv")
        _print_answer(answer_of(sweep))
    if best := read_result(sweep.path, SWEEP).records.get("best"):
        winner = RunFolder(sweep.path / best["folder"])
        tracking = winner.manifest.tracking
        print(f"\nBest:    {best['words']}\n         Its folder is {short(winner.path)}", end="")
        print(f", and its MLflow run is {tracking.run_id}." if tracking and tracking.run_id else ".")
    jobs = tables["jobs"]
    finished = jobs[jobs["outcome"] == "finished"]
    print(f"\n{len(finished)} of {len(jobs)} jobs finished.")
    _next_steps(sweep, [RunFolder(sweep.path / name) for name in finished["folder"]], store, program)


def _print_answer(answer: Answer) -> None:
    """The page's question and answer, word for word."""
    print(f"\n{answer.question}", *(textwrap.fill(each, 100) for each in answer.paragraphs), sep="\n")


def _next_steps(
    folder: RunFolder | SweepFolder,
    runs: list[RunFolder],
    store: MlflowStore | None,
    program: str,
) -> None:
    print(f"\nReport:  {short(newest(folder.path / REPORT))}")
    if store:
        print(f"Browse:  {store if store.is_server else _ui_command(store)}")
    if (folder.path / "rules.csv").exists():
        print(f"Next:    ratexp explain {shlex.quote(short(folder.path))} NEW_ROWS.csv", flush=True)
    elif runs and not {"controls", "adequacy"} & set(runs[-1].manifest.analyses):
        run = shlex.quote(f"run={short(folder.path)}")
        print(
            f"Next:    {re.sub('train|rerun|probe', 'analyze', program)} {run} analysis=controls", flush=True
        )
    warn_if_behind(folder, store, runs)


def _ui_command(store: MlflowStore) -> str:
    command = ["ratexp", "ui"]
    if store.file != Path("mlflow.db").resolve():
        command += ["--uri", short(store.file) if store.file else str(store)]
    if store.experiment != DEFAULT_EXPERIMENT:
        command += ["--experiment", store.experiment]
    return shlex.join(command)
