"""Telling whether the user's code has changed. Comments, docstrings and layout are no change.

A target that a config names is judged by its source. A class that was given as an object may have none, as in
a notebook, and is judged by its compiled code, which only the same version of Python can compare.
"""

from __future__ import annotations

import ast
import dis
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ratexp.errors import RatexpError, describe
from ratexp.framework.plugins.sources import SourceModule, is_users_file, sources_of

NO_OWN_CODE = ""  # the fingerprint of what ratexp or a library provides
_COMPILED = f"python{sys.version_info.major}.{sys.version_info.minor}:"

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Code that uses one of these can reach a definition without naming it.
_LOOKUPS = {"getattr", "globals", "vars", "eval", "exec"}
_LOOKUP_ATTRIBUTES = {"__dict__", "getmembers", "import_module"}
_CHANGING_METHODS = {"append", "extend", "add", "update", "setdefault", "pop", "clear"}


def fingerprint_of(target: str) -> str | None:
    """The fingerprint of the code behind a dotted name, or None if that code is not here. Runs none of it."""
    module, _, name = target.rpartition(".")
    if module == "__main__":
        found = getattr(sys.modules["__main__"], name, None)
        return None if found is None else fingerprint_of_objects(found)
    try:
        sources = sources_of(target)
    except (SyntaxError, ValueError) as error:
        raise RatexpError(f"The code of {target} is broken: {describe(error)}") from error
    if sources is None:
        return None
    return _source_fingerprint(sources.modules, target) if sources.modules else NO_OWN_CODE


def fingerprint_of_objects(*objects: object) -> str:
    """The fingerprint of classes or functions in memory, with all of the user's code and values they use."""
    seen: set[int] = set()
    parts = [part for each in objects for part in _described(each, seen, ())]
    return _COMPILED + _digest(parts) if seen else NO_OWN_CODE


def is_of_objects(fingerprint: str) -> bool:
    """Whether `fingerprint_of_objects` made it, under any version of Python."""
    return ":" in fingerprint


def are_comparable(first: str, second: str) -> bool:
    """Whether two fingerprints were taken in the same way, so that a difference means changed code."""
    return NO_OWN_CODE in (first, second) or first.rpartition(":")[0] == second.rpartition(":")[0]


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]


# By source.


@dataclass(frozen=True, eq=False)
class _Statement:
    """A top-level statement. `defines` is the name that it only binds, or None if it may do more."""

    module: str
    node: ast.AST
    defines: str | None


@lru_cache(64)
def _source_fingerprint(modules: tuple[SourceModule, ...], target: str) -> str:
    """Hash the statements that the target can reach, so that an edit to its neighbour is no change to it.

    Names are followed without regard to their module, which can only count too much.
    """
    own_names = {node.name for each in modules for node in each.tree.body if isinstance(node, _DEFINITIONS)}
    statements = [statement for module in modules for statement in _statements(module, own_names)]
    needed: set[str | None] = {None, "__getattr__", *target.split(".")}
    reached: list[_Statement] = []
    while new := [each for each in statements if each.defines in needed and each not in reached]:
        reached += new
        nodes = [node for each in new for node in ast.walk(each.node)]
        needed.update(name for node in nodes for name in _mentioned(node))
        if any(map(_is_lookup, nodes)):
            needed.update(each.defines for each in statements)

    def order(statement: _Statement) -> tuple[str, str]:
        is_movable = isinstance(statement.node, (*_DEFINITIONS, ast.Import, ast.ImportFrom))
        return statement.module, (statement.defines or "") if is_movable else ""

    in_order = sorted((each for each in statements if each in reached), key=order)
    return _digest([f"{each.module} {_dumped(each.node)}" for each in in_order])


def _statements(module: SourceModule, own_names: set[str]) -> Iterator[_Statement]:
    """A module's statements that run on import, with one for each imported name.

    `own_names` are the user's functions and classes. What they decorate or are a base of may be entered
    in a registry, and so is more than a definition.
    """
    statement = partial(_Statement, module.name)
    for node in module.tree.body:
        if isinstance(node, _DEFINITIONS):
            heads = [*node.decorator_list, *getattr(node, "bases", ())]
            named = {name for head in heads for part in ast.walk(head) for name in _mentioned(part)}
            yield statement(node, None if named & own_names else node.name)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                yield statement(ast.Import([alias]), alias.asname or alias.name.partition(".")[0])
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                bound = None if alias.name == "*" else alias.asname or alias.name
                yield statement(ast.ImportFrom(node.module, [alias], node.level), bound)
        elif not _is_docstring(node) and not ast.unparse(node).startswith("if __name__ == '__main__':"):
            yield statement(node, _constant_name(node))


def _constant_name(node: ast.stmt) -> str | None:
    """The name that a statement assigns, if it assigns one and calls nothing."""
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    calls = any(isinstance(part, ast.Call) for part in ast.walk(node))
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) and not calls else None


def _mentioned(node: ast.AST) -> list[str]:
    """The name that one node refers to, if any. A string may be one, as in an annotation."""
    name = next((getattr(node, field) for field in ("id", "attr", "name") if hasattr(node, field)), None)
    name = node.value if isinstance(node, ast.Constant) else name
    return [name] if isinstance(name, str) else []


