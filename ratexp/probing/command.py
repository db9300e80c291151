"""`ratexp probe`: `ratexp train experiment=probe`, with short names for its keys."""

from __future__ import annotations

from ratexp.toolkit import train_command

DESCRIPTION = """\
Read a pretrained network's layers on your own inputs, fit mu between them, and record the run.

examples:
  ratexp probe network=timm/resnet18.a1_in1k inputs=FOLDER
  ratexp probe network=distilbert/distilbert-base-uncased inputs=lines.txt 'analysis=[mu_fit,controls]'
  ratexp probe -m network=FOLDER/step-100,FOLDER/step-900 inputs=reviews.csv key=text pool=mean,last

keys:
  network     a name on the Hugging Face Hub, a folder, or a plugin's network
  inputs      a folder of pictures, a file of texts, or a .npy or .npz file
  -c job lists the others, which need no "data." or "model." before them"""

_OF_MODEL = ("network", "checkpoint", "layers", "pool", "components", "unrelated", "size", "batch_size")
_FULL_KEYS = {
    "inputs": "data.path",
    **{key: f"data.{key}" for key in ("path", "key", "labels", "max_rows", "encoding")},
    **{key: f"model.{key}" for key in _OF_MODEL},
}


def main(argv: list[str]) -> int:
    """Probe a network or a sweep of them, and return the exit code."""
    return train_command(argv, "ratexp probe", DESCRIPTION, ["analysis"], _for_training)


def _for_training(overrides: list[str]) -> list[str]:
    """The typed overrides with their full keys, after those that the command implies."""
    typed = [text.partition("=") for text in overrides]
    typed = [(_FULL_KEYS.get(key.lstrip("+"), key), equals, value) for key, equals, value in typed]
    keys = {key for key, _, _ in typed}
    implied = [] if "experiment" in keys else ["experiment=probe"]
    if "model.unrelated" in keys and "analysis" not in keys:
        implied.append("analysis=[mu_fit,tradeoff,relevance,controls]")
    return [*implied, *map("".join, typed)]
