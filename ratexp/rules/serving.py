"""What a served model does: reading a request with each cell as it was sent, and answering its rows."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ratexp.errors import InputError
from ratexp.rules.decisions import as_known, in_bands, match_classes
from ratexp.rules.reasons import Reasons
from ratexp.tables.text import fold, listing

IMPLIED = "implied"  # the parameter that asks for the rules' own decisions

_DECISION_TYPES = {bool: "boolean", int: "long", float: "double"}


def signature(reasons: Reasons) -> dict[str, list[dict[str, Any]]]:
    """The inputs, outputs and params of the model, as MLflow describes them.

    An input may have any type. MLflow would convert to any other, making 43 of 43.9 and true of "false".
    """
    inputs = [_column(_written_name(reasons, name), "any", required=True) for name in reasons.columns]
    inputs.append(_column(_written_name(reasons, _label(reasons)), "any"))  # but see `answer`
    outputs = [
        _column("code", "string"),
        _column("reason", "string", required=True),
        _column("decision", _DECISION_TYPES.get(type(reasons.rules.decisions[0]), "string")),
        _column("conditions", "double"),
        _column("right", "double"),
        _column("tested", "long", required=True),
    ]
    if reasons.factors is not None:
        outputs += [_column("codes", "string"), _column("words", "string")]
    params = [{"name": IMPLIED, "type": "boolean", "default": False, "shape": None}]
    return {"inputs": inputs, "outputs": outputs, "params": params}


def rows_of_csv(text: str) -> pd.DataFrame:
    """CSV with every cell as text, and None for an empty one. Commas at the end of a row do not count."""
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(text.removeprefix("\ufeff")), strict=True))
    except (csv.Error, ValueError) as error:
        raise InputError(f"The request is no CSV with a row of names ({error}).") from None
    for number, row in enumerate(rows, start=1):
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(f"Row {number} has {len(row)} cells for {len(header)} names. Give one for each.")
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"More than one column is named {listing(twice)}. Give each its own name.")
    cells = [[cell or None for cell in row[: len(header)]] for row in rows]
    return pd.DataFrame(cells, columns=header, dtype=object)


def rows_of_json(content: Any) -> pd.DataFrame:
    """A list of rows, one row, or a list for each column, all by name. An absent key is a missing cell."""
    is_one_row = isinstance(content, Mapping) and all(map(pd.api.types.is_scalar, content.values()))
    try:
        return pd.DataFrame([content] if is_one_row else content, dtype=object)
    except (ValueError, TypeError) as error:
        raise InputError(f"The request holds no table ({error}). Send a list of rows.") from None


def answer(reasons: Reasons, frame: pd.DataFrame, is_implied: bool) -> pd.DataFrame:
    """Each row's reason for its real decision, or else for the implied one, with None in place of NaN.

    A server drops the columns that the signature lacks. So where the decisions are absent they may only have
    had another name, and the implied ones would tell some declined rows that they were approved.
    """
    frame = _as_given(reasons, frame)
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


def _column(name: str, type_name: str, required: bool = False) -> dict[str, Any]:
    return {"name": name, "type": type_name, "required": required}


def _label(reasons: Reasons) -> str:
    return reasons.label or "real_decision"  # there is none where a feature has the decisions' name


def _written_name(reasons: Reasons, name: str) -> str:
    """A column's name as training's table spelled it."""
    stored = {reading.name: reading.storage.name for reading in reasons.schema.readings if reading.storage}
    return stored.get(name, name)


def _as_given(reasons: Reasons, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows as they were before MLflow checked them, which widens floats of 32 bits."""
    if len(frame) == 1 and any(map(pd.api.types.is_list_like, frame.iloc[0])):
        raise InputError("MLflow takes a dict of lists of texts for one row. Give a DataFrame.")
    frame = frame.copy()
    for name in reasons.columns:
        storage = reasons.schema[name].storage
        if storage and storage.type == "single" and frame.dtypes.get(storage.name) == np.float64:
            narrow = frame[storage.name].astype(np.float32)
            if np.array_equal(narrow, frame[storage.name], equal_nan=True):
                frame[storage.name] = narrow
    return frame


def _real_decisions(reasons: Reasons, frame: pd.DataFrame) -> np.ndarray:
    """Each row's decision or, where there are bands, that of its score."""
    name = column_of_decisions(reasons, frame)
    if name is None:
        raise InputError(
            f"The rows have no column {listing([_label(reasons)])} with their real decisions. Give it that "
            f'name. For the decisions that the rules alone imply, send the params {{"{IMPLIED}": true}}.'
        )
    cells = frame[name]
    if reasons.bands is None:
        return cells.to_numpy()
    scores, is_band = (
        pd.to_numeric(cells, errors="coerce"),
        cells.isin(list(reasons.bands)),
    )  # CSV has only text
    if (is_band & scores.notna()).any():
        raise InputError(
            f"In {listing([name])}, a band's name could be a score. Send scores as JSON numbers."
        )
    return np.where(scores.notna(), in_bands(scores.to_numpy(), reasons.bands), cells.to_numpy(object))
