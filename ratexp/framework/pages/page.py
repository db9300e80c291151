"""The parts of a self-contained HTML page. Text is escaped, and pictures are inlined."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from ratexp.contracts.result import Result
from ratexp.framework.pages.glossary import TableTopic, Terms, Topic, usable_glossary
from ratexp.framework.pages.text import as_heading, is_numeric, single_number, text_rows
from ratexp.framework.store.outputs import newest

ROW_LIMIT = 200
_PNG = b"\x89PNG"
_OPEN_TABLES = ("adequacy", "label_cost", "means", "probed")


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


@dataclass(frozen=True)
class TextTable:
    """A table as text. `rows` may be the first of `total`, and `file` has them all."""

    columns: Sequence[ColumnHead]
    rows: list[list[Any]]
    total: int
    heading: str = ""
    about: str = ""
    file: str = ""
    opened: bool = True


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


@dataclass(frozen=True)
class Section:
    """A part of the page under one heading.

    `about` and `findings` get their terms explained, and `notes` are shown as they are. `rules` is a
    `RuleBrowser` and `reasons` are `MainRules`, both from rule_parts.py.
    """

    id: str
    heading: str
    about: str = ""
    findings: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    grids: Sequence[TextTable] = ()
    notes: Sequence[str] = ()
    rules: Any = None
    reasons: Sequence[Any] = ()


@dataclass
class Page:
    """Makes the parts of one folder's page, or of a page that stands alone.

    `prefix` starts the names of its tables in the glossary. `meanings` defines columns that no glossary can
    know, such as a sweep's keys.
    """

    folder: Path | None
    prefix: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.glossary, self._problems = usable_glossary()

    def grid(self, name: str, table: pd.DataFrame, limit: int | None = ROW_LIMIT, **own: Any) -> TextTable:
        """The first `limit` rows as text, with the heading and meanings of the glossary's table `name`.

        `own` sets or replaces fields of the result.
        """
        known = self.glossary.tables.get(self.prefix + name, TableTopic())
        columns = []
        for column, numeric in zip(map(str, table.columns), is_numeric(table), strict=True):
            meaning = self.meanings.get(column) or self.glossary.column(self.prefix + name, column)
            columns.append(ColumnHead(column, meaning, numeric))
        described: dict[str, Any] = {"heading": known.heading or as_heading(name), "about": known.about}
        return TextTable(columns, text_rows(table.iloc[:limit], ","), len(table), **(described | own))

    def table_section(self, name: str, table: pd.DataFrame, file: str = "") -> Section:
        """A section that is one table, uncut."""
        grid = self.grid(name, table, None, file=file)
        return Section(name, grid.heading, grid.about, grids=[replace(grid, heading="", about="")])

    def picture(self, name: str, caption: str) -> Picture | None:
        """The folder's figure of this name, or None if its PNG is missing or is no PNG."""
        if self.folder is None:
            return None
        file = newest(self.folder / "figures" / f"{name}.png")
        png = file.read_bytes() if file.is_file() else b""
        kind = "pdf" if (self.folder / "figures" / f"{name}.pdf").is_file() else "png"
        return Picture.of(name, caption, png, f"figures/{name}.{kind}") if png.startswith(_PNG) else None

    def lead_picture(self, names: Sequence[str], results: Sequence[Result]) -> Picture | None:
        """The first of the named figures that a result has and the folder holds, to open the page with."""
        captions = {name: caption for result in results for name, caption in result.captions.items()}
        pictures = (self.picture(name, captions[name]) for name in names if name in captions)
        return next(filter(None, pictures), None)

    def section(self, result: Result, lead: Picture | None, but: Collection[str] = ()) -> Section:
        """An analysis's results, `but` the tables that stand elsewhere and the figure that opens the page."""
        grids = [
            self.grid(name, table, file=f"{name}.csv", opened=name in _OPEN_TABLES)
            for name, table in result.tables.items()
            if name not in but and not table.empty
        ]
        if result.metrics:
            grids.append(self._metrics(result.metrics))
        pictures = {
            name: self.picture(name, caption)
            for name, caption in result.captions.items()
            if not (lead and name == lead.name)
        }
        notes = [
            f"figures/{name}.png is missing. Run the analysis again to draw it."
            for name, picture in pictures.items()
            if not picture
        ]
        if options := [f"{key}={value}" for key, value in result.options.items() if key != "_target_"]:
            notes.append(f"Made by analysis={result.name}, with {', '.join(options)}.")
        topic = self.glossary.analyses.get(result.name, Topic())
        heading = topic.heading or as_heading(result.name)
        shown = [picture for picture in pictures.values() if picture]
        return Section(f"analysis-{result.name}", heading, topic.about, result.findings, shown, grids, notes)

    def render(self, sections: Sequence[Section], warnings: Sequence[Notice], **fields: Any) -> str:
        """The whole page as HTML, without the empty sections. `fields` go to the template page.html."""
        filled = [s for s in sections if s.findings or s.pictures or s.grids or s.rules or s.reasons]
        warnings = [*warnings, *(Notice("Warning", problem) for problem in self._problems)]
        template = _environment().get_template("page.html")
        return template.render(sections=filled, warnings=warnings, terms=Terms(self.glossary), **fields)

    def _metrics(self, metrics: Mapping[str, float]) -> TextTable:
        """An analysis's single numbers as a closed table of names, values and meanings."""
        rows = [(name, single_number(x), self.glossary.metrics.get(name, "")) for name, x in metrics.items()]
        columns = [
            ColumnHead("name", "", False),
            ColumnHead("value", "", True),
            ColumnHead("meaning", "", False),
        ]
        return TextTable(columns, list(map(list, rows)), len(rows), "Single numbers", opened=False)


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
