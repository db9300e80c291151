"""Reading the checkpoint that run format 2 keeps for an MLP."""

from __future__ import annotations

import json
from pathlib import Path

import torch

from ratexp import LightningModel
from ratexp.toolkit import read_arrays

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")  # AdamW's state for a parameter


def upgrade_checkpoint(folder: Path, weight_decay: float) -> None:
    """Write the checkpoint of a LightningModel from `mlp.npz`, if the folder has only that."""
    old, new = folder / "mlp.npz", folder / LightningModel.CHECKPOINT_FILE
    if new.exists() or not old.exists():
        return
    saved = read_arrays(old, "Delete it to train again from the start.")
    epochs_done, points = json.loads(str(saved["progress"]))
    layers = [number for number in range(len(saved)) if f"bias_{number}" in saved]
    learnt = [f"{kind}_{layer}" for layer in layers for kind in ("weights", "bias")]
    weights = {name: torch.tensor(saved[name]) for name in ["centre", *learnt]}

    optimizer = torch.optim.AdamW(weights.values(), weight_decay=weight_decay, fused=True)
    for name in learnt:
        optimizer.state[weights[name]] = {
            moment: torch.tensor(saved[f"{name}.{moment}"]) for moment in _MOMENTS
        }
    checkpoint = {
        "pytorch-lightning_version": "1.5.0",  # whose plain counters Lightning turns into its loops' state
        "epoch": epochs_done,
        "global_step": int(saved["bias_1.step"]),
        "state_dict": weights,
        "optimizer_states": [optimizer.state_dict()],
        "lr_schedulers": [],
        "callbacks": {},
        "ratexp": {"fingerprint": str(saved["fingerprint"]), "epochs_done": epochs_done, "points": points},
    }
    partial = new.with_suffix(".partial")
    torch.save(checkpoint, partial)
    partial.replace(new)
