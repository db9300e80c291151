"""What a group of rows, a state or a rule, says about the label."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ratexp.rules.scoring import Z, wilson
from ratexp.tables.text import listing

_LEAST_RECALL = 0.5
_FEW_ROWS = 10  # a label with fewer training rows need not be given


def majorities(groups: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Each of `count` groups' commonest label. Ties and empty groups go to the commoner label overall."""
    overall = np.bincount(labels)
    pairs, votes = np.unique(groups.astype(np.int64) * len(overall) + labels, return_counts=True)
    group, label = np.divmod(pairs, len(overall))
    order = np.lexsort((label, -overall[label], -votes, group))
    _, first_of_group = np.unique(group[order], return_index=True)
    winners = order[first_of_group]
    answers = np.full(count, overall.argmax())
    answers[group[winners]] = label[winners]
    return answers


def cross_fitted_answers(groups: np.ndarray, labels: np.ndarray, folds: int = 10) -> np.ndarray:
    """What each row's group would answer if the row were new, so that no row is told its own label."""
    fold, answers = np.arange(len(groups)) % folds, np.zeros_like(labels)
    if len(groups) < 2:
        return answers
    for number in range(folds):
        left_out = fold == number
        by_group = majorities(groups[~left_out], labels[~left_out], groups.max() + 1)
        answers[left_out] = by_group[groups[left_out]]
    return answers


def agreement(answers: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The share of answers that equal the label, and its binomial standard error.

    The error counts two more hits and two more misses, so that a few rows, all right, claim no certainty.
    """
    share = float(np.mean(answers == labels))
    padded = (share * len(labels) + 2) / (len(labels) + 4)
    return share, math.sqrt(padded * (1 - padded) / (len(labels) + 4))


def shortfall(
    answers: np.ndarray,
    test_labels: np.ndarray,
    given: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    target: float,
) -> str:
    """Why held-out answers miss the target, or "" if they reach it. `given` are the possible answers.

    With 3% declines, approving everyone is 97% right. So the answers must also clearly beat the commonest
    label, give every label that is not a rarity, and not clearly miss more than half of any label's rows.
    """
    is_right, counts = answers == test_labels, np.bincount(labels, minlength=len(names))
    if is_right.mean() < target:
        return "falls below the target"
    never = [name for label, name in enumerate(names) if label not in given and counts[label] >= _FEW_ROWS]
    if never:
        return f"never gives {listing(never, 5)}"
    gains = is_right.astype(float) - (test_labels == counts.argmax())
    if gains.mean() <= Z * gains.std() / math.sqrt(len(gains)):
        return "does not clearly beat always giving the commonest label"
    hits, rows = (
        np.bincount(test_labels, is_right, len(names)),
        np.bincount(test_labels, minlength=len(names)),
    )
    _, highest_recall = wilson(hits, rows)
    missed = [names[label] for label in np.flatnonzero(highest_recall < _LEAST_RECALL).tolist()]
    return f"misses most rows of {listing(missed, 5)}" if missed else ""


def held_out_information(
    groups: np.ndarray, labels: np.ndarray, test_groups: np.ndarray, test_labels: np.ndarray
) -> float:
    """Bits saved in coding a held-out label when its group is known.

    The plug-in information rises to H[label] as groups shrink to single rows. This does not. Each group's
    label frequencies get one extra row, spread as the overall frequencies.
    """
    kinds = int(max(labels.max(), test_labels.max())) + 1
    prior = ((np.bincount(labels, minlength=kinds) + 1) / (len(labels) + kinds))[test_labels]
    alike = _occurrences(
        groups.astype(np.int64) * kinds + labels, test_groups.astype(np.int64) * kinds + test_labels
    )
    return float(np.mean(np.log2((alike + prior) / (_occurrences(groups, test_groups) + 1) / prior)))


def _occurrences(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """How often each of the wanted values occurs among `values`."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, wanted, side="right") - np.searchsorted(ordered, wanted)
