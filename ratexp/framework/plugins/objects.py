"""The inputs of a model that was given as an object. A notebook's class has no source, so memory decides."""

from __future__ import annotations

import copyreg
import dis
import platform
import sys
import uuid
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from ratexp.framework.files import short_hash
from ratexp.framework.plugins.inputs import STATE, Inputs
from ratexp.framework.plugins.sources import is_library, is_ours

CLASS = "the object's class (with all that it uses)"


def inputs_of_object(model: object) -> Inputs:
    """Hash an object's class, with all that it uses, and its state. What cannot be read equals nothing.

    Given a class, it hashes no state.
    """
    walk, hashes = _Walk(), {}
    parts = {CLASS: model} if isinstance(model, type) else {CLASS: type(model), STATE: model}
    for name, value in parts.items():
        try:
            hashes[name] = short_hash(walk.described(value))
        except Exception:  # such as a connection, or a generator
            hashes[name] = f"unknown {uuid.uuid4().hex}"
    return Inputs(sorted(walk.imported), hashes, versions={"python": platform.python_version()})


class _Walk:
    """Describes values as pickle would, but looks into the user's classes and functions too."""

    def __init__(self) -> None:
        self.imported: set[str] = set()  # the names of what is known by its source or its version
        self._seen: dict[int, tuple[int, object]] = {}  # it holds each value, so that no id is used again

    def described(self, value: Any) -> Any:
        """Plain data that stand for a value and all that it is made of."""
        if value is None or type(value) in (bool, int, float, complex, str, bytes, type(...)):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(_Walk().described(item)) for item in value)
        if type(value) is not tuple:
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
        return [type(value).__name__, *map(self.described, self._parts(value))]

    def _parts(self, value: Any) -> Iterable[Any]:
        """What a value is made of."""
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, MappingProxyType):
            return value.items()
        if isinstance(value, type | FunctionType | ModuleType):
            return self._parts_of_definition(value)
        if isinstance(value, CodeType):
            steps = dis.get_instructions(value)
            self.imported.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
        if isinstance(value, property | cached_property):
            return [getattr(value, name, None) for name in ("fget", "fset", "func")]
        if hasattr(type(value), "requires_grad"):  # a tensor, whose pickle holds an address
            return [str(value.dtype), value.detach().cpu().double().numpy()]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            import joblib  # importing it sets an environment variable

            return [joblib.hash(value)]
        if "__wrapped__" in dir(value):  # a static method, or a library's decorator
            return [value.__wrapped__]
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # the name of a global
            return [reduced]
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _parts_of_definition(self, value: Any) -> list[Any]:
        """What decides how a class, a function or a module behaves."""
        home = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        names = getattr(value, "__globals__", None) or getattr(home, "__dict__", {"__name__": "__main__"})
        file = Path(names.get("__file__") or "").resolve()
        is_users = names["__name__"] == "__main__" or (
            file.is_file() and not (is_library(file) or is_ours(file))
        )
        closure = value.__closure__ or () if isinstance(value, FunctionType) else ()
        cells = [cell.cell_contents for cell in closure]
        if not is_users:
            self.imported.add(names["__name__"])
            return [names["__name__"], value.__name__, vars(value).get("__wrapped__") or cells]
        if not isinstance(value, FunctionType):
            members = [(name, member) for name, member in vars(value).items() if _decides(name, member)]
            return [getattr(value, "__bases__", ()), members]
        code = value.__code__
        if value.__doc__ and code.co_consts[:1] == (value.__doc__,):
            code = code.replace(co_consts=("", *code.co_consts[1:]))
        used = {name: names[name] for name in sorted(_globals_of(code)) if name in names}
        return [code, value.__defaults__, value.__kwdefaults__, vars(value), used, cells]


def _globals_of(code: CodeType) -> set[str]:
    """The globals that some code may read, its inner functions included."""
    steps = list(dis.get_instructions(code))
    if any(step.argval in ("globals", "eval", "exec") for step in steps if step.opname == "LOAD_GLOBAL"):
        raise LookupError("It may use any global.")
    inner = [_globals_of(step.argval) for step in steps if isinstance(step.argval, CodeType)]
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}.union(*inner)


def _decides(name: str, member: Any) -> bool:
    """Whether a member of a class or a module is more than Python's own note on it."""
    return name != "_abc_impl" and (callable(member) or not name.startswith("__"))
