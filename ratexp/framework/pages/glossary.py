"""The definitions of terms, columns and metrics, and the marking of terms in a page's prose."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

import yaml
from markupsafe import Markup, escape
from pydantic import BaseModel, ConfigDict, ValidationError

from ratexp.errors import InputError
from ratexp.framework.plugins.discovery import Plugin, known_plugins

FILE = "glossary.yaml"
_JOINING = ("overview", "sweep/summary", "figures")  # these have the columns of any other table
# A button can be parted from the punctuation around it at the end of a line, so that is taken in too.
_MARKED = Markup(
    '<span class="whole">{}<button class="term" popovertarget="term-{}" title="{}">{}</button>{}</span>'
)
_OPENING, _CLOSING = re.compile(r"\(*$"), re.compile(r"(?:'s)?[.,:;?)]*")


class _GlossaryPart(BaseModel):
    """A part of the file, which cannot be changed and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Term(_GlossaryPart):
    """A word's meaning. `also` lists its other spellings."""

    meaning: str
    also: Sequence[str] = ()


class Topic(_GlossaryPart):
    """The heading of an analysis's section, and the lines under it."""

    heading: str = ""
    about: str = ""


class TableTopic(Topic):
    """A table's own columns, whose names may hold a *. It also has those of the tables that it is `like`."""

    like: Sequence[str] = ()
    open: bool = False  # whether a run's page shows it unfolded
    columns: Mapping[str, str] = {}


class Glossary(_GlossaryPart):
    """The content of glossary.yaml. A sweep's tables are named `sweep/NAME`."""

    terms: Mapping[str, Term] = {}
    options: Mapping[str, str] = {}
    analyses: Mapping[str, Topic] = {}
    metrics: Mapping[str, str] = {}
    columns: Mapping[str, str] = {}
    suffixes: Mapping[str, str] = {}
    tables: Mapping[str, TableTopic] = {}

    def column(self, table: str, name: str) -> str | None:
        """What a column means in this table. One name can mean different things in two tables."""
        own_first = [*(each.columns for each in self._alike(table)), self.columns]
        for columns in own_first:
            for pattern in columns:
                if name == pattern or ("*" in pattern and fnmatchcase(name, pattern)):
                    return columns[pattern]
        if (table.startswith("sweep/") or table == "figures") and (
            metric := self.metrics.get(name.removeprefix("headline/"))
        ):
            return metric
        for suffix, meaning in self.suffixes.items():
            stem = name.removesuffix(suffix)
            if name.endswith(suffix) and self.column(table, stem):
                return meaning.replace("{column}", stem)
        for other in self.tables:  # where two tables that are joined share a name, the second's gets a prefix
            if name.startswith(f"{other}_") and (own := self.column(other, name.removeprefix(f"{other}_"))):
                return own
        return None

    def uses_in(self, text: str) -> Iterator[tuple[str, re.Match[str]]]:
        """Each use of a term, in order, as its name and its match. What is in quotation marks is no term."""
        for found in self._finder.finditer(text):
            word = found[0]
            for spelling in (word, word.lower(), word.lower().removesuffix("s")):
                if spelling in self._spellings:
                    yield self._spellings[spelling], found
                    break

    def plus(self, other: Glossary) -> Glossary:
        """Add another glossary's entries and columns. What is defined here stays as it is."""
        parts = {name: _added(own, getattr(other, name)) for name, own in self}
        for name in self.tables.keys() & other.tables.keys():
            columns = _added(self.tables[name].columns, other.tables[name].columns)
            parts["tables"][name] = self.tables[name].model_copy(update={"columns": columns})
        for name in _JOINING:
            like = [
                *parts["tables"][name].like,
                *(each for each in other.tables if "/" not in each or name == "figures"),
            ]
            parts["tables"][name] = parts["tables"][name].model_copy(update={"like": like})
        return Glossary(**parts)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each spelling's term. Case matters only in short symbols, such as M."""
        return {
            word.lower() if len(word) > 2 else word: name
            for name, term in reversed(list(self.terms.items()))
            for word in (name, *term.also)
        }

    @cached_property
    def _finder(self) -> re.Pattern[str]:
        """Finds whole words and their plurals, the longest first, and quotations."""
        words = sorted(self._spellings, key=len, reverse=True)
        long = "|".join(re.escape(word) for word in words if len(word) > 2)
        short = "|".join(re.escape(word) for word in words if len(word) <= 2)
        term = rf"(?i:(?:{long})s?)|{short}"
        whole_term = rf"(?<![\w\[=-])(?:{term})(?![\w\]=-])"  # not a part of H[s], key=value or a compound
        return re.compile(rf'"[^"]*"|{whole_term}')

    def _alike(self, name: str) -> Iterator[TableTopic]:
        """The table and those that it is like, nearest first."""
        names = [name]
        for each in names:
            table = self.tables.get(each, TableTopic())
            names += [other for other in table.like if other not in names]
            yield table


def usable_glossary(plugins: Iterable[Plugin] | None = None) -> tuple[Glossary, list[str]]:
    """The framework's definitions with those of these plugins, by default all, and what is wrong with any."""
    files = _files_of(known_plugins() if plugins is None else plugins)
    return _joined(tuple((file, file.stat().st_mtime_ns) for file in files))


@cache
def _joined(files: tuple[tuple[Path, int], ...]) -> tuple[Glossary, list[str]]:
    """As `usable_glossary`, given each file with the time of its last change."""
    glossary, problems = read_glossary(Path(__file__).with_name(FILE)), []
    for file, _ in files:
        try:
            glossary = glossary.plus(read_glossary(file))
        except (InputError, OSError) as error:  # one plugin's mistake must not cost every run its page
            problems.append(str(error))
    return glossary, problems


def read_glossary(file: Path) -> Glossary:
    """One glossary.yaml. An InputError names the place of its first mistake."""
    remedy = "Write it as docs/plugins.md shows."
    try:
        content = yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return Glossary.model_validate(content or {})
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not YAML: {' '.join(str(error).split())}. {remedy}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise InputError(f"{file} is wrong at {place}: {first['msg']}. {remedy}") from None


def _files_of(plugins: Iterable[Plugin]) -> list[Path]:
    """The glossary files of those plugins that have one."""
    return [each.folder / FILE for each in plugins if each.folder and (each.folder / FILE).is_file()]


def _added(own: Mapping, other: Mapping) -> dict:
    """The entries of `own`, followed by those of `other` whose names are new."""
    return {**own, **{name: entry for name, entry in other.items() if name not in own}}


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
