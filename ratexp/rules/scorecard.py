"""One decision's scorecard: what each cell adds to its log odds, in a regression with a few interactions.

Two columns interact through their *groups*, which are a few coarse sets of each one's bins.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, entr, expit

from ratexp.rules.regression import Regression
from ratexp.rules.search.grid import BinnedRows, BinTest
from ratexp.rules.search.kernels import MOST_VALUES

Pair = tuple[int, int]

_FEW_GROUPS, _MANY_GROUPS, _MANY_ROWS = 6, 10, 10_000  # of a column of numbers: the second needs so many rows
_CATEGORY_GROUPS = 12
_MOST_PAIRS, _MOST_PARTNERS = 8, 2  # in all, and for one column
_PAIR_SHARE = 0.01  # of the decision's entropy, which an interaction must explain beyond chance
_CHANCE = 1e-3
_SURE = 1e-3  # a row that is fitted this well says nothing of interactions
_FLAT = 0.25  # a column's steps count as one if they span at most this share of its effects
_LEAST_ERRORS = 2.0  # the standard errors by which a category must stand out
# The next two are for real rows, and for mixtures. A model's own answers have no noise, so a small turn in
# them is real. What a fit to them misses is interactions, which often turn a weak effect round.
_LEAST_EFFECT = (0.1, 0.4)  # in log odds
_TURN_SHARE = (0.15, 0.01)  # of an effect's variance, which a rise or a fall alone must miss for it to turn
_TIED = 0.1  # a step with this share of the rows is taken for a single value
_LEVELS = 6  # into which a score's cells are rounded, for each standard deviation of the log odds
_AS_COMMON = 0.8  # of the commonest decision's rows. Among such equals, chance must not choose
_ORDERING_ROWS = 2000  # of each of the two decisions
_FURTHER = 0.65  # a further decision's median row has higher odds than this share of the decision's own rows


class Scored(NamedTuple):
    """The log odds that passing `test` adds, for rows that pass the tests `given` of other columns."""

    test: BinTest
    given: tuple[BinTest, ...]
    points: float


class Fitted(NamedTuple):
    """The `factors` of a decision, strongest first, and the `tables` whose cells sum to a row's log odds.

    A table is for one column or for two. Each of its cells has tests and log odds, less the table's mean.
    """

    factors: list[Scored]
    tables: list[list[tuple[tuple[BinTest, ...], float]]]


@dataclass(frozen=True)
class Scorecard:
    """Scores cells against those of the `real` rows, of which `has_decision` marks some.

    `rises` says, for the columns at some places, whether their effect may only rise or only fall. It is
    fitted to the `bins` of real or made-up rows, of shape (rows, columns), of which `outcomes` marks some.
    Made-up rows `are_mixtures`, and their outcomes are the model's own answers.
    """

    real: BinnedRows
    has_decision: np.ndarray
    rises: Mapping[int, bool]
    bins: np.ndarray
    outcomes: np.ndarray
    are_mixtures: bool

    def fit(self) -> Fitted:
        regression = Regression.of_columns(self.real, self.bins, self.outcomes)
        groups = [of_bin[cells] for of_bin, cells in zip(self._group_of_bin, self.bins.T, strict=True)]
        pairs: list[Pair] = []
        while len(pairs) < _MOST_PAIRS and (pair := self._next_pair(regression, groups, pairs)):
            size = len(self._groups[pair[0]]) * len(self._groups[pair[1]])
            regression.add(self._crossed(groups, pair), steps=0, size=size)
            regression.fit()
            pairs.append(pair)

        mains, crossed = regression.terms[1 : 1 + len(groups)], regression.terms[1 + len(groups) :]
        variances = [
            np.cov(main, aweights=shares, ddof=0) for main, shares in zip(mains, self._shares, strict=True)
        ]
        spread = max(float(np.sqrt(sum(variances))), 1.0)
        scored, cells = [], []
        for column, main in enumerate(mains):
            tables = self._tables(column, dict(zip(pairs, crossed, strict=True)))
            if tables or regression.is_clear(1 + column):
                cells.append(self._cells(column, main, spread / _LEVELS))
                least = self._least_effects(column, regression.covariances[1 + column])
                for given, effects in self._contexts(main, tables):
                    scored += [
                        Scored(test, given, points)
                        for test, points in self._tests(column, effects, least, spread)
                    ]
        for (first, second), term in zip(pairs, crossed, strict=True):
            tests = product(self._groups[first], self._groups[second])
            cells.append(list(zip(tests, _rounded(term, spread / _LEVELS).tolist(), strict=True)))
        return Fitted(sorted(scored, key=lambda each: -each.points), cells)

    def _cells(
        self, column: int, effects: np.ndarray, unit: float
    ) -> list[tuple[tuple[BinTest, ...], float]]:
        """A column's table in `Fitted`. Its effects are rounded to the `unit`, so that cells are few."""
        steps = int(self.real.steps[column])
        effects = _rounded(effects - self._shares[column] @ effects, unit)
        edges = [0, *(np.flatnonzero(np.diff(effects[:steps])) + 1).tolist(), steps]
        cells = {BinTest(column, 0, 0, (value,)): effects[value] for value in range(steps, len(effects))}
        if len(edges) > 2:
            cells |= {BinTest(column, low, high): effects[low] for low, high in pairwise(edges)}
        else:  # only the differences from its one step matter
            cells = {test: effect - effects[0] for test, effect in cells.items()}
        return [((test,), float(effect)) for test, effect in cells.items()]

    def _next_pair(
        self, regression: Regression, groups: Sequence[np.ndarray], pairs: Sequence[Pair]
    ) -> Pair | None:
        """The two columns whose groups best explain what the regression misses, if that is enough."""
        partners = np.bincount(np.array(pairs, int).ravel(), minlength=len(groups))
        free = np.flatnonzero(partners < _MOST_PARTNERS).tolist()
        candidates = [pair for pair in combinations(free, 2) if pair not in pairs]
        chances = expit(regression.odds)
        misses, weights = regression.outcomes - chances, chances * (1 - chances)
        in_doubt = np.abs(misses) > _SURE
        misses, weights, groups = misses[in_doubt], weights[in_doubt], [each[in_doubt] for each in groups]

        def gain(pair: Pair) -> float:
            """The nats that one step of Newton's would gain, less the luckiest pair's in noise."""
            both = self._crossed(groups, pair)
            weight = np.bincount(both, weights)
            freedom = max(np.sum(weight / (weight + 1)), 1)
            statistic = np.sum(np.bincount(both, misses) ** 2 / (weight + 1))
            return float(statistic - chdtri(freedom, _CHANCE / len(candidates))) / 2

        best, share = max(candidates, key=gain, default=None), regression.outcomes.mean()
        least_gain = _PAIR_SHARE * len(chances) * (entr(share) + entr(1 - share))
        return best if best and gain(best) > least_gain else None

    def _crossed(self, groups: Sequence[np.ndarray], pair: Pair) -> np.ndarray:
        """For each row, one number for its groups in both columns."""
        return groups[pair[0]] * len(self._groups[pair[1]]) + groups[pair[1]]

    def _tables(self, column: int, terms: Mapping[Pair, np.ndarray]) -> dict[int, np.ndarray]:
        """The column's term with each partner, of shape (the partner's groups, the column's bins)."""
        tables = {}
        for (first, second), term in terms.items():
            table = term.reshape(len(self._groups[first]), -1)
            if column == first:
                tables[second] = table.T[:, self._group_of_bin[column]]
            elif column == second:
                tables[first] = table[:, self._group_of_bin[column]]
        return tables

    def _contexts(
        self, main: np.ndarray, tables: Mapping[int, np.ndarray]
    ) -> Iterator[tuple[tuple[BinTest, ...], np.ndarray]]:
        """For each choice of a group from every partner: their tests, and the effects of a column's bins."""
        choices = [zip(self._groups[partner], table, strict=True) for partner, table in tables.items()]
        for chosen in product(*choices):
            yield tuple(test for test, _ in chosen), main + sum(effects for _, effects in chosen)

    def _least_effects(self, column: int, covariance: np.ndarray) -> np.ndarray:
        """Each bin's least clear effect. A step's neighbours vouch for it, but a category stands alone."""
        centring = np.eye(len(covariance)) - self._shares[column]
        errors = np.sqrt(np.abs(np.diag(centring @ covariance @ centring.T)))
        errors[: self.real.steps[column]] = 0
        return np.maximum(_LEAST_ERRORS * errors, _LEAST_EFFECT[self.are_mixtures])

    def _tests(
        self, column: int, effects: np.ndarray, least: np.ndarray, spread: float
    ) -> Iterator[tuple[BinTest, float]]:
        """The ranges and the unordered bins whose effect is clearly above the mean, each with its points.

        Points are measured from a soft minimum of the column's effects, on the scale `spread` of a row's log
        odds. That ranks a column higher if other cells in it could well have averted the decision.
        """
        steps, shares = int(self.real.steps[column]), self._shares[column]
        in_order = _shaped(
            effects[:steps],
            self._weights[column][:steps],
            self.rises.get(column),
            _TURN_SHARE[self.are_mixtures],
        )
        effects = np.concatenate([in_order, effects[steps:]])
        is_flat = np.ptp(in_order) <= _FLAT * np.ptp(effects)
        if is_flat:
            effects[:steps] = np.average(in_order, weights=shares[:steps])
        effects -= shares @ effects
        soft_minimum = -spread * np.log(shares @ np.exp(-effects / spread))
        ranges: dict[BinTest, float] = {}
        for low, high, effect in _plateaus(effects[:steps]):
            if high - low < steps and effect >= least[low]:
                test = self._up_to_the_median(BinTest(column, low, high))
                ranges[test] = max(effect - soft_minimum, ranges.get(test, 0))
        yield from ranges.items()
        lower = tuple(np.flatnonzero(effects < effects[0]).tolist())
        is_clear = shares[:steps].sum() * len(self.real) > 0.5 and effects[0] >= least[0]  # and has rows
        if is_flat and is_clear and len(lower) <= MOST_VALUES:  # what the cell is not
            yield BinTest(column, 0, steps, lower), effects[0] - soft_minimum
        for value in range(steps, len(effects)):
            if effects[value] >= least[value]:
                yield BinTest(column, 0, 0, (value,)), effects[value] - soft_minimum

    def _up_to_the_median(self, test: BinTest) -> BinTest:
        """A range at one end of a column, less its steps past the median, so that "high" is high."""
        steps = int(self.real.steps[test.column])
        shares = self._shares[test.column][:steps]
        median = int(np.searchsorted(shares.cumsum(), shares.sum() / 2))
        margin = int(shares[median] < _TIED * shares.sum())  # other values share the median's step
        if test.high == steps:
            return test._replace(low=min(max(test.low, median + margin), steps - 1))
        if test.low == 0:
            return test._replace(high=max(min(test.high, median + 1 - margin), 1))
        return test

    @cached_property
    def _shares(self) -> list[np.ndarray]:
        """For each column, the share of the real rows in each bin."""
        return _bin_shares(self.real.bins, self.real.sizes)

    @cached_property
    def _weights(self) -> list[np.ndarray]:
        """As `_shares`, where the rows that have the decision weigh as much as all rows."""
        own = _bin_shares(self.real.bins[self.has_decision], self.real.sizes)
        return [(of_some + of_all) / 2 for of_some, of_all in zip(own, self._shares, strict=True)]

    @cached_property
    def _groups(self) -> list[list[BinTest]]:
        """For each column, the test of each group. Every bin that has rows passes exactly one."""
        groups, count = [], _MANY_GROUPS if len(self.bins) >= _MANY_ROWS else _FEW_GROUPS
        for column, weights in enumerate(self._weights):
            steps = int(self.real.steps[column])
            alone = (steps + np.argsort(-weights[steps:], kind="stable")).tolist()
            if steps == 1:  # text, whose rarer categories share a group
                alone = alone[:_CATEGORY_GROUPS]
                has_others = not np.isin(self.real.bins[:, column], alone).all()
                tests = [BinTest(column, 0, 1, tuple(sorted(alone)))] if has_others else []
            elif steps <= _CATEGORY_GROUPS and count == _MANY_GROUPS:  # as for months
                tests = [BinTest(column, step, step + 1) for step in range(steps)]
            else:
                middles = (weights[:steps].cumsum() - weights[:steps] / 2) / weights[:steps].sum()
                cuts = np.flatnonzero(np.diff((middles * count).astype(int))) + 1
                tests = [BinTest(column, low, high) for low, high in pairwise([0, *cuts.tolist(), steps])]
            groups.append(tests + [BinTest(column, 0, 0, (value,)) for value in alone])
        return groups

    @cached_property
    def _group_of_bin(self) -> list[np.ndarray]:
        return [np.argmax([self.real.admitted(test) for test in tests], axis=0) for tests in self._groups]


