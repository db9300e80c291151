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


def write_run_page(folder: RunFolder) -> None:
    manifest, results = folder.manifest, folder.results()
    version = manifest.versions["ratexp"]
    core, *analyses = results
    replaced = list(tables_of(analyses))
    page = render_page(
        [
            Section("Layers", LAYER_NOTE, tables=[grid(overview(tables_of(results)))]),
            *(result_section(folder.path, result, result.name) for result in analyses),
            result_section(folder.path, core, "Distributions and training", skip=replaced),
        ],
        title=manifest.name,
        subtitle=f"ratexp {version} · {manifest.created} · data {(manifest.data_hash or '')[:12]}",
        findings=[finding for result in results for finding in result.findings],
        warnings=manifest.warnings,
        config=yaml.safe_dump(manifest.config, sort_keys=False, allow_unicode=True),
    )
    folder.write_report(page)
