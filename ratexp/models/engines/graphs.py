"""Recording work as a CUDA graph, so that many kernels start with one call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


def replayed(work: Callable[[], None], state: Sequence[Tensor]) -> Callable[[], None]:
    """A function that does `work`, which must use tensors at fixed addresses and never wait for the GPU.

    Recording needs a trial run. `state` lists the tensors that the trial must leave as it found them.
    """
    if not state[0].is_cuda:
        return work
    before = [tensor.clone() for tensor in state]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with _tensor_cores():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()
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
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    try:
        yield
    finally:
        settings.fp32_precision = before
