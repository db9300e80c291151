"""A sweep's report.html."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from ratexp.report.page import Section, grid, result_section, write_page
from ratexp.store import SweepFolder
from ratexp.store.results import Result

_RULE_TABLES = 6


def write_sweep_page(sweep: SweepFolder, result: Result, rules: Mapping[str, pd.DataFrame]) -> None:
    """`rules` holds one job's table of rules for each setting that has any."""
    jobs = result.tables["jobs"]
    shown = [grid(table, name, opened=True) for name, table in list(rules.items())[:_RULE_TABLES]]
    unfinished = jobs[jobs["outcome"] != "finished"]
    write_page(
        sweep.path,
        [
            Section("Jobs that did not finish", tables=[grid(unfinished)] if len(unfinished) else []),
            result_section(sweep.path, result, "Comparison"),
            Section(
                "Rules", "From one job of each setting. Every job's own report has its rules.", tables=shown
            ),
        ],
        title=sweep.manifest["name"],
        subtitle=f"ratexp sweep · {sweep.manifest['created']}",
        findings=result.findings,
    )
