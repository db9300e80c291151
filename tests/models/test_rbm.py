"""The RBM's formulas and the reference gradient, against enumeration."""

import numpy as np
import pytest
import torch

from ratexp.models.engines.reference import TorchRBM, update
from ratexp.models.learner import pseudo_likelihood, reconstruction_error
from ratexp.models.recipe import Recipe
from tests.models.machines import all_states, joint, negative_energies, random_rbm

pytestmark = pytest.mark.slow  # the enumeration needs torch

with_and_without_labels = pytest.mark.parametrize("labels", [0, 3])


@with_and_without_labels
@pytest.mark.parametrize("scale", [1, 100])
def test_free_energy_sums_out_the_hidden_units_and_the_label(labels, scale):
    rbm = random_rbm(5, 3, labels, scale, dtype=np.float64)
    exact = -negative_energies(**rbm.arrays()).logsumexp((1, 2)).numpy()
    np.testing.assert_allclose(rbm.free_energy(all_states(5)), exact, rtol=1e-10)


@with_and_without_labels
def test_conditional_probabilities(labels):
    rbm, v, h = random_rbm(5, 3, labels), all_states(5), all_states(3)
    both = joint(rbm).sum(axis=1)
    np.testing.assert_allclose(rbm.hidden_probabilities(v), both @ h / both.sum(1)[:, None], atol=1e-5)
    np.testing.assert_allclose(rbm.visible_probabilities(h), both.T @ v / both.sum(0)[:, None], atol=1e-5)


@with_and_without_labels
def test_pseudo_likelihood_averages_to_its_definition(labels):
    rbm, v = random_rbm(4, 3, labels), all_states(4)
    p = joint(rbm).sum(axis=(1, 2))
    exact = np.mean([sum(np.log(p[s] / (p[s] + p[s ^ 1 << i])) for i in range(4)) for s in range(16)])
    assert pseudo_likelihood(rbm, np.repeat(v, 4, axis=0), np.tile(range(4), 16)) == pytest.approx(
        exact, 1e-5
    )


@with_and_without_labels
def test_huge_pre_activations_stay_finite(labels):
    rbm, v = random_rbm(6, 4, labels, scale=300), all_states(6)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        values = [rbm.hidden_probabilities(v), rbm.free_energy(v), reconstruction_error(rbm, v)]
        values.append(pseudo_likelihood(rbm, v, np.arange(64) % 6))
    assert all(np.isfinite(value).all() for value in values)


def test_sums_do_not_depend_on_their_order():
    rbm = random_rbm(700, 50)
    rows = np.random.default_rng(0).integers(2, size=(33, 700))
    exact = rows @ rbm.summable_weights.astype(np.float64)
    assert np.array_equal(rows.astype(np.float32) @ rbm.summable_weights, exact)
    assert np.abs(rbm.summable_weights - rbm.weights).max() < 1e-4


@pytest.mark.parametrize(("labels", "label_weight"), [(0, 1), (3, 1), (3, 0), (3, 4)])
def test_the_mean_update_is_the_gradient_of_the_objective(labels, label_weight):
    rbm, copies = random_rbm(4, 3, labels, scale=0.7), 20_000
    states, classes = torch.tensor([1, 6, 6, 11, 15]), torch.tensor([0, 2, 1, 1, 0]) * bool(labels)
    exact = {name: value.requires_grad_() for name, value in vars(TorchRBM.of(rbm)).items() if len(value)}
    log_joint = negative_energies(**exact).logsumexp(2)
    log_joint = log_joint - log_joint.logsumexp((0, 1))
    log_input = log_joint.logsumexp(1)[states]
    (log_input + label_weight * (log_joint[states, classes] - log_input)).mean().backward()

    generator, machine = torch.Generator().manual_seed(0), TorchRBM.of(rbm)
    equilibrium = torch.tensor(joint(rbm).sum(axis=(0, 1))).multinomial(5 * copies, True, generator=generator)
    chains = torch.tensor(all_states(3)).float()[equilibrium]
    visible = torch.tensor(all_states(4)).float()[states].repeat(copies, 1)
    marked = torch.eye(3)[classes, :labels].repeat(copies, 1)
    recipe = Recipe(label_weight=label_weight)
    update(
        machine, chains, visible, marked, 1.0, recipe, lambda shape: torch.rand(shape, generator=generator)
    )
    for name, value in exact.items():  # the standard error is 0.0016 at most
        np.testing.assert_allclose(getattr(machine, name) - value.detach(), value.grad, atol=0.007)
