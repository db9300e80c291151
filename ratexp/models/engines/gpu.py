"""Whether the installed PyTorch can train on this machine's GPU."""

from __future__ import annotations

import warnings

import torch

from ratexp.errors import InputError


def check_card() -> None:
    """PyTorch also reports a card that it has no kernels for, so this tries a small sum and product on it."""
    if not torch.cuda.is_available():
        build = "" if torch.backends.cuda.is_built() else ", since the installed build has no CUDA"
        raise InputError(f"PyTorch finds no CUDA GPU on this machine{build}. Use trainer=cpu.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"torch\.cuda")  # pages of advice on the same fault
        try:
            ones = torch.ones(2, 2, device="cuda")
            (ones @ ones).sum().item()
        except RuntimeError as error:
            raise InputError(_why_not(str(error).strip().partition("\n")[0])) from error


def _why_not(fault: str) -> str:
    if "no kernel image" not in fault and "ARCH_MISMATCH" not in fault:
        return f"PyTorch cannot use the GPU ({fault}). Check it with nvidia-smi, or use trainer=cpu."
    major, minor = torch.cuda.get_device_capability()
    return (
        f"PyTorch {torch.__version__} cannot use the {torch.cuda.get_device_name()}: the card is "
        f"sm_{major}{minor}, and this build has code for {', '.join(torch.cuda.get_arch_list())}. "
        "Install a build of PyTorch for that card, or use trainer=cpu."
    )
