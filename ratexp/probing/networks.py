"""Loading a network by name, with the preparation that its inputs need. No code from a model's files runs."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor, nn

from ratexp.errors import InputError, RatexpError, describe
from ratexp.probing.modules import towers_of, uncompiled
from ratexp.toolkit import component, group_options, warn

MOST_TOKENS = 512  # of a text, unless `size` says otherwise
_INPUT_NAMES = {"texts": "input_ids", "pictures": "pixel_values"}  # in transformers
_WRAPPERS = r"^(?:(?:_orig_mod|module)\.)+"  # what torch.compile and DataParallel put before a weight's name


class Network(NamedTuple):
    """A module, and the function that makes its batch of a list of pictures or texts, or of an array."""

    module: nn.Module
    prepare: Callable[[Any], Any]


def load_network(name: str, example: Any, size: int | None, checkpoint: str | None = None) -> Network:
    """A plugin's network, or else one from a folder or the Hub, for rows like those in `example`."""
    if file := group_options("networks").get(name):
        made = component(yaml.safe_load(file.read_bytes()), f"networks.{name}")()
        network = Network(*made) if isinstance(made, tuple) else Network(made, partial(_plain, size=size))
    else:
        network = _published(name, _kind_of(example), size)
    if checkpoint:
        _load_weights(network.module, Path(checkpoint).expanduser())
    return network


def _kind_of(rows: Any) -> str:
    """What a list or an array of rows holds: "texts", "pictures", "sequences" or other "numbers"."""
    if not isinstance(rows, np.ndarray):
        return "texts" if isinstance(rows[0], str) else "pictures"
    if rows.dtype == np.uint8 and rows.ndim in (3, 4):
        return "pictures"
    return "sequences" if rows.ndim == 2 else "numbers"


def _published(name: str, kind: str, size: int | None) -> Network:
    """A network of timm or transformers, from a folder or by its name on the Hub."""
    if not (find_spec("timm") and find_spec("transformers")):
        raise InputError(f"{name} needs timm and transformers. In ratexp's folder: pip install '.[networks]'")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(f"{name} is a file. Give it as checkpoint=, and its architecture as network=.")
    source, _, revision = (str(folder), "", "") if folder.is_dir() else name.partition("@")
    try:
        file = folder / "config.json"
        if not folder.is_dir():
            file = Path(hf_hub_download(source, file.name, revision=revision or None))
        config = json.loads(file.read_bytes())
    except Exception as error:
        plugins = (
            f" Plugins offer: {', '.join(group_options('networks'))}." if group_options("networks") else ""
        )
        raise InputError(
            f"The network {name} cannot be found: {_first_line(error)} Give a name on the Hugging Face Hub, "
            f"such as timm/resnet18.a1_in1k, or a folder with a config.json.{plugins}"
        ) from error
    try:
        if "architecture" in config and "model_type" not in config:
            return _of_timm(f"local-dir:{folder}" if folder.is_dir() else f"hf-hub:{name}", kind, size)
        return _of_transformers(source, revision or None, kind, size)
    except RatexpError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs its own code, which ratexp does not run. If you trust it, load the network "
                "yourself, and give it to ratexp.probe or return it from a plugin."
            ) from error
        raise InputError(f"The network {name} cannot be loaded for {kind}: {_first_line(error)}") from error


def _of_timm(name: str, kind: str, size: int | None) -> Network:
    import timm

    if kind == "texts":
        raise InputError(f"{name.partition(':')[2]} reads pictures, and the inputs are texts.")
    module = timm.create_model(name, pretrained=True)
    if kind != "pictures":
        return Network(module, _as_they_are)
    settings = timm.data.resolve_model_data_config(module)
    if size:
        settings["input_size"] = (settings["input_size"][0], size, size)
    transform = timm.data.create_transform(**settings)
    return Network(module, partial(_of_pictures, lambda pictures: torch.stack([*map(transform, pictures)])))


def _of_transformers(source: str, revision: str | None, kind: str, size: int | None) -> Network:
    import transformers

    transformers.logging.set_verbosity_error()  # it lists the weights of the head, which is not read
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    module, loaded = transformers.AutoModel.from_pretrained(
        source, dtype=torch.float32, key_mapping={_WRAPPERS: ""}, output_loading_info=True, **options
    )
    _mark_as_not_loaded(module, loaded["missing_keys"])
    if module.config.is_encoder_decoder and module.main_input_name == "input_ids":
        module = module.get_encoder()
    reads = {str(each.main_input_name) for each in (module, *towers_of(module))}
    if kind in _INPUT_NAMES and _INPUT_NAMES[kind] not in reads:
        raise InputError(f"{source} reads {' or '.join(sorted(reads))}, and the inputs are {kind}.")

    if kind == "pictures":
        processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
        sizes = {"size": dict.fromkeys(dict(processor.size), size), "crop_size": size} if size else {}
        return Network(module, partial(_of_pictures, partial(processor, return_tensors="pt", **sizes)))
    if kind == "sequences" and reads & {"input_values", "input_features"}:
        with suppress(OSError):  # a folder with no extractor leaves the sounds as they are
            extractor = transformers.AutoFeatureExtractor.from_pretrained(source, **options)
            return Network(module, partial(_of_sounds, extractor))
    if kind != "texts":
        return Network(module, _as_they_are)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="right", **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{source} has no tokenizer. Save one there with tokenizer.save_pretrained.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token  # the mask hides it, whatever it is
    positions = getattr(module.config.get_text_config(), "max_position_embeddings", MOST_TOKENS)
    longest = size or min(MOST_TOKENS, tokenizer.model_max_length, positions)
    return Network(module, partial(_tokenized, tokenizer, longest))


