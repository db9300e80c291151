"""Reading and writing the text of Hydra's overrides."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from ratexp.errors import InputError
from ratexp.framework.masking import masked_argument, masked_config
from ratexp.framework.plugins.declarations import all_declarations

MAX_JOBS = 10_000
TOO_MANY_JOBS = f"A sweep is limited to {MAX_JOBS:,} jobs. Split it."

_TEXT_KEYS = ("run", "tracking.uri", "tracking.experiment", "hydra.run.dir", "hydra.sweep.dir")


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def without(overrides: Sequence[str], key: str) -> list[str]:
    return [text for text in overrides if key_of(text) != key]


def swept_values(overrides: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """One job's value for each swept key, as text, with secrets masked."""
    texts = dict(map(_key_and_text, overrides))
    return {key: masked_config(texts[key], key.rpartition(".")[2]) for key in keys if key in texts}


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


def assigning(key: str, value: Any) -> str:
    """The override that gives a key this plain value, whether or not the config has the key."""
    return f"++{key}={_written(value)}"


def _written(value: Any) -> str:
    """A plain value in Hydra's grammar, in which a mapping's keys take backslashes and no quotes."""
    if isinstance(value, dict):
        keys = [re.sub(r"[\\()\[\]{}:=, ]", r"\\\g<0>", str(key)) for key in value]
        return "{" + ",".join(map("{}:{}".format, keys, map(_written, value.values()))) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return _quoted(value) if isinstance(value, str) else "null" if value is None else str(value)


def as_meant(override: str, multirun: bool) -> str:
    """Respell what Hydra's grammar would refuse or misread: accents, JSON, a run id such as 12e34."""
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"Cannot read {override!r}. Write key=value, with no spaces around the =.")
    is_literal = not value.startswith(("'", '"', "${")) and value not in ("null", "")
    if key_of(key).startswith("tracking.tags") and equals:
        return _as_tags(key_of(key), value, is_literal)
    if key == "tracking.name" and is_literal:
        return quoted(key, value)
    parsed = _parsed(override)
    if parsed is None:
        return _respelled(key, value)
    if getattr(parsed.value(), "shuffle", False):
        return _in_fixed_order(parsed)
    if isinstance(span := parsed.value(), RangeSweep) and isinstance(span.step, float):
        return _without_float_noise(parsed, span)
    if _is_text(key) and is_literal and not (multirun and parsed.is_sweep_override()):
        return quoted(key, value)
    if value.startswith("{") and "." in key and not key.startswith(("+", "~")):
        return f"++{override}"  # or else Hydra would refuse each key that the default mapping lacks
    return override


def with_secrets_hidden(override: str) -> str:
    """An override with a mark for each secret in it, so that none reaches Hydra's files or a launcher's."""
    key, parsed = (
        override.partition("=")[0],
        _parsed(override) if masked_argument(override) != override else None,
    )
    if parsed is None or parsed.is_hydra_override() or parsed.is_interval_sweep():
        return override
    values = [parsed.value()]
    if parsed.is_sweep_override():
        parser = OverridesParser.create()
        values = [parser.parse_override(f"key={text}").value() for text in parsed.sweep_string_iterator()]
    masked = masked_config(values, key_of(key).rpartition(".")[2])
    return f"{key}=" + ",".join(map(_written, masked)).replace(r"\${", "${")


def count_values(override: Override) -> int:
    """The number of values that an override sweeps over. A range is not unrolled, since it may be vast."""
    values = override.value()
    if isinstance(values, RangeSweep):
        span = (values.stop or 0) - (values.start or 0)
        return max(0, math.ceil(span / values.step)) if values.step else 0
    return sum(1 for _ in override.sweep_string_iterator())


def _is_text(key: str) -> bool:
    """Whether the key's value is text as typed, as a path is, even where it looks like a number or a list."""
    return key in _TEXT_KEYS or any(key in declared.text_keys for _, declared in all_declarations())


def _parsed(override: str) -> Override | None:
    """The override as Hydra reads it, or None if Hydra cannot."""
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _as_tags(key: str, value: str, is_literal: bool) -> str:
    """The override for one tag or a mapping of them. A tag is text as typed, so 1.10 stays 1.10."""
    if key != "tracking.tags":
        return assigning(key, value) if is_literal else f"++{key}={value}"
    try:
        tags = yaml.load(re.sub(r"(?<=[\w\"']):(?=[^\s/])", ": ", value), yaml.BaseLoader)
    except yaml.YAMLError:
        tags = None
    if not isinstance(tags, dict):
        raise InputError(f"Cannot read the tags {value!r}. Give each one as tracking.tags.NAME=VALUE.")
    return assigning(key, tags)


def _respelled(key: str, value: str) -> str:
    """An override that Hydra's grammar refuses, spelled so that it takes it."""
    if names := re.fullmatch(r"\[([^][{}'\"]+)\]", value):  # as in data.ignore=[région,net income (€)]
        return f"{key}=[{','.join(_quoted(name.strip()) for name in names[1].split(','))}]"
    if not value.startswith(("[", "{")) or _is_text(key):
        return quoted(key, value)
    with suppress(yaml.YAMLError):  # JSON, or a literal of Python's
        if _parsed(override := assigning(key_of(key), yaml.safe_load(value))):
            return override
    raise InputError(
        f"Cannot read '{key}={value}'. Write a list as '[1,2]' and a mapping as '{{approve:3}}', with its "
        "brackets closed and quotes around the whole argument. Keys outside ASCII need a config file."
    )


def _without_float_noise(override: Override, span: RangeSweep) -> str:
    """A range of floats, with its values written out if Hydra would step to 0.30000000000000004 for 0.3."""
    if count_values(override) > MAX_JOBS:
        raise InputError(TOO_MANY_JOBS)
    stepped = list(span.range()) if span.step else []
    meant = [float(Decimal(str(span.start)) + turn * Decimal(str(span.step))) for turn in range(len(stepped))]
    values = [value for value in meant if value != span.stop]
    if values == stepped:
        return str(override.input_line)
    return f"{str(override.input_line).partition('=')[0]}={','.join(map(repr, values))}"


def _in_fixed_order(override: Override) -> str:
    """A shuffled sweep with its values written out, since its jobs must keep their numbers on every try."""
    if count_values(override) > MAX_JOBS:
        raise InputError(TOO_MANY_JOBS)
    values = sorted(override.sweep_string_iterator())
    random.Random(0).shuffle(values)
    return f"{str(override.input_line).partition('=')[0]}={','.join(values)}"


def job_name(swept: Mapping[str, str], number: int) -> str:
    return " ".join(f"{key}={value}" for key, value in swept.items()) or f"job {number}"
