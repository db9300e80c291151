"""Catching the outputs of named submodules, and leaving the module as it was."""

from __future__ import annotations

import difflib
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ratexp.errors import InputError, RatexpWarning, describe

_MOST_NAMES_LISTED = 200


class Taps:
    """Reads the layers with the given names. `relu#2` is the second call of the submodule `relu`."""

    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        if not isinstance(module, nn.Module):
            raise InputError(f"probe reads a torch.nn.Module, not a {type(module).__name__}.")
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("A TorchScript module takes no hooks. Probe the module that it was made from.")
        self.module, self.names = module, list(names)
        self.places = [_find(module, name) for name in names]
        if not names or len(set(self.places)) < len(names):
            raise InputError(
                f"layers must name one or more submodules, each once, not {self.names}. The calls of one "
                f"that runs twice are NAME#1 and NAME#2. {_known_names(module)}"
            )
        if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
            raise InputError("The module has lazy layers with no weights yet. Run it once before probing it.")
        tensors = [each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point()]
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.dtype = tensors[0].dtype if tensors else None
        self.widths: list[int] = []  # known from the first batch on
        self._calls: Counter[nn.Module] = Counter()
        self._caught: dict[int, Tensor | None] = {}  # by place in `names`, in the order of the calls

    @contextmanager
    def attached(self, seed: int) -> Iterator[None]:
        """Put the module in eval mode with hooks on, and seed the generator that a DataLoader shuffles by."""
        with ExitStack() as undo:
            undo.enter_context(torch.random.fork_rng([self.device] if self.device.type == "cuda" else []))
            undo.enter_context(torch.no_grad())
            undo.enter_context(_restored(self.module))
            for submodule in {submodule for submodule, _ in self.places}:
                undo.enter_context(submodule.register_forward_hook(self._catch))
            torch.default_generator.manual_seed(seed)
            self.module.eval()
            yield

    def read(self, inputs: Tensor | dict[str, Tensor], rows: int) -> list[np.ndarray]:
        """Each layer's activations for a batch of so many rows, as floats of shape (rows, units)."""
        if not self.widths and rows > 2:
            # Another axis may be as long as the batch by chance, but not at two sizes of batch.
            self._forward(_each(inputs, lambda tensor: tensor[1:].clone()), rows - 1)
        return self._forward(inputs, rows)

    def _forward(self, inputs: Tensor | dict[str, Tensor], rows: int) -> list[np.ndarray]:
        """Run the module once, and give what `read` gives. A layer must keep its width in every batch."""
        self._calls.clear()
        self._caught.clear()
        given = _each(inputs, partial(self._converted, may_be_mask=isinstance(inputs, dict)))
        try:
            if isinstance(given, dict):
                self.module(**given)
            else:
                self.module(given)
        except Exception as error:
            kinds = _each(given, lambda tensor: f"{tensor.dtype} of shape {tuple(tensor.shape)}")
            raise InputError(f"The module failed on a batch of {kinds}: {describe(error)}") from error
        activations = [self._rows_of(place, rows) for place in range(len(self.names))]
        widths = [each.shape[1] for each in activations]
        if not self.widths:
            self.widths = widths
            self._check_order()
        for name, before, now in zip(self.names, self.widths, widths, strict=True):
            if before != now:
                raise InputError(
                    f"The layer {name!r} gave {before:,} values a row, and then {now:,}. "
                    "Pad the inputs to one size, or name a layer after the pooling."
                )
        return activations

    def _converted(self, tensor: Tensor, may_be_mask: bool) -> Tensor:
        """Real numbers, bytes and bits take the module's type. Other integers may be an embedding's index."""
        is_value = tensor.is_floating_point() or (
            tensor.dtype in (torch.uint8, torch.bool) and not may_be_mask
        )
        return tensor.to(self.device, self.dtype if is_value else None)

    def _catch(self, submodule: nn.Module, arguments: Any, output: Any) -> None:
        """The forward hook: count this call, and keep its output, batch first, if it is a named layer."""
        self._calls[submodule] += 1
        for place, (wanted, call) in enumerate(self.places):
            if wanted is submodule and (call or 1) == self._calls[submodule]:
                tensor = _first_tensor(output)
                if tensor is not None:
                    # A copy, since an in-place ReLU or a skip connection may overwrite the output.
                    tensor = tensor.to("cpu", torch.promote_types(tensor.dtype, torch.float32), copy=True)
                    if tensor.ndim == 3 and not getattr(submodule, "batch_first", True):
                        tensor = tensor.transpose(0, 1)
                self._caught[place] = tensor

    def _rows_of(self, place: int, rows: int) -> np.ndarray:
        """What the last forward pass caught for `names[place]`, checked and flattened to (rows, units)."""
        name, (submodule, call) = self.names[place], self.places[place]
        calls = self._calls[submodule]
        if place not in self._caught:
            raise InputError(
                f"The layer {name!r} did not run: a forward pass calls that submodule {calls} times. "
                "Name one that the module calls."
            )
        if call is None and calls > 1:
            raise InputError(
                f"The submodule {name!r} runs {calls} times in a forward pass. "
                f"Say which call you mean, from '{name}#1' to '{name}#{calls}'."
            )
        tensor = self._caught[place]
        if tensor is None or not tensor.numel() or (rows > 1 and tensor.shape[:1] != (rows,)):
            gave = "no tensor" if tensor is None else f"the shape {tuple(tensor.shape)}"
            raise InputError(
                f"For {rows} rows the layer {name!r} gave {gave}. Name a layer whose first axis is the batch."
            )
        activations = tensor.detach().reshape(rows, -1).numpy()
        if np.isnan(activations).any():
            raise InputError(f"The layer {name!r} gave NaN. Check the inputs and the weights.")
        return activations

    def _check_order(self) -> None:
        """Warn if the last forward pass ran the layers in another order than they were named in."""
        if (order := [self.names[place] for place in self._caught]) != self.names:
            warnings.warn(
                f"The layers run in the order {order}, but were named as {self.names}. Each is compared with "
                "the one named before it, as if that were the shallower.",
                RatexpWarning,
                stacklevel=2,
            )


