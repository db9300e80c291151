"""The principal factors of a real decision, as plain data, and the citing of them for new rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratexp.rules.conditions import Condition, FirstMet, Rows

MOST_FACTORS = 4
NOTHING = -1  # in place of a card's or a factor's number
NO_REASON = "no factor clearly counts towards this decision"
TOO_WEAK = "the reason is too weak to give"
CONTRARY = "the row clearly points to another decision"


@dataclass(frozen=True)
class Factor:
    """A condition on one column, and the `points` by which meeting it pushes a row towards a decision.

    Points are hundredths of the natural log of the decision's odds, over those of an average cell. Where
    columns interact, they count only for rows that also meet the conditions in `given`, on other columns.
    `twins` names the columns that would explain the decisions as well. The factors of a `group` that a row
    meets are cited as one, which has the weaker ones' conditions in `also`.
    """

    condition: Condition
    points: int
    direction: str
    code: str
    words: str
    given: tuple[Condition, ...] = ()
    twins: tuple[str, ...] = ()
    group: str | None = None
    also: tuple[Condition, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Factor:
        condition, twins = Condition.from_json(stored["condition"]), tuple(stored.get("twins", ()))
        return cls(**{**stored, "condition": condition, "given": _read(stored["given"]), "twins": twins})

    @classmethod
    def together(cls, members: Sequence[Factor]) -> Factor:
        """A group's factors, strongest first, as one."""
        also = tuple(each.condition for each in members[1:])
        return replace(members[0], points=sum(each.points for each in members), also=also)

    def to_json(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("points", "direction", "code", "words", "group")}
        conditions = {"condition": self.condition.to_json(), "given": _written(self.given)}
        return conditions | plain | {"twins": list(self.twins)}

    @property
    def name(self) -> str:
        """Its group or else its column, which fills one place in a reason."""
        return self.group or self.condition.column

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Those that are printed."""
        return self.condition, *self.also

    @property
    def printed(self) -> str:
        return " and ".join(each.words() for each in self.conditions) + twin_note(self.twins)


def twin_note(twins: Sequence[str]) -> str:
    """What follows a factor's condition and its words, so that neither picks one of some twins silently."""
    return f" (or its twin {' or '.join(twins)})" if twins else ""


class Record(NamedTuple):
    """For the reasons from this `strength` up to the next record's: how often such a reason is `right`.

    That is the mean share with the decision among the held-out rows that meet one, `tested` rows in all.
    """

    strength: int
    right: float | None
    tested: int


class Cell(NamedTuple):
    """The `points` of the rows that meet some `conditions`, which are on one column or on two."""

    conditions: tuple[Condition, ...]
    points: int


@dataclass(frozen=True)
class Score:
    """A row's points for and against a decision: in each of the `tables`, those of the cell that it meets.

    A sum below `least`, or above `most`, shows that the model would clearly have decided otherwise.
    """

    tables: tuple[tuple[Cell, ...], ...]
    least: int = 0
    most: int | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Score:
        tables = (tuple(Cell(_read(met), points) for met, points in table) for table in stored["tables"])
        return cls(tuple(tables), stored["least"], stored["most"])

    def to_json(self) -> dict[str, Any]:
        tables = [[[_written(met), points] for met, points in table] for table in self.tables]
        return {"least": self.least, "most": self.most, "tables": tables}

    def of(self, rows: Rows, positions: np.ndarray) -> np.ndarray:
        """The sum for each of the rows at these positions."""
        sums = np.zeros(len(positions), int)
        for lookup, points in self._lookups:
            sums += points[lookup.of(rows, positions)]
        return sums

    def admits(self, rows: Rows, positions: np.ndarray) -> np.ndarray:
        """Whether each of those sums is within the limits."""
        sums = self.of(rows, positions)
        return (sums >= self.least) & (sums <= (np.inf if self.most is None else self.most))

    @cached_property
    def _lookups(self) -> list[tuple[FirstMet, np.ndarray]]:
        """For each table, what finds a row's cell, and the cells' points with a 0 for NOTHING."""
        lookups = []
        for table in self.tables:
            lookup = FirstMet({place: cell.conditions for place, cell in enumerate(table)}, NOTHING)
            lookups.append((lookup, np.array([*(cell.points for cell in table), 0])))
        return lookups


