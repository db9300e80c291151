"""MkDocs hooks. The site's home page is the README, and its definitions are those that the reports use."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters.html import HtmlFormatter

from ratexp.framework.pages.glossary import Glossary, usable_glossary
from ratexp.framework.plugins.discovery import find_plugins

DOCS = Path(__file__).parent


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    files.append(File.generated(config, "code.css", content=HtmlFormatter().get_style_defs(".highlight")))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if write := {"glossary.md": terms, "columns.md": columns}.get(page.file.src_uri):
        glossary, _problems = usable_glossary(each for each in find_plugins() if each.origin != "local")
        markdown = "\n\n".join([markdown, *write(glossary)])
    return re.sub(r"\[([^\]]+)\]\(\.\./([^)#]+)\)", _path_in_checkout, markdown)


@event_priority(-100)  # after the plugin that writes the index
def on_post_build(config: MkDocsConfig) -> None:
    """Give search.js the sections as a script, since a page on the disk can fetch no JSON."""
    index = Path(config.site_dir, "search", "search_index.json")
    entries = json.loads(index.read_text(encoding="utf-8"))["docs"]
    page_titles = {each["location"]: each["title"] for each in entries if "#" not in each["location"]}
    sections = [
        each | {"page": page_titles[each["location"].partition("#")[0]]}
        for each in entries
        if "#" in each["location"]
    ]
    index.with_name("sections.js").write_text(f"const SECTIONS = {json.dumps(sections)};", encoding="utf-8")


def terms(glossary: Glossary) -> Iterator[str]:
    for name in sorted(glossary.terms, key=str.casefold):
        yield f"## {_as_text(name)}"
        yield _as_text(glossary.terms[name].meaning)


def columns(glossary: Glossary) -> Iterator[str]:
    yield "## In every table"
    yield _table(
        "column",
        {
            **glossary.columns,
            **{f"NAME{end}": text.replace("{column}", "NAME") for end, text in glossary.suffixes.items()},
        },
    )
    for name, table in glossary.tables.items():
        yield f"## `{name}`"
        yield f"**{_as_text(table.heading)}.** {_as_text(table.about)}"
        if table.columns:
            yield _table("column", table.columns)
        if alike := [other for other in table.like if other in glossary.tables]:
            links = ", ".join(f"[`{other}`](#{other.replace('/', '')})" for other in alike)
            yield f"Any other column is as in {links}."
    yield "## Metrics"
    yield _table("metric", glossary.metrics)


def _table(kind: str, meanings: Mapping[str, str]) -> str:
    rows = (f"| `{name}` | {_as_text(meaning)} |" for name, meaning in meanings.items())
    return "\n".join([f"| {kind} | meaning |", "| --- | --- |", *rows])


def _as_text(text: str) -> str:
    """Definitions are plain text, so the bars of D(p||q) and the brackets of H[s] must not become markup."""
    return re.sub(r"[\\`*_\[\]|]", lambda mark: f"&#{ord(mark[0])};", html.escape(text, quote=False))


def _path_in_checkout(link: re.Match[str]) -> str:
    """The site holds no source files, so a link to one becomes its path."""
    if not (DOCS.parent / link[2]).exists():
        raise PluginError(f"The link {link[0]} leads to no file.")
    return f"`{link[2]}`"
