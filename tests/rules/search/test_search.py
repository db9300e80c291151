"""The search on bins, against enumeration and planted rules."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from ratexp.rules.search import grid as bins
from ratexp.rules.search.counting import Prices, RowCounter
from ratexp.rules.search.predicting import Budget, find_rules
from ratexp.rules.search.ranking import RuleCosts

pytestmark = pytest.mark.slow  # the first of them compiles the loops


def random_counter(rows, seed, kinds=3):
    """Two columns of numbers, the second with missing cells, and one of five categories."""
    rng = np.random.default_rng(seed)
    steps, sizes = np.array([6, 4, 1]), np.array([6, 5, 6])
    cells = rng.integers(sizes, size=(rows, 3)).astype(np.uint16)
    classes = (cells[:, 0] // 3 + cells[:, 2] % 2 + (rng.random(rows) < 0.2)) % kinds
    return RowCounter(bins.BinnedRows(cells, steps, sizes), classes, np.linspace(0.5, 1.5, kinds))


def passes(grid, tests):
    return np.all(
        [np.ones(len(grid), bool), *(grid.admitted(t)[grid.bins[:, t.column]] for t in tests)], axis=0
    )


@given(st.integers(30, 300))
def test_the_best_single_test_is_that_of_enumeration(rows):
    counter = random_counter(rows, seed=rows)
    grid, worth = counter.grid, np.array([1.0, -0.75, -0.5])
    cuts = [
        bins.BinTest(column, *ends, values)
        for column, lists in ((0, [()]), (1, [(), (4,)]))
        for cut in range(1, grid.steps[column])
        for ends in ((0, cut), (cut, grid.steps[column]))
        for values in lists
    ]
    lists = [
        bins.BinTest(column, 0, high, values)
        for column in (1, 2)
        for high in (0, grid.steps[column])
        for size in (1, 2, 3)
        for values in itertools.combinations(range(grid.steps[column], grid.sizes[column]), size)
    ]
    free = Prices(np.zeros(rows + 1), 0.0, 0.0)
    found = counter.improve((), counter.group([]), worth, False, free, most_tests=1, changes=1)
    best = max(worth[counter.classes[passes(grid, [test])]].sum() for test in cuts + lists)
    assert worth[counter.classes[passes(grid, found)]].sum() == best


@given(st.integers(30, 300))
def test_a_rule_is_placed_where_trying_every_place_would_put_it(rows):
    costs = RuleCosts(random_counter(rows, seed=rows), 1.5, 4, 0.1, 0.02, 1.0, 2.0)
    others = [(bins.BinTest(0, 0, 3),), (bins.BinTest(2, 0, 0, (1, 3)),), (bins.BinTest(1, 2, 4, (4,)),)]
    ranking = costs.rank(tuple(map(costs.counted, others)))
    entry, place, cost = costs.placed(ranking, (bins.BinTest(0, 2, 6), bins.BinTest(2, 0, 1, (2,))))
    tried = [costs.total(costs.inserted(ranking, each, entry)) for each in range(4)]
    assert cost == pytest.approx(min(tried)) == tried[place]


@settings(max_examples=20)
@given(st.integers(1, 300), st.floats(0, 4), st.integers(2, 9), st.integers(1, 3))
def test_the_search_keeps_its_limits_and_each_rule_is_true_alone(rows, max_bits, most_rules, most_tests):
    counter = random_counter(rows, seed=rows)
    judged = [random_counter(2 * rows, seed=0).grid, random_counter(20, seed=1).grid]
    rules = find_rules(counter, judged, Budget(max_bits, most_rules, most_tests), np.random.default_rng(0))
    for grid in judged:
        first = np.argmax([*(passes(grid, rule.tests) for rule in rules), np.ones(len(grid))], axis=0)
        assert entropy(np.bincount(first), base=2) <= max_bits + 1e-6
    assert len(rules) <= most_rules and max(len(rule.tests) for rule in rules) <= most_tests
    for tests, decision in rules:
        mass = np.bincount(counter.classes[passes(counter.grid, tests)], minlength=3) * counter.weights
        assert mass[decision] == mass.max()


def test_the_search_sees_past_a_greedy_split():
    """Bit 2 is the best single test, but bits 0 and 1 together decide, in 2 bits at most."""
    rng = np.random.default_rng(0)
    cells = rng.random((2000, 5)) < [0.35, 0.35, 0.5, 0.5, 0.5]
    classes = (cells[:, 0] ^ cells[:, 1]).astype(int)
    cells[:, 2] = classes ^ (rng.random(2000) < 0.2)
    grid = bins.BinnedRows(cells.astype(np.uint16), np.full(5, 2), np.full(5, 2))
    rules = find_rules(RowCounter(grid, classes, np.ones(2)), [grid], Budget(2, 100, 2), rng)
    assert {(*(test.low for test in tests), decision) for tests, decision in rules} == {
        (a, b, a ^ b) for a in (0, 1) for b in (0, 1)
    }
    assert {test.column for rule in rules for test in rule.tests} == {0, 1}