class Cited(NamedTuple):
    """The `factors` that some rows are given. `places`, of shape (rows, 4), has each row's, or NOTHING."""

    places: np.ndarray
    factors: list[Factor]

    @property
    def has_reason(self) -> np.ndarray:
        return self.places[:, 0] != NOTHING

    @property
    def points(self) -> np.ndarray:
        """Like `places`, with each factor's points or 0. A row's sum is its reason's *strength*."""
        return np.array([*(factor.points for factor in self.factors), 0])[self.places]

    @property
    def lengths(self) -> np.ndarray:
        """The comparisons in each row's reason, or NaN where it has none."""
        lengths = [sum(each.length for each in factor.conditions) for factor in self.factors]
        return np.where(self.has_reason, np.array([*lengths, 0])[self.places].sum(axis=1), np.nan)

    def texts(self) -> dict[str, np.ndarray]:
        """What is printed of each factor, and last a None, which NOTHING picks."""
        printed = [(each.name, each.code, each.printed, each.words) for each in self.factors]
        table = np.array([*printed, (None,) * 4], object)
        return dict(zip(("column", "code", "condition", "words"), table.T, strict=True))


@dataclass(frozen=True)
class Card:
    """The factors of one decision, strongest first, for the rows that meet all the conditions in `when`.

    A row is given the first factor that it meets in each column, and of those the four strongest. The
    reason's strength picks one of the `records`, in which both strength and `right` rise. They count the
    `further` decisions, which lie beyond this one, as right too.

    A card is a hard clause, whose factors are its own conditions, or a scorecard. It gives no reason to a row
    that its `score` does not admit. One with no factors is another decision's clause.
    """

    decision: Any
    when: tuple[Condition, ...]
    factors: tuple[Factor, ...]
    records: tuple[Record, ...] = (Record(0, None, 0),)
    further: tuple[Any, ...] = ()
    score: Score | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Card:
        return cls(
            stored["decision"],
            _read(stored["when"]),
            tuple(map(Factor.from_json, stored["factors"])),
            tuple(Record(*record) for record in stored["records"]),
            tuple(stored.get("further", ())),
            Score.from_json(stored["score"]) if stored.get("score") else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "decision": self.decision,
            "when": _written(self.when),
            "factors": [factor.to_json() for factor in self.factors],
            "records": [list(record) for record in self.records],
            "further": list(self.further),
            "score": None if self.score is None else self.score.to_json(),
        }

    @property
    def is_clause(self) -> bool:
        """Whether it cites only the columns that choose it."""
        return {each.condition.column for each in self.factors} <= {each.column for each in self.when}

    def least_strength(self, min_right: float) -> int | None:
        """The strength from which a reason's record reaches `min_right`, or None if none does."""
        enough = (each for each in self.records if each.right is not None and each.right >= min_right)
        return next((record.strength for record in enough), None)

    @cached_property
    def offers(self) -> list[list[list[int]]]:
        """The places of its factors, for each column within each group. A column in no group stands alone."""
        by_name: dict[str, dict[str, list[int]]] = {}
        for place, factor in enumerate(self.factors):
            by_name.setdefault(factor.name, {}).setdefault(factor.condition.column, []).append(place)
        return [list(by_column.values()) for by_column in by_name.values()]

    def cite(self, rows: Rows, positions: np.ndarray) -> Cited:
        """The factors of the rows at these positions, whether or not the score admits them.

        Of two with equal points, the earlier in the card comes first. A group stands where its first does.
        """
        known, tie_breaks = list(self.factors), list(range(len(self.factors)))
        offered = np.full((len(positions), max(len(self.offers), MOST_FACTORS)), NOTHING, np.int32)
        for slot, lookups in enumerate(self._lookups):
            met = [lookup.of(rows, positions) for lookup in lookups]
            if len(met) == 1:
                offered[:, slot] = met[0]
                continue
            kinds = pd.DataFrame(np.column_stack(met)).groupby(list(range(len(met))), sort=False)
            kind_of_row = kinds.ngroup().to_numpy()
            place_of_kind = np.full(kinds.ngroups, NOTHING)
            for kind, places in enumerate(kinds.head(1).to_numpy().tolist()):
                if members := [self.factors[place] for place in sorted(places) if place != NOTHING]:
                    place_of_kind[kind] = len(known)
                    known.append(Factor.together(members))
                    tie_breaks.append(self.offers[slot][0][0])
            offered[:, slot] = place_of_kind[kind_of_row]

        order = np.lexsort([tie_breaks, [-factor.points for factor in known]])
        ranks = np.append(np.argsort(order), len(known)).astype(np.int32)  # NOTHING picks the last
        best = np.sort(ranks[offered])[:, :MOST_FACTORS]
        in_use = np.flatnonzero(np.bincount(best.ravel())[: len(known)])
        place_of_rank = np.full(len(ranks), NOTHING, np.int32)
        place_of_rank[in_use] = range(len(in_use))
        return Cited(place_of_rank[best], [known[place] for place in order[in_use]])

    @cached_property
    def _lookups(self) -> list[list[FirstMet]]:
        """As `offers`, with what finds the first of a column's factors that a row meets."""
        tested = [(factor.condition, *factor.given) for factor in self.factors]
        return [
            [FirstMet({place: tested[place] for place in places}, NOTHING) for places in columns]
            for columns in self.offers
        ]


