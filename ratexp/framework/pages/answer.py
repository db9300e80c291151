"""The answers that a run's or a sweep's stored results give, and what to say where they give none."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ratexp.contracts import Answer
from ratexp.contracts.result import CORE, Result
from ratexp.framework.files import short
from ratexp.framework.pages.glossary import Topic, usable_glossary


def answers_of(results: Sequence[Result]) -> Sequence[tuple[Answer, Result | None]]:
    """Each answer with its result, beginning with the one that opens the page. There is always one.

    Where no result gives an answer, it is made of the first analysis's findings, or else of the core's.
    """
    given = [(answer, result) for result in results for answer in result.shown.answers]
    if given:
        return sorted(given, key=lambda each: each[0].priority)[::-1]
    if found := next((each for each in results if each.findings and each.name != CORE), None):
        topic = usable_glossary()[0].analyses.get(found.name, Topic())
        question = (
            topic.heading if topic.heading.endswith("?") else f"What did the analysis {found.name} find?"
        )
        return [(Answer(question, found.findings[:2], topic.about, list(found.captions)), found)]
    if core := next((each for each in results if each.name == CORE), None):
        sentences = [*core.findings, "No analysis has drawn a conclusion from that."]
        return [
            (Answer("How finely does each layer sort the data?", sentences, figures=["distributions"]), core)
        ]
    return [(Answer("What was found?", ["Nothing so far: there are no results yet."]), None)]


def with_folder(answer: Answer, folder: Path) -> Answer:
    """The answer with this folder in its command."""
    words = [word.replace("{folder}", short(folder)) for word in shlex.split(answer.next)]
    return replace(answer, next=shlex.join(words))
