"""Finding the axes of a layer's output, and reducing its positions to one vector a row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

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
