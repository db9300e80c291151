"""ratexp.probe, against forward passes written out by hand."""

import copy
import pickle
import weakref

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import ratexp
from ratexp import probe
from ratexp.errors import InputError, RatexpWarning
from ratexp.probing import reading, states
from ratexp.probing.batches import GivenRows
from ratexp.probing.states import ProbeOptions
from ratexp.probing.taps import Taps

pytestmark = pytest.mark.slow

X = torch.randn(600, 6, generator=torch.Generator().manual_seed(0)) * torch.tensor([32, 16, 8, 4, 2, 1.0])
Y = (X[:, 0] > 0).long()


def seeded(make):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make()


NET = seeded(lambda: nn.Sequential(nn.Linear(6, 12), nn.ReLU(inplace=True), nn.Linear(12, 4)))


def read(module, inputs, names, k=None, test=None, batch_size=64, pool="none"):
    """What `probe` reads, without the time that its config and its figures take."""
    sources = [None if each is None else GivenRows(each, batch_size, "inputs") for each in (inputs, test)]
    return reading.read(module, *sources, ProbeOptions(names, pool, k))


def bits(result, k=None):
    return [signs.states(k).take() for signs in result.signs]


def same_up_to_sign(ours, theirs):
    agreement = (ours == theirs).mean(axis=0)
    return (np.maximum(agreement, 1 - agreement) > 0.995).all()


class OnePass(IterableDataset):
    def __init__(self):
        self.rows = zip(X, Y, strict=True)

    def __iter__(self):
        return self.rows


@pytest.mark.parametrize(
    ("make", "targets"),
    [
        (lambda: X, None),
        (lambda: X.double().numpy(), None),
        (lambda: X.tolist(), None),
        (lambda: TensorDataset(X), None),
        (lambda: TensorDataset(X, Y), Y),
        (lambda: DataLoader(TensorDataset(X, Y), 599), Y),
        (lambda: DataLoader(OnePass(), 7), Y),
        (lambda: list(zip(X.split(50), Y.split(50), strict=True)), Y),
        (lambda: ({"input": x, "labels": y} for x, y in zip(X.split(50), Y.split(50), strict=True)), Y),
    ],
)
def test_every_form_of_input_gives_the_signs_its_targets_and_the_same_split(make, targets):
    result = read(NET, make(), ["1", "2"])
    first, second = bits(result)
    assert np.array_equal(first, NET[0](X) > 0) and np.array_equal(second, NET(X) > 0)
    assert np.array_equal(result.held_out, read(NET, X, ["2"]).held_out) and result.held_out.sum() == 120
    assert np.array_equal(result.targets, targets)


def test_a_shuffling_loader_keeps_rows_with_their_labels_and_repeats_itself():
    loader = DataLoader(TensorDataset(X, Y), 64, shuffle=True)
    first, again = (read(nn.Identity(), loader, [""]) for _ in range(2))
    assert np.array_equal(bits(first)[0][:, 0], first.targets) and not np.array_equal(first.targets, Y)
    assert np.array_equal(first.targets, again.targets)


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_components_are_scikit_learns_of_the_training_rows_before_an_in_place_relu(once, scale):
    module = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
    train, test = (X[:400] + 100) * scale, X[400:].flip(1) * 50 * scale
    before = train.clone()
    result = read(module, iter(train.split(64)) if once else train, ["0"], k=3, test=test)
    rows = torch.cat([train, test]).double().numpy() / scale
    assert same_up_to_sign(bits(result, 3)[0], PCA(3).fit(rows[:400]).transform(rows) > 0)
    assert torch.equal(train, before)


def test_held_out_rows_do_not_reach_the_components():
    result = read(NET, X, ["1"], k=4)
    changed = torch.where(torch.tensor(result.held_out)[:, None], 1000 * X.flip(1), X)
    first, second = (bits(each, 4)[0][~result.held_out] for each in (result, read(NET, changed, ["1"], k=4)))
    assert np.array_equal(first, second)


