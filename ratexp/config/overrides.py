"""Reading and writing the text of Hydra's overrides."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ratexp.errors import InputError

_ALWAYS_TEXT = (
    "run",
    "data.path",
    "data.root",
    "data.label",
    "tracking.uri",
    "hydra.run.dir",
    "hydra.sweep.dir",
)


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def without(overrides: Sequence[str], key: str) -> list[str]:
    return [text for text in overrides if key_of(text) != key]


def swept_values(overrides: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """One job's value for each swept key, as text."""
    texts = dict(map(_key_and_text, overrides))
    return {key: texts[key] for key in keys if key in texts}


@lru_cache(1024)  # the jobs of a sweep share most of their overrides
def _key_and_text(override: str) -> tuple[str, str]:
    if number := re.fullmatch(r"\+*([\w.]+)=(-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?)", override):
        return number[1], number[2]  # Hydra's parser would take seconds for a range of thousands
    parsed = OverridesParser.create().parse_override(override)
    value = parsed.value()
    return parsed.key_or_group, value if isinstance(value, str) else parsed.get_value_element_as_str()


def quoted(key: str, text: object) -> str:
    """The override that gives a key this very text."""
    return f"{key}={_quoted(str(text))}"


def _quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def as_meant(override: str, multirun: bool) -> str:
    """Quote what Hydra's grammar would refuse or misread: accents, brackets, a run id such as 12e34."""
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"Cannot read {override!r}. Write key=value, with no spaces around the =.")
    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException:
        if names := re.fullmatch(r"\[([^][{}'\"]+)\]", value):  # as in data.ignore=[région,net income (€)]
            return f"{key}=[{','.join(_quoted(name.strip()) for name in names[1].split(','))}]"
        if value.startswith(("[", "{")) and key not in _ALWAYS_TEXT:
            raise InputError(
                f"Cannot read {override!r}. Close the bracket, and quote a list that has spaces."
            ) from None
        return quoted(key, value)
    is_literal = not value.startswith(("'", '"', "${")) and value not in ("null", "")
    if key in _ALWAYS_TEXT and is_literal and not (multirun and parsed.is_sweep_override()):
        return quoted(key, value)
    return override
