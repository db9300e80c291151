"""Checking options against the signature that will receive them, for configs and Python calls alike."""

from __future__ import annotations

import difflib
import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ratexp.errors import InputError

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_LENIENT = ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True, allow_inf_nan=False)


def checked_options(
    target: Callable[..., Any], options: Mapping[str, Any], prefix: str, *, skip: int = 0
) -> dict[str, Any]:
    """Convert the options to their annotated types, or raise an InputError that names the first bad one.

    `prefix` is their place in a config, such as "model.". The first `skip` parameters are not options.
    """
    parameters = list(inspect.signature(target).parameters.values())[skip:]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if not any(p.kind == p.VAR_KEYWORD for p in parameters):
        _refuse_unknown(options, named, prefix)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"{prefix}{name} needs a value. Add {prefix}{name}=... to the command.")
    hints = _type_hints(target)
    return {name: _converted(value, hints.get(name, Any), prefix + name) for name, value in options.items()}


def checked(group: str) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Make a function check a direct call as it would be checked as an option of the config `group`."""

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            given = dict(zip(names, args, strict=False))
            if len(args) > len(names) or given.keys() & kwargs.keys():
                raise InputError(f"{function.__qualname__} got too many arguments, or one of them twice.")
            return function(**checked_options(function, given | kwargs, f"{group}."))  # type: ignore[call-arg]

        return call

    return decorate


def describe_call(function: Callable[..., Any], options: Mapping[str, Any]) -> str:
    """The call as one would type it, less the options that are at their defaults. For a model's repr."""
    parameters = inspect.signature(function).parameters
    shown = (
        f"{name}={plain(value)!r}"
        for name, value in options.items()
        if plain(value) != plain(parameters[name].default)
    )
    return f"{function.__name__}({', '.join(shown)})"


def plain(value: Any) -> Any:
    """The value with NumPy's arrays and numbers, tuples and ranges turned into lists and numbers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def _refuse_unknown(given: Iterable[str], known: Iterable[str], prefix: str) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = (
                f"Did you mean {prefix}{close[0]}?" if close else f"Known here: {', '.join(known) or 'none'}."
            )
            raise InputError(f"Unknown key {prefix}{key}. {hint}")


def _type_hints(target: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(
            target.__init__ if inspect.isclass(target) else target, include_extras=True
        )
    except (NameError, TypeError):  # annotations meant for a type checker only
        return {}


def _converted(value: Any, annotation: Any, key: str) -> Any:
    if annotation is Any:
        return value
    value = plain(value)
    try:
        converted = _adapter(annotation).validate_python([value])[0]
    except ValidationError as error:
        if value is None:
            raise InputError(f"{key} needs a value. Add {key}=... to the command.") from None
        first = error.errors()[0]
        reason = "it should be a list, as in [64,32]" if "Sequence" in first["msg"] else first["msg"]
        raise InputError(
            f"{key}={value} is not allowed: {reason.replace('Input should', 'it should')}."
        ) from None
    if isinstance(value, bool) and type(converted) in (int, float):
        raise InputError(f"{key}={value} is not allowed: it should be a number.")
    return converted


def _adapter(annotation: Any) -> TypeAdapter[list[Any]]:
    # Inside a list, any annotation accepts a config: a dataclass on its own would refuse one.
    return TypeAdapter(list[annotation], config=_LENIENT)
