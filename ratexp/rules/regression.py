"""Logistic regression on binned columns, in which each column earns its own freedom.

A column's *term* has a value for each of its bins, and a row's log odds are the sum of its cells' values.
Each term has a Gaussian prior, whose precision is estimated from the rows (MacKay's evidence updates). So
noise, and a column that only repeats another, are shrunk to nothing.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, inv
from scipy.special import chdtri, expit

_LEAST_PRECISION = 0.1  # keeps the values finite where the rows can be told apart without an error
_DEAD = 1e3  # a term of this precision is left out
_FIRST_PRECISION = 3.0
_STRICTNESS = 1.5  # multiplies each estimate of a precision, so that a doubtful term dies out
_STEP_SHRINKAGE, _CATEGORY_SHRINKAGE = 0.01, 0.3  # of the values themselves, where a step's height has 1
_FEWEST_STEPS, _MOST_STEPS = 4, 14
_NEAR, _SETTLED = 1e-2, 2e-4  # a step's gain, in nats for a row
_CHANCE = 1e-3


class Regression:
    """The regression of `outcomes`, which are True or False, on the terms that are added.

    Attributes
    ----------
    terms : list of arrays
        The first is the intercept, with one bin.
    covariances : list of square arrays
        The uncertainty of each term's values.
    odds : array of shape (rows,)
        The fitted log odds.
    """

    def __init__(self, outcomes: np.ndarray) -> None:
        self.outcomes, self.odds = outcomes, np.zeros(len(outcomes))
        self.terms: list[np.ndarray] = []
        self.covariances: list[np.ndarray] = []
        self._bins: list[np.ndarray] = []
        self._priors: list[np.ndarray] = []
        self._precisions: list[float] = []
        self.add(np.zeros(len(outcomes), int), steps=1, size=1)

    def add(self, bins: np.ndarray, steps: int, size: int) -> None:
        """Add a term for a column with `size` bins, of which the first `steps` are in order."""
        differences = np.diff(np.eye(size)[:steps], axis=0)
        shrinkage = np.where(np.arange(size) < steps, _STEP_SHRINKAGE / max(steps, 1), _CATEGORY_SHRINKAGE)
        self._priors.append(differences.T @ differences + np.diag(shrinkage))
        self._precisions.append(_FIRST_PRECISION)
        self._bins.append(bins)
        self.terms.append(np.zeros(size))
        self.covariances.append(np.zeros((size, size)))

    def fit(self) -> None:
        """Go on from the present values until they settle."""
        for step in range(1, _MOST_STEPS + 1):
            gain = self._newton_step() / len(self.odds)
            if step > 2 or gain < _NEAR:
                self._update_precisions()
            if step >= _FEWEST_STEPS and gain < _SETTLED:
                break

    def is_clear(self, place: int) -> bool:
        """Whether the term at this place lowers the loss by more than it would in noise."""
        values = self.terms[place][self._bins[place]]
        gain = self._loss(self.odds - values + values.mean()) - self._loss(self.odds)
        return bool(2 * gain > chdtri(max(self._determined(place), 1), _CHANCE))

    def _loss(self, odds: np.ndarray) -> float:
        """Minus the log likelihood of these log odds, in nats."""
        return float(np.logaddexp(0, odds).sum() - self.outcomes @ odds)

    def _determined(self, place: int) -> float:
        """How many of a term's values the rows determine, and not the prior."""
        by_prior = self._precisions[place] * np.sum(self.covariances[place] * self._priors[place])
        return float(len(self.terms[place]) - by_prior)

    def _newton_step(self) -> float:
        """Improve the values of the terms in use, and return the nats by which the loss fell."""
        used = [place for place, precision in enumerate(self._precisions) if precision < _DEAD]
        starts = np.cumsum([0, *(len(self.terms[place]) for place in used)])
        indices = np.column_stack([self._bins[place] for place in used]) + starts[:-1]
        pointers = np.arange(len(indices) + 1) * len(used)
        design = sparse.csr_array(
            (np.ones(indices.size), indices.ravel(), pointers), (len(indices), starts[-1])
        )
        penalty = block_diag(*(self._precisions[place] * self._priors[place] for place in used))

        def loss(values: np.ndarray) -> float:
            return self._loss(design @ values) + values @ penalty @ values / 2

        values = np.concatenate([self.terms[place] for place in used])
        chances = expit(design @ values)
        weights = chances * (1 - chances)
        in_doubt = weights > min(1e-3, weights.mean() / 10)  # the others add next to nothing to the curvature
        doubtful = design[in_doubt]
        curvature = (doubtful.T @ (sparse.diags_array(weights[in_doubt]) @ doubtful)).toarray()
        covariance = inv(curvature + penalty, assume_a="pos")
        change, before = covariance @ (design.T @ (self.outcomes - chances) - penalty @ values), loss(values)
        while (after := loss(values + change)) > before:
            change /= 2
        values += change
        self.odds = design @ values
        for place, start, end in zip(used, starts, starts[1:], strict=False):
            self.terms[place], self.covariances[place] = values[start:end], covariance[start:end, start:end]
        return before - after

    def _update_precisions(self) -> None:
        """Set each term's precision to the number of values that the rows determine, over their square."""
        for place, term in enumerate(self.terms[1:], start=1):
            if self._precisions[place] < _DEAD:
                square = term @ self._priors[place] @ term + 1e-12
                self._precisions[place] = max(
                    _STRICTNESS * self._determined(place) / square, _LEAST_PRECISION
                )
            if self._precisions[place] >= _DEAD:
                self.terms[place] = np.zeros_like(term)
