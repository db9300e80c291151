"""What an analysis may put on a page beyond its findings, figures and tables. All text is plain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from ratexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Block:
    """A table on a page, with the text around it. Every part is optional.

    Parameters
    ----------
    name : str
        The table in the glossary that defines its columns.
    table : pandas.DataFrame
        The rows to show.
    heading, text : str
        Shown above it.
    caption : str
        Shown under it, and followed by the `link`, which is a text and an address.
    percent : sequence of str
        The columns that hold shares, to be written as percentages.
    style : {"plain", "open", "folded", "sentences"}
        An open or a folded table opens and closes under its heading. In a table of sentences the second
        column is long text, which wraps.
    file, total : optional
        The CSV file that has all the rows, and their number if only some are shown.
    when : mapping of str to str
        Shows the block only while each `Choice` of that name has that value, or none.

    Examples
    --------
    >>> Block(table=pd.DataFrame({"share": [0.25]}), heading="Shares", percent=["share"]).style
    'plain'
    """

    name: str = ""
    table: pd.DataFrame | None = None
    heading: str = ""
    text: str = ""
    caption: str = ""
    link: Sequence[str] = ()
    percent: Sequence[str] = ()
    style: Literal["plain", "open", "folded", "sentences"] = "plain"
    file: str = ""
    total: int = 0
    when: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    """A row of buttons that picks among a section's blocks, and among the rows of their tables.

    Parameters
    ----------
    name : str
        A word. Tables that have a column of this name show the rows with the chosen value.
    options : mapping of str to str
        Each value's label. A further button shows them all.
    default : str, optional
        The value that is chosen at first.

    Examples
    --------
    >>> list(Choice("layer", {"1": "the first", "2": "the second"}).options)
    ['1', '2']
    """

    name: str
    options: Mapping[str, str]
    default: str | None = None

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.name.isidentifier()):
            raise InputError(f"A Choice cannot be called {self.name!r}. Use letters, digits and _.")


@dataclass(frozen=True)
class Section:
    """A part of a page under one heading.

    Parameters
    ----------
    name : str
        Its address on the page. The glossary's table or analysis of this name gives the default `heading`
        and `about`.
    heading, about : str, optional
    findings : sequence of str, optional
        Sentences for a list.
    figures : sequence of str, optional
        The names of figures to show.
    blocks : sequence of Block, optional
    choices : sequence of Choice, optional
    notes : sequence of str, optional
        Small print for its end.

    Examples
    --------
    >>> ratexp.Report(parts=[Section("advice", findings=["Train for longer."])]).parts[0].name
    'advice'
    """

    name: str
    heading: str = ""
    about: str = ""
    findings: Sequence[str] = ()
    figures: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    choices: Sequence[Choice] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    """The question that a run or a sweep asks, and its answer, for the page, the terminal and MLflow.

    Parameters
    ----------
    question : str
    sentences : sequence of str
        The answer, in a few plain sentences.
    background : str, optional
        What was tested, for a reader who is new to it.
    figures : sequence of str, optional
        The first of these that exists is shown under the answer.
    blocks : sequence of Block, optional
        Tables to show under the answer.
    further : sequence of str, optional
        The sentences of further paragraphs. An empty one starts a new paragraph.
    next : str, optional
        A command to suggest, in which ``{folder}`` stands for the folder.
    layer : int, optional
        The layer that the answer recommends. MLflow's tables then show the analysis's numbers there.
    priority : int, default 0
        The highest opens the page. Among equals the last analysis does.

    Examples
    --------
    >>> Answer("Is it deep?", ["Yes.", "It has 9 layers."]).text
    'Yes. It has 9 layers.'
    """

    question: str
    sentences: Sequence[str]
    background: str = ""
    figures: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    further: Sequence[str] = ()
    next: str = ""
    layer: int | None = None
    priority: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.sentences, str):
            object.__setattr__(self, "sentences", [self.sentences])

    @property
    def paragraphs(self) -> list[str]:
        runs = groupby([*self.sentences, "", *self.further], key=bool)
        return [" ".join(sentences) for is_text, sentences in runs if is_text]

    @property
    def text(self) -> str:
        return " ".join(self.paragraphs)
