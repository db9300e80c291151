"""The principal factors of a real decision, as plain data, and the citing of them for new rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.lookup import FirstMet

MOST_FACTORS = 4
NOTHING = -1  # in place of a card's or a factor's number
NO_REASON = "no factor clearly counts towards this decision"
TOO_WEAK = "the reason is too weak to give"


@dataclass(frozen=True)
class Factor:
    """A condition on one column, and the `points` by which meeting it pushes a row towards a decision.

    Points are hundredths of the natural log of the decision's odds, over those of an average cell. Where
    columns interact, they count only for rows that also meet the conditions in `given`, on other columns.
    """

    condition: Condition
    points: int
    direction: str
    code: str
    words: str
    given: tuple[Condition, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Factor:
        given = tuple(map(Condition.from_json, stored["given"]))
        return cls(**{**stored, "condition": Condition.from_json(stored["condition"]), "given": given})

    def to_json(self) -> dict[str, Any]:
        given = [condition.to_json() for condition in self.given]
        return vars(self) | {"condition": self.condition.to_json(), "given": given}


class Record(NamedTuple):
    """For the reasons from this `strength` up to the next record's: how often such a reason is `right`.

    That is the mean share with the decision among the held-out rows that meet one, `tested` rows in all.
    """

    strength: int
    right: float | None
    tested: int


@dataclass(frozen=True)
class Card:
    """The factors of one decision, strongest first, for the rows that meet all the conditions in `when`.

    A row is given each factor that it meets, one for a column and four at most. Its *strength* is the sum of
    their points, and picks one of the `records`, in which both strength and `right` rise. A card is either a
    hard clause, whose factors are its own conditions, or a scorecard, whose `when` is empty.
    """

    decision: Any
    when: tuple[Condition, ...]
    factors: tuple[Factor, ...]
    records: tuple[Record, ...] = (Record(0, None, 0),)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Card:
        return cls(
            stored["decision"],
            tuple(map(Condition.from_json, stored["when"])),
            tuple(map(Factor.from_json, stored["factors"])),
            tuple(Record(*record) for record in stored["records"]),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "decision": self.decision,
            "when": [condition.to_json() for condition in self.when],
            "factors": [factor.to_json() for factor in self.factors],
            "records": [list(record) for record in self.records],
        }

    def least_strength(self, min_right: float) -> int | None:
        """The strength from which a reason's record reaches `min_right`, or None if none does."""
        enough = (each for each in self.records if each.right is not None and each.right >= min_right)
        return next((record.strength for record in enough), None)

    def cite(self, rows: Rows, positions: np.ndarray) -> np.ndarray:
        """The factors of the rows at these positions, as places in `factors` or NOTHING: shape (rows, 4)."""
        beyond = len(self.factors)
        first_met = np.full((len(positions), max(len(self._lookups), MOST_FACTORS)), beyond, np.int32)
        for column, lookup in enumerate(self._lookups):
            first_met[:, column] = lookup.of(rows, positions)
        cited = np.sort(first_met)[:, :MOST_FACTORS]
        return np.where(cited < beyond, cited, NOTHING)

    def strengths(self, cited: np.ndarray) -> np.ndarray:
        """The sum of each row's points, given what `cite` gave."""
        return self._points[cited].sum(axis=1)

    @cached_property
    def _points(self) -> np.ndarray:
        """Each factor's points, and last a 0, which NOTHING picks."""
        return np.array([*(factor.points for factor in self.factors), 0])

    @cached_property
    def _lookups(self) -> list[FirstMet]:
        """For each column, what finds the first of its factors that a row meets."""
        by_column: dict[str, dict[int, Sequence[Condition]]] = {}
        for place, factor in enumerate(self.factors):
            by_column.setdefault(factor.condition.column, {})[place] = (factor.condition, *factor.given)
        return [FirstMet(places, len(self.factors)) for places in by_column.values()]


class Citations(NamedTuple):
    """What each row is given.

    Attributes
    ----------
    factors : int array of shape (rows, 4)
        In order, as places in `Factors.every_factor`, filled up with NOTHING.
    right, tested : arrays of shape (rows,)
        The reason's record, or NaN and 0. A reason that `is_withheld` has no factors, and keeps its record.
    """

    factors: np.ndarray
    right: np.ndarray
    tested: np.ndarray
    is_withheld: np.ndarray


