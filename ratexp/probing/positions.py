"""Finding the axes of a layer's output and its padding, and reducing its positions to one vector a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ratexp.errors import InputError
from ratexp.probing.states import Pool

# The attributes by which layers state their number of channels, by where they keep that axis.
_CHANNELS_FIRST = ("out_channels", "num_features", "num_channels")
_CHANNELS_LAST = ("out_features", "embedding_dim", "embed_dim", "hidden_size", "normalized_shape", "nf")
_OF_NORMS = ("num_features", "num_channels", "normalized_shape")


class Channels(NamedTuple):
    """How many channels a layer with weights gave, whether they came last, and its output's shape."""

    size: int
    are_last: bool
    shape: Sequence[int]

    def could_be(self, shape: Sequence[int], axis: int) -> bool:
        """Whether an axis of a later output holds as many channels, or leaves the same positions."""
        own_axis = len(self.shape) - 1 if self.are_last else 1
        return shape[axis] == self.size or _without(shape, axis) == _without(self.shape, own_axis)


def latest_channels(submodule: nn.Module, shape: Sequence[int], before: Channels | None) -> Channels | None:
    """What a basic layer such as a convolution says of its output of this shape, or else what was known.

    A normalisation may work along any axis, so it counts only where the shape has changed since.
    """
    if list(submodule.children()) and not isinstance(submodule, nn.MultiheadAttention):
        return before
    for attribute in (*_CHANNELS_FIRST, *_CHANNELS_LAST):
        size = getattr(submodule, attribute, None)
        size = size[0] if isinstance(size, tuple) and len(size) == 1 else size
        if isinstance(size, int) and not (attribute in _OF_NORMS and before and before.shape == shape):
            return Channels(size, attribute in _CHANNELS_LAST, shape)
    return before


def _without(shape: Sequence[int], left_out: int) -> list[int]:
    """The sizes of all axes but one, in rising order."""
    return sorted(size for axis, size in enumerate(shape) if axis != left_out)


@dataclass(frozen=True)
class Layout:
    """Where an output of `axes` axes has its rows and its `channels`. All other axes hold positions."""

    axes: int
    row_axis: int
    channel_axis: int
    channels: int

    @classmethod
    def of(
        cls, name: str, two: torch.Size, three: torch.Size, shorter: list[torch.Size], latest: Channels | None
    ) -> Layout:
        """From the layer's shapes for two rows, for three, and for two `shorter` ones.

        An axis that changes with the input's size holds positions. Where that leaves a choice, as in a module
        for one size alone, the basic layer that ran last decides: first by its shape, since a block may turn
        that layer's output, and then by where it keeps its channels.
        """
        changed = [axis for axis, sizes in enumerate(zip(two, three, strict=False)) if sizes[0] != sizes[1]]
        if len(two) != len(three) or len(changed) != 1 or (two[changed[0]], three[changed[0]]) != (2, 3):
            raise InputError(
                f"The layer {name!r} gives the shape {tuple(two)} for 2 rows, and {tuple(three)} for 3. "
                "Name a layer that has one axis for the rows of the batch."
            )
        sizes = (*two, 1) if len(two) == 1 else two  # one value a row is one channel
        axes = [axis for axis in range(len(sizes)) if axis != changed[0]]
        are_last = latest.are_last if latest else len(axes) <= 2
        alike = [shape for shape in shorter if len(shape) == len(sizes)]
        axes = [axis for axis in axes if all(shape[axis] == sizes[axis] for shape in alike)] or axes
        axes = [axis for axis in axes if latest and latest.could_be(sizes, axis)] or axes
        channel_axis = axes[-1] if are_last else axes[0]
        return cls(len(sizes), changed[0], channel_axis, sizes[channel_axis])

    def arranged(self, name: str, output: Tensor, rows: int) -> Tensor:
        """The output of the layer `name` as (rows, positions, channels). It must have this layout."""
        if output.ndim < self.axes and output.numel() == rows:
            output = output.reshape(rows, 1)
        if rows == 1 and output.ndim == self.axes - 1:  # squeezed
            output = output.unsqueeze(self.row_axis)
        if output.ndim != self.axes or output.shape[self.row_axis] != rows:
            raise InputError(f"For {rows} rows the layer {name!r} gave the shape {tuple(output.shape)}.")
        if (channels := output.shape[self.channel_axis]) != self.channels:
            raise InputError(
                f"The layer {name!r} gave {self.channels:,} values a position, and then {channels:,}. "
                "Name a layer whose width does not depend on the batch."
            )
        return output.movedim((self.row_axis, self.channel_axis), (0, -1)).reshape(rows, -1, channels)


