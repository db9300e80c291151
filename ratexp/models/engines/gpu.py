"""What is particular to CUDA: checking that PyTorch can use the card, and recording work as a graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ratexp.errors import InputError


def check_card() -> None:
    """Raise InputError unless PyTorch can train on this machine's GPU.

    PyTorch also reports a card that it has no kernels for, so this tries a small sum and product on it.
    """
    if not torch.cuda.is_available():
        build = "" if torch.backends.cuda.is_built() else ", since the installed build has no CUDA"
        raise InputError(f"PyTorch finds no CUDA GPU on this machine{build}. Use trainer=cpu.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"torch\.cuda")  # pages of advice on the same fault
        try:
            ones = torch.ones(2, 2, device="cuda")
            (ones @ ones).sum().item()
        except RuntimeError as error:
            first_line = str(error).strip().partition("\n")[0]
            raise InputError(_unusable_card_message(first_line)) from error


def _unusable_card_message(fault: str) -> str:
    """The cause and the remedy, given the first line of PyTorch's error."""
    if "no kernel image" not in fault and "ARCH_MISMATCH" not in fault:
        return f"PyTorch cannot use the GPU ({fault}). Check it with nvidia-smi, or use trainer=cpu."
    major, minor = torch.cuda.get_device_capability()
    return (
        f"PyTorch {torch.__version__} cannot use the {torch.cuda.get_device_name()}: the card is "
        f"sm_{major}{minor}, and this build has code for {', '.join(torch.cuda.get_arch_list())}. "
        "Install a build of PyTorch for that card, or use trainer=cpu."
    )


def replayed(work: Callable[[], None], state: Sequence[Tensor]) -> Callable[[], None]:
    """A function that does `work` by replaying a CUDA graph, so that all its kernels start with one call.

    Parameters
    ----------
    work : callable
        It must use tensors at fixed addresses, and never wait for the GPU.
    state : sequence of Tensor
        Those that `work` changes. Recording needs a trial run, after which they are restored. If they are
        on the CPU, `work` itself is returned.
    """
    if not state[0].is_cuda:
        return work
    before = [tensor.clone() for tensor in state]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with _tensor_cores():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()  # the trial, which PyTorch wants on a stream of its own
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph):
            work()
    for tensor, saved in zip(state, before, strict=True):
        tensor.copy_(saved)
    return graph.replay


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """Let products round their factors to 11 bits (TF32). Sums and master weights stay float32."""
    settings = torch.backends.cuda.matmul
    # From 2.9 on, the older switch cannot be read once the user has set the newer.
    switch, on = ("fp32_precision", "tf32") if torch.__version__ >= "2.9" else ("allow_tf32", True)
    before = getattr(settings, switch)
    setattr(settings, switch, on)
    try:
        yield
    finally:
        setattr(settings, switch, before)
