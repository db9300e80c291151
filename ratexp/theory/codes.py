"""The shortest binary code for a distribution's outcomes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ratexp.theory.checks import as_distribution


@dataclass(frozen=True)
class Code:
    """A binary prefix code.

    Attributes
    ----------
    words : tuple of str or None
        A word of 0s and 1s for each outcome: None for an impossible one, and empty for a certain one.
    mean_length : float
        In bits.

    Examples
    --------
    >>> ratexp.huffman_code([1, 0])
    Code(words=('', None), mean_length=0.0)
    """

    words: tuple[str | None, ...]
    mean_length: float


def huffman_code(p: ArrayLike) -> Code:
    """Find the prefix code of least mean length L, for which H[p] <= L < H[p] + 1.

    Parameters
    ----------
    p : array_like
        Probabilities that sum to 1.

    Returns
    -------
    Code

    Examples
    --------
    >>> ratexp.huffman_code([0.7, 0.2, 0.1]).words
    ('0', '10', '11')
    """
    tree = _Tree(as_distribution(p, "p"))
    return Code(tree.words(), tree.mean_length)


def huffman_length(p: ArrayLike) -> float:
    """The `mean_length` of `huffman_code`, without the time that spelling its words takes."""
    return _Tree(as_distribution(p, "p")).mean_length


class _Tree:
    """Huffman's tree: the two lightest nodes are joined until one is left. Of equal nodes the older is first.

    Nodes are numbered with the possible outcomes first, by rising probability, and then as they are made.
    Both runs are sorted. All nodes that weigh no more than the lightest pair are taken before that pair's
    parent is, so one round pairs them all, and the lightest weight about doubles in every two rounds.
    """

    def __init__(self, p: np.ndarray) -> None:
        self.size = len(p)
        self.outcomes = np.argsort(p, kind="stable")[np.count_nonzero(p == 0) :]  # each leaf's place in p
        leaves = len(self.outcomes)
        weights = np.concatenate([p[self.outcomes], np.zeros(leaves - 1)])
        self.rounds: list[np.ndarray] = []  # each has a row for each new node: its lighter and heavier child
        leaf, branch, made = 0, leaves, leaves  # the first leaf and branch not yet joined, and the next node
        while made < len(weights):
            free_leaves, free_branches = weights[leaf:leaves], weights[branch:made]
            lightest_pair = np.sort(np.concatenate([free_leaves[:2], free_branches[:2]]))[:2].sum()
            light_leaves = leaf + np.arange(np.searchsorted(free_leaves, lightest_pair, "right"))
            light_branches = branch + np.arange(np.searchsorted(free_branches, lightest_pair, "right"))
            nodes = np.concatenate([light_leaves, light_branches])
            nodes = nodes[np.argsort(weights[nodes], kind="stable")]
            pairs = nodes[: len(nodes) // 2 * 2].reshape(-1, 2)  # an odd one waits for the next round
            weights[made : made + len(pairs)] = weights[pairs[:, 0]] + weights[pairs[:, 1]]
            joined_leaves = int(np.count_nonzero(pairs < leaves))
            leaf += joined_leaves
            branch += pairs.size - joined_leaves
            made += len(pairs)
            self.rounds.append(pairs)
        # Each branch adds a bit to the words of all outcomes below it.
        self.mean_length = float(np.cumsum(weights[leaves:])[-1]) if self.rounds else 0.0

    def words(self) -> tuple[str | None, ...]:
        """Each outcome's word, in p's order. From the root down, a lighter child adds 1 and a heavier 0."""
        by_node = np.full(2 * len(self.outcomes) - 1, "", object)
        end = len(by_node)
        for pairs in reversed(self.rounds):
            parents = by_node[end - len(pairs) : end]
            by_node[pairs[:, 0]], by_node[pairs[:, 1]] = parents + "1", parents + "0"
            parents[:] = None  # frees their text
            end -= len(pairs)
        words = np.full(self.size, None, object)
        words[self.outcomes] = by_node[:end]
        return tuple(words.tolist())
