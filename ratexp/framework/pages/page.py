"""A self-contained HTML page, made of an answer and sections. Text is escaped, and pictures are inlined."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

import ratexp
from ratexp.contracts import Answer, Block, Choice, Plot, Section
from ratexp.framework.files import write_text
from ratexp.framework.pages.glossary import TableTopic, Terms, usable_glossary
from ratexp.framework.store.outputs import newest
from ratexp.framework.text import as_heading, is_numeric, percent, text_rows

_ROW_LIMIT = 200  # of a table that a file has whole
_PNG = b"\x89PNG"


class Link(NamedTuple):
    text: str
    href: str


class Notice(NamedTuple):
    """What a reader must know first. `links` lead to where it comes from."""

    title: str
    text: str
    links: Sequence[Link] = ()


class ColumnHead(NamedTuple):
    """What a page knows of a table's column. `meaning` is None where no glossary has it."""

    name: str
    meaning: str | None
    is_numeric: bool


class TextTable(NamedTuple):
    """A Block as text. `rows` may be the first of `total`.

    `classes` say under which choices the block shows, and `row_classes` the same of each row.
    """

    heading: str
    text: str
    columns: Sequence[ColumnHead]
    rows: list[list[Any]]
    total: int
    classes: str
    row_classes: Sequence[str]


class Picture(NamedTuple):
    """A figure to inline. `png` is in base64, the size is in CSS pixels, and `file` is the one to link."""

    name: str
    caption: str
    png: str
    width: int
    height: int
    file: str

    @classmethod
    def of(cls, name: str, caption: str, png: bytes, file: str = "") -> Picture:
        # A PNG's header has its width at byte 16 and its height at byte 20.
        width, height = (round(0.8 * int.from_bytes(png[start : start + 4])) for start in (16, 20))
        return cls(name, caption, base64.b64encode(png).decode(), width, height, file)


