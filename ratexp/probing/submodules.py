"""Finding a module's layers: by their names, or else its blocks."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

from torch import nn

from ratexp.errors import InputError

_MOST_NAMES_LISTED = 200
_STACKS = (nn.Sequential, nn.ModuleList)


def submodules_of(module: nn.Module) -> dict[str, nn.Module]:
    """Every submodule by its name, as it was before any `torch.compile`."""
    return {_uncompiled(name): each for name, each in module.named_modules(remove_duplicate=False)}


def find(module: nn.Module, name: str) -> tuple[nn.Module, int | None]:
    """The submodule, and which of its calls is meant, if the name says."""
    submodules, plain = submodules_of(module), _uncompiled(name)
    if plain in submodules:
        return submodules[plain], None
    path, _, call = plain.rpartition("#")
    if path in submodules and call.isdecimal() and int(call) > 0 and "#" in name:
        return submodules[path], int(call)
    close = difflib.get_close_matches(name, submodules, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"The module has no layer {name!r}.{hint} {known_names(module)}")


def shared_layers(module: nn.Module, names: Sequence[str]) -> Sequence[str]:
    """Another network's layer names if this module has them all, and else none, which means its blocks."""
    submodules = submodules_of(module)
    return names if all(_uncompiled(name).partition("#")[0] in submodules for name in names) else ()


def known_names(module: nn.Module) -> str:
    """A sentence for error messages that lists the submodules' names and types."""
    named = [(name, each) for name, each in submodules_of(module).items() if name]
    listed = [f"{name!r} ({type(each).__name__})" for name, each in named[:_MOST_NAMES_LISTED]]
    if len(named) > len(listed):
        listed.append(f"and {len(named) - len(listed)} more in module.named_modules()")
    return f"Its layers are {', '.join(listed)}." if listed else "It has no submodules: '' names it whole."


def blocks_of(module: nn.Module) -> list[str]:
    """The names of the parts that the module stacks, such as residual blocks or a transformer's layers.

    A module with under two of them gives its layers that have a matrix of weights.
    """
    uses = Counter(type(each) for each in module.modules())

    def within(parent: nn.Module, prefix: str) -> Iterator[str]:
        is_stack = isinstance(parent, _STACKS)
        for name, child in parent.named_children():
            if not list(child.children()) or name == "parametrizations":
                continue
            is_repeated = uses[type(child)] > 1 and type(child) not in _STACKS
            inner = [] if is_stack and is_repeated else list(within(child, f"{prefix}{name}."))
            if is_stack and not inner:
                yield prefix + name
            yield from inner

    blocks = list(map(_uncompiled, within(module, "")))
    if len(blocks) >= 2:
        return blocks
    return [
        name
        for name, each in submodules_of(module).items()
        if any(weights.ndim >= 2 for weights in each.parameters(recurse=False))
    ]


def _uncompiled(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != "_orig_mod")
