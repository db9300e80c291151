"""Which columns a decision cannot be explained as well without, where the model cannot be asked.

A scorecard's steps follow a smooth effect coarsely, and a correlated column can fill in what they miss. So
its columns are chosen first, by a logistic regression with curves, steps and interactions, which leaves
little to fill in. A fit's *cost* is minus its log marginal likelihood, in nats.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.special import entr, expit

from ratexp.rules.conditions import Rows
from ratexp.rules.regression import log_loss
from ratexp.tables.encoding import Column

Term = tuple[int, ...]  # the places of no column (the intercept), of one, or of two that interact

_CHANCE_NATS, _DOUBT_SHARE = 3.0, 0.03  # a column must earn the first, and the second of a fit's doubt
_PAIR_NATS = 2.0
_BEYOND_DOUBT = 4  # times its price: a column that seems to earn this much is not tried without
_ALIKE, _SAME = 0.4, 0.999  # the share of a column's effect that a rival, and an exact twin, can reproduce
_MOST_RIVALS = 4
_TWIN_NATS = 5.0  # beyond its price, by which a column must beat a rival to be cited alone
_MOST_TERMS, _PAIRS_OFFERED, _OFFERS_TRIED = 20, 4, 2
_KNOTS = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # as quantiles
_COARSE_KNOTS = np.array([0.02, 0.33, 0.67, 0.98])
_BEND_SCALE = 0.3  # the prior size of a bend or a step, beside that of a straight line
_MOST_CATEGORIES, _COARSE_CATEGORIES, _COARSE_STEPS = 60, 5, 1
_PRECISIONS = np.geomspace(1e-3, 1e2, 11)
_MOST_STEPS, _NEAR_NATS = 25, 20  # precisions are updated once a step gains less
_SETTLED_NATS, _SETTLED_SHARE = 0.5, 0.005  # a fit ends once a step gains less than either, of its loss
_HOPELESS = 5  # times a step's gain
_ROUNDING = 1e-5  # of sums in 32 bits, which must not make a curvature negative
_FIRST_ROWS, _ENOUGH_DOUBT = 1000, 300  # more rows are taken until the doubt would be this large
_SURE = 1e-3  # a row that is fitted this well says nothing more


def needed_columns(columns: Sequence[Column], rows: Rows, outcomes: np.ndarray) -> dict[str, tuple[str, ...]]:
    """The names of the columns that the outcomes need, each with those of its twins.

    A twin explains the outcomes as well in the column's place. A weak column with a twin is left out.

    Parameters
    ----------
    columns : sequence of Column
        Their thresholds are where a step is likely, the likeliest first.
    rows : Rows
    outcomes : bool array of shape (rows,)
    """
    order = np.random.default_rng(0).permutation(len(rows))
    features = [_Features.of(column, rows.values[column.name][order]) for column in columns]
    search = _Search(features, outcomes[order][:_FIRST_ROWS])
    allowed = set(search.features)
    fit = search.grown(search.fitted({(): np.zeros(1)}, {(): _PRECISIONS[0]}), allowed)
    if (count := min(len(rows), _FIRST_ROWS * _ENOUGH_DOUBT / max(fit.doubt, 1))) > _FIRST_ROWS:
        search = _Search(features, outcomes[order][: round(count)])
        fit = search.grown(search.fitted(fit.coefficients, fit.precisions), allowed)
    twins: dict[int, list[int]] = {}
    while untested := fit.columns - twins.keys():
        column = min(untested, key=fit.evidence_for)
        if (smaller := search.as_good_without(fit, column)) is not None:
            fit = smaller
            continue
        rivals = search.rivals(fit, column)
        better = [rival for rival in rivals if rival.column in allowed and rival.fit.cost < fit.cost]
        if better:
            allowed.discard(column)
            fit = min(better, key=lambda rival: rival.fit.cost).fit
        else:
            twins[column] = [each.column for each in rivals if each.is_same or each.fit.cost < fit.twin_cost]
    return {
        columns[column].name: tuple(columns[twin].name for twin in twins[column])
        for column in sorted(fit.columns)
        if not twins[column] or fit.is_beyond_doubt(column)
    }


def recodings(rows: Rows, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each named column, the others that only write its values another way, as 13 for "Bachelors"."""
    alike: dict[bytes | str, list[str]] = {}
    for name in names:
        places, values = pd.factorize(rows.values[name])
        is_telling = 2 * len(values) <= len(rows)  # any two columns of unique values would match
        alike.setdefault(places.tobytes() if is_telling else name, []).append(name)
    return {name: tuple(other for other in own if other != name) for own in alike.values() for name in own}


