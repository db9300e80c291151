"""Keeping secret values out of configs.

A config holds `${oc.env:NAME}` for text from the environment, and `***` with a mark for a typed secret. Only
a component is given the values. A mark is a hash with the user's own key: it shows a change, and no more.
"""

from __future__ import annotations

import hmac
import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ratexp.errors import InputError
from ratexp.framework.files import user_folder

MASK = "***"
MARKS = "_environment_"  # among a component's options: the mark of each variable that they read
KEY_DIGITS = 4  # a mark starts with so many, which tell whose key made it
TYPED = re.compile(r"\*\*\*([0-9a-f]{12})")
VARIABLE = re.compile(r"\$\{oc\.env:([^{},]+)\}")

_DECODING = "${oc.decode:"
_TYPED_VARIABLE = "RATEXP_SECRET_"  # a typed secret reaches a sweep's workers in the environment
_stand_ins: dict[str, str] = {}  # for each value that was revealed, what stands for it


def mark_of(value: Any) -> str:
    """A short hash of a value that only its owner can make, so that nobody else can try passwords on it."""
    key = _users_key()
    own, of_value = (hmac.new(key, text.encode(), "sha256").hexdigest() for text in ("", json.dumps(value)))
    return own[:KEY_DIGITS] + of_value[:8]


def hidden(value: Any) -> str:
    """What stands for a typed secret. This process and its children can turn it back."""
    mark = mark_of(value)
    os.environ[_TYPED_VARIABLE + mark] = json.dumps(value)
    return MASK + mark


def with_marks(options: Mapping[str, Any], ignored: Collection[str]) -> dict[str, Any]:
    """A component's options, with the mark of each variable that one reads, unless that is `ignored`."""
    own = {name: value for name, value in options.items() if name != MARKS}
    variables = VARIABLE.findall(str([value for name, value in own.items() if name not in ignored]))
    return own | {MARKS: {name: mark_of(_variable(name)) for name in variables}} if variables else own


def revealed(value: Any) -> Any:
    """Options, or one's value, with the secrets in place. One that was typed for another command stays."""
    if isinstance(value, Mapping):
        return {name: revealed(inner) for name, inner in value.items() if name != MARKS}
    if isinstance(value, list):
        return list(map(revealed, value))
    if not isinstance(value, str):
        return value
    if whole := TYPED.fullmatch(value):
        return _typed(whole)
    text = VARIABLE.sub(lambda found: _variable(found[1]), TYPED.sub(lambda found: str(_typed(found)), value))
    if value.startswith(_DECODING):
        from omegaconf import OmegaConf

        config = OmegaConf.create({"text": text[len(_DECODING) : -1], "value": _DECODING + "${text}}"})
        return OmegaConf.to_object(config)["value"]  # type: ignore[index, call-overload]
    return text


def scrubbed(text: str) -> str:
    """Text that may quote a revealed value, with what stands for it. A short one could be any word's part."""
    for value in sorted(_stand_ins, key=len, reverse=True):
        if len(value) >= (6 if value.isdecimal() else 4):
            for spelling in (value, repr(value)[1:-1]):
                text = text.replace(spelling, _stand_ins[value])
    return text


def forget_revealed() -> None:
    """Let the next command's messages hold any text that is no secret of that command's."""
    _stand_ins.clear()


def _variable(name: str) -> str:
    if name not in os.environ:
        raise InputError(
            f"The environment variable {name} is not set, and no record keeps its value. Set it."
        )
    _stand_ins[os.environ[name]] = f"${{oc.env:{name}}}"
    return os.environ[name]


def _typed(found: re.Match[str]) -> Any:
    value = json.loads(os.environ.get(_TYPED_VARIABLE + found[1], f'"{found[0]}"'))
    _stand_ins[str(value)] = found[0]
    return value


def _users_key() -> bytes:
    """Random bytes that are made on first use, and that only the user can read."""
    file = user_folder("config") / "key"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent) as draft, suppress(FileExistsError):
            draft.write(os.urandom(32).hex().encode())
            draft.flush()
            file.hardlink_to(Path(draft.name))  # of two workers, the first decides
    return file.read_bytes()
