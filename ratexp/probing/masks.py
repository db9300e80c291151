"""Which positions of a batch are real, and which are padding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ratexp.errors import InputError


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
