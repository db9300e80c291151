"""A sweep's report.html."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from ratexp.contracts.result import Result
from ratexp.files import write_text
from ratexp.report.page import Section, grid, render_page, result_section
from ratexp.store import SweepFolder
from ratexp.store.folder import REPORT

_RULE_TABLES = 6


def write_sweep_page(sweep: SweepFolder, result: Result, rules: Mapping[str, pd.DataFrame]) -> None:
    """`rules` holds one job's table of rules for each setting that has any."""
    jobs = result.tables["jobs"]
    shown = [grid(table, name, opened=True) for name, table in list(rules.items())[:_RULE_TABLES]]
    unfinished = jobs[jobs["outcome"] != "finished"]
    page = render_page(
        [
            Section("Jobs that did not finish", tables=[grid(unfinished)] if len(unfinished) else []),
            result_section(sweep.path, result, "Comparison"),
            Section(
                "Rules", "From one job of each setting. Every job's own report has its rules.", tables=shown
            ),
        ],
        title=sweep.manifest.name,
        subtitle=f"ratexp sweep · {sweep.manifest.created}",
        findings=result.findings,
    )
    write_text(sweep.path / REPORT, page)
