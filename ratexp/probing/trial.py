"""Trying a module on two or three rows, to learn how it is read and to check that it can be."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ratexp.errors import InputError
from ratexp.probing import modules
from ratexp.probing.arguments import Batch
from ratexp.probing.positions import Layout, pooled
from ratexp.probing.states import Pool
from ratexp.probing.taps import Place, Tapped, Taps
from ratexp.toolkit import warn

_PAIR, _TRIPLE = [0, -1], [0, 0, -1]  # rows of the first batch, in its order, which packing may rely on
# How far a row's activations may move, as a share of their length. Another size of batch rounds otherwise:
# on an H100, ResNet-50, BERT and their like moved by up to 0.0005, and by 0.003 in bfloat16.
_ROUNDING_IN_A_REPEAT, _ROUNDING_IN_ANOTHER_BATCH = 1e-5, 1e-2


def tried_layers(taps: Taps, batch: Batch, names: Sequence[str], pool: Pool) -> list[Tapped]:
    """The layers with these names, or else the module's blocks. `taps` is left set for the inputs."""
    named = {name: modules.find(taps.module, name) for name in names}
    _turn_if_time_comes_first(taps, batch)
    _choose_entry(taps, batch)
    places = _named_places(taps, batch, named) if names else _default_places(taps, batch)
    watched = {submodule for submodule, _ in places.values()}

    shapes = []
    for rows in (_TRIPLE, _PAIR):
        taps.run(batch.take(rows), watched)
        shapes.append({name: taps.output(name, place).shape for name, place in places.items()})
    three, two = shapes
    latest = {name: taps.outputs[place].latest for name, place in places.items()}
    if not names:  # one that is the same for any rows, as an embedding of positions, is no layer
        places = {name: place for name, place in places.items() if two[name] != three[name]} or places
    shorter = _shapes_for_shorter_inputs(taps, batch.take(_PAIR), places)
    layers = [
        Tapped(name, place, Layout.of(name, two[name], three[name], shorter[name], latest[name]))
        for name, place in places.items()
    ]
    _check_that_a_row_has_one_state(taps, batch, layers, pool)
    if modules.weights_with_nan(taps.module):
        with sdpa_kernel(SDPBackend.MATH):  # the faster kinds of attention can turn NaN into numbers
            taps.run(batch.take(_PAIR), watched)
        for layer in layers:
            taps.activations(layer, pool)  # it refuses a layer that those weights reach
    return layers


def _turn_if_time_comes_first(taps: Taps, batch: Batch) -> None:
    """Have the main input turned if a layer with batch_first=False would take its rows for steps."""
    if all(getattr(each, "batch_first", True) for each in taps.module.modules()):
        return
    for rows in (_PAIR, _TRIPLE):
        with suppress(InputError):
            taps.run(batch.take(rows))
        shape = taps.time_first_shape
        if len(shape) == 3 and shape[0] == len(rows) != shape[1]:
            taps.takes_time_first = True


def _choose_entry(taps: Taps, batch: Batch) -> None:
    """Call the module whole if it takes these inputs, and else its first tower that does."""
    errors = []
    for entry in (taps.module, *modules.towers_of(taps.module)):
        taps.entry = entry
        try:
            return taps.run(batch.take(_PAIR))
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _default_places(taps: Taps, batch: Batch) -> dict[str, Place]:
    """Each call of a block by its name. Where those make no pair, each call of a layer with weights."""
    towers_inputs = {str(tower.main_input_name) for tower in modules.towers_of(taps.module)}
    if len(given := sorted(towers_inputs.intersection(batch.tensors))) > 1:
        raise InputError(
            f"{' and '.join(given)} go through different towers, whose blocks form no one sequence. "
            "Give the inputs of one tower, or name the layers."
        )
    places: dict[str, Place] = {}
    for names in (modules.blocks_of(taps.module), modules.weighted_layers(taps.module)):
        name_of = {modules.find(taps.module, name)[0]: name for name in names}
        taps.run(batch.take(_PAIR), name_of)
        ran = {
            name_of[submodule] + (f"#{call}" if taps.calls[submodule] > 1 else ""): (submodule, call)
            for submodule, call in taps.outputs
        }
        places = max(places, ran, key=len)
        if len(places) > 1:
            break
    if not places:
        raise InputError(f"Give the layers to read: no block ran. {modules.known_names(taps.module)}")
    return places