def _find(module: nn.Module, name: str) -> tuple[nn.Module, int | None]:
    """The submodule, and which of its calls is meant, if the name says."""
    submodules = dict(module.named_modules(remove_duplicate=False))
    if name in submodules:
        return submodules[name], None
    path, _, call = name.rpartition("#")
    if path in submodules and call.isdecimal() and int(call) > 0 and "#" in name:
        return submodules[path], int(call)
    close = difflib.get_close_matches(name, submodules, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"The module has no layer {name!r}.{hint} {_known_names(module)}")


def _known_names(module: nn.Module) -> str:
    """A sentence for error messages that lists the submodules' names and types."""
    named = [(name, each) for name, each in module.named_modules(remove_duplicate=False) if name]
    listed = [f"{name!r} ({type(each).__name__})" for name, each in named[:_MOST_NAMES_LISTED]]
    if len(named) > len(listed):
        listed.append(f"and {len(named) - len(listed)} more in module.named_modules()")
    return f"Its layers are {', '.join(listed)}." if listed else "It has no submodules: '' names it whole."


def _each(inputs: Any, change: Any) -> Any:
    """Apply `change` to one tensor, or to each value of a dict of them."""
    return {key: change(one) for key, one in inputs.items()} if isinstance(inputs, dict) else change(inputs)


def _first_tensor(output: Any) -> Tensor | None:
    """The first tensor in nested tuples, lists and dicts, which is an LSTM's or an attention's output."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        for part in output:
            if (tensor := _first_tensor(part)) is not None:
                return tensor
    return None


@contextmanager
def _restored(module: nn.Module) -> Iterator[None]:
    """Put back each submodule's mode and attributes, and the tensors that can change in eval mode."""
    was_training = module.training
    # `named_buffers` leaves out a buffer that is None, which a forward pass may fill, so its dict is read.
    tables = [(table, dict(table)) for each in module.modules() for table in (vars(each), each._buffers)]
    # An embedding with max_norm rescales the rows that it looks up.
    rescaled = (each.get_parameter("weight") for each in module.modules() if getattr(each, "max_norm", None))
    tensors = [(tensor, tensor.clone()) for tensor in chain(module.buffers(), rescaled)]
    try:
        yield
    finally:
        module.train(was_training)  # a module may do more in `train` than set the flag
        for table, before in tables:
            table.clear()
            table.update(before)
        for tensor, values in tensors:
            if tensor.is_sparse or not torch.equal(tensor, values):
                tensor.data = values
