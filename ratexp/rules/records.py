"""The records of reasons for real decisions, from held-out rows.

Four factors combine in too many ways to test each, and the held-out rows must not be stored. So reasons of
about the same strength share a record.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from ratexp.rules.clauses import meeting_any
from ratexp.rules.conditions import Rows
from ratexp.rules.factors import NOTHING, Card, Factors, Record

_MOST_ROWS = 30_000
_BANDS = (
    np.arange(4) / 4,
    np.arange(8) / 8,
)  # quantiles of the strengths of other rows, and of the decision's
_TRIED_IN_ALL, _FEWEST_TRIED = 400, 10  # for a band: the decisions share the first, and each has the second


def with_factor_records(factors: Factors, test: Rows, classes: np.ndarray) -> Factors:
    """The factors with their records. Each held-out row tries every decision's cards."""
    order = np.random.default_rng(0).permutation(len(test))[:_MOST_ROWS]
    test, classes = test.take(order), classes[order]
    most_tried = max(_TRIED_IN_ALL // len(factors.decisions), _FEWEST_TRIED)
    cards = []
    for place, card in enumerate(factors.cards):
        decision = factors.decisions.index(card.decision)
        claimed = [decision, *map(factors.decisions.index, card.further)]
        is_right = np.isin(classes, claimed)
        if not card.factors:
            records = []
        elif card.when:
            tried = [each for each in factors.cards[:place] if each.decision == card.decision]
            earlier = [each.when for each in tried if not each.factors]  # the clauses of other decisions
            meets = test.meeting(card.when) & ~meeting_any(test, earlier)
            records = [Record(0, float(is_right[meets].mean()), int(meets.sum()))] if meets.any() else []
        else:
            own = np.flatnonzero(factors.choose(test, np.full(len(test), decision)) == place)
            records = _scorecard_records(card, test, own, is_right, most_tried)
        cards.append(replace(card, records=tuple(records)) if records else card)
    return replace(factors, cards=cards)


def _scorecard_records(
    card: Card, test: Rows, own: np.ndarray, is_right: np.ndarray, most_tried: int
) -> list[Record]:
    """Records for bands of strength, from the reasons that the card gives to the rows at the positions `own`.

    Bands are merged until `right` rises with the strength.
    """
    cited = card.cite(test, own)
    own, places = own[cited.has_reason], cited.places[cited.has_reason]
    strengths = cited.points.sum(axis=1)[cited.has_reason]
    edges = {0}
    for side, quantiles in zip((~is_right[own], is_right[own]), _BANDS, strict=True):
        if side.any():
            edges.update(np.quantile(strengths[side], quantiles, method="lower").tolist())
    bands = []  # for each: its least strength, its reasons' shares, and the rows that met one
    band_of_row = np.searchsorted(sorted(edges), strengths, side="right") - 1
    for band, least in enumerate(sorted(edges)):
        shares, met_one = [], np.zeros(len(test), bool)
        for row in np.flatnonzero(band_of_row == band)[:most_tried]:
            given = [cited.factors[place] for place in places[row] if place != NOTHING]
            meets = test.meeting([condition for factor in given for condition in factor.conditions])
            meets[own[row]] = False  # a row is no evidence for its own reason
            if count := np.count_nonzero(meets):
                shares.append(np.count_nonzero(meets & is_right) / count)
                met_one |= meets
        if shares:
            bands.append((least, shares, met_one))
    if not bands:
        return []

    leasts, shares_by_band, met_by_band = zip(*bands, strict=True)
    rising = isotonic_regression(list(map(np.mean, shares_by_band)), weights=list(map(len, shares_by_band)))
    records: list[Record] = []
    for start, end in zip(rising.blocks, rising.blocks[1:], strict=False):
        tested = int(np.any(met_by_band[start:end], axis=0).sum())
        records.append(Record(leasts[start] if records else 0, float(rising.x[start]), tested))
    return records