def _named_places(
    taps: Taps, batch: Batch, named: dict[str, tuple[nn.Module, int | None]]
) -> dict[str, Place]:
    """The call that each name means. `named` has what `find` gave for it."""
    places = {name: (submodule, call or 1) for name, (submodule, call) in named.items()}
    name_of = {place: name for name, place in places.items()}
    taps.run(batch.take(_PAIR), {submodule for submodule, _ in places.values()})
    for name, (submodule, call) in named.items():
        if call is None and (calls := taps.calls[submodule]) > 1:
            raise InputError(
                f"The submodule {name!r} runs {calls} times in a forward pass. "
                f"Say which call you mean, from '{name}#1' to '{name}#{calls}'."
            )
        if name_of[places[name]] != name:
            raise InputError(f"{name!r} and {name_of[places[name]]!r} are the same layer. Name it once.")
    order = [name_of[place] for place in taps.outputs if place in name_of]
    if order != list(places) and len(order) == len(places):
        warn(
            f"The layers run in the order {order}, but were named as {list(places)}. Each is compared with "
            "the one named before it, as if that were the shallower."
        )
    return places


def _shapes_for_shorter_inputs(
    taps: Taps, pair: Batch, places: dict[str, Place]
) -> dict[str, list[torch.Size]]:
    """Each layer's shapes when the inputs are halved along one axis at a time, as far as the module gets."""
    shapes: dict[str, list[torch.Size]] = {name: [] for name in places}
    for halved in pair.halves():
        # Some modules adapt to a small input for good, as Swin's windows do.
        with modules.restored(taps.module), suppress(InputError):
            taps.run(halved, {submodule for submodule, _ in places.values()})
        for name, place in places.items():
            with suppress(InputError):
                shapes[name].append(taps.output(name, place).shape)
    return shapes


def _check_that_a_row_has_one_state(taps: Taps, batch: Batch, layers: list[Tapped], pool: Pool) -> None:
    """Refuse a layer whose output for a row changes from pass to pass, or with the rows beside it."""

    def activations(rows: list[int]) -> list[Tensor]:
        taps.run(batch.take(rows), {layer.place[0] for layer in layers})
        return [pooled(taps.arranged(layer).nan_to_num(0, 0, 0), None, pool).double() for layer in layers]

    rounding = max(_ROUNDING_IN_ANOTHER_BATCH, 8 * torch.finfo(taps.dtype or torch.float32).eps)
    trials = activations(_PAIR), activations(_PAIR), activations(_TRIPLE)
    for layer, pair, again, triple in zip(layers, *trials, strict=True):
        if not _are_close(pair, again, _ROUNDING_IN_A_REPEAT):
            raise InputError(
                f"The layer {layer.name!r} gives the same row other values each time, even in eval mode, so "
                "a row has no state there. Turn off what is random or remembered, as with mask_ratio=0.0 in "
                "a masked autoencoder, or name layers before it."
            )
        if not _are_close(pair[_TRIPLE], triple, rounding):
            raise InputError(
                f"In the layer {layer.name!r} a row's values depend on the other rows of its batch, so a row "
                "has no state there. Look for batch normalisation with no running statistics, or a layer "
                "that takes the rows for its steps, or name layers before it."
            )


def _are_close(first: Tensor, second: Tensor, share: float) -> bool:
    """Whether two tensors differ by no more than this share of the first one's length."""
    return first.shape == second.shape and bool((first - second).norm() <= share * first.norm())
