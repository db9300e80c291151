"""`ratexp.RuleExplainer`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ratexp.contracts.alignment import in_row_order, with_names_for_numbers
from ratexp.errors import InputError
from ratexp.options import checked_options, plain
from ratexp.rules.conditions import Rows
from ratexp.rules.decisions import (
    Bands,
    as_column,
    find_classes,
    in_bands,
    match_classes,
    name_bands,
)
from ratexp.rules.fitting import Examples, RuleOptions, fit_rules
from ratexp.rules.neighbours import BlackBox
from ratexp.rules.reasons import Reasons, warn_of_unpredicted
from ratexp.rules.saving import in_current_format, read_explainer, write_explainer
from ratexp.tables.dataset import split_rows
from ratexp.tables.text import listing


class RuleExplainer(ClassifierMixin, BaseEstimator):
    """Short rules that give reasons for a black box's decisions.

    Rules may overlap, and a row is given the first that it meets. Each is true when read alone: its decision
    is the commonest among all the training rows that meet it. Supporting rules, which predict nothing, give a
    reason to the rows whose real decision is another.

    Parameters
    ----------
    max_bits : float
        The most entropy of which rule a row of `fit` is given. 3.5 bits are like 11 rules in equal use.
    max_rules : int, optional
        The most rules in all.
    max_conditions : int
        The most conditions in one rule.
    class_weight : "balanced" or mapping, optional
        What a wrong answer costs for each real decision. "balanced" makes the decisions count equally.
    random_state : int, RandomState or None
        Seeds the search and the choice of the rows that are held back.
    bands : sequence of float, or mapping, optional
        For decisions that are a continuous score: where to cut it, or each band's name and upper edge.
    test_share : float
        The share of the rows that is held back from the search, for `right` and `tested`.

    Attributes
    ----------
    rules_ : DataFrame
        A row for each rule, in order: `code`, `reason`, `decision`, `conditions`, `right`, `tested`,
        `right_alone`, `tested_alone`, `share` and `predicts`.
    scores_ : DataFrame
        As `audit` gives it, on the rows that were held back.
    classes_ : ndarray
        The decisions.

    Examples
    --------
    >>> X = pd.DataFrame({"debt": np.linspace(0, 1, 200), "home": ["rent", "own"] * 100})
    >>> decisions = np.where((X["debt"] > 0.6) & (X["home"] == "rent"), "decline", "approve")
    >>> explainer = ratexp.RuleExplainer().fit(X, decisions)
    >>> explainer.explain(X, decisions).loc[198, ["reason", "decision"]].tolist()
    ['if debt > 0.6 and home is "rent"', 'decline']
    """

    _features: list[str]

    def __init__(
        self,
        max_bits: Annotated[float, Field(ge=0)] = 3.5,
        max_rules: PositiveInt | None = None,
        max_conditions: Annotated[int, Field(ge=1, le=32)] = 8,
        class_weight: Any = None,
        random_state: Any = 0,
        bands: Bands | None = None,
        test_share: Annotated[float, Field(ge=0, lt=1)] = 0.2,
    ) -> None:
        self.max_bits = max_bits
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.random_state = random_state
        self.bands = bands
        self.test_share = test_share

    def fit(
        self, X: ArrayLike, decisions: ArrayLike, black_box: Callable[[Any], ArrayLike] | None = None
    ) -> RuleExplainer:
        """Find the rules.

        Parameters
        ----------
        X : DataFrame or array
            Numbers and text, with any missing cells. An array's columns are named x0, x1, ...
        decisions : array_like
            The black box's decision for each row, or its score if `bands` is given. Here and in the other
            methods, a Series is matched to a DataFrame by its index.
        black_box : callable, optional
            Maps rows like X to decisions. It labels mixtures of the rows, which are used if that helps on a
            validation part. That takes several times as long, and is tried for up to about 30,000 rows.

        Returns
        -------
        RuleExplainer
            Itself.

        Examples
        --------
        >>> X = np.arange(100).reshape(-1, 1)
        >>> ratexp.RuleExplainer(bands=[0.5]).fit(X, X[:, 0] / 100).classes_.tolist()
        ['score <= 0.5', 'score > 0.5']
        """
        if decisions is None:
            raise InputError(
                "RuleExplainer requires y to be passed, but the target y is None. Give the decisions."
            )
        if not (black_box is None or callable(black_box)):
            raise InputError("black_box must be a function from rows to decisions, such as model.predict.")
        names = ("max_bits", "max_rules", "max_conditions", "test_share")
        limits = checked_options(RuleExplainer, {name: getattr(self, name) for name in names}, "")
        test_share, seed = limits.pop("test_share"), self._seed()
        options = RuleOptions(**limits, class_weight=self.class_weight, seed=seed)
        bands = None if self.bands is None else name_bands(self.bands)
        frame = self._frame(X, reset=True)
        labels, classes = find_classes(_decisions(X, decisions, len(frame), bands))
        train, test = split_rows(len(frame), test_share, seed)

        def ask(rows: pd.DataFrame) -> np.ndarray:
            """The black box's class for each row, or -1 for a decision that `fit` was not given."""
            assert black_box is not None
            answers = black_box(rows if isinstance(X, pd.DataFrame) else rows.to_numpy())
            return match_classes(_decisions(None, answers, len(rows), bands), labels.tolist())

        examples = Examples.of_frame(frame, labels.tolist(), classes, (train, test))
        rules = fit_rules(examples, options, None if black_box is None else BlackBox(frame.iloc[train], ask))
        label = str(getattr(decisions, "name", None) or "decision")
        reasons = Reasons.tested_on(examples, rules)
        self._set(replace(reasons, label=None if label in frame.columns else label, bands=bands), labels)
        warn_of_unpredicted(reasons.rules)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the decision that the rules alone imply.

        Parameters
        ----------
        X : DataFrame or array
            A DataFrame needs only the columns that the rules test, in any order.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> X = np.arange(100).reshape(-1, 1)
        >>> ratexp.RuleExplainer().fit(X, X[:, 0] > 60).predict([[7], [80]]).tolist()
        [False, True]
        """
        rows = self._read(X)
        return self.classes_[self._reasons.rules.predict(rows)]

    def explain(self, X: ArrayLike, decisions: ArrayLike | None = None) -> pd.DataFrame:
        """Give each row a reason.

        Parameters
        ----------
        X : DataFrame or array
        decisions : array_like, optional
            Each row's real decision. Its reason is then one for that decision, and never for another.
            Without them, every row gets the rule that `predict` uses.

        Returns
        -------
        DataFrame
            On X's index: `code`, `reason`, `decision`, the number of `conditions`, and the share `right` of
            `tested` held-back rows that had this decision. With `decisions` those are all the rows that meet
            the reason, and else the rows that are given it. `code` is missing where no rule fits.

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> explainer = ratexp.RuleExplainer().fit(X, np.where(X["debt"] > 60, "decline", "approve"))
        >>> explainer.explain(X.tail(2), ["decline", "approve"])["reason"].tolist()
        ['if debt > 60', 'no rule gives a reason for this decision']
        """
        rows, rules = self._read(X), self._reasons.rules
        if decisions is None:
            warn_of_unpredicted(rules)
            reasons = rules.explain(rows)
        else:
            real = _decisions(X, decisions, len(rows), self._reasons.bands)
            classes = match_classes(real, rules.decisions)
            known = self.classes_[classes]
            spelled = known if (classes >= 0).all() else np.where(classes < 0, real, known.astype(object))
            reasons = rules.explain(rows, classes).assign(decision=spelled)
        return reasons.set_axis(X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(rows)))

    def audit(self, X: ArrayLike, decisions: ArrayLike, by: str | ArrayLike | None = None) -> pd.DataFrame:
        """Measure how well each decision is explained, and warn if the rows have drifted from training's.

        Parameters
        ----------
        X : DataFrame or array
            Rows that `fit` did not see. On its own rows the figures are too good.
        decisions : array_like
            Each row's real decision.
        by : column name or array_like, optional
            Each row's group. The column need not be a feature.

        Returns
        -------
        DataFrame
            A row for each `decision` and `group`. Of its `rows`, the share `coverage` get a reason, with a
            mean length of `conditions` and a mean record of `right`. `precision` and `recall` are those of
            `predict`. Columns that end in `_low` and `_high` are 95% intervals.

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100), "sex": ["f", "m"] * 50})
        >>> explainer = ratexp.RuleExplainer().fit(X[["debt"]], X["debt"] > 60)
        >>> explainer.audit(X, X["debt"] > 60, by="sex")[["decision", "group", "rows", "coverage"]].tail(2)
           decision group  rows  coverage
        2      True     f    19       1.0
        3      True     m    20       1.0
        """
        rows, reasons = self._read(X), self._reasons
        if not len(rows):
            raise InputError("X has no rows to audit.")
        classes = match_classes(_decisions(X, decisions, len(rows), reasons.bands), reasons.rules.decisions)
        if by is not None and np.ndim(by) == 0:
            if by not in (names := getattr(X, "columns", ())):
                raise InputError(f"X has no column {by!r} to group by. It has {listing(map(str, names))}.")
            by = X[by]  # type: ignore[index, call-overload]
        if by is not None:
            as_column(by := in_row_order(by, X, "groups"), len(rows), "groups")
        warn_of_unpredicted(reasons.rules)
        reasons.warn_of_drift(rows)
        return reasons.audit(rows, classes, None if by is None else pd.Series(by))

    def to_sql(self, decision_column: str | None = None) -> str:
        """Write the rules as one CASE expression of standard SQL, which gives each row's code.

        Parameters
        ----------
        decision_column : str, optional
            The column of real decisions, or of scores with `bands`. The code is then one for that
            decision, or NULL.

        Returns
        -------
        str

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> print(ratexp.RuleExplainer(max_rules=2).fit(X, X["debt"] > 60).to_sql())  # doctest: +ELLIPSIS
        CASE
          WHEN "debt" <= 60 THEN 'R...'
          ELSE 'R...'
        END
        """
        check_is_fitted(self)
        if decision_column is None:
            warn_of_unpredicted(self._reasons.rules)
        return self._reasons.to_sql(decision_column)

    def save(self, path: str | Path) -> None:
        """Write the explainer, with no pickle.

        Parameters
        ----------
        path : str or Path
            A name such as "rules.json" gets JSON with named conditions. A name with no suffix gets a folder
            with that file in it, which `mlflow.pyfunc.load_model` opens too.

        Returns
        -------
        None

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> ratexp.RuleExplainer().fit(X, X["debt"] > 60).save("model")
        >>> ratexp.RuleExplainer.load("model").rules_["reason"][0]
        'if debt <= 60'
        """
        check_is_fitted(self)
        params = {name: plain(value) for name, value in self.get_params().items()}
        params["bands"] = self._reasons.bands
        if isinstance(self.class_weight, Mapping):
            params["class_weight"] = {str(name): float(weight) for name, weight in self.class_weight.items()}
        if not isinstance(params["random_state"], int):
            params["random_state"] = None
        names = plain(getattr(self, "feature_names_in_", None))
        own = {"params": params, "features": self._features, "feature_names": names}
        write_explainer(Path(path), {**self._reasons.to_json(), **own})

    @classmethod
    def load(cls, path: str | Path) -> RuleExplainer:
        """Open what `save` wrote. For the rules of a run folder, use `ratexp.load_explainer`.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        RuleExplainer

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> ratexp.RuleExplainer().fit(X, X["debt"] > 60).save("rules.json")
        >>> ratexp.RuleExplainer.load("rules.json").predict(X.tail(1)).tolist()
        [True]
        """
        stored = read_explainer(Path(path))
        try:
            params, reasons = stored["params"], Reasons.from_json(in_current_format(stored))
            if reasons.bands is not None:
                params["bands"] = {
                    name: np.inf if edge is None else edge for name, edge in reasons.bands.items()
                }
            explainer = cls.of(reasons, stored["features"]).set_params(**params)
        except (KeyError, TypeError, AttributeError) as problem:
            raise InputError(f"{path} is damaged ({problem!r}). Save the rules again.") from problem
        if stored["feature_names"] is None:
            del explainer.feature_names_in_
        return explainer

    @classmethod
    def of(cls, reasons: Reasons, features: list[str]) -> RuleExplainer:
        """An explainer with rules that were found elsewhere, for tables with these columns."""
        explainer = cls()
        explainer._set(reasons, np.array(reasons.rules.decisions))
        explainer._features, explainer.n_features_in_ = features, len(features)
        explainer.feature_names_in_ = np.array(features, dtype=object)
        return explainer

    @property
    def decision_column_(self) -> str | None:
        """The column in which the MLflow model looks for decisions: their training name, or "decision"."""
        check_is_fitted(self)
        return self._reasons.label

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _seed(self) -> int:
        """`random_state` as a number, which means what `seed` and `data.seed` do in a run."""
        generator = check_random_state(self.random_state)  # refuses what is no seed
        return int(self.random_state if isinstance(self.random_state, Integral) else generator.randint(2**31))

    def _set(self, reasons: Reasons, labels: np.ndarray) -> None:
        """Make these the fitted rules. `labels` are their decisions, in the type that the user gave."""
        self._reasons, self.classes_, self.rules_ = reasons, labels, reasons.rules.table()
        scores = pd.DataFrame(reasons.scores)
        self.scores_ = scores.astype(dict.fromkeys(scores.columns[2:], float))  # None becomes NaN

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """X as a DataFrame with training's column names. With `reset`, X is the training table.

        A DataFrame with names is matched to training by name, and anything else by position.
        """
        if hasattr(X, "to_pandas"):  # as from Polars or Arrow
            X = X.to_pandas()
        if isinstance(X, pd.DataFrame) and not reset:
            X = with_names_for_numbers(X, self._features)
        if isinstance(X, pd.DataFrame) and not X.columns.equals(pd.RangeIndex(X.shape[1])):
            if reset:
                self._features, self.n_features_in_ = list(map(str, X.columns)), X.shape[1]
                self.feature_names_in_ = np.array(self._features, dtype=object)
            if hasattr(self, "feature_names_in_") or set(self._features) <= set(X.columns):
                return X.reset_index(drop=True)
        if isinstance(X, pd.DataFrame):
            cells = validate_data(
                self, X.set_axis(range(X.shape[1]), axis=1), reset=reset, skip_check_array=True
            )
        else:
            # In a list that also holds text, NumPy would turn the numbers into text.
            rows = np.array(X, dtype=object) if isinstance(X, list) else X
            cells = pd.DataFrame(validate_data(self, rows, reset=reset, dtype=None, ensure_all_finite=False))
        if reset:
            self._features = [f"x{number}" for number in range(cells.shape[1])]
        return cells.set_axis(self._features, axis=1).reset_index(drop=True).infer_objects()

    def _read(self, X: Any) -> Rows:
        """X's values in the columns that the rules test."""
        check_is_fitted(self)
        return self._reasons.read(self._frame(X, reset=False))


def _decisions(X: Any, decisions: Any, rows: int, bands: Mapping[str, float | None] | None) -> np.ndarray:
    """A decision for each of the `rows` of X, in their order. With `bands`, each score's band."""
    column = as_column(in_row_order(decisions, X, "decisions"), rows)
    return column if bands is None else in_bands(column, bands)
