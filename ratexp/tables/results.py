"""What a run on a table says of that table's columns."""

from __future__ import annotations

from collections.abc import Sequence

from ratexp.contracts import Block, Report, Result, Run, Section, gives

_NO_REASONS = (
    "This run has not looked for reasons for the table's decisions. To add them with no retraining: "
    "ratexp analyze run=FOLDER analysis=adequacy"
)


@gives()
def columns(run: Run) -> Report:
    """The table `columns`, if the run's data are a table."""
    if run.dataset.encoding is None:
        return Report()
    from ratexp.tables.encoding import describe_columns

    table = describe_columns(run.dataset.encoding)
    return Report() if table is None else Report(tables={"columns": table})


def conclude(results: Sequence[Result]) -> Report:
    """Give the table `columns` a section of its own, and say so if its decisions have no reasons yet."""
    if (table := results[0].tables.get("columns")) is None:
        return Report()
    lacks_reasons = (table["kind"] == "label").any() and not any("rules" in each.records for each in results)
    block = Block("columns", table, file="columns.csv", total=len(table))
    return Report(findings=[_NO_REASONS] if lacks_reasons else [], parts=[Section("columns", blocks=[block])])
