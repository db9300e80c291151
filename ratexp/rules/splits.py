"""Sets of rows, and the most promising ways to split each, counted on packed bits."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ratexp.rules.conditions import Test


@dataclass(eq=False, slots=True)
class Node:
    """The rows that pass `path`. `errors` of them lie outside their commonest class."""

    path: tuple[Test, ...]
    rows: int
    errors: int
    conditions: int
    surprise: float
    splits: list[Split] | None = field(default=None, repr=False)


@dataclass(eq=False, slots=True)
class Split:
    """`gain` is the fall in Gini impurity, in rows. The two halves are made when first needed."""

    bit: int
    gain: float
    counts: np.ndarray
    halves: tuple[Node, Node] | None = None


class Splitter:
    """Packs 64 rows of one class into a word, so that a node's class counts are one AND and one popcount."""

    def __init__(self, bits: np.ndarray, classes: np.ndarray, scales: np.ndarray, breadth: int) -> None:
        members = [np.flatnonzero(classes == value) for value in np.unique(classes)]
        self.columns = np.concatenate([_pack(bits[rows]) for rows in members])
        self.everyone = np.concatenate([_pack(np.ones((len(rows), 1), bool)) for rows in members])[:, 0]
        words = [math.ceil(len(rows) / 64) for rows in members]
        self.class_of_word = np.repeat(np.eye(len(members), dtype=np.float32), words, axis=1)
        self.scales, self.scale_of = scales, scales.tolist()
        self.breadth, self.total = breadth, len(classes)
        self.nodes: dict[frozenset[Test], Node] = {}
        self.root = self._node((), [len(rows) for rows in members])

    def splits(self, node: Node) -> list[Split]:
        """The best threshold of each of the best columns, best first."""
        if node.splits is None:
            counts, passing = self._count(node)
            gain = _gini_gain(counts, passing)
            order = np.argsort(-gain, kind="stable")
            best = order[np.sort(np.unique(self.scales[order], return_index=True)[1])[: self.breadth]]
            halves = np.stack([counts - passing[:, best], passing[:, best]])
            node.splits = [
                Split(bit, gain[bit], halves[..., place])
                for place, bit in enumerate(best.tolist())
                if gain[bit] > 0
            ]
        return node.splits

    def halves(self, node: Node, split: Split) -> tuple[Node, Node]:
        if split.halves is None:
            failing, passing = split.counts.tolist()
            split.halves = (
                self._node((*node.path, (split.bit, False)), failing),
                self._node((*node.path, (split.bit, True)), passing),
            )
        return split.halves

    def _node(self, path: tuple[Test, ...], counts: list[int]) -> Node:
        """The same tests in another order reach the same node, and are counted once."""
        key = frozenset(path)
        if key not in self.nodes:
            rows = sum(counts)
            conditions = len({(self.scale_of[bit], value) for bit, value in path})
            self.nodes[key] = Node(path, rows, rows - max(counts), conditions, math.log2(self.total / rows))
        return self.nodes[key]

    def _count(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """The node's rows in each class, and how many of those have each bit set."""
        inside = self.everyone
        for bit, value in node.path:
            inside = inside & (self.columns[:, bit] if value else ~self.columns[:, bit])
        words = np.flatnonzero(inside)
        inside, classes = inside[words, None], self.class_of_word[:, words]
        return (classes @ np.bitwise_count(inside)).astype(int), (
            classes @ np.bitwise_count(self.columns[words] & inside).astype(np.float32)
        ).astype(int)


def _pack(bits: np.ndarray) -> np.ndarray:
    """One row of words for each 64 rows of bits."""
    padded = np.pad(bits, ((0, -len(bits) % 64), (0, 0)))
    return np.ascontiguousarray(np.packbits(np.ascontiguousarray(padded.T), axis=1).view(np.uint64).T)


def _gini_gain(counts: np.ndarray, passing: np.ndarray) -> np.ndarray:
    rows, passed = counts.sum(), passing.sum(axis=0)
    spread = np.square(passing - counts * passed / rows).sum(axis=0)
    return spread * rows / np.maximum(passed * (rows - passed), 1)
