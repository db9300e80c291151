"""Other trainers, each doing one epoch on one layer. Each gets float32 data, ready on its device."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

import torch
from torch import Tensor

from ratexp.models.rbm import RBM

BATCH = 100
RATE = 0.1

Peer = Callable[[Tensor, int], RBM | None]


def scikit_learn(data: Tensor, hidden: int) -> RBM:
    from sklearn.neural_network import BernoulliRBM

    model = BernoulliRBM(hidden, learning_rate=RATE, batch_size=BATCH, n_iter=1, random_state=0)
    model.fit(data.numpy())
    return RBM(model.components_.T, model.intercept_visible_, model.intercept_hidden_)


@torch.no_grad()
def rbms(data: Tensor, hidden: int) -> RBM:
    """Its PCD update alone, without its logging and its HDF5 archive."""
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    model = BBRBM.init_parameters(hidden, SimpleNamespace(data=data), data.device, data.dtype)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    chains, row_weights = model.init_chains(BATCH), torch.ones(BATCH, device=data.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, maximize=True)
    for rows in _batches(data):
        optimizer.zero_grad(set_to_none=False)
        chains, _ = fit_batch_pcd((data[rows], row_weights), chains, model, 1, 1.0, centered=False)
        optimizer.step()
    return _rbm(model.weight_matrix, model.vbias, model.hbias)


def learnergy(data: Tensor, hidden: int) -> RBM:
    """CD-1, as it has no PCD."""
    from learnergy.models.bernoulli import RBM as LearnergyRBM

    model = LearnergyRBM(data.shape[1], hidden, learning_rate=RATE, use_gpu=data.is_cuda)
    model.fit(torch.utils.data.TensorDataset(data, data[:, 0]), batch_size=BATCH, epochs=1)
    return _rbm(model.W, model.a, model.b)


def plain_loop(data: Tensor, hidden: int, reconstruction: str = "sample") -> RBM:
    """PCD-1 as most people would write it."""
    weights = 0.01 * torch.randn(data.shape[1], hidden, device=data.device)
    visible_bias, hidden_bias = data.new_zeros(data.shape[1]), data.new_zeros(hidden)
    chains = data.new_zeros(BATCH, hidden)
    for rows in _batches(data):
        visible = data[rows]
        positive = torch.sigmoid(visible @ weights + hidden_bias)
        dreamt = torch.sigmoid(chains @ weights.T + visible_bias)
        if reconstruction == "sample":
            dreamt = torch.bernoulli(dreamt)
        negative = torch.sigmoid(dreamt @ weights + hidden_bias)
        chains = torch.bernoulli(negative)
        weights += RATE / BATCH * (visible.T @ positive - dreamt.T @ negative)
        visible_bias += RATE * (visible - dreamt).mean(0)
        hidden_bias += RATE * (positive - negative).mean(0)
    return _rbm(weights, visible_bias, hidden_bias)


def bare_products(dtype: torch.dtype) -> Peer:
    """The three dense matrix products of each step and nothing else: the floor for a dense trainer."""

    def multiply(data: Tensor, hidden: int) -> None:
        visible = data[: 2 * BATCH].to(dtype)
        weights = torch.randn(data.shape[1], hidden, dtype=dtype, device=data.device)
        for _ in range(len(data) // BATCH):
            inputs = visible @ weights
            inputs[:BATCH] @ weights.T
            visible.T @ inputs

    return multiply


def _batches(data: Tensor) -> tuple[Tensor, ...]:
    return torch.randperm(len(data), device=data.device).split(BATCH)


def _rbm(*parameters: Tensor) -> RBM:
    return RBM(*(parameter.detach().cpu().numpy() for parameter in parameters))
