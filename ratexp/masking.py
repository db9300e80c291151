"""Keeping passwords and keys out of messages and records."""

from __future__ import annotations

import re
from typing import Any

MASK = "***"

_SECRET_NAME = (
    r"(?:\w*_)?(?:password|passwd|pwd|secret|(?:api|access|secret)_?key|(?:access|auth|api|bearer|hf)_?token)"
)
_SHORTEST_TOKEN = 16  # a shorter value of an option called `token` is a word of a language model's
_IN_ADDRESS = re.compile(r"(://[^/:@\s]*:)(?!\$?[{])[^\s]*(?=@)")  # a placeholder is no password
_IN_QUERY = re.compile(rf"(?i)([?&;](?:{_SECRET_NAME}|sslpassword|token)=)(?!\$?[{{])[^&;\s'\"]+")
_IN_PYTHON = re.compile(rf"(?i)(\b{_SECRET_NAME}[\"']?(?:\s*:\s*str)?\s*[:=]\s*([\"']))[^\"'\n]+(?=\2)")
_IN_YAML = re.compile(r"(?m)^( *(\w+): +)([^\s$].*)$")


def masked_addresses(text: str) -> str:
    """Return the text with the password of each URL masked, before the host and in the query."""
    return _IN_ADDRESS.sub(rf"\1{MASK}", _IN_QUERY.sub(rf"\1{MASK}", text))


def masked_config(value: Any, name: str = "") -> Any:
    """Return a config, or its value under the key `name`, with secret options and URLs' passwords masked."""
    if isinstance(value, dict):
        return {key: masked_config(inner, str(key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked_config(inner, name) for inner in value]
    if not isinstance(value, str):
        return value
    return MASK if _is_secret(name, value) else masked_addresses(value)


def masked_argument(argument: str) -> str:
    """Return an argument of a command with its secret masked, if it is `key=value` or holds a URL."""
    key, equals, value = argument.partition("=")
    is_looked_up = value.startswith("${")  # as ${oc.env:API_KEY}, which only says where the secret is
    if equals and not is_looked_up and _is_secret(re.split(r"\W", key)[-1], value):
        return f"{key}={MASK}"
    return masked_addresses(argument)


def masked_python(source: str) -> str:
    """Return source code with URLs' passwords masked, and the strings given to names such as API_KEY."""
    return masked_addresses(_IN_PYTHON.sub(rf"\1{MASK}", source))


def masked_yaml(source: str) -> str:
    """Return a config file with its secret options and URLs' passwords masked."""

    def masked_line(line: re.Match[str]) -> str:
        start, name, value = line.groups()
        is_unset = value.split()[0] in ("null", "???")
        return f"{start}'{MASK}'" if _is_secret(name, value) and not is_unset else line[0]

    return masked_addresses(_IN_YAML.sub(masked_line, source))


def _is_secret(name: str, value: str) -> bool:
    """Whether an option's name says that its value is a secret."""
    if name.lower() == "token":
        return len(value) >= _SHORTEST_TOKEN
    return bool(value) and re.fullmatch(_SECRET_NAME, name, re.IGNORECASE) is not None
