"""Tests for the cells that Python may read otherwise than SQL does. A row with such a cell gets NULL.

Python reads many more forms than an engine can. So a test does not say what a doubtful cell means, and errs
towards doubt. Each function takes SQL for a cell. Where it gives several tests, any one raises doubt.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from itertools import groupby

from ratexp.rules.sql.dialects import Dialect
from ratexp.tables.amounts import is_currency
from ratexp.tables.schema import Reading
from ratexp.tables.storage import Layout, Storage
from ratexp.tables.text import gist

# Ranges of characters that Python's reading changes only in case, and never joins to the one before.
_PLAIN = " -~¡-§«°-±»¿-Þà-įıĴ-ľŁ-ňŊ-žƠ-ưȘ-țΆΈ-ΊΌΎ-ΏΑ-ΡΣ-ία-ώЀ-џҊ-ӿא-תء-يक-हก-ฮẠ-ỹ–-—‘-”€ぁ-ゖァ-ー一-鿿가-힣"
_DIGIT, _NO_DIGIT = "[0-9]", "[^0-9]"
_DAY = f"{_DIGIT * 4}-{_DIGIT * 2}-{_DIGIT * 2}"
_MINUTE = f"[0-2]{_DIGIT}:[0-5]{_DIGIT}"
_BROKEN_CLOCKS = (
    *("[^-+0-9:.Z ]", "^2[4-9]", ":[^0-5]", "[:.]$", "[-+Z]*[-+.Z]"),
    *(f":{_DIGIT}$", f":{_DIGIT}{_NO_DIGIT}", f":{_DIGIT * 3}"),  # after a colon come two digits
)


def may_be_respelled(cell: str, texts: Collection[str], dialect: Dialect, is_listed: str) -> str:
    """The doubt that a trimmed `cell` is one of these texts, in a spelling that `is_listed` does not know.

    A cell of plain characters is compared without its case and spacing. In any other, such as one with a tab
    or a ligature, only a letter or a digit that a text lacks shows that it is not that text.
    """
    forms = sorted({form for text in texts for form in _alike(text)})
    squeezed = f"REPLACE(REPLACE({cell}, ' ', ''), '_', '')"
    squeezed = f"LOWER({dialect.without_last(squeezed, '.')})"
    bare = sorted({form.replace(" ", "").rstrip(".") for form in forms if form})
    similar = (
        [f"{squeezed} IN ({dialect.texts(plain)})"] if (plain := list(filter(str.isascii, bare))) else []
    )
    if others := [f"^{''.join(map(_in_any_case, form))}$" for form in bare if not form.isascii()]:
        similar.append(dialect.contains(squeezed, others))

    alphabets = [_alphabet(form) for form in forms]
    of_any = set().union(*alphabets)
    lacked = {_one_of(of_any - alphabet) for alphabet in alphabets}
    is_foreign = dialect.contains(cell, [_one_of(_letters().keys() - of_any)])
    if "[]" not in lacked:
        is_foreign += f" OR {' AND '.join(dialect.contains(cell, [each]) for each in sorted(lacked))}"
    return (
        f"CASE WHEN {dialect.contains(cell, [f'[^{_PLAIN}]'])} THEN NOT ({is_foreign})"
        f" ELSE ({' OR '.join(similar) or 'FALSE'}) AND NOT ({is_listed}) END"
    )


def _alike(text: str) -> list[str]:
    """The gist of a text, and the others that Python takes for it."""
    own = gist(text)
    if not re.fullmatch(r"-?\d+", own):
        return [own]
    truth = {"1": ["true"], "0": ["false"]}.get(own, [])
    return [own, *truth, *(own + decimals for decimals in (".0", ".00", ",0", ",00"))]


@cache
def _letters() -> dict[str, frozenset[str]]:
    """The plain letters and digits, each with its parts: itself in lower case, and any accents."""
    letters = {}
    for first, last in re.findall(r"(.)(?:-(.))?", _PLAIN):
        for character in map(chr, range(ord(first), ord(last or first) + 1)):
            if character.isalnum():
                letters[character] = frozenset(unicodedata.normalize("NFD", character.casefold()))
    return letters


def _alphabet(form: str) -> set[str]:
    """The plain letters and digits that some spelling of a text may have."""
    parts = set(unicodedata.normalize("NFD", form))
    return {letter for letter, own in _letters().items() if own <= parts}


def _in_any_case(character: str) -> str:
    """The pattern of a character in lower case. Some engines lower only ASCII."""
    if not character.isascii():
        cases = {character, character.upper(), *("ς" if character == "σ" else "")}
        return _one_of(each for each in cases if len(each) == 1)
    if character in "[\\]^":  # engines escape these differently
        return "[Z-_]"
    return f"[{character}]" if character in ".*?+(){}|$" else character


def _one_of(characters: Iterable[str]) -> str:
    """The pattern of any of these characters, with ranges for those that follow each other."""
    runs = []
    for _, run in groupby(enumerate(sorted(characters)), key=lambda each: ord(each[1]) - each[0]):
        own = "".join(character for _, character in run)
        runs.append(own if len(own) < 4 else f"{own[0]}-{own[-1]}")
    return f"[{''.join(runs)}]"


def may_be_other_amount(
    cell: str, number: str, reading: Reading, storage: Storage, dialect: Dialect
) -> list[str]:
    """The doubts that an amount is `number`, which is its text `cell` without training's signs and unit."""
    doubts = [f"NOT {dialect.is_number(number)}"]
    removed = [sign for sign, replacement in storage.replaced.items() if not replacement]
    patterns = _misplaced(removed) if removed else []
    if reading.decimal == "comma" and storage.type in ("text", "integer"):  # then 1.500 is 1500
        patterns.append(f"[.]{_DIGIT * 3}{_NO_DIGIT}")
    if patterns:
        between_spaces = dialect.joined(dialect.joined("' '", cell), "' '")
        doubts.append(dialect.contains(between_spaces, patterns))
    unit = sorted(set(reading.unit) & set(removed) - {" "})
    needs_it = unit if is_currency(reading.unit) else [*unit, *"123456789"]  # 0 and money may go without
    if unit and len(needs_it) > 1:
        has_all = " AND ".join(dialect.contains(cell, [_one_of(sign)]) for sign in unit)
        doubts.append(f"{dialect.contains(cell, [_one_of(needs_it)])} AND NOT ({has_all})")
    return doubts