@dataclass(frozen=True)
class Factors:
    """The cards of all `decisions`. A row takes the first for its real decision whose `when` it meets.

    A reason whose record is below `min_right` is withheld. Here a row's class is the place of its decision
    in `decisions`, or -1 if that is unknown.
    """

    cards: Sequence[Card]
    decisions: Sequence[Any]
    min_right: float | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], decisions: Sequence[Any]) -> Factors:
        return cls([Card.from_json(card) for card in stored["cards"]], decisions, stored["min_right"])

    def to_json(self) -> dict[str, Any]:
        return {"min_right": self.min_right, "cards": [card.to_json() for card in self.cards]}

    @cached_property
    def every_factor(self) -> list[Factor]:
        """The factors of all cards, in order."""
        return [factor for card in self.cards for factor in card.factors]

    @cached_property
    def conditions(self) -> list[Condition]:
        """All that is tested, to choose a card or to cite a factor."""
        choosing = [condition for card in self.cards for condition in card.when]
        return choosing + [each for factor in self.every_factor for each in (factor.condition, *factor.given)]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.column for condition in self.conditions))

    def choose(self, rows: Rows, classes: np.ndarray) -> np.ndarray:
        """Each row's card, as its place in `cards` or NOTHING."""
        chosen = np.full(len(rows), NOTHING)
        for place, card in reversed(list(enumerate(self.cards))):
            has_decision = classes == self.decisions.index(card.decision)
            if has_decision.any():
                np.putmask(chosen, has_decision & rows.meeting(card.when), place)
        return chosen

    def cite(self, rows: Rows, classes: np.ndarray) -> Citations:
        """Each row's factors for its real class, and their record."""
        count = len(rows)
        factors, is_withheld = np.full((count, MOST_FACTORS), NOTHING, np.int32), np.zeros(count, bool)
        right, tested = np.full(count, np.nan), np.zeros(count, int)
        chosen = self.choose(rows, classes)
        starts = np.cumsum([0, *(len(card.factors) for card in self.cards)])
        for place in np.unique(chosen[chosen != NOTHING]):
            card, own = self.cards[place], np.flatnonzero(chosen == place)
            cited = card.cite(rows, own)
            has_reason = cited[:, 0] != NOTHING
            own, cited = own[has_reason], cited[has_reason]
            factors[own] = np.where(cited == NOTHING, NOTHING, starts[place] + cited)
            least, rights, counts = np.array(card.records, float).T
            record = np.searchsorted(least, card.strengths(cited), side="right") - 1
            right[own], tested[own] = rights[record], counts[record]
            if self.min_right is not None:
                is_withheld[own] = ~(right[own] >= self.min_right)  # an untested reason is withheld too
        factors[is_withheld] = NOTHING
        return Citations(factors, right, tested, is_withheld)

    def lengths(self, cited: np.ndarray) -> np.ndarray:
        """The comparisons in each row's reason, given `Citations.factors`."""
        return self._lengths[cited].sum(axis=1)

    def explain(self, rows: Rows, classes: np.ndarray) -> pd.DataFrame:
        """Each row's factors as one reason: the table that `RuleExplainer.explain` describes."""
        cited = self.cite(rows, classes)
        first = cited.factors[:, 0]
        reasons, codes, words = self._joined(cited.factors)
        reasons[first == NOTHING] = NO_REASON
        reasons[cited.is_withheld] = TOO_WEAK
        return pd.DataFrame(
            {
                "code": self._texts["code"][first],
                "reason": reasons,
                "decision": np.array([*self.decisions, None], object)[classes],
                "conditions": np.where(first == NOTHING, np.nan, self.lengths(cited.factors)),
                "right": cited.right,
                "tested": cited.tested,
                "codes": codes,
                "words": words,
            }
        )

    def listed(self, rows: Rows, classes: np.ndarray) -> pd.DataFrame:
        """A row for each factor that is cited, on an index of the positions of the rows that have it."""
        cited = self.cite(rows, classes).factors
        positions, ranks = np.nonzero(cited != NOTHING)
        texts = {
            name: pd.Series(each).array.take(cited[positions, ranks]) for name, each in self._texts.items()
        }
        return pd.DataFrame({"rank": ranks + 1, **texts}, index=positions)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.array([*(factor.condition.length for factor in self.every_factor), 0])

    @cached_property
    def _texts(self) -> dict[str, np.ndarray]:
        """What is printed of each factor, and last a None, which NOTHING picks."""
        printed = [
            (each.condition.column, each.code, each.condition.words(), each.words)
            for each in self.every_factor
        ]
        table = np.array([*printed, (None,) * 4], object)
        return dict(zip(("column", "code", "condition", "words"), table.T, strict=True))

    def _joined(self, cited: np.ndarray) -> np.ndarray:
        """For each row, its factors' conditions, codes and words as three texts, or None: shape (3, rows).

        Rank by rank, each different beginning is written only once, however many rows share it.
        """
        texts = np.stack([self._texts[name] for name in ("condition", "code", "words")])
        opening, between = np.array([["if ", "", ""], [" and ", "; ", "; "]], object)[:, :, None]
        count = texts.shape[1]
        beginnings, beginning_of_row = np.full((3, 1), None), np.zeros(len(cited), np.int64)
        for rank, factors in enumerate(cited.T):
            beginning_of_row, pairs = pd.factorize(beginning_of_row * count + factors % count)
            earlier, added = np.divmod(pairs, count)
            beginnings, grows = beginnings[:, earlier], added < count - 1
            before = beginnings[:, grows] + between if rank else opening
            beginnings[:, grows] = before + texts[:, added[grows]]
        return beginnings[:, beginning_of_row]
