"""Marking the glossary's terms in a page's prose, so that each opens its definition where it stands."""

from __future__ import annotations

import re
from collections.abc import Iterator

from markupsafe import Markup, escape

from ratexp.report.glossary import Glossary

# A button can be parted from the punctuation around it at the end of a line, so that is taken in too.
_MARKED = Markup(
    '<span class="whole">{}<button class="term" popovertarget="term-{}" title="{}">{}</button>{}</span>'
)
_OPENING, _CLOSING = re.compile(r"\(*$"), re.compile(r"(?:'s)?[.,:;?)]*")


class Terms:
    """Marks a term's first use in each passage, and remembers which terms the page must define."""

    def __init__(self, glossary: Glossary) -> None:
        self._glossary = glossary
        self._numbers: dict[str, int] = {}
        self._in_passage: set[str] = set()

    def new_passage(self) -> str:
        """Let every term be marked again. It returns "", so that the template can call it in place."""
        self._in_passage = set()
        return ""

    def mark(self, text: str) -> Markup:
        """Return the text as HTML. Everything in it is escaped."""
        parts = []
        done = 0  # how much of the text is in `parts`
        for name, found in self._glossary.uses_in(text):
            if name in self._in_passage or found.start() < done:
                continue
            self._in_passage.add(name)
            number = self._numbers.setdefault(name, len(self._numbers))
            before, after = _OPENING.search(text, done, found.start()), _CLOSING.match(text, found.end())
            assert before and after  # both may be empty
            meaning = self._glossary.terms[name].meaning
            parts += [escape(text[done : before.start()])]
            parts += [_MARKED.format(before[0], number, meaning, found[0], after[0])]
            done = after.end()
        return Markup().join([*parts, text[done:]])

    def definitions(self) -> Iterator[tuple[int, str, Markup]]:
        """Each marked term's number, name and meaning, and those of the terms that these use in turn."""
        meanings: dict[str, Markup] = {}
        while missing := [name for name in self._numbers if name not in meanings]:
            for name in missing:
                self._in_passage = {name}
                meanings[name] = self.mark(self._glossary.terms[name].meaning)
        return ((self._numbers[name], name, meanings[name]) for name in sorted(meanings, key=str.casefold))
