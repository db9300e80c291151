"""The loader of an explainer's MLflow model.

A model's folder has a copy of this module and of all that it imports at the top, so those may need only the
standard library, NumPy, pandas and MLflow. The folders of ratexp 0.1.0 have no copy, and name this module.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from mlflow.types.schema import AnyType, Schema

from ratexp.errors import InputError
from ratexp.rules.reasons import Reasons
from ratexp.rules.saving import read_rules
from ratexp.rules.serving import IMPLIED, answer, column_of_decisions, rows_of_csv, rows_of_json


@dataclass(frozen=True)
class RuleModel:
    reasons: Reasons

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each row's reason. MLflow has checked the rows against the signature."""
        with _as_bad_request():
            return answer(self.reasons, model_input, bool(params and params.get(IMPLIED)))


@dataclass(frozen=True)
class Format1Model(RuleModel):
    """It has no signature, and so takes no params. Rows that hold no decisions get the implied ones."""

    features: Sequence[str]

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        frame, reasons = pd.DataFrame(model_input), self.reasons
        if frame.columns.equals(pd.RangeIndex(len(self.features))):  # an array
            frame = frame.set_axis(self.features, axis="columns").infer_objects()
        texts = [decision for decision in reasons.rules.decisions if isinstance(decision, str)]
        others = frame.drop(columns=list(self.features), errors="ignore")
        has_decisions = column_of_decisions(reasons, frame) is not None or others.isin(texts).all().any()
        return super().predict(frame, {IMPLIED: not has_decisions})


def _load_pyfunc(path: str) -> RuleModel:
    """What `mlflow.pyfunc.load_model` calls."""
    reasons, content = read_rules(Path(path))
    if content["format_version"] == 1:
        return Format1Model(reasons, content["features"])
    _keep_cells_as_sent()
    return RuleModel(reasons)


@cache
def _keep_cells_as_sent() -> None:
    """Replace two readers of MLflow's server in this process, for requests to models with untyped inputs.

    They lose what no model can get back, and have no options. One takes the text NA for a missing cell, and
    shifts the columns of rows that end in a comma. The other makes NaN a text, and skips absent keys.
    """
    read_csv, read_tensors = scoring_server.parse_csv_input, scoring_server.parse_tf_serving_input

    def parse_csv_input(csv_input: Any, schema: Any = None) -> pd.DataFrame:
        # `mlflow models predict` loads one model, and gives a path or its standard input with no schema.
        if isinstance(csv_input, io.StringIO) and not _is_untyped(schema):
            return read_csv(csv_input, schema)
        with _as_bad_request():
            is_path = isinstance(csv_input, str | Path)
            return rows_of_csv(Path(csv_input).read_text(encoding="utf-8") if is_path else csv_input.read())

    def parse_tf_serving_input(inp_dict: Mapping[str, Any], schema: Schema | None = None) -> Any:
        if not _is_untyped(schema) or len(inp_dict) != 1:
            return read_tensors(inp_dict, schema)
        with _as_bad_request():
            return rows_of_json(*inp_dict.values())

    scoring_server.parse_csv_input = parse_csv_input
    scoring_server.parse_tf_serving_input = parse_tf_serving_input


def _is_untyped(schema: Schema | None) -> bool:
    return schema is not None and all(isinstance(each, AnyType) for each in schema.input_types())


@contextmanager
def _as_bad_request() -> Iterator[None]:
    """Turn an InputError into MLflow's own, since a server answers any other kind with a traceback."""
    try:
        yield
    except InputError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
