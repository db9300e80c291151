"""Handing every part of a batch to the module's `forward`, or refusing the batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ratexp.errors import InputError
from ratexp.probing.positions import may_be_mask

_LABEL_KEYS = ("labels", "label")
_AS_A_DICT = 'Give each batch as a dict of the arguments of forward, with any labels under "labels".'


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows as the module takes them.

    `arguments` has the module's arguments by name, and the first `by_position` of them are passed without it.
    `targets` is what came beside them, if anything. `shows_rows` says that a second part confirms which axis
    holds the rows.
    """

    arguments: dict[str, Any]
    by_position: int
    rows: int
    targets: np.ndarray | None
    shows_rows: bool

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The arguments that have a value for each row, on their first axis. The first is the main input."""
        tensors = {name: value for name, value in self.arguments.items() if isinstance(value, Tensor)}
        return {name: value for name, value in tensors.items() if value.shape[:1] == (self.rows,)}

    def take(self, rows: list[int]) -> Batch:
        """A small batch of these rows, to try the module on."""
        taken = {name: tensor[rows] for name, tensor in self.tensors.items()}
        return replace(self, arguments=self.arguments | taken, rows=len(rows))

    def halves(self) -> Iterator[Batch]:
        """This batch with each further axis of its main input cut to half in turn, and any mask with it."""
        (name, main), *others = self.tensors.items()
        for axis, size in enumerate(main.shape[1:], start=1):
            half = (size + 1) // 2
            masks = {key: each[:, :half] for key, each in others if each.shape[1:2] == (size,)}
            halved = {name: main.narrow(axis, 0, half).contiguous(), **masks}
            yield replace(self, arguments=self.arguments | halved)

    def call(self, module: Callable[..., Any], convert: Callable[[Tensor, bool], Tensor]) -> None:
        """Run the module. `convert` is given each tensor, and whether it is the main input."""
        main = next(iter(self.tensors))
        values = {
            name: convert(value, name == main) if isinstance(value, Tensor) else value
            for name, value in self.arguments.items()
        }
        unnamed = [values.pop(name) for name in list(values)[: self.by_position]]
        module(*unnamed, **values)


class Signature:
    """What a module's `forward` takes, and so what the parts of a batch are."""

    def __init__(self, module: nn.Module) -> None:
        while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
        parameters = inspect.signature(module.forward).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = [each.name for each in named if each.default is each.empty]
        self.takes_any = any(each.kind == each.VAR_POSITIONAL for each in parameters)
        self.required = required or [each.name for each in named[:1]] or ["input"]
        self.optional = [each.name for each in named if each.name not in self.required]
        self._keyword_only = {each.name for each in named if each.kind == each.KEYWORD_ONLY}
        self._is_time_first = False
        is_of_transformers = hasattr(getattr(module, "config", None), "model_type")
        self._config = module.config if is_of_transformers and "attention_mask" in self.optional else None

    def bind(self, item: Any) -> Batch:
        """Sort one batch, as `GivenRows` gives it, into the module's arguments and the targets."""
        parts = list(item) if isinstance(item, tuple) else [item]
        inputs: Any
        targets = None
        if parts and isinstance(parts[0], dict | tuple):  # the inputs come gathered, and then any labels
            if len(parts) > 2:
                raise InputError(f"A batch has {len(parts) - 1} parts beside its inputs. {_AS_A_DICT}")
            inputs, targets = (*parts, None)[:2]
        elif len(parts) > len(self.required) and self._are_targets(parts[-1], parts):
            inputs, targets = parts[:-1], parts[-1]
        else:
            inputs = parts

        if isinstance(inputs, dict):
            targets = next((inputs[key] for key in _LABEL_KEYS if key in inputs), targets)
            arguments = {key: value for key, value in inputs.items() if key not in _LABEL_KEYS}
            return self._batch(_main_input_first(arguments), 0, targets)
        names = self._names_of(inputs)
        in_order = [*self.required, *self.optional]
        by_position = sum(
            name not in self._keyword_only and (name not in in_order or in_order.index(name) == place)
            for place, name in enumerate(names)
        )
        return self._batch(dict(zip(names, inputs, strict=True)), by_position, targets)

    def _are_targets(self, last: Any, parts: list[Any]) -> bool:
        """Whether the last part of a tuple, which `forward` does not require, is meant as the targets."""
        if len(parts) > len(self.required) + 1:
            return not _is_mask_of(last, parts[0])
        lengths = [name for name in self.optional if "len" in name]
        if lengths and _may_be_lengths_of(last, parts[0]):
            raise InputError(f"The last part of a batch may be labels, or {lengths[0]}. {_AS_A_DICT}")
        return not _is_mask_of(last, parts[0])

    def _names_of(self, inputs: Any) -> list[str]:
        """The parameter for each of a tuple's inputs. Beyond the required ones it must be evident."""
        further = inputs[len(self.required) :]
        if not further or (self.takes_any and not self.optional):
            return [*self.required, *(f"input {n + 2}" for n in range(len(further)))][: len(inputs)]
        candidates = self.optional
        if _is_mask_of(further[0], inputs[0]):
            padding = [name for name in candidates if name == "attention_mask" or "pad" in name]
            candidates = padding or [name for name in candidates if "mask" in name] or candidates
        else:
            named_for_it = [name for name in candidates if "len" in name]
            candidates = named_for_it if _may_be_lengths_of(further[0], inputs[0]) else []
        if len(further) > 1 or len(candidates) != 1:
            taken = ", ".join([*self.required, *self.optional])
            raise InputError(
                f"A batch has {len(inputs)} parts that are no labels, and it is not evident where each goes: "
                f"forward takes {taken}. {_AS_A_DICT}"
            )
        return [*self.required, *candidates]

    def _batch(self, arguments: dict[str, Any], by_position: int, targets: Any) -> Batch:
        """Count the rows. If the other parts show them on the main input's second axis, it is turned."""
        tensors = [name for name, value in arguments.items() if isinstance(value, Tensor) and value.ndim]
        if not tensors:
            raise InputError(
                "A batch must hold numbers, in rows of one shape. Give texts as a tokenizer's output."
            )
        if self._config is not None and getattr(arguments.get("input_ids"), "ndim", 0) == 2:
            arguments = _blind_to_padding(arguments, getattr(self._config, "pad_token_id", None))
        main, labels = arguments[tensors[0]], as_labels(targets)
        lengths = {len(arguments[name]) for name in tensors[1:]}
        lengths |= set(labels.shape[:1]) if labels is not None else set()
        if main.ndim > 1 and len(main) not in lengths and main.shape[1] in lengths:
            self._is_time_first = True  # it stays so for a batch whose two axes are equally long
        if self._is_time_first:
            main = arguments[tensors[0]] = main.transpose(0, 1)
        return Batch(arguments, by_position, len(main), labels, shows_rows=len(main) in lengths)


