"""The loops of the rule search, which `counting` compiles and calls. They write into arrays that they get.

A *tally* is one int64 that sums two things over rows. Its low COUNT_BITS bits hold their count, and the bits
above hold their worth, as a signed multiple of WORTH_UNIT. So a cell takes one addition, and sums are exact.

`costs` is a pair: `Prices.by_rows` and `Prices.condition_per_row`.

A test is written as 2 + MOST_VALUES int32: its `low`, its `high`, and its values, padded with NO_VALUE.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from ratexp.compiled.compiling import kernel

COUNT_BITS = 20  # so the search takes fewer than 2**20 rows
COUNT_MASK = 2**COUNT_BITS - 1
WORTH_UNIT = 2.0**-16
MOST_VALUES = 3  # in one test's list of categories
VALUE_LENGTH = 0.25  # what each further value of a list adds to a rule's length
NO_VALUE = -1  # in a list of values: an empty place
ALL_UNORDERED = -2  # first in a list of values: every bin of the column that has no order
FORMS = 3  # of a test: a cut, a list and a negation, numbered in this order

_ONE = np.uint64(1)
trailing_zeros: Any = numbers.trailing_zeros


def group_rows(covers: Any, everyone: Any, classes: Any, groups: Any, counts: Any) -> None:
    """Group the rows by the first cover that holds them and by their class, and count each group.

    Parameters
    ----------
    covers : uint64 (rules, words)
    everyone : uint64 (words,)
        The cover of all rows. It serves as a last cover, for the rows that no other holds.
    classes : int32 (rows,)
    groups : int32 (rows,), written
        Each row's group, as an index into `counts.ravel()`.
    counts : int64 (rules + 1, classes), added to
    """
    class_count = counts.shape[1]
    for word in range(len(everyone)):
        left = everyone[word]
        for owner in range(len(covers) + 1):
            taken = left & covers[owner, word] if owner < len(covers) else left
            left &= ~taken
            while taken:
                row = 64 * word + np.int64(trailing_zeros(taken))
                taken &= taken - _ONE  # clears the lowest set bit
                groups[row] = owner * class_count + classes[row]
                counts[owner, classes[row]] += 1
            if not left:
                break


def count_groups(cover: Any, groups: Any, counts: Any) -> None:
    """Add 1 to `counts[groups[row]]` for each row of `cover`. `groups` is int32 (rows,); `counts` is flat."""
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            row = 64 * word + np.int64(trailing_zeros(rows))
            rows &= rows - _ONE
            counts[groups[row]] += 1


def tally_bins(
    bins: Any, starts: Any, passing: Any, within: Any, groups: Any, tallies: Any, histograms: Any
) -> None:
    """Sum the rows' tallies in each bin of each column, for the rows that fail at most one test of a rule.

    Parameters
    ----------
    bins : uint16 (rows, columns)
    starts : uint32 (columns + 1,)
        Where each column's bins start in a histogram.
    passing : uint64 (tests, words)
        The cover of each of the rule's tests.
    within : uint64 (words,)
        The cover of the rows to consider.
    groups : int32 (rows,)
    tallies : int64 (groups,)
        The tally of one row of each group.
    histograms : int64 (tests + 1, bins of all columns), added to
        Slot 0 gets the rows that pass every test, and slot j + 1 those that fail only test j.
    """
    for word in range(len(within)):
        fail_none, fail_one = within[word], np.uint64(0)
        for test in range(len(passing)):
            passes = passing[test, word]
            fail_one = (fail_one & passes) | (fail_none & ~passes)
            fail_none &= passes
        for slot in range(len(passing) + 1):
            rows = fail_none if slot == 0 else fail_one & ~passing[slot - 1, word]
            histogram = histograms[slot]
            while rows:
                row = 64 * word + np.int64(trailing_zeros(rows))
                rows &= rows - _ONE
                tally = tallies[groups[row]]
                if tally == 0:
                    continue
                cells = bins[row]
                for column in range(len(cells)):
                    histogram[starts[column] + cells[column]] += tally


@kernel
def _score(tally: int, total: int, costs: Any, length: float) -> float:
    """How good a rule of this length is, if the rows that pass it sum to `tally`. Higher is better.

    With prices, it is their worth less the price of giving them the rule, in errors.

    Where `by_rows` is empty, it is the variance of worth that is explained by parting them from the other
    rows of `total`, with a discount for length. For that, the worth in `total` must be 0.
    """
    by_rows, condition_per_row = costs
    worth = (tally >> COUNT_BITS) * WORTH_UNIT
    count = tally & COUNT_MASK
    if len(by_rows) > 0:
        return worth - by_rows[count] - condition_per_row * length * count
    other_count = (total & COUNT_MASK) - count
    pairs = count * other_count
    if pairs == 0:
        return 0.0
    return worth * worth / (pairs * (0.8 + 0.2 * length))


@kernel
def _best_cut(ordered: Any, unordered: int, total: int, costs: Any, length: float, test: Any) -> float:
    """Write a column's best cut into `test`, and return its score: -inf if the column cannot be cut.

    `ordered` has the tally of each ordered bin, `unordered` is that of the other bins together, and `total`
    that of the column. Either side of each cut is tried, without the unordered bins and with all of them.
    """
    best = -np.inf
    for with_unordered in range(2 if unordered else 1):
        added = unordered if with_unordered else 0
        below, last_filled = 0, -1
        for step in range(len(ordered)):
            if ordered[step] == 0:
                continue
            if last_filled >= 0:
                for is_above in range(2):
                    side = total - unordered - below if is_above else below
                    score = _score(side + added, total, costs, length)
                    if score > best:
                        best = score
                        cut = (last_filled + 1 + step) // 2  # halfway across the empty bins
                        test[0] = cut if is_above else 0
                        test[1] = len(ordered) if is_above else cut
                        test[2] = ALL_UNORDERED if with_unordered else NO_VALUE
            below += ordered[step]
            last_filled = step
    return best


@kernel
def _best_list(
    histogram: Any, steps: int, negated: int, total: int, costs: Any, length: float, test: Any
) -> float:
    """Write a column's best list, or negation, into `test`, and return its score: -inf if there is none.

    `histogram` has the tally of each bin, of which the first `steps` are ordered, and `total` is their sum.
    The list is built greedily, a value at a time, while the score rises.
    """
    best = -np.inf
    # A list starts with no rows and each value adds some. A negation starts with all and each removes some.
    admitted = total if negated else 0
    sign = -1 if negated else 1
    test[0] = 0
    test[1] = steps if negated else 0
    for place in range(MOST_VALUES):
        chosen = NO_VALUE
        for value in range(steps, len(histogram)):
            is_candidate = histogram[value] != 0
            for earlier in range(place):
                is_candidate &= test[2 + earlier] != value
            if is_candidate:
                with_value = admitted + sign * histogram[value]
                score = _score(with_value, total, costs, length + VALUE_LENGTH * place)
                if score > best:
                    best, chosen = score, value
        if chosen == NO_VALUE:
            break
        test[2 + place] = chosen
        admitted += sign * histogram[chosen]
    return best


def score_tests(
    histograms: Any, starts: Any, steps: Any, costs: Any, lengths: Any, scores: Any, tests: Any, unfilled: Any
) -> None:
    """Find the best test of each form, on each column, for each slot of a rule.

    A test in slot 0 is added to the rule. One in slot j + 1 replaces the rule's test j.

    Parameters
    ----------
    histograms : int64 (slots, bins of all columns), changed
        From `tally_bins`. Slot 0 is added to the others, so each holds all rows that pass without its test.
    starts : uint32 (columns + 1,)
        Where each column's bins start in a histogram.
    steps : int64 (columns,)
    costs : tuple
    lengths : float64 (slots,)
        The rule's length when that slot is empty.
    scores : float64 (slots, columns, FORMS), written
        The rule's score with the best test in the slot.
    tests : int32 (slots, columns, FORMS, 2 + MOST_VALUES), written
        Those tests. It must come filled with NO_VALUE.
    unfilled : float64 (slots,), written
        The rule's score when the slot is empty. So `unfilled[0]` is its score as it stands.
    """
    for slot in range(len(histograms)):
        if slot > 0:
            for place in range(histograms.shape[1]):
                histograms[slot, place] += histograms[0, place]
        length = lengths[slot] + 1
        for column in range(len(steps)):
            histogram = histograms[slot, starts[column] : starts[column + 1]]
            ordered = steps[column]
            total = unordered = 0
            for place in range(len(histogram)):
                total += histogram[place]
                unordered += histogram[place] if place >= ordered else 0
            unfilled[slot] = _score(total, total, costs, lengths[slot])  # the same for every column
            best = tests[slot, column]
            scores[slot, column, 0] = _best_cut(histogram[:ordered], unordered, total, costs, length, best[0])
            for negated in range(2):
                form = 1 + negated
                scores[slot, column, form] = _best_list(
                    histogram, ordered, negated, total, costs, length, best[form]
                )


def cross_weights(indices: Any, weights: Any, sums: Any) -> None:
    """Add each row's weight to `sums[i, j]`, for every two of its indices with i <= j.

    Parameters
    ----------
    indices : int32 (rows, columns), rising in each row
    weights : float64 (rows,)
    sums : float64 (size, size), added to
    """
    for first in range(indices.shape[1]):  # outermost, so that the part of `sums` in use stays in the cache
        for row in range(len(weights)):
            own = sums[indices[row, first]]
            for second in range(first, indices.shape[1]):
                own[indices[row, second]] += weights[row]
