"""The compiled loops of the rule search. A set of rows is a bit for each row, 64 to a word.

A *tally* is one int64 that sums two things over rows: their worth, in fixed point, and below it their count.
So a cell takes one addition, and sums are exact.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from ratexp.compiled.compiling import kernel

COUNT_BITS = 20
COUNT_MASK = 2**COUNT_BITS - 1
WORTH_UNIT = 2.0**-16
MOST_VALUES = 3  # in one test's list of categories
VALUE_LENGTH = 0.25  # what each further value of a list costs, in conditions
ALL_EXTRAS = -2  # in a list of values: every bin of the column that has no order

_ONE = np.uint64(1)
trailing_zeros: Any = numbers.trailing_zeros


def group_rows(covers: Any, everyone: Any, classes: Any, groups: Any, counts: Any) -> None:
    """Give each row to the first cover that has it, or else to one more. Count each (cover, class) group."""
    width = counts.shape[1]
    for word in range(len(everyone)):
        left = everyone[word]
        for owner in range(len(covers) + 1):
            taken = left & covers[owner, word] if owner < len(covers) else left
            left &= ~taken
            while taken:
                row = 64 * word + np.int64(trailing_zeros(taken))
                taken &= taken - _ONE
                groups[row] = owner * width + classes[row]
                counts[owner, classes[row]] += 1
            if not left:
                break


def count_groups(cover: Any, groups: Any, counts: Any) -> None:
    """Count the rows of `cover` in each group."""
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            counts[groups[64 * word + np.int64(trailing_zeros(rows))]] += 1
            rows &= rows - _ONE


def tally_bins(
    bins: Any, starts: Any, passing: Any, within: Any, groups: Any, tallies: Any, histograms: Any
) -> None:
    """Tally each bin: in slot 0 the rows that pass every test, and in j + 1 those that fail only test j."""
    for word in range(len(within)):
        clean, once = within[word], np.uint64(0)
        for test in range(len(passing)):
            once = (once & passing[test, word]) | (clean & ~passing[test, word])
            clean &= passing[test, word]
        for slot in range(len(passing) + 1):
            rows, histogram = (once & ~passing[slot - 1, word] if slot else clean), histograms[slot]
            while rows:
                row = 64 * word + np.int64(trailing_zeros(rows))
                rows &= rows - _ONE
                tally, cells = tallies[groups[row]], bins[row]
                for column in range(len(cells) if tally else 0):
                    histogram[starts[column] + cells[column]] += tally


@kernel
def _score(tally: int, total: int, costs: Any, length: float) -> float:
    """The worth of some rows, less the cost of giving them a rule of this length.

    With no cost for any number of rows, it is the variance of worth that parting these rows off explains.
    """
    by_rows, condition_per_row = costs
    worth, count = (tally >> COUNT_BITS) * WORTH_UNIT, tally & COUNT_MASK
    if len(by_rows):
        return worth - by_rows[count] - condition_per_row * length * count
    pairs = count * ((total & COUNT_MASK) - count)
    return worth * worth / (pairs * (0.8 + 0.2 * length)) if pairs else 0.0


@kernel
def _best_cut(ordered: Any, extras: int, total: int, costs: Any, length: float, test: Any) -> float:
    """The best test of a threshold, with or without the bins that have no order, written into `test`."""
    best = -np.inf
    for with_extras in range(2 if extras else 1):
        below, last = 0, -1
        for step in range(len(ordered)):
            if ordered[step]:
                for above in range(2 if last >= 0 else 0):
                    side = (total - extras - below if above else below) + with_extras * extras
                    score = _score(side, total, costs, length)
                    if score > best:
                        best, cut = score, (last + 1 + step) // 2  # halfway across the empty bins
                        test[0], test[1] = (cut, len(ordered)) if above else (0, cut)
                        test[2] = ALL_EXTRAS if with_extras else -1
                below, last = below + ordered[step], step
    return best


@kernel
def _best_list(
    histogram: Any, steps: int, negated: int, total: int, costs: Any, length: float, test: Any
) -> float:
    """The best short list of values to admit, or to shut out, built a value at a time into `test`."""
    best, tally, sign = -np.inf, total * negated, 1 - 2 * negated
    test[0], test[1] = 0, steps * negated
    for place in range(MOST_VALUES):
        chosen = -1
        for value in range(steps, len(histogram)):
            is_new = histogram[value] != 0
            for earlier in range(place):
                is_new &= test[2 + earlier] != value
            if is_new:
                score = _score(tally + sign * histogram[value], total, costs, length + VALUE_LENGTH * place)
                if score > best:
                    best, chosen = score, value
        if chosen < 0:
            break
        test[2 + place], tally = chosen, tally + sign * histogram[chosen]
    return best


def score_tests(
    histograms: Any, starts: Any, steps: Any, costs: Any, lengths: Any, scores: Any, tests: Any, bare: Any
) -> None:
    """For each slot of `tally_bins` and each column, score the best cut, list and negated list.

    `lengths[slot]` is the rule's length with that slot empty, and `bare[slot]` gets its score then.
    `tests[slot, column, kind]` gets (low, high, values...).
    """
    for slot in range(len(histograms)):
        for place in range(histograms.shape[1] if slot else 0):
            histograms[slot, place] += histograms[0, place]
        for column in range(len(steps)):
            histogram, ordered = histograms[slot, starts[column] : starts[column + 1]], steps[column]
            total = extras = 0
            for place in range(len(histogram)):
                total += histogram[place]
                extras += histogram[place] if place >= ordered else 0
            found, length = tests[slot, column], lengths[slot] + 1
            bare[slot] = _score(total, total, costs, lengths[slot])
            scores[slot, column, 0] = _best_cut(histogram[:ordered], extras, total, costs, length, found[0])
            for negated in range(2):
                scores[slot, column, 1 + negated] = _best_list(
                    histogram, ordered, negated, total, costs, length, found[1 + negated]
                )
