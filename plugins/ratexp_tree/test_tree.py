import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from ratexp import InputError
from ratexp.contracts import Dataset, Samples, Training
from ratexp.testing import check_model
from ratexp_tree import Tree

LEAVES = [32, 7, 2]


def fitted(binary):
    rng = np.random.default_rng(0)
    rows = rng.random((900, 12)).astype(np.float32)
    rows = (rows > 0.5).astype(np.uint8) if binary else rows
    labels = (rows @ rng.random(12)).astype(int)
    dataset = Dataset(rows[:700], rows[700:], labels[:700], labels[700:])
    tree = Tree(LEAVES)
    tree.fit(dataset, Training(seed=3))
    return tree, dataset


@pytest.mark.parametrize("binary", [True, False])
def test_each_layer_is_scikit_learns_tree_of_that_size(binary, tmp_path):
    tree, dataset = fitted(binary)
    tree.save(tmp_path)
    loaded = Tree(LEAVES)
    loaded.load(tmp_path)
    for leaves, states in zip(LEAVES, loaded.encode(dataset.test), strict=True):
        alone = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=3)
        assert np.array_equal(states, alone.fit(dataset.train, dataset.train_labels).apply(dataset.test))


def test_paths_are_the_leaves():
    tree, dataset = fitted(binary=True)
    for layer, states in enumerate(tree.encode(dataset.train), start=1):
        covered = [
            np.all([dataset.train[:, bit] == value for bit, value in path], axis=0)
            for path in tree.paths(layer)
        ]
        assert sorted(map(tuple, covered)) == sorted(tuple(states == leaf) for leaf in set(states))


def test_passes_the_contract_check():
    check_model(Tree, leaves=LEAVES)


def test_refusals():
    with pytest.raises(InputError, match="must fall"):
        Tree([4, 8])
    with pytest.raises(InputError, match="needs labels"):
        Tree().fit(Dataset([[0]], [[1]]), Training())


def test_more_than_memory_holds_is_refused_before_unpacking():
    rows, labels = Samples(np.broadcast_to(np.uint8(0), (50_000, 2500)), 20_000), np.zeros(50_000, int)
    with pytest.raises(InputError, match="50,000 rows of 20,000"):
        Tree().fit(Dataset(rows, rows, labels, labels), Training())
