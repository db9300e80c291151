"""`model=tree`: a decision tree at several sizes, as layers. A state is a leaf."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from ratexp import InputError, toolkit
from ratexp.contracts import Dataset, Samples, Training, gives
from ratexp.toolkit import checked, describe_call

MAX_CELLS = 750_000_000  # 3 GB, since scikit-learn needs four bytes for each


@gives()
class Tree:
    """One scikit-learn decision tree, cut at several sizes. Each size is a layer, and each leaf a state.

    The tree is grown best split first, so its first 2k - 1 nodes are the tree with k leaves.

    Parameters
    ----------
    leaves : sequence of int
        The most leaves in each layer, falling.
    criterion : {"gini", "entropy"}
        What a split is chosen to lower.

    Examples
    --------
    >>> rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "maybe", "yes"]
    >>> tree = Tree(leaves=[3, 2])
    >>> tree.fit(Dataset(rows, rows, labels, labels), Training())
    >>> [states.tolist() for states in tree.encode(np.array(rows))]
    [[1, 1, 3, 4], [1, 1, 2, 2]]
    """

    @checked("model")
    def __init__(
        self,
        leaves: Sequence[PositiveInt] = (256, 128, 64, 32, 16, 8, 4, 2),
        criterion: Literal["gini", "entropy"] = "gini",
    ) -> None:
        if not leaves or any(finer <= coarser for finer, coarser in pairwise(leaves)):
            raise InputError(
                f"model.leaves must fall from layer to layer, as in [16,8,4], not {list(leaves)}."
            )
        self.leaves = tuple(leaves)
        self.criterion = criterion

    def __repr__(self) -> str:
        return describe_call(type(self), {"leaves": self.leaves, "criterion": self.criterion})

    def fit(self, dataset: Dataset, training: Training) -> None:
        from sklearn.tree import DecisionTreeClassifier

        if dataset.train_labels is None:
            raise InputError(
                "model=tree needs labels. For a table, name their column with data.label=COLUMN."
            )
        grower = DecisionTreeClassifier(
            criterion=self.criterion,
            max_leaf_nodes=max(self.leaves[0], 2),
            random_state=training.seed % 2**32,
        )
        bits = _as_floats(dataset.train_samples)
        bits[:, toolkit.unnameable_bits(dataset) if dataset.encoding else []] = 0  # its paths are printed
        tree = grower.fit(bits, dataset.train_labels).tree_
        self.feature, self.threshold = tree.feature.copy(), tree.threshold.copy()
        self.children = np.column_stack([tree.children_left, tree.children_right])

    def encode(self, samples: np.ndarray) -> list[np.ndarray]:
        node = np.zeros(len(samples), dtype=np.int64)
        layers = []
        for leaves in reversed(self.leaves):
            splits = self._splits(leaves)
            while len(rows := np.flatnonzero(splits[node])):
                at = node[rows]
                above = samples[rows, self.feature[at]] > self.threshold[at]
                node[rows] = self.children[at, above.astype(int)]
            layers.append(node.copy())
        return layers[::-1]

    def paths(self, layer: int) -> list[list[tuple[int, bool]]]:
        """On bits, each leaf's tests as (bit, value). `analysis=adequacy` prints these as rules."""
        splits = self._splits(self.leaves[layer - 1])
        paths = []
        pending: list[tuple[int, list[tuple[int, bool]]]] = [(0, [])]
        while pending:
            node, path = pending.pop()
            if splits[node]:
                bit = int(self.feature[node])
                pending += [(self.children[node, side], [*path, (bit, bool(side))]) for side in (1, 0)]
            else:
                paths.append(path)
        return paths

    def save(self, folder: Path) -> None:
        np.savez(folder / "tree.npz", feature=self.feature, threshold=self.threshold, children=self.children)

    def load(self, folder: Path) -> None:
        with np.load(folder / "tree.npz") as saved:
            self.feature, self.threshold, self.children = (
                saved["feature"],
                saved["threshold"],
                saved["children"],
            )

    def _splits(self, leaves: int) -> np.ndarray:
        """Which nodes are split in the tree with that many leaves."""
        return (self.children[:, 1] > 0) & (self.children[:, 1] < 2 * leaves - 1)


def _as_floats(samples: Samples) -> np.ndarray:
    """The rows in the type and order that scikit-learn works on, so that it makes no second copy."""
    if len(samples) * samples.width > MAX_CELLS:
        raise InputError(
            f"model=tree takes at most {MAX_CELLS:,} training cells, and these are {len(samples):,} rows of "
            f"{samples.width:,}. Use fewer rows or fewer bits."
        )
    floats, start = np.empty((len(samples), samples.width), np.float32, order="F"), 0
    for chunk in samples.chunks():
        floats[start : start + len(chunk)] = chunk
        start += len(chunk)
    return floats
