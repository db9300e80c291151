"""A module's layers and its state: finding the first, and restoring, hashing or redrawing the second."""

from __future__ import annotations

import copy
import difflib
import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ratexp.errors import InputError

_MOST_NAMES_LISTED = 200
_STACKS = (nn.Sequential, nn.ModuleList)


def submodules_of(module: nn.Module) -> dict[str, nn.Module]:
    """Every submodule by its name, as it was before any `torch.compile`."""
    return {uncompiled(name): each for name, each in module.named_modules(remove_duplicate=False)}


def find(module: nn.Module, name: str) -> tuple[nn.Module, int | None]:
    """The submodule, and which of its calls is meant, if the name says."""
    submodules, plain = submodules_of(module), uncompiled(name)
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
    return names if all(uncompiled(name).partition("#")[0] in submodules for name in names) else ()


def known_names(module: nn.Module) -> str:
    """A sentence for error messages that lists the submodules' names and types."""
    named = [(name, each) for name, each in submodules_of(module).items() if name]
    listed = [f"{name!r} ({type(each).__name__})" for name, each in named[:_MOST_NAMES_LISTED]]
    if len(named) > len(listed):
        listed.append(f"and {len(named) - len(listed)} more in module.named_modules()")
    return f"Its layers are {', '.join(listed)}." if listed else "It has no submodules: '' names it whole."


def blocks_of(module: nn.Module) -> list[str]:
    """The names of the parts that the module stacks, such as residual blocks or a transformer's layers."""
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

    return list(map(uncompiled, within(module, "")))


def weighted_layers(module: nn.Module) -> list[str]:
    """The names of the layers that have a matrix of weights, which stand in for a lack of blocks."""
    return [
        name
        for name, each in submodules_of(module).items()
        if any(weights.ndim >= 2 for weights in each.parameters(recurse=False))
    ]


def towers_of(module: nn.Module) -> list[nn.Module]:
    """The parts of a model of transformers that read inputs of their own, as CLIP's two or an encoder do."""
    models = {name: each for name, each in submodules_of(module).items() if hasattr(each, "main_input_name")}
    return [each for name, each in models.items() if name and "decoder" not in name] if "" in models else []


def uncompiled(name: str) -> str:
    """The name of a submodule or a weight as it was before any `torch.compile`."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


@contextmanager
def restored(module: nn.Module) -> Iterator[None]:
    """Put back each submodule's mode and attributes, and the tensors that can change in eval mode.

    The contents of its dicts and lists go back too. They hold its buffers and hooks, and a library that
    installs hooks on a first call also sets a flag: undoing only one of the two would break the module.
    """
    was_training = module.training
    attributes = [vars(each) for each in module.modules()]
    holders: list[Any] = [*attributes, *(value for each in attributes for value in each.values())]
    dicts = [(holder, dict(holder)) for holder in holders if type(holder) in (dict, OrderedDict)]
    lists = [(holder, list(holder)) for holder in holders if type(holder) is list]
    # An embedding with max_norm rescales the rows that it looks up.
    rescaled = (each.get_parameter("weight") for each in module.modules() if getattr(each, "max_norm", None))
    tensors = [(tensor, tensor.clone()) for tensor in chain(module.buffers(), rescaled)]
    try:
        yield
    finally:
        module.train(was_training)  # a module may do more in `train` than set the flag
        for holder, entries in dicts:
            holder.clear()
            holder.update(entries)
        for holder, items in lists:
            holder[:] = items
        for tensor, values in tensors:
            if tensor.is_sparse or not torch.equal(tensor, values):
                tensor.data = values


def untrained_copy(module: nn.Module, seed: int) -> nn.Module:
    """The same architecture with new weights, as each layer's `reset_parameters` draws them.

    Weights that no such method covers, as a class token, keep their values in a random order.
    """
    twin = copy.deepcopy(getattr(module, "_orig_mod", module))
    with seeded(seed, twin.parameters()), torch.no_grad():
        covered = [each for each in twin.modules() if hasattr(each, "reset_parameters")]
        for weights in twin.parameters():
            weights.copy_(weights.flatten()[torch.randperm(weights.numel())].view_as(weights))
        for submodule in reversed(covered):  # a block's own way comes after its layers'
            submodule.reset_parameters()  # type: ignore[operator]
    return twin


def weights_with_nan(module: nn.Module) -> list[str]:
    """The names of the weights that hold NaN, which is how `networks` marks those that a file lacks."""
    weights = chain(module.named_parameters(), module.named_buffers())
    return [name for name, values in weights if values.is_floating_point() and values.isnan().any()]


def weights_hash(module: nn.Module) -> str:
    """SHA-256 of the module's weights and buffers."""
    digest = hashlib.sha256()
    for values in module.state_dict().values():
        if isinstance(values, Tensor):
            digest.update(tensor_bytes(values))
    return digest.hexdigest()


def tensor_bytes(tensor: Tensor) -> memoryview:
    """A tensor's values in order, of any type and on any device."""
    plain = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return plain.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


@contextmanager
def seeded(seed: int, tensors: Iterable[Tensor] = ()) -> Iterator[None]:
    """Seed the generators of the CPU and of the GPUs that hold these tensors, and then put them back."""
    cards = sorted({tensor.device.index for tensor in tensors if tensor.is_cuda})
    with torch.random.fork_rng(cards):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[card] for card in cards)):
            generator.manual_seed(seed)
        yield
