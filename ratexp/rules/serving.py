"""Answering the rows that a model's server passes on, and the columns that its signature declares."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.decisions import as_known, in_bands, match_classes
from ratexp.rules.reasons import Reasons
from ratexp.tables.schema import Reading
from ratexp.tables.storage import LOST_IN_CSV, Storage
from ratexp.tables.text import fold, listing

IMPLIED = "implied"  # the parameter that asks for the rules' own decisions

_SERVED_TYPES = {"integer": "long", "double": "double", "single": "float", "boolean": "boolean"}
_DECISION_TYPES = {bool: "boolean", int: "long", float: "double"}


class Port(NamedTuple):
    """A column in a model's signature. `type` is MLflow's name for it."""

    name: str
    type: str
    required: bool = True


def input_ports(reasons: Reasons) -> list[Port]:
    """The columns that a request needs, each in training's type, so that a server guesses none."""
    schema = reasons.schema
    ports = [_port(schema[name]) for name in reasons.columns]
    if schema.label is not None and schema[schema.label].storage is not None:
        decisions = _port(schema[schema.label])
    else:
        decisions = Port(_label(reasons), _decision_type(reasons) if reasons.bands is None else "double")
    if decisions.type == "float":  # a score is compared at its full width
        decisions = decisions._replace(type="double")
    return [*ports, decisions._replace(required=False)]  # but see `answer`


def output_ports(reasons: Reasons) -> list[Port]:
    """The columns of an answer. Those that are not required may be null, or absent."""
    ports = [
        Port("code", "string", required=False),
        Port("reason", "string"),
        Port("decision", _decision_type(reasons), required=False),
        Port("conditions", "double", required=False),
        Port("right", "double", required=False),
        Port("tested", "long"),
    ]
    ranked = [Port("codes", "string", required=False), Port("words", "string", required=False)]
    return ports if reasons.factors is None else ports + ranked


def answer(reasons: Reasons, frame: pd.DataFrame, is_implied: bool) -> pd.DataFrame:
    """Each row's reason for its real decision, or else for the implied one, with None in place of NaN.

    A server drops the columns that the signature lacks. So where the decisions are absent they may only have
    had another name, and the implied ones would tell some declined rows that they were approved.
    """
    frame = frame.copy()
    for name in reasons.columns:
        if (storage := reasons.schema[name].storage) and storage.lost_in_csv:
            _restore_category(reasons, frame, name)
    if is_implied:
        answers = reasons.explain(reasons.read(frame, reasons.rules.columns))
    else:
        real, known = _real_decisions(reasons, frame), reasons.rules.decisions
        classes = match_classes(real, known)
        answers = reasons.explain(reasons.read(frame), classes)
        answers["decision"] = as_known(real, classes, np.array(known))
    answers.index = frame.index
    for name in answers.columns[answers.isna().any()]:  # a server would write NaN, which is not JSON
        answers[name] = answers[name].astype(object).where(answers[name].notna(), None)
    return answers


def column_of_decisions(reasons: Reasons, frame: pd.DataFrame) -> str | None:
    """The frame's spelling of that column's name, or None if it has no such column."""
    label = _label(reasons)
    if label in frame.columns:
        return label
    others = [name for name in frame.columns if name not in reasons.columns]
    return next((name for name in others if fold(str(name)) == fold(label)), None)


def _label(reasons: Reasons) -> str:
    return reasons.label or "real_decision"  # there is none where a feature has the decisions' name


def _port(reading: Reading) -> Port:
    """A column in the type that it had. MLflow's whole numbers and truth values can have no gaps."""
    storage = reading.storage or Storage(reading.name)
    served = _SERVED_TYPES.get(storage.type, "string")
    if not storage.type or (served in ("long", "boolean") and reading.may_be_missing):
        served = "double" if reading.kind == "numbers" else "string"
    return Port(storage.name, served)


def _decision_type(reasons: Reasons) -> str:
    return _DECISION_TYPES.get(type(reasons.rules.decisions[0]), "string")


def _real_decisions(reasons: Reasons, frame: pd.DataFrame) -> np.ndarray:
    """Each row's decision or, where there are bands, that of its score."""
    name = column_of_decisions(reasons, frame)
    if name is None:
        raise InputError(
            f"The rows have no column {listing([_label(reasons)])} with their real decisions. Give it that "
            f'name. For the decisions that the rules alone imply, send the params {{"{IMPLIED}": true}}.'
        )
    lost = [decision for decision in reasons.rules.decisions if decision in LOST_IN_CSV]
    if lost and (is_lost := _may_be_lost(frame[name])).any():
        if len(lost) > 1:
            raise _cannot_tell(name, lost)
        frame.loc[is_lost, name] = lost[0]
    real = frame[name].to_numpy()
    return real if reasons.bands is None else in_bands(real, reasons.bands)


def _restore_category(reasons: Reasons, frame: pd.DataFrame, name: str) -> None:
    """Put back in the frame a category, such as NA, that a CSV reader took for an empty cell.

    If training had gaps there too, or several such categories, the conditions must not tell them apart.
    """
    reading = reasons.schema[name]
    assert reading.storage is not None
    written = reading.storage.name
    if written not in frame.columns or not (is_lost := _may_be_lost(frame[written])).any():
        return
    texts = [*reading.storage.lost_in_csv, *([""] if reading.may_be_missing else [])]
    with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # these are not the user's rows
        meanings = reasons.read(pd.DataFrame({name: texts}), [name])
    for condition in reasons.conditions:
        if condition.column == name and len(set(meanings.meeting([condition]))) > 1:
            raise _cannot_tell(name, texts)
    frame.loc[is_lost, written] = texts[0]


def _may_be_lost(cells: pd.Series) -> np.ndarray:
    """Which cells are NaN among objects, as the server's CSV reader leaves them. JSON's null is not."""
    if cells.dtype != object:
        return np.zeros(len(cells), bool)
    return np.array([isinstance(cell, float) and math.isnan(cell) for cell in cells], bool)


def _cannot_tell(name: str, texts: Sequence[str]) -> InputError:
    return InputError(
        f"In {listing([name])}, MLflow's CSV reader takes {listing(texts)} alike for an empty cell, and the "
        "rules tell them apart. Send the rows as JSON, with null or None for a missing cell."
    )