@dataclass
class Page:
    """Renders one page.

    `figures` has each figure's caption, or for a page that no `folder` holds, its picture. `prefix` starts
    the names of its tables in the glossary, and `meanings` defines columns that no glossary can know.
    """

    folder: Path | None
    figures: Mapping[str, str | Picture]
    prefix: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.glossary, self._problems = usable_glossary()

    def render(
        self, answer: Answer, sections: Sequence[Section], warnings: Sequence[Notice], **fields: Any
    ) -> str:
        """The whole page as HTML, without the empty sections. `fields` go to the template page.html."""
        lead = next(filter(None, map(self.picture, answer.figures)), None)
        return (
            _environment()
            .get_template("page.html")
            .render(
                page=self,
                answer=answer,
                lead=lead,
                sections=[
                    each for each in sections if each.findings or each.figures or each.blocks or each.about
                ],
                warnings=[*warnings, *(Notice("Warning", problem) for problem in self._problems)],
                terms=Terms(self.glossary),
                **fields,
            )
        )

    def topic(self, section: Section) -> tuple[str, str]:
        """A section's heading and the lines about it: its own, or else the glossary's."""
        kind, dash, name = section.name.partition("-")
        is_analysis = dash and kind in ("analysis", "summary")
        name = name if is_analysis else section.name
        known = self.glossary.analyses.get(name) if is_analysis else self._table_topic(name)
        if section.heading or known is None:
            return section.heading or as_heading(name), section.about
        return known.heading or as_heading(name), section.about or known.about

    def picture(self, name: str) -> Picture | None:
        """The figure of this name, or None if its PNG is missing or is no PNG."""
        caption = self.figures.get(name)
        if not isinstance(caption, str) or self.folder is None:
            return caption if isinstance(caption, Picture) else None
        file = newest(self.folder / "figures" / f"{name}.png")
        png = file.read_bytes() if file.is_file() else b""
        kind = "pdf" if (self.folder / "figures" / f"{name}.pdf").is_file() else "png"
        return Picture.of(name, caption, png, f"figures/{name}.{kind}") if png.startswith(_PNG) else None

    def text_table(self, block: Block, choices: Sequence[Choice] = ()) -> TextTable:
        """A block's cells as text, with its columns' meanings. One that folds gets the glossary's heading."""
        table = pd.DataFrame() if block.table is None else block.table
        total = max(block.total, len(table))
        if block.file and not block.total:
            table = table.head(_ROW_LIMIT)
        rows: list[list[Any]] = list(text_rows(table, ","))
        columns = []
        for place, (name, numeric) in enumerate(zip(map(str, table.columns), is_numeric(table), strict=True)):
            known_as = (
                self.prefix + block.name if self.prefix + block.name in self.glossary.tables else block.name
            )
            meaning = self.glossary.column(known_as, name)
            columns.append(ColumnHead(name, self.meanings.get(name) or meaning, numeric))
            for row, value in zip(rows, table.iloc[:, place], strict=True):
                if isinstance(value, Link):
                    row[place] = value
                elif name in block.percent:
                    row[place] = "" if pd.isna(value) else percent(value)

        heading, text = block.heading, block.text
        if block.style in ("open", "folded"):
            known = self._table_topic(block.name) or TableTopic()
            heading, text = heading or known.heading or as_heading(block.name), text or known.about
        by_row = [choice for choice in choices if choice.name in table]
        row_classes = (
            [_classes(by_row, row) for row in table.astype(str).to_dict("records")] if by_row else []
        )
        classes = " ".join(dict.fromkeys([_classes(choices, block.when), *row_classes]))
        return TextTable(heading, text, columns, rows, total, classes, row_classes)

    @staticmethod
    def button_id(choice: Choice, value: str) -> str:
        """The address of one value's button: by the value where all are numbers, and else by its place."""
        are_numbers = all(each.isascii() and each.isdecimal() for each in choice.options)
        return f"{choice.name}-{value if are_numbers else list(choice.options).index(value)}"

    def _table_topic(self, name: str) -> TableTopic | None:
        return self.glossary.tables.get(self.prefix + name) or self.glossary.tables.get(name)


def write_page(
    path: Path,
    answer: Answer,
    sections: Sequence[Section],
    figures: Mapping[str, Plot],
    facts: Mapping[str, str],
    warnings: Sequence[str] = (),
) -> None:
    """Write a page that stands alone, with no run behind it.

    Parameters
    ----------
    path : pathlib.Path
        The HTML file. Its name is the page's title.
    answer : Answer
    sections : sequence of Section
    figures : mapping of str to Plot
        Those that the answer and the sections name.
    facts : mapping of str to str
        Short lines on what was tested, by their headings.
    warnings : sequence of str, optional
    """
    from ratexp.framework.figures.style import render_figure

    pictures = {
        name: Picture.of(name, plot.caption, render_figure(plot.figure, ["png"])["png"])
        for name, plot in figures.items()
    }
    notices = [Notice("Warning", warning) for warning in warnings]
    made = f"{date.today()} · ratexp {ratexp.__version__}"
    write_text(
        path, Page(None, pictures).render(answer, sections, notices, title=path.stem, facts=facts, made=made)
    )


def _classes(choices: Sequence[Choice], values: Mapping[str, str]) -> str:
    """The CSS classes of what is to show only while these choices have these values."""
    known = [choice for choice in choices if values.get(choice.name) in choice.options]
    return " ".join(f"by-{choice.name} {Page.button_id(choice, values[choice.name])}" for choice in known)


@cache
def _environment() -> jinja2.Environment:
    """The templates, with escaping on, and the page's one script with its hash."""
    folder = Path(__file__).with_name("templates")
    loader = jinja2.FileSystemLoader(folder)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, auto_reload=False)
    script = (folder / "page.js").read_text(encoding="utf-8")  # by its hash, the only one that may run
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": Markup(script), "script_hash": script_hash}
    return environment