def as_labels(values: Any) -> np.ndarray | None:
    """A tensor or a sequence as an array of its own, without a last axis of length 1."""
    if values is None:
        return None
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    elif isinstance(values, tuple) and not all(map(np.isscalar, values)):
        values = None  # several targets, as for detection, are no class
    array = np.array(values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _blind_to_padding(arguments: dict[str, Any], pad_id: int | None) -> dict[str, Any]:
    """The arguments of a text model of transformers, such that it reads each text as it would alone.

    With no mask it would attend to the padding, and it would count padding on the left among the positions.
    """
    ids = arguments["input_ids"]
    if arguments.get("attention_mask") is None and pad_id is not None:
        arguments = arguments | {"attention_mask": (ids != pad_id).long()}
    mask = arguments.get("attention_mask")
    if getattr(mask, "shape", None) != ids.shape or "position_ids" in arguments:
        return arguments
    first_real = arguments["attention_mask"].long().argmax(dim=1, keepdim=True)
    texts_first = (first_real + torch.arange(ids.shape[1], device=ids.device)) % ids.shape[1]
    return arguments | {
        name: value.gather(1, texts_first)
        for name, value in arguments.items()
        if isinstance(value, Tensor) and value.shape == ids.shape and "decoder" not in name
    }


def _main_input_first(arguments: dict[str, Any]) -> dict[str, Any]:
    """A dict's entries, with those that describe the main input after it, whatever their order was."""
    return dict(
        sorted(arguments.items(), key=lambda each: any(w in each[0] for w in ("mask", "len", "type")))
    )


def _is_mask_of(part: Any, main: Any) -> bool:
    """Whether `part` has a flag for each of `main`'s positions, and is not just an autoencoder's target."""
    if not (isinstance(part, Tensor) and isinstance(main, Tensor) and may_be_mask(part)):
        return False
    if main.ndim == 2 and main.is_floating_point() and part.is_floating_point():
        return False  # a row of features has no positions
    shapes = main.shape[:2], main.shape[1::-1], main.shape[::2]  # the last is for (rows, channels, steps)
    return part.shape in shapes[: main.ndim if main.ndim < 4 else 2] and not torch.equal(part, main)


def _may_be_lengths_of(part: Any, main: Any) -> bool:
    """Whether `part` has a whole number for each row, from 1 up to `main`'s number of positions."""
    if not (isinstance(part, Tensor) and isinstance(main, Tensor)) or part.ndim != 1 or not len(part):
        return False
    return not part.is_floating_point() and bool(part.min() >= 1 and part.max() <= max(main.shape))
