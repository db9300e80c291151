"""`analysis=probe`, by the name under which run folders store it. The work is in `ratexp.probing`."""

from __future__ import annotations

from ratexp.contracts import Report, Run, gives
from ratexp.contracts.layer import IsProbed
from ratexp.probing.description import describe_probe


@gives("units")
def probe(run: Run) -> Report:
    """Describe a run that `ratexp.probe` made, from the record that it left. It is `analysis=probe`.

    Parameters
    ----------
    run : Run
        From `ratexp.probe`, which adds this analysis by itself.

    Returns
    -------
    Report
        The table ``probed``, with each layer's submodule. With `components`, also the table and the figure
        ``components``: H[s], H[k] and mu at several k.

    Examples
    --------
    >>> probe(ratexp.testing.example_run()).findings
    ['This analysis describes a run that ratexp.probe made, and this run was trained.']
    """
    record = run.records.get("probe")
    if record is None and (network := run.model_with(IsProbed)) is not None:
        record = network.record
    if record is None:
        return Report(
            findings=["This analysis describes a run that ratexp.probe made, and this run was trained."]
        )
    return describe_probe(run, record)
