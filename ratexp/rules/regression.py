"""Logistic regression on binned columns, in which each column earns its own freedom.

A column's *term* has a value for each of its bins, and a row's log odds are the sum of its cells' values.
Each term has a Gaussian prior, whose precision is estimated from the rows (MacKay's evidence updates). So
noise, and a column that only repeats another, are shrunk to nothing.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.special import chdtri, expit

from ratexp.rules.search.counting import crossed_weights
from ratexp.rules.search.grid import BinnedRows

_LEAST_PRECISION = 0.1  # keeps the values finite where the rows can be told apart without an error
_DEAD = 1e3  # a term of this precision is left out
_FIRST_PRECISION = 3.0
_VALUE_PRICE = 1.5  # nats
_STEP_SHRINKAGE, _CATEGORY_SHRINKAGE = 0.01, 0.3  # of the values themselves, where a step's height has 1
_MOST_STEPS = 25
_NEAR = 1e-2  # precisions are estimated once a step gains fewer nats for a row
_SETTLED, _SETTLED_NATS = 1e-3, 0.5  # the fit ends once a step changes the cost by less than either
_CHANCE = 1e-3


class Regression:
    """The regression of `outcomes`, which are True or False, on the terms that are added.

    Attributes
    ----------
    terms : list of arrays
        The first is the intercept, with one bin.
    bins : list of int arrays
        Each row's bin, for each term.
    covariances : list of square arrays
        The uncertainty of each term's values.
    odds : array of shape (rows,)
        The fitted log odds.
    """

    def __init__(self, outcomes: np.ndarray) -> None:
        self.outcomes, self.odds = outcomes, np.zeros(len(outcomes))
        self.terms: list[np.ndarray] = []
        self.covariances: list[np.ndarray] = []
        self.bins: list[np.ndarray] = []
        self._priors: list[np.ndarray] = []
        self._precisions: list[float] = []
        self.add(np.zeros(len(outcomes), int), steps=1, size=1)

    @classmethod
    def of_columns(cls, grid: BinnedRows, bins: np.ndarray, outcomes: np.ndarray) -> Regression:
        """The fit with a term for each column, to rows that are binned like the grid's."""
        regression = cls(outcomes)
        for cells, steps, size in zip(bins.T, grid.steps, grid.sizes, strict=True):
            regression.add(cells, steps, size)
        regression.fit()
        return regression

    def add(self, bins: np.ndarray, steps: int, size: int) -> None:
        """Add a term for a column with `size` bins, of which the first `steps` are in order."""
        differences = np.diff(np.eye(size)[:steps], axis=0)
        shrinkage = np.where(np.arange(size) < steps, _STEP_SHRINKAGE / max(steps, 1), _CATEGORY_SHRINKAGE)
        self._priors.append(differences.T @ differences + np.diag(shrinkage))
        self._precisions.append(_FIRST_PRECISION)
        self.bins.append(bins.astype(np.int32))
        self.terms.append(np.zeros(size))
        self.covariances.append(np.zeros((size, size)))

    def fit(self) -> None:
        """Go on from the present values until they settle."""
        before = np.inf
        for step in range(_MOST_STEPS):
            gain, cost = self._newton_step(), self.cost
            if step >= 2 or gain < _NEAR * len(self.odds):
                self._update_precisions()
            if step >= 2 and abs(before - cost) < max(_SETTLED * cost, _SETTLED_NATS):
                break
            before = cost

    @property
    def cost(self) -> float:
        """The loss, and the price of the values that the rows determine, in nats."""
        used = [place for place, precision in enumerate(self._precisions) if precision < _DEAD]
        return log_loss(self.odds, self.outcomes) + _VALUE_PRICE * sum(map(self._determined, used))

    def values(self, place: int) -> np.ndarray:
        """What the term at this place adds to each row's log odds."""
        return self.terms[place][self.bins[place]]

    def is_clear(self, place: int) -> bool:
        """Whether the term at this place lowers the loss by more than it would in noise."""
        values = self.values(place)
        gain = log_loss(self.odds - values + values.mean(), self.outcomes) - log_loss(
            self.odds, self.outcomes
        )
        return bool(2 * gain > chdtri(max(self._determined(place), 1), _CHANCE))

    def _determined(self, place: int) -> float:
        """How many of a term's values the rows determine, and not the prior."""
        by_prior = self._precisions[place] * np.sum(self.covariances[place] * self._priors[place])
        return float(len(self.terms[place]) - by_prior)

    def _newton_step(self) -> float:
        """Improve the values of the terms in use, and return the nats by which the loss fell."""
        used = [place for place, precision in enumerate(self._precisions) if precision < _DEAD]
        starts = np.cumsum([0, *(len(self.terms[place]) for place in used)])
        indices = np.column_stack(
            [self.bins[place] + start for place, start in zip(used, starts.tolist(), strict=False)]
        )
        penalty = block_diag(*(self._precisions[place] * self._priors[place] for place in used))
        values = np.concatenate([self.terms[place] for place in used])
        odds = values[indices].sum(axis=1)

        chances = expit(odds)
        weights = chances * (1 - chances)
        in_doubt = weights > min(1e-3, weights.mean() / 10)  # the others add next to nothing to the curvature
        curvature = crossed_weights(indices[in_doubt], weights[in_doubt], len(values))
        covariance = cho_solve(cho_factor(curvature + penalty), np.eye(len(values)))
        misses = self.outcomes - chances
        gradient = np.concatenate(
            [np.bincount(self.bins[place], misses, len(self.terms[place])) for place in used]
        )
        change = covariance @ (gradient - penalty @ values)
        odds_change = change[indices].sum(axis=1)

        def loss(share: float) -> float:
            """With the penalty, after this share of the step."""
            moved = values + share * change
            return log_loss(odds + share * odds_change, self.outcomes) + moved @ penalty @ moved / 2

        share, before = 1.0, loss(0.0)
        while (after := loss(share)) > before:
            share /= 2
        values, self.odds = values + share * change, odds + share * odds_change
        for place, start, end in zip(used, starts, starts[1:], strict=False):
            self.terms[place], self.covariances[place] = values[start:end], covariance[start:end, start:end]
        return before - after

    def _update_precisions(self) -> None:
        """Set each term's precision to the number of values that the rows determine, over their square."""
        for place, term in enumerate(self.terms[1:], start=1):
            if self._precisions[place] < _DEAD:
                square = term @ self._priors[place] @ term + 1e-12
                self._precisions[place] = max(self._determined(place) / square, _LEAST_PRECISION)
            if self._precisions[place] >= _DEAD:
                self.terms[place] = np.zeros_like(term)


def log_loss(odds: np.ndarray, outcomes: np.ndarray) -> float:
    """Minus the log likelihood of these log odds, in nats."""
    return float(np.sum(np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))) - outcomes @ odds)
