"""Finding typed secrets by their names, in configs, commands, messages and source."""

from __future__ import annotations

import io
import re
import tokenize
from functools import lru_cache
from typing import Any

from ratexp.framework.hiding import MARKS, MASK, TYPED, hidden, scrubbed

_PASSWORD = r"(?:\w*_|ssl)?(?:password|passwd|pwd|passphrase|db_pass)"
_KEY = (
    r"(?:\w*_)?(?:secret|credentials|(?:api|access|secret|private)_?key|(?:access|auth|api|bearer|hf)_?token)"
    r"|token|authorization"
)
# Under these names only a long run of letters and digits is a secret: a language model has tokens too.
_TOKEN = r"\w*_token"
_TOKEN_VALUE = r"(?:(?:Bearer|Basic|Token) )?[\w.+/=-]{16,}"
_NO_VALUE = ("", MASK, "null", "???", "true", "false", "True", "False")

# Neither takes a placeholder for a password, nor a port and a path.
_IN_ADDRESS = re.compile(r"(://[^/:@\s]*:)(?!\d+/)[^\s{}]*(?=@)")
_IN_SETTING = re.compile(rf"(?i)(\b(?:{_PASSWORD}|{_KEY})=)(?!\$?[{{]|%[s(])[^&;\s'\"\\{{}}]+")
_IN_MAPPING = re.compile(r"""([{,] *["']?(\w+)["']?: *)("[^"]*"|'[^']*'|[^][{},]+)""")
_IN_YAML = re.compile(r"(?m)^([ #-]*(\w+): +)([^\s$#].*?)(?= +#|\s*$)")
_IN_REMARK = re.compile(r"""(\b(\w+)["']? *[:=] *)("[^"\n]+"|'[^'\n]+')""")
# The code before a string that gives it a name: `x =`, `x: str =`, `"x":`, `["x"] =` and `getenv("x",`.
_NAMING = re.compile(r"""(\w+)["']? (?:\] |: str )?[:=]$|(?:get|getenv|setdefault) \( ["'](\w+)["'] ,$""")
_TEXT_TOKENS = ("STRING", "FSTRING_MIDDLE", "COMMENT")


def masked_addresses(text: str) -> str:
    """Return the text with the password of each URL or connection string masked."""
    return _IN_ADDRESS.sub(rf"\1{MASK}", _IN_SETTING.sub(rf"\1{MASK}", text))


def masked_message(text: str) -> str:
    """Return a message without the secrets that this command knows, and without any URL's password."""
    return masked_addresses(scrubbed(text))


def masked_config(value: Any, name: str = "") -> Any:
    """Return a config, or its value under the key `name`, with secret options and URLs' passwords hidden."""
    if isinstance(value, dict):
        return {
            key: inner if key == MARKS else masked_config(inner, str(key)) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [masked_config(inner, name) for inner in value]
    if isinstance(value, str | int) and _is_secret(name, str(value)) and not TYPED.fullmatch(str(value)):
        return hidden(value)
    return (
        _IN_ADDRESS.sub(_hidden_rest, _IN_SETTING.sub(_hidden_rest, value))
        if isinstance(value, str)
        else value
    )


def masked_argument(argument: str) -> str:
    """Return an argument of a command with its secrets masked, if it is `key=value` or holds a URL."""
    key, equals, value = argument.partition("=")
    if not equals or "://" in key:
        return masked_addresses(argument)
    if _is_secret(re.split(r"\W", key)[-1], value):
        return f"{key}={MASK}"
    return f"{key}={masked_addresses(_IN_MAPPING.sub(_masked_entry, value))}"


def masked_yaml(source: str) -> str:
    """Return a config file with its secret options and URLs' passwords masked."""
    return masked_addresses(_IN_MAPPING.sub(_masked_entry, _IN_YAML.sub(_masked_entry, source)))


def masked_remark(text: str) -> str:
    """Return text that may quote code, such as a comment or a traceback, with its secrets masked."""
    return masked_addresses(_IN_REMARK.sub(_masked_entry, text))


def masked_python(source: str) -> str:
    """Return valid source code with URLs' passwords masked, and the strings given to names such as API_KEY.

    Only strings and comments change, so it stays valid.
    """
    lines = io.StringIO(source).readlines()
    tokens = [each for each in tokenize.generate_tokens(iter(lines).__next__) if each.string.strip()]
    for place, token in reversed(list(enumerate(tokens))):  # so that the places before stay right
        if tokenize.tok_name[token.type] not in _TEXT_TOKENS:
            continue
        before = " ".join(each.string for each in tokens[max(0, place - 4) : place])
        masked = _masked_token(token, before)
        if masked != token.string:
            (first, start), (last, end) = token.start, token.end
            lines[first - 1 : last] = [lines[first - 1][:start] + masked + lines[last - 1][end:]]
    return "".join(lines)


def _masked_token(token: tokenize.TokenInfo, before: str) -> str:
    """A string or a comment without its secrets. `before` is the last tokens before it, with spaces."""
    if token.type == tokenize.COMMENT:
        return masked_remark(token.string)
    naming = _NAMING.search(before)
    literal = re.fullmatch(r"(?is)([bru]*)(\"\"\"|'''|\"|')(.*)\2", token.string)
    if naming and literal:
        prefix, quote, value = literal.groups()
        if _is_secret(naming[1] or naming[2], value):
            return f"{prefix}{quote}{MASK}{quote}"
    return masked_addresses(token.string)


def _masked_entry(entry: re.Match[str]) -> str:
    """Replace a match, whose groups are all before the value, the name in that, and the value."""
    start, name, value = entry.groups()
    return f"{start}'{MASK}'" if _is_secret(name, value) else entry[0]


def _hidden_rest(found: re.Match[str]) -> str:
    """Replace a match, all of which is a secret but for its first group."""
    secret = found[0].removeprefix(found[1])
    return found[0] if secret.startswith(MASK) else found[1] + hidden(secret)


@lru_cache(4096)  # the runs of a sweep share most of their options
def _is_secret(name: str, value: str) -> bool:
    """Whether an option's name says that its value, which may be in quotes, is a secret."""
    value = value.strip("\"' ")
    is_looked_up = value == "$" or "${" in value  # as ${oc.env:KEY}, which only says where it is
    if value in _NO_VALUE or is_looked_up:
        return False
    if re.fullmatch(_KEY, name, re.IGNORECASE):
        return not (value.isdecimal() and len(value) < 8)  # a short number is a setting
    if re.fullmatch(_TOKEN, name, re.IGNORECASE):
        return re.fullmatch(_TOKEN_VALUE, value) is not None
    return re.fullmatch(_PASSWORD, name, re.IGNORECASE) is not None