class _Features(NamedTuple):
    """What a regression sees of a column: `fine` alone, and `coarse` in a pair. Shapes: (features, rows)."""

    fine: np.ndarray
    coarse: np.ndarray

    @classmethod
    def of(cls, column: Column, cells: np.ndarray) -> _Features:
        if not column.is_numeric:
            places, _ = pd.factorize(cells)
            commonest = np.argsort(-np.bincount(places), kind="stable")[:_MOST_CATEGORIES]
            marks = places == commonest[:, None]
            return cls(_centred([marks]), _centred([marks[:_COARSE_CATEGORIES]]))
        special = np.vstack([~np.isfinite(cells), cells == np.array(column.codes)[:, None]])
        is_amount = ~special.any(axis=0)
        amounts = np.where(is_amount, cells, np.median(cells[is_amount]) if is_amount.any() else 0.0)
        steps = amounts > np.array(column.thresholds)[:, None]
        fine = [_lines(amounts), special, _BEND_SCALE * _ramps(amounts, _KNOTS), _BEND_SCALE * steps]
        coarse = [_ramps(amounts, _COARSE_KNOTS), special, steps[:_COARSE_STEPS]]
        return cls(_centred(fine), _centred(coarse))


def _lines(amounts: np.ndarray) -> np.ndarray:
    """The amounts and about their logarithms, in which a ratio is a difference. Each has a variance of 1."""
    line = np.clip(amounts, *np.quantile(amounts, [0.001, 0.999], method="nearest"))
    if line.min() == line.max():
        return np.zeros((0, len(line)))
    line = line / np.abs(line).max()
    small = np.quantile(np.abs(line[line != 0]), 0.01)
    lines = np.vstack([line, np.arcsinh(line / small)])
    return lines / lines.std(axis=1, keepdims=True)


