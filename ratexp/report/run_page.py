"""One run's report.html."""

from __future__ import annotations

import yaml

from ratexp.contracts.result import overview, tables_of
from ratexp.report.page import Section, grid, render_page, result_section
from ratexp.store import RunFolder

LAYER_NOTE = (
    "Resolution is H[s] and relevance H[k], in bits. mu is the exponent of the escort, p = q^mu / Z, "
    "that best turns the layer below into this one: above 1 it compresses. Its interval covers sampling "
    "error, not the spread between seeds."
)
COLUMN_NOTE = "What each column was taken for, and how many yes-or-no questions (bits) the model saw of it."


def write_run_page(folder: RunFolder) -> None:
    manifest, results = folder.manifest, folder.results()
    version = manifest.versions["ratexp"]
    core, *analyses = results
    shown_elsewhere = [*tables_of(analyses), "columns"]
    columns = [grid(core.tables["columns"])] if "columns" in core.tables else []
    page = render_page(
        [
            Section("Layers", LAYER_NOTE, tables=[grid(overview(tables_of(results)))]),
            Section("How the table was read", COLUMN_NOTE, tables=columns),
            *(result_section(folder.path, result, result.name) for result in analyses),
            result_section(folder.path, core, "Distributions and training", skip=shown_elsewhere),
        ],
        title=manifest.name,
        subtitle=f"ratexp {version} · {manifest.created} · data {(manifest.data_hash or '')[:12]}",
        findings=[finding for result in results for finding in result.findings],
        warnings=manifest.warnings,
        config=yaml.safe_dump(manifest.config, sort_keys=False, allow_unicode=True),
    )
    folder.write_report(page)
