"""A run's description in MLflow, which ratexp shares with whoever edits it in the UI."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from ratexp.framework.tracking.removal import PARENT_TAG

_NOTE_TAG = "mlflow.note.content"
_OWN_PART_TAG = "mlflow.ratexp.description"  # the UI hides tags that start with mlflow.
_FOOTER = "The figures are in report.html, under Artifacts."
_STEPS = (
    "Compare runs by the metrics under headline/. Most others have a value for each layer, with the layer as "
    "the step, and MLflow's tables show only the last one. Under train/ the step is the epoch."
)
_OWN_LENGTH, _TAG_LENGTH = 4800, 8000


def describe_run(title: str, summary: Iterable[str], findings: Iterable[str] = ()) -> str:
    """Markdown with a title, a few paragraphs and a list, in which users' text stays text."""
    text = f"**{_as_markdown_text(title[:500])}**\n\n"
    paragraphs = [f"{_as_markdown_text(line)}\n\n" for line in summary]
    for part in (*paragraphs, f"{_STEPS}\n\n", *(f"- {_as_markdown_text(line)}\n" for line in findings)):
        if len(text) + len(part) < _OWN_LENGTH or part.startswith(_STEPS):
            text += part
    return f"{text}\n{_FOOTER}"


def jobs_link(parent: Any) -> str:
    """A first paragraph for a sweep, which leads to its jobs' charts. Sorting by name unfolds the jobs."""
    query = {
        "searchFilter": f"tags.`{PARENT_TAG}` = '{parent.info.run_id}'",
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": "true",
        "compareRunsMode": "CHART",
        "workflowType": "machine_learning",
    }
    page = f"#/experiments/{parent.info.experiment_id}/runs?{urlencode(query, quote_via=quote)}"
    return f"[Compare the jobs, layer by layer]({page})\n\n"


def description_tags(description: str, tags: Mapping[str, str]) -> dict[str, str]:
    """The tags to set so that a run with `tags` shows this description, under all that the user wrote."""
    note, written = tags.get(_NOTE_TAG, ""), tags.get(_OWN_PART_TAG)
    if written == description:
        return {}
    if written is None:  # the first release kept no copy of its part
        found = re.search(rf"^\*\*.*\*\*\n\n(- .*\n)*\n{re.escape(_FOOTER)}", note, re.MULTILINE)
        written = found[0] if found else ""
    if written in note:
        users = note.replace(written, "")
    else:
        users = "\n".join(line for line in note.splitlines() if not line or line not in written.splitlines())
    users = users.strip() and f"{users.strip()}\n\n"
    own = description[: max(0, _TAG_LENGTH - len(users))]
    return {_NOTE_TAG: (users + own).rstrip(), _OWN_PART_TAG: own}


def _as_markdown_text(text: str) -> str:
    """Replace markup by character references, which no Markdown dialect reads as markup."""
    return re.sub(
        r"[\\`*_\[\]<>&|~#$@]|:(?=//)|(?<=www)\.", lambda m: f"&#{ord(m[0])};", " ".join(text.split())
    )