def _ramps(amounts: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """For each two neighbouring quantiles, a feature that rises from 0 to 1 between them."""
    knots = np.unique(np.quantile(amounts, quantiles, method="nearest"))[:, None]
    return np.clip((amounts - knots[:-1]) / np.diff(knots, axis=0), 0, 1)


def _centred(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Those of the features that vary, less their means."""
    features = np.vstack(parts, dtype=np.float32)
    features = features[np.ptp(features, axis=1) > 0]
    return features - features.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class _Fit:
    """A fitted regression. Each term has coefficients, and the precision of their Gaussian prior.

    `doubt` is the loss that a better model might remove. Where decisions are noisy, most of the loss is
    beyond any model, so it counts only up to the nats that the fit explains.
    """

    coefficients: dict[Term, np.ndarray]
    precisions: dict[Term, float]
    covariance: np.ndarray
    odds: np.ndarray
    cost: float
    doubt: float

    @property
    def columns(self) -> set[int]:
        return {column for term in self.coefficients for column in term}

    @property
    def price(self) -> float:
        """The nats that a column must earn. The more is in doubt, the more a proxy can fill in."""
        return max(_CHANCE_NATS, _DOUBT_SHARE * self.doubt)

    @property
    def twin_cost(self) -> float:
        """A rival's fit that costs less than this is as good."""
        return self.cost + self.price + _TWIN_NATS

    def is_beyond_doubt(self, column: int) -> bool:
        return self.evidence_for(column) > _BEYOND_DOUBT * self.price

    def evidence_for(self, column: int) -> float:
        """About the nats by which the loss would rise without the column, by Wald's test."""
        is_own = np.concatenate([[column in term] * len(each) for term, each in self.coefficients.items()])
        own = np.concatenate(list(self.coefficients.values()))[is_own]
        return float(own @ np.linalg.solve(self.covariance[np.ix_(is_own, is_own)], own)) / 2


class _Rival(NamedTuple):
    """The `fit` with another `column` in one's place. If it `is_same`, it can have just the same effect."""

    column: int
    fit: _Fit
    is_same: bool


class _Offer(NamedTuple):
    """About the nats that a new `term` would `gain`, at the best `precision`, and those that it must."""

    term: Term
    gain: float
    precision: float
    price: float


class _Search:
    """Fits the outcomes on sets of terms, and finds which terms to add and which columns to remove.

    It uses as many of the features' first rows as there are outcomes.
    """

    def __init__(self, features: Sequence[_Features], outcomes: np.ndarray) -> None:
        self.features = {
            place: _Features(fine[:, : len(outcomes)], coarse[:, : len(outcomes)])
            for place, (fine, coarse) in enumerate(features)
            if fine.size
        }
        self.outcomes = outcomes.astype(float)
        self.entropy = len(outcomes) * (entr(outcomes.mean()) + entr(1 - outcomes.mean()))

    def grown(self, fit: _Fit, allowed: Collection[int], goal: float = np.inf) -> _Fit:
        """The fit with the terms on `allowed` columns that pay, while a cost of `goal` seems within reach."""
        while len(fit.coefficients) < _MOST_TERMS:
            # Where rows are nearly separated, an offer's gain falls well short of the real one.
            offers = self._offers(fit, allowed)
            hopeful = [each for each in offers if 2 * each.gain > max(each.price, (fit.cost - goal) / 2)]
            for offer in sorted(hopeful, key=lambda each: each.price - each.gain)[:_OFFERS_TRIED]:
                terms = [*((column,) for column in offer.term), offer.term]
                added = {
                    term: np.zeros(len(self._block(term))) for term in terms if term not in fit.coefficients
                }
                precisions = fit.precisions | dict.fromkeys(added, offer.precision)
                larger = self.fitted(fit.coefficients | added, precisions)
                if larger.cost < fit.cost - offer.price:
                    fit = larger
                    break
            else:
                break
        return fit

    def as_good_without(self, fit: _Fit, column: int) -> _Fit | None:
        """The fit without the column, if the others and their interactions make up for it."""
        if fit.is_beyond_doubt(column):
            return None
        kept = {term: each for term, each in fit.coefficients.items() if column not in term}
        goal = fit.cost + fit.price
        smaller = self.fitted(kept, fit.precisions)
        if smaller.cost > goal:
            smaller = self.grown(smaller, smaller.columns, goal)
        return smaller if smaller.cost <= goal else None

    def rivals(self, fit: _Fit, column: int) -> list[_Rival]:
        """The fits with each of the unused columns that are most alike in the column's place."""
        effects = fit.coefficients[column,] @ self._block((column,))
        shares = {}
        for other in self.features.keys() - fit.columns:
            block = self._block((other,))
            shares[other] = _least_squares(block, effects) @ block @ effects / (effects @ effects + 1e-12)
        rivals = []
        for other in sorted(shares, key=lambda other: -shares[other])[:_MOST_RIVALS]:
            if shares[other] < _ALIKE:
                break
            coefficients, precisions = {}, {}
            for term, own in fit.coefficients.items():
                new = tuple(sorted(other if each == column else each for each in term))
                if new != term:
                    own = _least_squares(self._block(new), own @ self._block(term))
                coefficients[new], precisions[new] = own, fit.precisions[term]
            swapped = self.fitted(coefficients, precisions, fit.twin_cost)
            rivals.append(_Rival(other, swapped, is_same=shares[other] > _SAME))
        return rivals

    def fitted(
        self, start: Mapping[Term, np.ndarray], known: Mapping[Term, float], goal: float = np.inf
    ) -> _Fit:
        """Newton's method from the coefficients `start`, with MacKay's updates of the `known` precisions.

        It stops early if a cost of `goal` is clearly out of reach.
        """
        design, sizes = self._design(start), [len(each) for each in start.values()]
        starts = np.cumsum([0, *sizes[:-1]])
        values, precisions = np.concatenate(list(start.values())), np.array([known[term] for term in start])
        odds, before = _times(values, design), np.inf
        share = min((1, 0.5, 0.25, 0.1), key=lambda share: log_loss(share * odds, self.outcomes))
        values, odds = share * values, share * odds  # a fit that has lost a term is too sure of itself
        for _ in range(_MOST_STEPS):
            chances, penalty = expit(odds), np.repeat(precisions, sizes)
            weights = chances * (1 - chances)
            in_doubt = weights > _SURE / 10
            scaled = design.compress(in_doubt, axis=1) * np.sqrt(weights[in_doubt], dtype=np.float32)
            curvature = (scaled @ scaled.T).astype(float)
            factor = cho_factor(curvature + np.diag(penalty + _ROUNDING * np.diag(curvature)))
            covariance = cho_solve(factor, np.eye(len(values)))
            gradient = _times(self.outcomes - chances, design.T) - penalty * values
            change, loss = covariance @ gradient, log_loss(odds, self.outcomes)
            penalised, gain = loss + penalty @ values**2 / 2, gradient @ change / 2
            cost = penalised + np.log(np.diag(factor[0])).sum() - np.log(penalty).sum() / 2
            is_settled = max(abs(before - cost), gain) < max(_SETTLED_NATS, _SETTLED_SHARE * loss)
            if is_settled or cost - goal > _HOPELESS * max(gain, abs(before - cost)):
                break
            before, odds_change = cost, _times(change, design)
            while self._penalised(odds + odds_change, values + change, penalty) > penalised:
                change, odds_change = change / 2, odds_change / 2
            values, odds = values + change, odds + odds_change
            if gain < _NEAR_NATS:
                determined = np.add.reduceat(1 - penalty * np.diag(covariance), starts)
                squares = np.add.reduceat(values**2, starts) + 1e-12
                precisions = np.clip(determined / squares, _PRECISIONS[0], _PRECISIONS[-1])
        coefficients = dict(zip(start, np.split(values, starts[1:]), strict=True))
        doubt = min(loss, self.entropy - loss)
        return _Fit(coefficients, dict(zip(start, precisions, strict=True)), covariance, odds, cost, doubt)

    def _penalised(self, odds: np.ndarray, values: np.ndarray, penalty: np.ndarray) -> float:
        return log_loss(odds, self.outcomes) + float(penalty @ values**2) / 2

    def _offers(self, fit: _Fit, allowed: Collection[int]) -> list[_Offer]:
        """What each unused column and each likely pair would gain, if the loss were quadratic."""
        chances = expit(fit.odds)
        rows = np.flatnonzero(np.abs(self.outcomes - chances) > _SURE)
        if not len(rows):
            return []
        misses, weights = (self.outcomes - chances)[rows], (chances * (1 - chances))[rows] + 1e-12
        misses, weights = misses.astype(np.float32), weights.astype(np.float32)
        terms: list[Term] = [(column,) for column in allowed if column not in fit.columns]
        terms += self._likely_pairs(fit, allowed, rows, misses, weights)
        weighted, offers = self._design(fit.coefficients, rows) * weights, []
        for term in terms:
            block = self._block(term, rows)
            shared = weighted @ block.T
            curvature = (
                block * weights
            ) @ block.T - shared.T @ fit.covariance @ shared  # less the fit's part
            curvatures, axes = np.linalg.eigh(curvature)
            curvatures, slopes = np.maximum(curvatures, 0)[:, None], (block @ misses @ axes)[:, None]
            by_axis = slopes**2 / (curvatures + _PRECISIONS) - np.log1p(curvatures / _PRECISIONS)
            gains = by_axis.sum(axis=0)  # twice the gain, for each precision
            price = _PAIR_NATS * (len(term) == 2) + fit.price * len(set(term) - fit.columns)
            offers.append(_Offer(term, gains.max() / 2, _PRECISIONS[gains.argmax()], price))
        return offers

    def _likely_pairs(
        self, fit: _Fit, allowed: Collection[int], rows: np.ndarray, misses: np.ndarray, weights: np.ndarray
    ) -> list[Term]:
        """The unused pairs with a product of two features that best follows the `misses` of these rows."""
        columns = sorted(column for column in allowed if self.features[column].coarse.size)
        if len(columns) < 2:
            return []
        blocks = [self.features[column].coarse.take(rows, axis=1) for column in columns]
        features = np.vstack(blocks)
        features -= (features @ weights / weights.sum())[:, None]
        gains = ((features * misses) @ features.T) ** 2 / ((features**2 * weights) @ features.T**2 + 0.1) / 2
        starts = np.cumsum([0, *map(len, blocks[:-1])])
        gains = np.maximum.reduceat(np.maximum.reduceat(gains, starts), starts, axis=1)
        prices = fit.price * ~np.isin(columns, list(fit.columns))
        gains -= np.add.outer(prices, prices)
        firsts, seconds = np.triu_indices(len(columns), 1)
        best = np.argsort(-gains[firsts, seconds])[: _PAIRS_OFFERED + len(fit.coefficients)]
        pairs: list[Term] = [(columns[firsts[place]], columns[seconds[place]]) for place in best]
        return [pair for pair in pairs if pair not in fit.coefficients][:_PAIRS_OFFERED]

    def _design(self, terms: Collection[Term], rows: np.ndarray | None = None) -> np.ndarray:
        return np.vstack([self._block(term, rows) for term in terms])

    def _block(self, term: Term, rows: np.ndarray | None = None) -> np.ndarray:
        """A term's features for the rows at these positions, or for all: shape (features, rows)."""
        if len(term) == 2:
            parts = [self.features[column].coarse for column in term]
        else:
            parts = [self.features[term[0]].fine if term else np.ones((1, len(self.outcomes)), np.float32)]
        if rows is not None:
            parts = [part.take(rows, axis=1) for part in parts]
        return parts[0] if len(parts) == 1 else (parts[0][:, None] * parts[1]).reshape(-1, parts[0].shape[1])


def _times(vector: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Their product, with no copy of the features at twice their width."""
    return (vector.astype(np.float32) @ features).astype(float)


def _least_squares(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The coefficients with which the features, of shape (features, rows), come nearest to the target."""
    features = features.astype(float)
    return np.linalg.solve(features @ features.T + 1e-3 * np.eye(len(features)), features @ target)