def pooled(output: Tensor, is_real: Tensor | None, pool: Pool) -> Tensor:
    """Reduce (rows, positions, channels) to (rows, units), with no use of the positions that are not real.

    With "none" the units are the real positions in order, and then zeros up to the batch's longest row. A row
    with no real position gives zeros.
    """
    rows, positions, _ = output.shape
    lengths = torch.full((rows,), positions)
    if is_real is not None:
        lengths = is_real.sum(dim=1)
        real_first = torch.argsort(~is_real, dim=1, stable=True)[:, : max(1, int(lengths.max()))]
        # Filled and not multiplied, since a masked position may hold NaN.
        output = output.masked_fill(~is_real[:, :, None], 0).take_along_dim(real_first[:, :, None], dim=1)
    lengths = lengths.clamp(min=1)
    if pool == "mean":
        return output.sum(dim=1) / lengths[:, None]
    if pool == "none":
        return output.flatten(1)
    return output[torch.arange(rows), 0 if pool == "first" else lengths - 1]


class Masks:
    """The masks of one forward pass, each as bools of shape (rows, positions) that are True where it is real.

    They come from the first of these sources that shows any padding: an `attention_mask` among the module's
    arguments, which settles it even if it shows none; the masks that submodules are given; other masks or
    lengths among the arguments; and the first embedding's `padding_idx`. A mask follows its sequence through
    the convolutions and poolings that shorten it, as from a sound's samples to its frames.
    """

    def __init__(self, arguments: Mapping[str, Tensor]) -> None:
        (_, main), *others = arguments.items()
        self._rows = len(main)
        self._has_decoder = any(map(_is_of_decoder, arguments))
        self._given = {name: _attended(mask) for name, mask in others if name.endswith("attention_mask")}
        self._given.pop("global_attention_mask", None)  # Longformer's, which marks no padding
        self._inner: dict[str, Tensor] = {}
        inferred = {name: _inferred(name, values, main) for name, values in others}
        self._inferred = {name: mask for name, mask in inferred.items() if mask is not None}
        self._embedded: dict[str, Tensor] = {}
        self._windows: list[tuple[int, nn.Module]] = []  # each with the length that it slid along

    def note(self, name: str, submodule: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Take note of any mask that the submodule of this name is about to be given."""
        # Attention to another sequence is given that one's mask.
        is_across = self._has_decoder and name.endswith(("multihead_attn", "encoder_attn"))
        for key in () if is_across else ("attention_mask", "key_padding_mask"):
            mask = kwargs.get(key)
            if isinstance(mask, Tensor) and mask.ndim == 2 and len(mask) == self._rows:
                self._inner[name] = _attended(mask) if key == "attention_mask" else (mask == 0).cpu()
        if isinstance(submodule, nn.Embedding) and submodule.padding_idx is not None and args:
            is_real = (args[0] != submodule.padding_idx).cpu()
            if is_real.ndim == 2 and self._rows in is_real.shape and not self._embedded:
                self._embedded[name] = is_real if len(is_real) == self._rows else is_real.T
        if isinstance(submodule, nn.Conv1d | nn.MaxPool1d | nn.AvgPool1d) and args:
            self._windows.append((args[0].shape[-1], submodule))

    def of_layer(self, layer: str, positions: int) -> Tensor | None:
        """The mask for a layer with so many positions, or None if the batch has no padding."""
        sources = [self._given] if self._given else [self._inner, self._inferred, self._embedded]
        masks = next((source for source in sources if any(not each.all() for each in source.values())), {})
        candidates = [
            mask
            for name, mask in masks.items()
            if not self._has_decoder or _is_of_decoder(name) == _is_of_decoder(layer)
        ]
        if all(mask.all() for mask in candidates):
            return None
        by_length = [self._shortened(mask) for mask in candidates]
        fitting = [masks[positions] for masks in by_length if positions in masks]
        if not fitting or not all(torch.equal(mask, fitting[0]) for mask in fitting):
            raise InputError(
                f"The batch is padded, and no single mask fits the {positions} positions of the layer "
                f"{layer!r}, so the padding would enter its states. Name a layer that keeps the inputs' "
                "positions or comes after the pooling, or give batches with no padding."
            )
        return fitting[0]

    def _shortened(self, mask: Tensor) -> dict[int, Tensor]:
        """A mask, and what the windows make of it if its padding is on the right, by their lengths."""
        masks = {mask.shape[1]: mask}
        if (mask[:, 1:] > mask[:, :-1]).any():
            return masks
        for length, window in self._windows:
            if length in masks:
                frames = _frames(window, length)
                real_frames = _frames(window, masks[length].sum(dim=1, keepdim=True))
                masks.setdefault(frames, torch.arange(frames) < real_frames)
        return masks


def _frames(window: nn.Module, length: Any) -> Any:
    """How many positions a convolution or a pooling gives for so many: a number, or a tensor of them."""
    if window.padding == "same":
        return length
    options = (getattr(window, name, 1) for name in ("kernel_size", "stride", "padding", "dilation"))
    size, stride, padding, dilation = (0 if each == "valid" else np.ravel(each).item() for each in options)
    rounding = stride - 1 if getattr(window, "ceil_mode", False) else 0
    return (length + 2 * padding - dilation * (size - 1) - 1 + rounding) // stride + 1


def may_be_mask(values: Any) -> bool:
    """Whether a tensor or an array has two axes, and holds only 0 and 1, or only 0 and -inf."""
    if values.ndim != 2 or hasattr(values, "columns"):
        return False
    return bool(((values == 0) | (values == 1) | (values == -torch.inf)).all())


def _is_of_decoder(name: str) -> bool:
    """Whether an argument or a submodule belongs to a second sequence, as transformers and torch name it."""
    return "decoder" in name or name.startswith("tgt")


def _attended(mask: Tensor) -> Tensor:
    """An `attention_mask` as bools. It has 1 for a real position or, if it is added to the scores, 0."""
    mask = mask.flatten(1).cpu()
    is_added = bool((mask <= 0).all())
    return mask == 0 if is_added else mask > 0


def _inferred(name: str, values: Tensor, main: Tensor) -> Tensor | None:
    """The mask that a further argument stands for, or None if it is neither a mask nor the rows' lengths.

    Modules disagree on whether True is the padding. So the side on which the main input has one value
    throughout is taken for it. Where neither has, the argument's name decides.
    """
    values, main = values.cpu(), main.cpu()
    if main.ndim < 2:
        return None
    if values.ndim == 1 and not values.is_floating_point() and values.dtype != torch.bool:
        # The positions are the first axis that is long enough, as in (rows, steps, features).
        main = main if main.ndim != 3 or values.max() <= main.shape[1] else main.transpose(1, 2)
        is_real = torch.arange(main.shape[1]) < values[:, None]
        are_lengths = "len" in name or (values.min() > 0 and _is_filler(main[~is_real]))
        return is_real if are_lengths else None
    if values.ndim < 2 or not may_be_mask(marked := values.flatten(1)):
        return None
    marked = marked != 0
    if marked.shape == main.shape[:2] and "type" not in name:
        is_filler = _is_filler(main[marked]), _is_filler(main[~marked])
        if is_filler[0] != is_filler[1] and min(marked.sum(), (~marked).sum()) > 1:
            return ~marked if is_filler[0] else marked
    if not ("mask" in name or "pad" in name) or marked.all() or not marked.any():
        return None
    # No row is all padding, and the longest often has none.
    is_full, is_empty = marked.all(dim=1).any(), (~marked).all(dim=1).any()
    marks_padding = is_empty if is_full != is_empty else "pad" in name or values.min() < 0
    return ~marked if marks_padding else marked


def _is_filler(values: Tensor) -> bool:
    """Whether there are any of these positions, and all hold the same."""
    return len(values) > 0 and bool((values == values[0]).all())
