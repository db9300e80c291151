"""The loader of an explainer's MLflow model.

A model's folder has a copy of this module and of all that it imports at the top, so those may need only the
standard library, NumPy, pandas and MLflow. The folders of ratexp 0.1.0 have no copy, and name this module.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ratexp.errors import InputError
from ratexp.rules.reasons import Reasons
from ratexp.rules.saving import read_rules
from ratexp.rules.serving import IMPLIED, answer, column_of_decisions


@dataclass(frozen=True)
class RuleModel:
    reasons: Reasons

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each row's reason. MLflow has checked the rows against the signature."""
        try:
            return answer(self.reasons, model_input, bool(params and params.get(IMPLIED)))
        except InputError as error:  # a server answers any other kind with a traceback
            raise MlflowException.invalid_parameter_value(str(error)) from None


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
    return (
        Format1Model(reasons, content["features"]) if content["format_version"] == 1 else RuleModel(reasons)
    )