def _tokenized(tokenizer: Any, longest: int, texts: list[str]) -> Any:
    batch = tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
    if batch["input_ids"].shape[1] == longest:
        warn(f"Texts of over {longest} tokens are cut there. size= changes that.")
    return batch


def _as_they_are(rows: np.ndarray) -> np.ndarray:
    """Numbers that are prepared already. Tokens are often stored in 16 bits, which no embedding takes."""
    return rows.astype(np.int64) if rows.dtype.kind in "iu" else rows


def _of_sounds(extractor: Any, rows: np.ndarray) -> Any:
    """Prepare sounds of shape (rows, samples). Zeros at a row's end are padding."""
    if rows.dtype.kind != "f" and rows.dtype != np.int16:
        raise InputError(f"Sounds must be real numbers or 16-bit integers, and these are {rows.dtype}.")
    rows = rows.astype(np.float32) / (2**15 if rows.dtype == np.int16 else 1)
    return extractor(
        [row[: len(np.trim_zeros(row, "b")) or None] for row in rows],
        sampling_rate=extractor.sampling_rate,
        padding="max_length",
        max_length=getattr(extractor, "n_samples", rows.shape[1]),  # Whisper takes one length alone
        return_attention_mask=True,
        return_tensors="pt",
    )


def _of_pictures(prepare: Callable[[list[Image.Image]], Any], rows: Any) -> Any:
    """Prepare a list of pictures, or an array of their bytes."""
    if not isinstance(rows, np.ndarray):
        return prepare(rows)
    if rows.ndim == 4 and rows.shape[3] not in (1, 3):
        rows = np.moveaxis(rows, 1, 3)
    rows = rows[..., 0] if rows.shape[3:] == (1,) else rows
    return prepare([Image.fromarray(row).convert("RGB") for row in rows])


def _plain(rows: Any, size: int | None) -> Any:
    """The default preparation: an array as it is, and pictures as (rows, 3, height, width) in [0, 1]."""
    from torchvision.transforms import functional

    if isinstance(rows, np.ndarray):
        return rows
    if isinstance(rows[0], str):
        raise InputError("To read texts, a plugin must return its module and a function that tokenizes them.")
    pictures = [picture.resize((size, size)) if size else picture for picture in rows]
    if len({picture.size for picture in pictures}) > 1:
        raise InputError("The pictures differ in size. Give size=, the side to which each is resized.")
    return torch.stack([functional.to_tensor(picture) for picture in pictures])


def _load_weights(module: nn.Module, file: Path) -> None:
    """Load a state dict, which may lie inside a trainer's checkpoint, and may have a prefix on its names."""
    try:
        if file.suffix == ".safetensors":
            from safetensors.torch import load_file

            stored: Any = load_file(file)
        else:
            stored = torch.load(file, "cpu", weights_only=True)
        stored = next(
            (stored[key] for key in ("state_dict", "model_state_dict", "model") if key in stored), stored
        )
        weights = {uncompiled(name): each for name, each in stored.items() if isinstance(each, Tensor)}
    except Exception as error:
        raise InputError(f"{file} cannot be read as a state dict: {_first_line(error)}") from error

    own = {uncompiled(name): each for name, each in module.state_dict().items() if isinstance(each, Tensor)}
    prefix = _prefix_of(file, weights, own)
    weights = {name.removeprefix(prefix): each for name, each in weights.items() if name.startswith(prefix)}
    loaded = {name for name in own if name in weights and weights[name].shape == own[name].shape}

    # A head that the network lacks does no harm. A further weight inside one of its parts means another one.
    parts = {name.partition(".")[0] for name in loaded}
    known = {*own, *(uncompiled(name) for name, _ in module.named_buffers())}
    surplus = [name for name in weights if name not in known and name.partition(".")[0] in parts]
    if surplus := [name for name in surplus if weights[name].is_floating_point() and weights[name].ndim]:
        raise InputError(f"{file} holds another architecture: this network has no place for {surplus[0]}.")
    _mark_as_not_loaded(module, module.state_dict())
    for name in loaded:
        own[name].copy_(weights[name])


def _prefix_of(file: Path, stored: dict[str, Tensor], own: dict[str, Tensor]) -> str:
    """What stands before the names of most of a network's `own` weights among those in a file."""
    found = Counter(
        name[:start]
        for name, values in stored.items()
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", name)))
        if name[start:] in own and own[name[start:]].shape == values.shape
    )
    best = [prefix for prefix, count in found.items() if count == max(found.values())]
    if "" not in best and len(best) != 1:
        raise InputError(
            f"{file} must hold this network's weights once, in their shapes and by names such as "
            f"{', '.join(list(own)[:2])}. It has {', '.join(best or list(stored)[:3])} and others."
        )
    return min(best)


def _mark_as_not_loaded(module: nn.Module, names: Collection[str]) -> None:
    """Fill these weights with NaN. A layer that depends on one is then refused, and any other is read."""
    for name, values in module.state_dict().items():
        if name in names and isinstance(values, Tensor) and values.is_floating_point():
            values.fill_(torch.nan)


def _first_line(error: Exception) -> str:
    return describe(error).splitlines()[0].rstrip(".") + "."