def test_components_of_sorted_rows_come_from_all_of_them(monkeypatch):
    monkeypatch.setattr(states, "_MOST_ROWS", 100)
    loader = DataLoader(TensorDataset(X[X[:, 0].argsort()]), 64)
    (signs,), (streamed,) = (bits(read(nn.Identity(), rows, [""], k=3), 3) for rows in (loader, iter(loader)))
    assert signs[:, 0].mean() == pytest.approx(0.5, abs=0.1) and np.array_equal(signs, streamed)


def test_directions_without_variance_give_no_bits():
    assert bits(read(nn.Identity(), X[:, :2].repeat(1, 10), [""], k=8), 8)[0].shape == (600, 2)


class Awkward(nn.Module):
    """Images in; a shared ReLU, a time-first LSTM, noise, and buffers that change in eval mode too."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.ReLU()
        self.drop, self.lstm, self.unused = nn.Dropout(), nn.LSTM(2, 3), nn.Linear(1, 1)
        self.time_first = nn.Identity()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("noise", torch.zeros(()))

    def forward(self, images):
        self.calls += 1
        self.noise, self.last_images = torch.rand(()), images
        maps = self.drop(self.relu(self.norm(self.conv(images))))
        steps, _ = self.lstm(self.time_first(maps.flatten(2).permute(2, 0, 1)))
        return self.relu(-steps.transpose(0, 1))


IMAGES = X.view(-1, 1, 2, 3)


def test_tuple_outputs_and_a_module_that_runs_twice():
    module = seeded(Awkward)
    first, steps, second = bits(read(module, IMAGES, ["relu#1", "lstm", "relu#2"], batch_size=6))
    module.eval()
    assert np.array_equal(first, module.norm(module.conv(IMAGES)).movedim(1, 3).flatten(1) > 0)
    assert np.array_equal(second, module(IMAGES).flatten(1) > 0) and np.array_equal(steps, 1 - second)


@pytest.mark.parametrize("name", ["norm", "unused"])
def test_the_module_is_left_as_found_also_after_an_error(name):
    module = seeded(Awkward)
    module.drop.eval()
    own_hook = module.norm.register_forward_hook(lambda *_: None)
    before, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    try:
        read(module, DataLoader(TensorDataset(IMAGES), 64, shuffle=True), [name])
    except InputError:
        assert name == "unused"
    assert all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert [each for each in module.modules() if not each.training] == [module.drop]
    assert [hook for each in module.modules() for hook in each._forward_hooks] == [own_hook.id]
    assert not hasattr(module, "last_images")
    assert torch.equal(torch.get_rng_state(), random_state) and torch.is_grad_enabled()


def test_an_embedding_gets_integers_and_keeps_its_weights():
    module = seeded(lambda: nn.Embedding(20, 5, max_norm=0.1))
    before, tokens = module.weight.detach().clone(), np.arange(100) % 20
    assert np.array_equal(bits(read(module, tokens, [""]))[0], before[tokens] > 0)
    assert torch.equal(module.weight, before)


@pytest.mark.parametrize("k", [None, 4])
def test_the_activations_are_never_all_held(k, monkeypatch):
    monkeypatch.setattr(states, "_MOST_ROWS", 200)
    module, alive, most = nn.Linear(6, 1000), set(), 0
    original = Taps.activations

    def counted(*arguments):
        nonlocal most
        activations = original(*arguments)
        alive.add(key := object())
        weakref.finalize(activations, alive.discard, key)
        most = max(most, len(alive))
        return activations

    monkeypatch.setattr(Taps, "activations", counted)
    read(module, (X[:100] for _ in range(50)), [""], k)
    assert most <= 2


def test_a_probed_run_takes_analyses_and_is_stored(tmp_path):
    untracked = ["tracking.enabled=false"]
    options = {"components": 4, "analysis": ["adequacy"], "overrides": untracked}
    run = probe(NET, X, ["1", "2"], np.array(["no", "yes"])[Y], folder=tmp_path / "run", **options)
    stored = ratexp.load_run(tmp_path / "run")
    assert stored.tables["probed"]["signs_of"].tolist() == ["components", "units"]
    assert stored.dataset.label_names == ("no", "yes") and stored.tables["adequacy"]["fidelity"][0] > 0.85
    assert stored.figure("components").axes and pickle.loads(pickle.dumps(run)).findings == stored.findings
    by_k = stored.tables["components"].set_index(["components", "layer"])["resolution"]
    assert by_k[4].tolist() == stored.tables["layers"]["resolution"].tolist()
    alone = read(NET, X, ["1", "2"], k=2).layers()
    assert by_k[2].tolist() == pytest.approx([ratexp.entropy(each.counts / 480) for each in alone])
    with pytest.raises(InputError, match="in use"):
        probe(NET, X, ["1"], folder=tmp_path / "run")


def test_notices():
    module = nn.Sequential(NET, nn.Sigmoid())
    loader = DataLoader(TensorDataset(X / 100, X[:, 0]), 100)
    with pytest.warns(RatexpWarning):
        run = probe(module, loader, ["1", "0.0"], components=None, analysis=[])
    order, targets, one_state = run.warnings
    assert "['0.0', '1']" in order and "left out" in targets and "sigmoid" in one_state
    assert run.dataset.train_labels is None


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: probe(Awkward(), IMAGES, ["lsmt"]),
            r"mean 'lstm'\? Its layers are 'conv' \(Conv2d\), 'norm'",
        ),
        (lambda: probe(nn.Sequential(nn.ReLU()), X), r"Its layers are '0' \(ReLU\)"),
        (lambda: probe(NET, X, ["0"], Y[1:]), "each of the 600 rows"),
        (lambda: probe(NET, iter([X]), ["0"], Y[1:]), "each of the 600 rows"),
        (lambda: probe(NET, DataLoader(X, 9, shuffle=True), ["0"], Y), "shuffle=False"),
        (lambda: probe(NET, X, ["0"], Y, test_inputs=X), "test_labels"),
        (lambda: probe(NET, X, ["0"], components=0), "components.* 1"),
        (lambda: probe(NET, X, ["0"], ["a", " ", None] * 200), "400 of the 600 rows have an empty label"),
        (lambda: probe(NET, X, ["0"], [1, np.nan] * 300), "300 of the 600 rows have an empty label"),
        (lambda: read(Awkward(), IMAGES, ["relu"]), "from 'relu#1' to 'relu#2'"),
        (lambda: read(Awkward(), IMAGES, ["relu#3"]), "did not run"),
        (lambda: read(nn.Flatten(0), X, [""]), "one axis for the rows"),
        (lambda: read(NET, X[:, 1:], ["0"]), r"failed on rows of torch.float32 of shape \(5,\)"),
        (lambda: read(NET, X * np.nan, ["0"]), "NaN"),
        (lambda: read(NET, iter([]), ["0"], k=2), "0 training rows"),
        (lambda: read(NET, "mnist", ["0"]), "a tensor, an array or a DataLoader"),
        (lambda: read(NET, np.array([["a"] * 6]), ["0"]), "must hold numbers"),
        (lambda: read(nn.Identity(), [X, X[:, 1:]], [""]), "6 values a position, and then 5"),
        (lambda: read(nn.Identity(), torch.zeros(1, 1).expand(10**6, 10**4), [""]), "components='auto'"),
        (lambda: read(len, X, ["0"]), "torch.nn.Module"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_a_block_that_mixes_its_tokens_last_keeps_its_channels_as_units():
    class Mixer(nn.Linear):
        def __init__(self):
            super().__init__(16, 16)
            self.tokens = nn.Linear(10, 10)

        def forward(self, rows):
            return rows + self.tokens(super().forward(rows).mT).mT

    network = nn.Sequential(nn.Linear(4, 16), Mixer(), Mixer())
    run = probe(network, torch.ones(30, 10, 4).cumsum(0).sin(), ["0", "1", "2"], analysis=[])
    assert run.tables["probed"]["units"].tolist() == [16, 16, 16]
