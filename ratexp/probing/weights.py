"""A module's state: leaving it as it was, telling it from another's, and a copy that has learned nothing."""

from __future__ import annotations

import copy
import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn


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
    with torch.random.fork_rng(cuda_devices(twin.parameters())), torch.no_grad():
        torch.manual_seed(seed)
        covered = [each for each in twin.modules() if hasattr(each, "reset_parameters")]
        for weights in twin.parameters():
            weights.copy_(weights.flatten()[torch.randperm(weights.numel())].view_as(weights))
        for submodule in reversed(covered):  # a block's own way comes after its layers'
            submodule.reset_parameters()  # type: ignore[operator]
    return twin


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


def cuda_devices(tensors: Iterable[Tensor]) -> list[torch.device]:
    """The GPUs that hold any of these, whose random generators must be put back."""
    return list({tensor.device for tensor in tensors if tensor.is_cuda})
