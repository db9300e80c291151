"""Running a module on a batch, and catching the outputs of its named submodules."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from ratexp.errors import InputError, describe
from ratexp.notices import warn
from ratexp.probing.arguments import Batch
from ratexp.probing.modules import (
    blocks_of,
    cuda_devices,
    find,
    known_names,
    restored,
    submodules_of,
    weighted_layers,
)
from ratexp.probing.options import Pool
from ratexp.probing.positions import Channels, Layout, Masks, channels_of, pooled

Place = tuple[nn.Module, int]
"""A submodule, and the number of one of its calls, from 1."""


class _Output(NamedTuple):
    """What one call gave. A packed sequence brings its own mask. `latest` is as for `Layout.of`."""

    values: Tensor | None
    is_real: Tensor | None
    latest: Channels | None


class Taps:
    """Reads the layers with the given names, or else the module's blocks. `relu#2` is `relu`'s second call.

    `names` is final once the first batch has been read.
    """

    def __init__(self, module: nn.Module, names: Sequence[str], pool: Pool) -> None:
        if not isinstance(module, nn.Module):
            raise InputError(f"probe reads a torch.nn.Module, not a {type(module).__name__}.")
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("A TorchScript module takes no hooks. Probe the module that it was made from.")
        if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
            raise InputError("The module has lazy layers with no weights yet. Run it once before probing it.")
        self.module, self.pool = module, pool
        self._are_named = bool(names)
        self.names = list(names) or blocks_of(module) or weighted_layers(module)
        self._wanted = [find(module, name) for name in self.names]
        if not self.names or (names and len(set(self._wanted)) < len(names)):
            raise InputError(
                f"layers must name one or more submodules, each once, not {self.names}. The calls of one "
                f"that runs twice are NAME#1 and NAME#2. {known_names(module)}"
            )
        tensors = [each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point()]
        self._device = tensors[0].device if tensors else torch.device("cpu")
        self._dtype = tensors[0].dtype if tensors else None
        self.takes_time_first = False
        self._places: list[Place] = []
        self._layouts: list[Layout] = []
        self._channels: list[int] = []

        # What the hooks gather in one forward pass.
        self._calls: Counter[nn.Module] = Counter()
        self._outputs: dict[Place, _Output] = {}  # in the order of the calls
        self._latest: Channels | None = None
        self._time_first_shape: Sequence[int] = ()  # of the first input to a layer with batch_first=False

    @contextmanager
    def attached(self, seed: int) -> Iterator[None]:
        """Put the module in eval mode with hooks on, and seed the generator that a DataLoader shuffles by."""
        with ExitStack() as undo:
            undo.enter_context(torch.random.fork_rng(cuda_devices(self.module.parameters())))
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
            torch.default_generator.manual_seed(seed)
            self.module.eval()
            yield

    def read(self, batch: Batch) -> list[np.ndarray]:
        """Each layer's pooled activations, as floats of shape (rows, units)."""
        if not self._layouts:
            self._find_layouts(batch)
        self._forward(batch)
        activations = [self._pooled(layer, batch.rows) for layer in range(len(self.names))]
        self._outputs.clear()
        return activations

    def _find_layouts(self, batch: Batch) -> None:
        """Try two rows and three, which shows the layers that run and where each has its axes."""
        shapes = []
        for rows in (2, 3):
            trial = batch.first_row_repeated(rows)
            try:
                self._forward(trial)
            except InputError:
                if not self._mistook_rows_for_time(rows):
                    raise
            if self._mistook_rows_for_time(rows):
                self.takes_time_first = True
                return self._find_layouts(batch)
            if self._has_one_block_alone():
                self.names = weighted_layers(self.module)
                self._wanted = [find(self.module, name) for name in self.names]
                return self._find_layouts(batch)
            self._places = self._places or self._places_that_ran()
            shapes.append([self._output(layer).shape for layer in range(len(self.names))])
        found = list(zip(self.names, self._places, *shapes, strict=True))
        if not self._are_named:
            # One that is the same for any rows, as an embedding of positions, is no layer.
            found = [(name, place, two, three) for name, place, two, three in found if two != three] or found
        self.names, self._places = [name for name, *_ in found], [place for _, place, *_ in found]
        self._layouts = [
            Layout.of(name, two, three, self._outputs[place].latest) for name, place, two, three in found
        ]
        self._channels = [0] * len(self.names)

    def _mistook_rows_for_time(self, rows: int) -> bool:
        """Whether a layer with batch_first=False has just been given the rows as its steps."""
        shape = self._time_first_shape
        return not self.takes_time_first and len(shape) == 3 and shape[0] == rows and shape[1] != rows

    def _has_one_block_alone(self) -> bool:
        """Whether the default would give no pair. One block that runs again and again, as ALBERT's, does."""
        is_alone = not self._are_named and len(self._wanted) == 1 and len(self._outputs) < 2
        return is_alone and len(weighted_layers(self.module)) > 1

    def _places_that_ran(self) -> list[Place]:
        """The calls to read, judged by the last forward pass. Blocks get their final names here."""
        name_of = {submodule: name for name, (submodule, _) in zip(self.names, self._wanted, strict=True)}
        if not self._are_named:
            if not self._outputs:
                raise InputError(f"Give the layers to read: no block ran. {known_names(self.module)}")
            self.names = [
                name_of[submodule] + (f"#{call}" if self._calls[submodule] > 1 else "")
                for submodule, call in self._outputs
            ]
            return list(self._outputs)

        for name, (submodule, call) in zip(self.names, self._wanted, strict=True):
            if call is None and (calls := self._calls[submodule]) > 1:
                raise InputError(
                    f"The submodule {name!r} runs {calls} times in a forward pass. "
                    f"Say which call you mean, from '{name}#1' to '{name}#{calls}'."
                )
        places = [(submodule, call or 1) for submodule, call in self._wanted]
        order = [self.names[places.index(place)] for place in self._outputs if place in places]
        if order != self.names and len(order) == len(self.names):
            warn(
                f"The layers run in the order {order}, but were named as {self.names}. Each is compared with "
                "the one named before it, as if that were the shallower."
            )
        return places

    def _forward(self, batch: Batch) -> None:
        """Run the module once, with the hooks' notes cleared."""
        self._calls.clear()
        self._outputs.clear()
        self._latest, self._time_first_shape = None, ()
        try:
            self._masks = Masks(batch.tensors)
            batch.call(self.module, partial(self._converted, is_named=not batch.by_position))
        except Exception as error:
            kinds = ", ".join(
                f"{each.dtype} of shape {tuple(each.shape[1:])}" for each in batch.tensors.values()
            )
            raise InputError(
                f"The module failed on rows of {kinds}, taking the first axis of each batch for its rows: "
                f"{describe(error)}"
            ) from error

    def _converted(self, tensor: Tensor, is_main: bool, is_named: bool) -> Tensor:
        """Real numbers take the module's type, as do the bytes and bits of a main input with no name.

        Other integers may be an embedding's index, and other bytes and bits a mask.
        """
        are_pixels = is_main and not is_named and tensor.dtype in (torch.uint8, torch.bool)
        tensor = tensor.to(self._device, self._dtype if tensor.is_floating_point() or are_pixels else None)
        return tensor.transpose(0, 1) if is_main and self.takes_time_first else tensor

    def _before_call(self, name: str, submodule: nn.Module, args: Any, kwargs: Any) -> None:
        """The hook before any submodule's call."""
        self._masks.note(name, submodule, args, kwargs)
        is_time_first = not getattr(submodule, "batch_first", True)
        if is_time_first and args and isinstance(args[0], Tensor) and not self._time_first_shape:
            self._time_first_shape = args[0].shape

    def _after_call(self, submodule: nn.Module, _args: Any, output: Any) -> None:
        """The hook after any submodule's call: count it, and keep its output if it is wanted."""
        self._latest = channels_of(submodule) or self._latest
        self._calls[submodule] += 1
        place = (submodule, self._calls[submodule])
        if not (place in self._places if self._places else any(submodule is s for s, _ in self._wanted)):
            return
        values, is_real = _first_tensor(output), None
        if isinstance(values, PackedSequence):
            values, lengths = pad_packed_sequence(values, batch_first=True)
            is_real = torch.arange(values.shape[1]) < lengths[:, None]
        if values is not None:
            # A copy, since an in-place ReLU or a skip connection may overwrite the output.
            values = values.detach().to("cpu", torch.promote_types(values.dtype, torch.float32), copy=True)
        self._outputs[place] = _Output(values, is_real, self._latest)

    def _output(self, layer: int) -> Tensor:
        """What the last forward pass caught for `names[layer]`."""
        name, place = self.names[layer], self._places[layer]
        if place not in self._outputs:
            raise InputError(
                f"The layer {name!r} did not run: a forward pass calls that submodule "
                f"{self._calls[place[0]]} times. Name one that the module calls."
            )
        values = self._outputs[place].values
        if values is None or not values.numel():
            raise InputError(f"The layer {name!r} gave no tensor with values. Name another.")
        return values

    def _pooled(self, layer: int, rows: int) -> np.ndarray:
        """That output, checked and reduced to (rows, units). It must keep its channels in every batch."""
        name, layout, output = self.names[layer], self._layouts[layer], self._output(layer)
        arranged = layout.arranged(output, rows)
        if arranged is None:
            raise InputError(f"For {rows} rows the layer {name!r} gave the shape {tuple(output.shape)}.")
        _, positions, channels = arranged.shape
        if self._channels[layer] not in (0, channels):
            raise InputError(
                f"The layer {name!r} gave {self._channels[layer]:,} values a position, and then "
                f"{channels:,}. Name a layer whose width does not depend on the batch."
            )
        self._channels[layer] = channels
        is_real = self._outputs[self._places[layer]].is_real
        if is_real is None and positions > 1:
            is_real = self._masks.of_layer(name, positions)
        activations = pooled(arranged, is_real, self.pool).numpy()
        if np.isnan(activations).any():
            raise InputError(f"The layer {name!r} gave NaN. Check the inputs and the weights.")
        return activations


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