def _rounded(values: np.ndarray, unit: float) -> np.ndarray:
    return unit * np.round(values / unit)


def _bin_shares(bins: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """For each column, the share of these rows in each bin. None is quite 0."""
    counts = [np.bincount(cells, minlength=size) + 0.01 for cells, size in zip(bins.T, sizes, strict=True)]
    return [each / each.sum() for each in counts]


def _shaped(values: np.ndarray, weights: np.ndarray, rises: bool | None, turn_share: float) -> np.ndarray:
    """A term's steps, with no turn but those that are clear. If `rises` is given, they only rise or fall.

    `weights` says how many rows each step has, and must be above 0.
    """
    if rises is not None:
        return isotonic_regression(values, weights=weights, increasing=rises).x
    variance = weights @ (values - np.average(values, weights=weights)) ** 2
    return _turning(values, weights, turn_share * variance)


def _plateaus(values: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """For each run of equal steps, the widest range(low, high) around it that is no lower, and its value."""
    edges = [0, *np.flatnonzero(np.diff(values)) + 1, len(values)]
    for start, end in pairwise(edges):
        lower = np.flatnonzero(values < values[start])
        low = lower[lower < start].max(initial=-1) + 1
        high = lower[lower >= end].min(initial=len(values))
        yield int(low), int(high), float(values[start])


def _turning(values: np.ndarray, weights: np.ndarray, tolerance: float) -> np.ndarray:
    """The values as stretches that each rise or fall, each within a squared error of `tolerance`."""
    fitted, error = _monotone(values, weights)
    if error <= tolerance or len(values) < 3:
        return fitted

    def error_of_turn(turn: int) -> float:
        return _monotone(values[:turn], weights[:turn])[1] + _monotone(values[turn:], weights[turn:])[1]

    turn = min(range(1, len(values)), key=error_of_turn)
    parts = slice(turn), slice(turn, None)
    return np.concatenate([_turning(values[part], weights[part], tolerance) for part in parts])


def _monotone(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest values that only rise or only fall, and their weighted squared error."""
    fits = [isotonic_regression(values, weights=weights, increasing=rises).x for rises in (True, False)]
    return min(((fit, float(weights @ (fit - values) ** 2)) for fit in fits), key=lambda each: each[1])


def from_here_on(
    grid: BinnedRows, classes: np.ndarray, decision: int, rises: Mapping[int, bool]
) -> list[int]:
    """The decision, and those whose rows have still more of what sets it apart from the usual one.

    Set against all others, a decision such as "review" would cite what spared a row a further one.
    `rises` says for the columns at some places whether their high end counts towards the decision.
    """
    present = np.unique(classes).tolist()
    usual = _usual(grid, classes, decision, rises)
    own, others = (np.flatnonzero(classes == each) for each in (decision, usual))
    chosen = np.concatenate([each[:: len(each) // _ORDERING_ROWS + 1] for each in (own, others)])
    regression = Regression.of_columns(grid, grid.bins[chosen], classes[chosen] == decision)
    odds = np.sum([term[bins] for term, bins in zip(regression.terms[1:], grid.bins.T, strict=True)], axis=0)
    least = np.quantile(odds[own], _FURTHER)
    return [each for each in present if each == decision or np.median(odds[classes == each]) > least]


def _usual(grid: BinnedRows, classes: np.ndarray, decision: int, rises: Mapping[int, bool]) -> int:
    """The commonest other decision, among those that the declared directions lead away from, if any do."""
    counts = np.bincount(classes)
    towards = np.zeros(len(counts))  # how far each class's rows lie in those directions, on average
    for column, does in rises.items():
        steps = grid.steps[column]
        places = np.where(grid.bins[:, column] < steps, grid.bins[:, column] / steps, 0.5)
        towards += (1 if does else -1) * np.bincount(classes, places) / np.maximum(counts, 1)
    is_other = (np.arange(len(counts)) != decision) & (counts > 0)
    is_behind = is_other & (towards < towards[decision])
    is_candidate = is_behind if is_behind.any() else is_other
    return int(np.argmax(is_candidate & (counts >= _AS_COMMON * counts[is_candidate].max())))
