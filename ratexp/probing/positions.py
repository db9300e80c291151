"""Finding the axes of a layer's output and its padding, and reducing its positions to one vector a row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ratexp.errors import InputError
from ratexp.probing.options import Pool

# The attributes by which layers state their number of channels, by where they keep that axis.
_CHANNELS_FIRST = ("out_channels", "num_features", "num_channels")
_CHANNELS_LAST = ("out_features", "embedding_dim", "embed_dim", "hidden_size", "normalized_shape", "nf")


class Channels(NamedTuple):
    """How many channels a layer with weights gives, and whether they come after the positions."""

    size: int
    are_last: bool


def channels_of(submodule: nn.Module) -> Channels | None:
    """What a submodule says of its output, if it is a basic layer such as a convolution."""
    if list(submodule.children()) and not isinstance(submodule, nn.MultiheadAttention):
        return None
    for attribute in (*_CHANNELS_FIRST, *_CHANNELS_LAST):
        size = getattr(submodule, attribute, None)
        size = size[-1] if isinstance(size, tuple) and size else size
        if isinstance(size, int):
            return Channels(size, are_last=attribute in _CHANNELS_LAST)
    return None


@dataclass(frozen=True)
class Layout:
    """Where an output of `axes` axes has its rows, and whether its channels are the last of the others."""

    axes: int
    row_axis: int
    has_channels_last: bool

    @classmethod
    def of(cls, name: str, two: torch.Size, three: torch.Size, latest: Channels | None) -> Layout:
        """From the layer's shapes for two rows and for three, and the basic layer that ran last before it.

        A block may turn its output after that layer, so the number of channels counts before their place.
        """
        changed = [axis for axis, sizes in enumerate(zip(two, three, strict=False)) if sizes[0] != sizes[1]]
        if len(two) != len(three) or len(changed) != 1 or (two[changed[0]], three[changed[0]]) != (2, 3):
            raise InputError(
                f"The layer {name!r} gives the shape {tuple(two)} for 2 rows, and {tuple(three)} for 3. "
                "Name a layer that has one axis for the rows of the batch."
            )
        others = [size for axis, size in enumerate(two) if axis != changed[0]]
        if latest is None or len(others) < 2:
            are_last = len(others) <= 2
        elif (others[0] == latest.size) != (others[-1] == latest.size):
            are_last = others[-1] == latest.size
        else:
            are_last = latest.are_last
        return cls(len(two), changed[0], are_last)

    def arranged(self, output: Tensor, rows: int) -> Tensor | None:
        """The output as (rows, positions, channels), or None if it does not have this layout."""
        if rows == 1 and output.ndim == self.axes - 1:  # squeezed
            output = output.unsqueeze(self.row_axis)
        if output.ndim != self.axes or output.shape[self.row_axis] != rows:
            return None
        output = output.movedim(self.row_axis, 0)
        if output.ndim <= 2:
            return output.reshape(rows, 1, -1)
        output = output if self.has_channels_last else output.movedim(1, -1)
        return output.flatten(1, -2)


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
    lengths among the arguments; and the first embedding's `padding_idx`.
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
        fitting = [mask for mask in candidates if mask.shape[1] == positions]
        if not fitting or not all(torch.equal(mask, fitting[0]) for mask in fitting):
            raise InputError(
                f"The batch is padded, and no single mask fits the {positions} positions of the layer "
                f"{layer!r}, so the padding would enter its states. Name a layer that keeps the inputs' "
                "positions or comes after the pooling, or give batches with no padding."
            )
        return fitting[0]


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