class Citations(NamedTuple):
    """What each row is given: its `cited` factors, and their record `right` of `tested`, or NaN and 0.

    A reason that `is_withheld` as weak has no factors, and keeps its record. A row that `is_contrary` to its
    decision has neither.
    """

    cited: Cited
    right: np.ndarray
    tested: np.ndarray
    is_withheld: np.ndarray
    is_contrary: np.ndarray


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
        """All that is tested, to choose a card, to cite a factor or to score a row."""
        tested = [card.when for card in self.cards]
        tested += [(factor.condition, *factor.given) for factor in self.every_factor]
        for score in (card.score for card in self.cards if card.score):
            tested += [cell.conditions for table in score.tables for cell in table]
        return [condition for conditions in tested for condition in conditions]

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
        count, chosen = len(rows), self.choose(rows, classes)
        places, factors = np.full((count, MOST_FACTORS), NOTHING, np.int32), list[Factor]()
        right, tested = np.full(count, np.nan), np.zeros(count, int)
        is_contrary = chosen != NOTHING
        for place in np.flatnonzero(np.bincount(chosen[is_contrary])).tolist():
            card, own = self.cards[place], np.flatnonzero(chosen == place)
            if not card.factors:
                continue
            if card.score is not None:
                own = own[card.score.admits(rows, own)]
            is_contrary[own] = False
            cited = card.cite(rows, own)
            places[own] = np.where(cited.places == NOTHING, NOTHING, len(factors) + cited.places)
            factors += cited.factors
            least, rights, counts = np.array(card.records, float).T
            record = np.searchsorted(least, cited.points.sum(axis=1), side="right") - 1
            right[own] = np.where(cited.has_reason, rights[record], np.nan)
            tested[own] = np.where(cited.has_reason, counts[record], 0)
        is_withheld = np.zeros(count, bool)
        if self.min_right is not None:
            is_withheld = (places[:, 0] != NOTHING) & ~(right >= self.min_right)  # an untested reason too
            places[is_withheld] = NOTHING
        return Citations(Cited(places, factors), right, tested, is_withheld, is_contrary)

    def explain(self, rows: Rows, classes: np.ndarray) -> pd.DataFrame:
        """Each row's factors as one reason: the table that `RuleExplainer.explain` describes."""
        given = self.cite(rows, classes)
        cited, texts = given.cited, given.cited.texts()
        reasons, codes, words = _joined(cited.places, texts)
        reasons[~cited.has_reason] = NO_REASON
        reasons[given.is_withheld] = TOO_WEAK
        reasons[given.is_contrary] = CONTRARY
        return pd.DataFrame(
            {
                "code": texts["code"][cited.places[:, 0]],
                "reason": reasons,
                "decision": np.array([*self.decisions, None], object)[classes],
                "conditions": cited.lengths,
                "right": given.right,
                "tested": given.tested,
                "codes": codes,
                "words": words,
            }
        )

    def listed(self, rows: Rows, classes: np.ndarray) -> pd.DataFrame:
        """A row for each factor that is cited, on an index of the positions of the rows that have it."""
        cited = self.cite(rows, classes).cited
        positions, ranks = np.nonzero(cited.places != NOTHING)
        places = cited.places[positions, ranks]
        texts = {name: pd.Series(each).array.take(places) for name, each in cited.texts().items()}
        return pd.DataFrame({"rank": ranks + 1, **texts, "points": cited.points[positions, ranks]}, positions)


def _joined(places: np.ndarray, by_name: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each row, its factors' conditions, codes and words as three texts, or None: shape (3, rows).

    It takes a `Cited`'s places and texts. Rank by rank, each different beginning is written only once.
    """
    texts = np.stack([by_name[name] for name in ("condition", "code", "words")])
    opening, between = np.array([["if ", "", ""], [" and ", "; ", "; "]], object)[:, :, None]
    count = texts.shape[1]
    beginnings, beginning_of_row = np.full((3, 1), None), np.zeros(len(places), np.int64)
    for rank, factors in enumerate(places.T):
        beginning_of_row, pairs = pd.factorize(beginning_of_row * count + factors % count)
        earlier, added = np.divmod(pairs, count)
        beginnings, grows = beginnings[:, earlier], added < count - 1
        before = beginnings[:, grows] + between if rank else opening
        beginnings[:, grows] = before + texts[:, added[grows]]
    return beginnings[:, beginning_of_row]


def _read(stored: Sequence[Mapping[str, Any]]) -> tuple[Condition, ...]:
    return tuple(map(Condition.from_json, stored))


def _written(conditions: Sequence[Condition]) -> list[dict[str, Any]]:
    return [condition.to_json() for condition in conditions]
