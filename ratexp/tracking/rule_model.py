"""The MLflow model of a RuleExplainer. The folder that `RuleExplainer.save` writes names this module."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ratexp.rules.explainer import RuleExplainer


@dataclass(frozen=True)
class RuleModel:
    explainer: RuleExplainer

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Each row's reason: for its real decision, if the rows have the column of decisions."""
        rows = pd.DataFrame(model_input) if isinstance(model_input, dict | list) else model_input
        name = self.explainer.decision_column_
        return self.explainer.explain(rows, rows[name] if name in getattr(rows, "columns", ()) else None)

    def get_raw_model(self) -> RuleExplainer:
        return self.explainer


def _load_pyfunc(path: str) -> RuleModel:
    """What `mlflow.pyfunc.load_model` calls."""
    return RuleModel(RuleExplainer.load(path))
