"""Loading a network by name, with the preparation that its inputs need. No code from a model's files runs."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ratexp.errors import InputError, RatexpError, describe
from ratexp.notices import warn
from ratexp.plugins.components import component
from ratexp.probing.sources import plugin_networks, plugin_options

MOST_TOKENS = 512  # of a text, unless `size` says otherwise


@dataclass(frozen=True, eq=False)
class Network:
    """A module, and the function that makes its batch of a list of pictures or texts, or of an array."""

    module: nn.Module
    prepare: Callable[[Any], Any]


def load_network(name: str, kind: str, size: int | None, checkpoint: str | None = None) -> Network:
    """A plugin's network, or else one from a folder or the Hub, for inputs of a `kind` as in `InputFiles`."""
    if (options := plugin_options(name)) is not None:
        made = component(options, f"networks.{name}")()
        network = Network(*made) if isinstance(made, tuple) else Network(made, partial(_plain, size=size))
    else:
        network = _published(name, kind, size)
    if checkpoint:
        _load_weights(network.module, Path(checkpoint).expanduser())
    return network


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
        plugins = f" Plugins offer: {', '.join(plugin_networks())}." if plugin_networks() else ""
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
        source, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
        warn(f"{source} lacks {len(missing)} of its weights, such as {missing[0]}. Those are random.")
    reads = module.main_input_name
    if module.config.is_encoder_decoder and reads == "input_ids":
        module = module.get_encoder()
    if kind != "numbers" and reads != {"texts": "input_ids", "pictures": "pixel_values"}[kind]:
        raise InputError(f"{source} reads {reads}, and the inputs are {kind}.")

    if reads == "pixel_values":
        processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
        sizes = {"size": dict.fromkeys(dict(processor.size), size), "crop_size": size} if size else {}
        return Network(module, partial(_of_pictures, partial(processor, return_tensors="pt", **sizes)))
    if kind == "numbers":
        return Network(module, _as_token_ids)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="right", **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{source} has no tokenizer. Save one there with tokenizer.save_pretrained.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token  # the mask hides it, whatever it is
    positions = getattr(module.config, "max_position_embeddings", MOST_TOKENS)
    longest = size or min(MOST_TOKENS, tokenizer.model_max_length, positions)
    return Network(module, partial(_tokenized, tokenizer, longest))


def _tokenized(tokenizer: Any, longest: int, texts: list[str]) -> Any:
    batch = tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
    if batch["input_ids"].shape[1] == longest:
        warn(f"Texts of over {longest} tokens are cut there. size= changes that.")
    return batch


def _as_token_ids(rows: np.ndarray) -> np.ndarray:
    """Whole numbers in the type that an embedding takes, since tokens are often stored in 16 bits."""
    return rows.astype(np.int64) if rows.dtype.kind in "iu" else rows


def _of_pictures(prepare: Callable[[list[Image.Image]], Any], rows: Any) -> Any:
    """Prepare pictures, which an array of bytes holds too. Other numbers count as prepared already."""
    if not isinstance(rows, np.ndarray):
        return prepare(rows)
    if rows.dtype != np.uint8 or rows.ndim not in (3, 4):
        return rows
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
        weights: dict[str, Tensor] = dict(stored)
    except Exception as error:
        raise InputError(f"{file} cannot be read as a state dict: {_first_line(error)}") from error

    own = list(module.state_dict())
    prefixes = [name.removesuffix(own[0]) for name in weights if f".{name}".endswith(f".{own[0]}")]
    complete = [prefix for prefix in prefixes if all(prefix + name in weights for name in own)]
    if "" not in complete and len(complete) != 1:
        raise InputError(
            f"{file} must hold this network's weights, such as {own[-1]}, all of them and once. "
            f"It has {', '.join(list(weights)[:3])} and others."
        )
    prefix = min(complete)
    try:
        module.load_state_dict({name: weights[prefix + name] for name in own})
    except RuntimeError as error:
        raise InputError(
            f"{file} does not fit this network: {str(error).splitlines()[-1].strip()}"
        ) from error


def _first_line(error: Exception) -> str:
    return describe(error).splitlines()[0].rstrip(".") + "."
