"""Asking the model itself about made-up rows.

A made-up row is a *mixture* of real ones. Its *sources* say, for each of some named columns, from which real
row its cell comes. One more source, the last, is for all of the table's other columns.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.rules.conditions import Rows
from ratexp.rules.factors import Cited
from ratexp.tables.text import fold, listing, tidy

_MOST_CELLS = 5_000_000  # in one call of the model
_SWAPPED = (0.3, 0.8)  # the least and the most of a mixture's cells that come from its partner
_PROBES = (1000, 10_000)  # the second lot is only for the columns that the first did not find read
_HOLD_DRAWS, _MOST_HOLD_DRAWS = 20, 200_000  # for a row, and in all unless the rows are more
_MOST_MISSED, _FEW_MISSED = 0.05, 2  # a share of one decision's rows, and a number of rows that never matters
NOT_THE_MODEL = (
    "So it is not what made these decisions. Pass a function that gives the final decision, with every "
    "cut-off and overlay, or fit on the function's own decisions, or leave black_box out."
)


@dataclass(frozen=True)
class BlackBox:
    """Real rows as the user gave them, with their classes, and a function from rows like those to classes.

    A class is the place of a decision among those of training, or -1 for any other.
    """

    frame: pd.DataFrame
    classes: np.ndarray
    ask: Callable[[pd.DataFrame], np.ndarray]
    _is_read: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def answers(self) -> np.ndarray:
        """The box's class for each real row."""
        return self.decide([], np.arange(len(self.frame))[:, None])

    def check(self, decisions: Sequence[Any]) -> None:
        """Refuse a box that gives or withholds any one decision otherwise than the rows had it."""
        is_known = self.classes >= 0
        if is_known.any() and (self.answers[is_known] < 0).all():
            raise InputError(
                f"black_box gives none of the decisions {listing(map(str, decisions), 10)}. It must "
                "answer as they are written, or with bands a score."
            )
        for place, decision in enumerate(decisions):
            has_it, is_given_it = self.classes == place, (self.answers == place) & is_known
            both, either = np.sum(has_it & is_given_it), np.sum(has_it | is_given_it)
            if either - both > max(_MOST_MISSED * either, _FEW_MISSED):
                raise InputError(
                    f"black_box gives {listing([str(decision)])} to {both:,} of the {has_it.sum():,} rows "
                    f"that had it, and to {is_given_it.sum() - both:,} that did not. {NOT_THE_MODEL}"
                )

    def renumbered(self, order: np.ndarray) -> BlackBox:
        """The same box, with each class replaced by its place in `order`."""
        places = pd.Index(order).get_indexer
        return replace(self, classes=places(self.classes), ask=lambda rows: places(self.ask(rows)))

    def decide(self, names: Sequence[str], sources: np.ndarray) -> np.ndarray:
        """Each mixture's class. `sources` has shape (mixtures, names + 1)."""
        size = max(_MOST_CELLS // self.frame.shape[1], 1)
        parts = np.split(sources, range(size, len(sources), size))
        numbers = self._numbers_of(names)
        return np.concatenate([self.ask(self._mixed(numbers, part)) for part in parts])

    def reads(self, names: Sequence[str], seed: int) -> list[bool]:
        """For each named column, whether a change of that cell alone ever changed a decision.

        Half of the probes are real rows and half are mixtures, drawn evenly from the classes.
        """
        rng = np.random.default_rng(seed)
        evenly = 1 / np.bincount(self.classes)[self.classes]
        unknown = [place for place, name in enumerate(names) if name not in self._is_read]
        numbers = self._numbers_of(names)
        for wanted in _PROBES:
            if not unknown:
                break
            count = min(wanted, max(_MOST_CELLS // self.frame.shape[1], _PROBES[0]))
            bases, partners, others = rng.choice(len(evenly), (3, count), p=evenly / evenly.sum())
            partners[::2] = bases[::2]
            probes = self._mixed(numbers, mixtures(bases, partners, len(names), rng))
            before = self.ask(probes.copy())
            for place in unknown:
                changed = probes.copy()
                changed.isetitem(
                    numbers[place], self.frame.iloc[others, numbers[place]].reset_index(drop=True)
                )
                self._is_read[names[place]] = bool((self.ask(changed) != before).any())
            unknown = [place for place in unknown if not self._is_read[names[place]]]
        return [self._is_read[name] for name in names]

    def holds(self, cited: Cited) -> np.ndarray:
        """For each real row, how often it keeps its class when only its cited columns are kept.

        The other cells come from a random row. A row with no reason gets NaN.
        """
        shares, explained = np.full(len(cited.places), np.nan), np.flatnonzero(cited.has_reason)
        if not len(explained):
            return shares
        columns = [[each.column for each in factor.conditions] for factor in cited.factors]
        names = list(dict.fromkeys(name for own in columns for name in own))
        # NOTHING picks the last row, and the last source is for the columns that no factor names.
        is_named = np.array([[name in own for name in (*names, None)] for own in (*columns, [])])
        draws = int(np.clip(_MOST_HOLD_DRAWS // len(explained), 1, _HOLD_DRAWS))
        bases = explained.repeat(draws).astype(np.int32)
        partners = np.random.default_rng(0).integers(len(shares), size=len(bases)).astype(np.int32)
        sources = np.where(is_named[cited.places[bases]].any(axis=1), bases[:, None], partners[:, None])
        is_kept = self.decide(names, sources) == self.classes[bases]
        shares[explained] = is_kept.reshape(-1, draws).mean(axis=1)
        return shares

    def _numbers_of(self, names: Sequence[str]) -> list[int]:
        """Each named column's position in the frame, which may spell it otherwise."""
        labels = [tidy(str(label)) for label in self.frame.columns]
        folded = list(map(fold, labels))
        return [labels.index(name) if name in labels else folded.index(fold(name)) for name in names]

    def _mixed(self, numbers: Sequence[int], sources: np.ndarray) -> pd.DataFrame:
        """The mixtures as rows like the user's, given the positions of the columns with own sources."""
        own = dict(zip(numbers, sources.T, strict=False))
        columns = {
            number: pd.Series(cells.array.take(own.get(number, sources[:, -1])), dtype=cells.dtype)
            for number, (_, cells) in enumerate(self.frame.items())
        }
        return pd.DataFrame(columns).set_axis(self.frame.columns, axis="columns")


def mixed_rows(rows: Rows, names: Sequence[str], sources: np.ndarray) -> Rows:
    """The mixtures' values, given those of the real rows."""
    own = dict(zip(names, sources.T, strict=False))
    return Rows(
        {name: cells[own.get(name, sources[:, -1])] for name, cells in rows.values.items()}, len(sources)
    )


def mixtures(bases: np.ndarray, partners: np.ndarray, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Sources, of shape (rows, columns + 1), in which each base has a random share of its partner's cells."""
    shares = rng.uniform(*_SWAPPED, (len(bases), 1))
    is_swapped = rng.random((len(bases), columns + 1)) < shares
    return np.where(is_swapped, partners[:, None], bases[:, None])
