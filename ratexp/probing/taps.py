"""Running a module on a batch, and catching what its submodules give."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from ratexp.errors import InputError, describe
from ratexp.probing.arguments import Batch
from ratexp.probing.modules import restored, seeded, submodules_of, weights_with_nan
from ratexp.probing.positions import Channels, Layout, Masks, latest_channels, pooled
from ratexp.probing.states import Pool

Place = tuple[nn.Module, int]
"""A submodule, and the number of one of its calls, from 1."""


class Output(NamedTuple):
    """What one call gave. A packed sequence brings its own mask. `latest` is as for `Layout.of`."""

    values: Tensor | None
    is_real: Tensor | None
    latest: Channels | None


class Tapped(NamedTuple):
    """A layer that is read: its name, the call that gives it, and the axes of that call's output."""

    name: str
    place: Place
    layout: Layout


class Taps:
    """Hooks on a module. `calls`, `outputs` and `time_first_shape` describe the last forward pass.

    `entry` is what is called: the module or one of its towers. `time_first_shape` is that of the first input
    to a layer with batch_first=False, and `takes_time_first` turns the main input for such a layer.
    """

    def __init__(self, module: nn.Module) -> None:
        if not isinstance(module, nn.Module):
            raise InputError(f"probe reads a torch.nn.Module, not a {type(module).__name__}.")
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("A TorchScript module takes no hooks. Probe the module that it was made from.")
        if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
            raise InputError("The module has lazy layers with no weights yet. Run it once before probing it.")
        self.module = self.entry = module
        self.takes_time_first = False
        tensors = [each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point()]
        self.dtype = tensors[0].dtype if tensors else None
        self._device = tensors[0].device if tensors else torch.device("cpu")

    @contextmanager
    def attached(self, seed: int) -> Iterator[None]:
        """Put the module in eval mode with hooks on, and seed the generator that a DataLoader shuffles by."""
        with ExitStack() as undo:
            undo.enter_context(seeded(seed, self.module.parameters()))
            undo.enter_context(torch.no_grad())
            undo.enter_context(restored(self.module))
            if "torch._dynamo" in sys.modules:  # what is compiled already would skip the hooks
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            # The fast path of nn.TransformerEncoder turns a padded batch into a nested tensor.
            undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            for submodule, name in {each: name for name, each in submodules_of(self.module).items()}.items():
                if not isinstance(submodule, torch.jit.ScriptModule):
                    before = partial(self._before_call, name)
                    undo.enter_context(submodule.register_forward_pre_hook(before, with_kwargs=True))
                    undo.enter_context(submodule.register_forward_hook(self._after_call))
            self.module.eval()
            yield

    def run(self, batch: Batch, watched: Collection[nn.Module] = ()) -> None:
        """Pass a batch through, and keep the outputs of the `watched` submodules, also up to any failure."""
        self.calls: Counter[nn.Module] = Counter()
        self.outputs: dict[Place, Output] = {}  # in the order of the calls
        self.time_first_shape: tuple[int, ...] = ()
        self._latest: Channels | None = None
        self._by_shape: dict[Sequence[int], Channels] = {}
        self._watched, self._rows = watched, batch.rows
        try:
            self._masks = Masks(batch.tensors)
            batch.call(self.entry, partial(self._converted, is_named=not batch.by_position))
        except Exception as error:
            kinds = ", ".join(
                f"{each.dtype} of shape {tuple(each.shape[1:])}" for each in batch.tensors.values()
            )
            raise InputError(
                f"The module failed on rows of {kinds}, taking the first axis of each batch for its rows: "
                f"{describe(error)}"
            ) from error

    def output(self, name: str, place: Place) -> Tensor:
        """What the last forward pass caught at a place, which messages call `name`."""
        if place not in self.outputs:
            raise InputError(
                f"The layer {name!r} did not run: a forward pass calls that submodule "
                f"{self.calls[place[0]]} times. Name one that the module calls."
            )
        values = self.outputs[place].values
        if values is None or not values.numel():
            raise InputError(f"The layer {name!r} gave no tensor with values. Name another.")
        return values

    def arranged(self, layer: Tapped) -> Tensor:
        """A layer's last output as (rows, positions, channels)."""
        return layer.layout.arranged(layer.name, self.output(layer.name, layer.place), self._rows)

    def activations(self, layer: Tapped, pool: Pool) -> np.ndarray:
        """A layer's last output, pooled to (rows, units) without the padding."""
        arranged, is_real = self.arranged(layer), self.outputs[layer.place].is_real
        if is_real is None and arranged.shape[1] > 1:
            is_real = self._masks.of_layer(layer.name, arranged.shape[1])
        activations = pooled(arranged, is_real, pool).numpy()
        if not np.isnan(activations).any():
            return activations
        if unloaded := weights_with_nan(self.module):
            raise InputError(
                f"The layer {layer.name!r} depends on weights that were not loaded or hold NaN: the network "
                f"has {len(unloaded)}, such as {unloaded[0]}. Check the names and shapes in its file."
            )
        raise InputError(f"The layer {layer.name!r} gave NaN. Check the inputs.")

    def _converted(self, tensor: Tensor, is_main: bool, is_named: bool) -> Tensor:
        """Real numbers take the module's type, as do the bytes and bits of a main input with no name.

        Other integers may be an embedding's index, and other bytes and bits a mask.
        """
        are_pixels = is_main and not is_named and tensor.dtype in (torch.uint8, torch.bool)
        tensor = tensor.to(self._device, self.dtype if tensor.is_floating_point() or are_pixels else None)
        return tensor.transpose(0, 1) if is_main and self.takes_time_first else tensor

    def _before_call(self, name: str, submodule: nn.Module, args: Any, kwargs: Any) -> None:
        """The hook before any submodule's call."""
        self._masks.note(name, submodule, args, kwargs)
        is_time_first = not getattr(submodule, "batch_first", True)
        if is_time_first and args and isinstance(args[0], Tensor) and not self.time_first_shape:
            self.time_first_shape = args[0].shape

    def _after_call(self, submodule: nn.Module, _args: Any, output: Any) -> None:
        """The hook after any submodule's call: count it, and keep its output if it is watched."""
        values, is_real = _first_tensor(output), None
        shape = getattr(values, "shape", ())
        if latest := latest_channels(submodule, shape, self._latest):
            self._by_shape[latest.shape] = latest
            self._latest = self._by_shape.get(shape, latest)  # a block may turn its rows and turn them back
        self.calls[submodule] += 1
        if submodule not in self._watched:
            return
        if isinstance(values, PackedSequence):
            values, lengths = pad_packed_sequence(values, batch_first=True)
            is_real = torch.arange(values.shape[1]) < lengths[:, None]
        if values is not None:
            # A copy, since an in-place ReLU or a skip connection may overwrite the output.
            values = values.detach().to("cpu", torch.promote_types(values.dtype, torch.float32), copy=True)
        self.outputs[submodule, self.calls[submodule]] = Output(values, is_real, self._latest)


def _first_tensor(output: Any) -> Tensor | PackedSequence | None:
    """The first tensor in nested tuples, lists and dicts, which is an LSTM's or an attention's output."""
    if isinstance(output, Tensor | PackedSequence):
        return output
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        for part in output:
            if (tensor := _first_tensor(part)) is not None:
                return tensor
    return None