def _is_lookup(node: ast.AST) -> bool:
    return getattr(node, "id", None) in _LOOKUPS or getattr(node, "attr", None) in _LOOKUP_ATTRIBUTES


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _dumped(node: Any) -> str:
    """A syntax tree as text, without docstrings, and without the empty fields that a newer Python adds."""
    if isinstance(node, list):
        return f"[{','.join(_dumped(each) for each in node if not _is_docstring(each))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = [f"{name}={_dumped(value)}" for name, value in ast.iter_fields(node) if value not in (None, [])]
    return f"{type(node).__name__}({','.join(parts)})"


# By compiled code.


def _described(value: Any, seen: set[int], around: tuple[int, ...]) -> Iterator[str]:
    """Yield texts that stand for a value and all that it is made of.

    `seen` gathers the ids of the user's classes, functions and modules, each of which is described once.
    `around` has those of the values that this one is inside of, since a value may hold itself.
    """
    if value is None or isinstance(value, bool | int | float | complex | str | bytes):
        yield repr(value)
    elif id(value) in seen or id(value) in around:
        yield "again"
    elif isinstance(value, set | frozenset):
        for item in sorted(value, key=lambda item: list(_described(item, set(seen), around))):
            yield from _described(item, seen, around)
    else:
        if _is_users(value):
            seen.add(id(value))
        yield "("
        for part in _parts_of_code(value) if _is_users(value) else _parts_of_value(value):
            yield from _described(part, seen, (*around, id(value)))
        yield ")"


def _parts_of_value(value: Any) -> Iterable[Any]:
    """What a value is made of, unless it is the user's code."""
    kind = type(value)
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, Enum):
        return [value.name, value.value]
    if "__wrapped__" in dir(value):  # a static method, or a library's decorator
        return [value.__wrapped__]
    if hasattr(kind, "__array__"):
        return _parts_of_array(value)
    if hasattr(kind, "named_parameters"):  # a torch module
        return [kind, repr(value), value.state_dict()]
    if is_dataclass(value):
        return [kind, {field.name: getattr(value, field.name, None) for field in fields(value)}]
    if _is_users(kind) or isinstance(value, SimpleNamespace):
        return [kind, getattr(value, "__dict__", None)]
    # A library's object. It shows its settings, as a path or an estimator does, or only what and where it is.
    shown = repr(value)
    shows_settings = not shown.startswith("<") and " at 0x" not in shown and value is not os.environ
    return [kind, shown if shows_settings else getattr(value, "__name__", None)]


def _parts_of_array(value: Any) -> list[Any]:
    """The shape and the contents of an array, a tensor or a table, with the names of a table's columns."""
    array = np.asarray(value.detach().cpu().double() if hasattr(value, "requires_grad") else value)
    contents = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    columns = list(map(str, value.columns)) if hasattr(type(value), "columns") else None
    return [array.shape, columns, hashlib.sha256(contents).hexdigest()]


def _is_users(value: Any) -> bool:
    """Whether this is a class, function or module that the user wrote, in a file or in a notebook."""
    if isinstance(value, FunctionType):
        home = value.__globals__
    elif isinstance(value, type | ModuleType):
        module = sys.modules.get(value.__module__) if isinstance(value, type) else value
        home = vars(module) if module else {"__name__": "__main__"}
    else:
        return False
    return home.get("__name__") == "__main__" or is_users_file(home.get("__file__"))


def _parts_of_code(value: type | FunctionType | ModuleType) -> list[Any]:
    """What decides how a function, a class or a module behaves."""
    if not isinstance(value, FunctionType):
        members = sorted(vars(value).items())
        own = [(name, member) for name, member in members if callable(member) or not name.startswith("__")]
        return [getattr(value, "__bases__", ()), own]
    instructions = list(_instructions(value.__code__))
    read = {argument for operation, argument in instructions if operation == "LOAD_GLOBAL"}
    used = {name: value.__globals__.get(name) for name in sorted(read - _changed_names(instructions))}
    enclosed = []
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            enclosed.append(cell.cell_contents)
    return [instructions, value.__defaults__, value.__kwdefaults__, used, enclosed]


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each operation with its argument, those of inner functions too. A jump's is its target's place."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [step.offset for step in steps]
    yield "ARGUMENTS", code.co_varnames
    for step in steps:
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opcode in dis.hasjrel:
            yield step.opname, int(np.searchsorted(offsets, step.argval))
        else:
            yield step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval


def _changed_names(instructions: Sequence[tuple[str, Any]]) -> set[str]:
    """The globals that the code assigns or adds to. Those are its notes, and not its settings."""
    changed = {argument for operation, argument in instructions if operation == "STORE_GLOBAL"}
    for place, (operation, name) in enumerate(instructions[:-2]):
        (_, following), (then, _) = instructions[place + 1 : place + 3]
        is_method = isinstance(following, str) and following in _CHANGING_METHODS
        if operation == "LOAD_GLOBAL" and (is_method or then == "STORE_SUBSCR"):
            changed.add(name)
    return changed