def _misplaced(signs: Collection[str]) -> list[str]:
    """The patterns of these signs where they neither surround a number nor part its thousands."""
    sign = _one_of(signs)
    gap = f"{_DIGIT}{sign}{_DIGIT}"
    return [
        f"{gap}{_NO_DIGIT}",  # 1,5
        f"{gap}{_DIGIT}[^0-9,]",  # 1,50, but not 1,50,000
        f"{gap}{_DIGIT * 3}",  # 1,5000
        f"{_DIGIT * 3}{gap}",  # 1000,500
        f"{_NO_DIGIT}0{sign}{_DIGIT}",  # 0,500
        f"{'[.]' if ',' in signs else '[.,]'}*{gap}",  # 1.200,500
        f"{_DIGIT}{_NO_DIGIT * 2}*{_DIGIT}",  # 1, 500
        f"{_NO_DIGIT}[.,]{_NO_DIGIT}",  # 5 km.
        *([f"{_NO_DIGIT},"] if "," in signs else []),  # ,500
    ]


def may_be_other_time(cell: str, dialect: Dialect) -> list[str]:
    """The doubts that a trimmed text is a time of day that sorts rightly, as 08:30 does and 8:30 not."""
    second = f"^{_MINUTE}:[0-5]{_DIGIT}"
    is_laid_out = dialect.contains(cell, [f"^{_MINUTE}$", f"{second}$", f"{second}[.]{_DIGIT}"])
    return [f"NOT {is_laid_out}", dialect.contains(cell, ["[^0-9:.]", "^2[4-9]"])]


def may_be_other_date(name: str, cell: str, layout: Layout, dialect: Dialect) -> list[str]:
    """The doubts that the column `name`, whose trimmed text is `cell`, has a date in training's layout."""
    if layout == "digits":
        day = f"^[12]{_DIGIT * 3}[01]{_DIGIT}[0-3]{_DIGIT}"
        is_float = f"{dialect.contains(cell, [f'{day}[.]0$'])} AND NOT {dialect.has_type(name, 'text')}"
        return [f"NOT ({dialect.contains(cell, [f'{day}$'])} OR {is_float})"]
    minute, clock = f"^{_DAY}[ T]{_MINUTE}", f"SUBSTR({cell}, 12)"
    doubts = [f"NOT {dialect.contains(cell, [f'^{_DAY}$', f'{minute}$', f'{minute}[-+:Z]'])}"]
    if layout == "zoned":
        lacks_zone = f"NOT {dialect.contains(clock, ['[-+Z]'])}"  # an engine would supply its own
        if dialect.engine == "spark":  # it prints a timestamp without its zone
            lacks_zone += f" AND {dialect.has_type(name, 'text')}"
        doubts += [lacks_zone, dialect.contains(clock, [*_BROKEN_CLOCKS, "[.]999[5-9]"])]  # it may round up
    else:  # an engine would drop an offset
        doubts.append(dialect.contains(clock, [*_BROKEN_CLOCKS, "[-+]*[1-9]", f"^{_MINUTE}[-+]"]))
    if dialect.engine in ("sqlite", "mysql"):  # the others stop at what they cannot read
        doubts.append(f"{dialect.instant(cell, layout == 'zoned')} IS NULL")
    if dialect.engine == "sqlite":  # it takes 30 February
        day = f"SUBSTR({cell}, 1, 10)"
        doubts.append(f"DATE({day}, '+0 days') <> {day}")
    return doubts
