"""`ratexp.RuleExplainer`."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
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

from ratexp.contracts import split_rows
from ratexp.contracts.alignment import with_names_for_numbers
from ratexp.errors import InputError, RatexpWarning
from ratexp.rules.black_box import BlackBox
from ratexp.rules.conditions import Rows
from ratexp.rules.decisions import Bands, as_known, find_classes, match_classes, name_bands
from ratexp.rules.fitting import Examples, FactorOptions, RuleOptions, check_black_box, fit_factors, fit_rules
from ratexp.rules.inputs import (
    Asker,
    Model,
    drawn_by_weight,
    form_of,
    read_decisions,
    read_groups,
    read_weights,
    stored_decisions,
)
from ratexp.rules.model_folder import write_model
from ratexp.rules.phrasing import Directions, Groups, Wording
from ratexp.rules.reasons import Reasons, warn_of_unpredicted
from ratexp.rules.saving import read_rules, write_rules
from ratexp.toolkit import checked_options, plain


class RuleExplainer(ClassifierMixin, BaseEstimator):
    """Reasons for a black box's decisions, and short rules that summarise it.

    The reason for a row's real decision is its principal factors: at most four, ranked, each of which pushes
    the row towards that decision. The rules predict decisions within a budget of bits. They may overlap, a
    row is given the first that it meets, and each is true when read alone.

    Parameters
    ----------
    max_bits : float
        How varied the rules may be. Count the share of the rows that each rule serves: the entropy of those
        shares is at most this. 3.5 bits allow 11 rules in equal use, or more if some are rare.
    max_rules : int, optional
        The most predicting rules.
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
    wording : mapping, optional
        By column and direction, a factor's own sentence, or its "code" and "words", as in
        `{"debt": {"high": {"code": "D1", "words": "Your debts are high"}}}`. A direction is "high", "low",
        "middle", "missing" or a category, and "any" stands for them all.
    directions : mapping, optional
        By decision and column, the direction or list of directions in which the column may be cited, as in
        `{"decline": {"debt": "high", "age": []}}`.
    min_right : float, optional
        Withhold a reason for a real decision if its `right` is lower.
    groups : mapping, optional
        Related columns by a name for them all, as in `{"payment history": ["PAY_0", "PAY_3"]}`. A group fills
        one of a reason's four places, with the sum of its columns' points. Its name is its code and its
        words, unless `wording` gives it others under "any".

    Attributes
    ----------
    rules_ : DataFrame
        A row for each rule, in order: `code`, `reason`, `decision`, `conditions`, `right`, `tested`,
        `right_alone`, `tested_alone`, `share` and `predicts`. A row for each factor's code follows, with
        `predicts` False, so that every code that can be given is in this table once.
    factors_ : DataFrame
        A row for each `decision`, `column` and `direction`, with its `code` and `words`. Of the decision's
        training rows, it is `cited` for this share, ranked `first` for this one, and part of a hard `clause`
        for this one. `effect` is the mean rise in log odds where it is cited outside a clause.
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
    _ask: Asker | None = None  # of the black box that `fit` was given

    def __init__(
        self,
        max_bits: Annotated[float, Field(ge=0)] = 3.5,
        max_rules: PositiveInt | None = None,
        max_conditions: Annotated[int, Field(ge=1, le=32)] = 8,
        class_weight: Any = None,
        random_state: Any = 0,
        bands: Bands | None = None,
        test_share: Annotated[float, Field(ge=0, lt=1)] = 0.2,
        wording: Wording | None = None,
        directions: Directions | None = None,
        min_right: Annotated[float, Field(gt=0, le=1)] | None = None,
        groups: Groups | None = None,
    ) -> None:
        self.max_bits = max_bits
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.random_state = random_state
        self.bands = bands
        self.test_share = test_share
        self.wording = wording
        self.directions = directions
        self.min_right = min_right
        self.groups = groups

    def fit(
        self,
        X: ArrayLike,
        decisions: ArrayLike,
        black_box: Model | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> RuleExplainer:
        """Find the factors and the rules. If that fails or is interrupted, the explainer stays as it was.

        Parameters
        ----------
        X : DataFrame or array
            Numbers and text, with any missing cells. An array's columns are named x0, x1, ...
        decisions : array_like
            The black box's decision for each row, or its score if `bands` is given. Here and in the other
            methods, a Series is matched to a DataFrame by its index.
        black_box : callable, optional
            Maps rows like X to decisions, or to scores. It is asked about mixtures of the rows, which show
            what it really reads. A column that it never reads is then never cited. It is refused if it
            is not what made the decisions, as when it has another cut-off or lacks an overlay.
        sample_weight : array_like, optional
            How much each row counts. The rows are then sampled in proportion, the held-back ones too.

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
        fresh = copy.copy(self)
        fresh._fit(X, decisions, black_box, sample_weight)
        self.__dict__ = fresh.__dict__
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
        rows = self._read(X, for_factors=False)
        return self.classes_[self._reasons.rules.predict(rows)]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of rows for which `predict` gives the real decision.

        Parameters
        ----------
        X : DataFrame or array
        y : array_like
            Each row's real decision, or its score with `bands`.
        sample_weight : array_like, optional

        Returns
        -------
        float

        Examples
        --------
        >>> X = np.arange(100).reshape(-1, 1)
        >>> ratexp.RuleExplainer(bands=[60]).fit(X, X[:, 0]).score([[7], [80]], [7, 80])
        1.0
        """
        rows = self._read(X, for_factors=False)
        if not len(rows):
            raise InputError("X has no rows to score.")
        is_right = self._reasons.rules.predict(rows) == self._classes(X, y, len(rows))
        return float(np.average(is_right, weights=read_weights(X, sample_weight, len(rows))))

    def explain(self, X: ArrayLike, decisions: ArrayLike | None = None) -> pd.DataFrame:
        """Give each row a reason.

        Parameters
        ----------
        X : DataFrame or array
        decisions : array_like, optional
            Each row's real decision. Its reason is then its principal factors for that decision.
            Without them, every row gets the rule that `predict` uses.

        Returns
        -------
        DataFrame
            On X's index: `code`, `reason`, `decision`, the number of `conditions`, and the share `right` of
            `tested` held-back rows that had this decision. Those are the rows that are given the rule or,
            with `decisions`, that meet a reason of about this strength. `code` is then the first factor's,
            and `codes` and `words` list all the factors. It is missing if there is no reason, as for a manual
            override, and `reason` then says why.

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> explainer = ratexp.RuleExplainer().fit(X, np.where(X["debt"] > 60, "decline", "approve"))
        >>> explainer.explain(X.tail(2), ["decline", "approve"])["reason"].tolist()
        ['if debt > 60', 'the row clearly points to another decision']
        """
        rows = self._read(X, for_factors=decisions is not None)
        if decisions is None:
            warn_of_unpredicted(self._reasons.rules)
            reasons = self._reasons.explain(rows)
        else:
            real = read_decisions(X, decisions, len(rows), self._reasons.bands)
            classes = match_classes(real, self._reasons.rules.decisions)
            reasons = self._reasons.explain(rows, classes)
            reasons["decision"] = as_known(real, classes, self.classes_)
        reasons.index = _index_of(X, len(rows))
        return reasons

    def factors(self, X: ArrayLike, decisions: ArrayLike) -> pd.DataFrame:
        """List the principal factors of each row's real decision.

        Parameters
        ----------
        X : DataFrame or array
        decisions : array_like
            Each row's real decision.

        Returns
        -------
        DataFrame
            Up to four rows for each of X's, with its index label: the `rank` from 1, `column` or group,
            `code`, the `condition` that the row meets, `words`, and the `points` that rank it. A row with no
            reason is left out.

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> explainer = ratexp.RuleExplainer().fit(X, X["debt"] > 60)
        >>> explainer.factors(X.tail(1), [True])
            rank column       code  condition         words  points
        99     1   debt  debt:high  debt > 60  debt is high      95
        """
        rows, factors = self._read(X), self._reasons.factors
        if factors is None:
            raise InputError("These rules were stored before there were factors. Fit or analyse them again.")
        listed = factors.listed(rows, self._classes(X, decisions, len(rows)))
        listed.index = _index_of(X, len(rows))[listed.index]
        return listed

    def audit(
        self,
        X: ArrayLike,
        decisions: ArrayLike,
        by: str | ArrayLike | None = None,
        black_box: Model | None = None,
    ) -> pd.DataFrame:
        """Measure how well each decision is explained, and warn if the rows have drifted from training's.

        Parameters
        ----------
        X : DataFrame or array
            Rows that `fit` did not see. On its own rows the figures are too good.
        decisions : array_like
            Each row's real decision.
        by : column name or array_like, optional
            Each row's group. The column need not be a feature.
        black_box : callable, optional
            As in `fit`, whose own is the default while X has training's columns. It is not saved.

        Returns
        -------
        DataFrame
            A row for each `decision` and `group`. Of its `rows`, the share `coverage` get a reason, with a
            mean length of `conditions` and a mean record of `right`. The share `weak` of the reasons has a
            record below `min_right`, or else below a half. With a black box, `hold` is how often it keeps the
            decision when all but the cited columns come from another row. `precision` and `recall` are those
            of `predict`. Columns that end in `_low` and `_high` are 95% intervals.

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
        classes, groups = self._classes(X, decisions, len(rows)), read_groups(X, by, len(rows))
        frame, box = self._frame(X, reset=False), None
        if black_box is not None:
            ask = Asker(black_box, form_of(X), reasons.rules.decisions, reasons.bands)
            box = BlackBox(frame, classes, ask)
            box.check(reasons.rules.decisions)
        elif self._ask is not None and set(self._features) <= set(map(str, frame.columns)):
            box = BlackBox(frame.rename(columns=str)[self._features], classes, self._ask)
        warn_of_unpredicted(reasons.rules)
        reasons.warn_of_drift(rows)
        return reasons.audit(rows, classes, groups, box)

    def report(
        self,
        path: str | Path,
        X: ArrayLike | None = None,
        decisions: ArrayLike | None = None,
        by: str | ArrayLike | None = None,
    ) -> None:
        """Write one page for a reviewer: the factors as a figure and a table, the audit, and the rules.

        Parameters
        ----------
        path : str or Path
            A name that ends in ".html". The page needs no other file.
        X, decisions, by : optional
            As in `audit`. The page then has that audit, beside the one of the rows that `fit` held back.
            With `by`, it also shows which factors each group is given.

        Returns
        -------
        None

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100), "sex": ["f", "m"] * 50})
        >>> explainer = ratexp.RuleExplainer().fit(X[["debt"]], X["debt"] > 60)
        >>> explainer.report("reasons.html", X, X["debt"] > 60, by="sex")
        """
        from ratexp.rules.pages import write_explainer_page

        check_is_fitted(self)
        if X is None and decisions is None and by is None:
            write_explainer_page(Path(path), self._reasons, None)
        elif X is None or decisions is None:
            raise InputError("To audit rows on the page, give both X and their decisions.")
        else:
            write_explainer_page(Path(path), self._reasons, partial(self._audit_for_a_page, X, decisions, by))

    def to_sql(
        self, decision_column: str | None = None, dialect: str = "sqlite", table: str | None = None
    ) -> str:
        """Write SQL that gives each row its reason, for a table that is stored as training's was.

        Parameters
        ----------
        decision_column : str, optional
            The column of real decisions, or of scores with `bands`. The reason is then one for that
            decision, or NULL.
        dialect : {"sqlite", "postgres", "duckdb", "mysql", "spark", "bigquery", "snowflake"}
        table : str, optional
            Write a query of this table, which adds the codes and words of all of a row's ranked factors.

        Returns
        -------
        str
            Without `table`, one CASE expression for what `explain` gives as `code`.

        Raises
        ------
        InputError
            If SQL cannot read a column as it was stored, such as one of durations.

        Examples
        --------
        >>> X = pd.DataFrame({"debt": np.arange(100)})
        >>> explainer = ratexp.RuleExplainer(max_rules=2).fit(X, X["debt"] > 60)
        >>> print(explainer.to_sql(dialect="postgres"))  # doctest: +ELLIPSIS
        CASE
          WHEN "debt" <= 60 THEN 'R...'
          ELSE 'R...'
        END
        """
        from ratexp.rules.sql.queries import write_sql  # sqlglot is slow to load

        check_is_fitted(self)
        if decision_column is None:
            warn_of_unpredicted(self._reasons.rules)
        return write_sql(self._reasons, decision_column, dialect, table)

    def save(self, path: str | Path) -> None:
        """Write the explainer, with no pickle. Only what an earlier `save` wrote is ever replaced.

        Parameters
        ----------
        path : str or Path
            A name such as "rules.json" gets JSON with named conditions. A name with no suffix gets a folder
            with that file in it, which is an MLflow model that needs no ratexp.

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
        if self.directions is not None:
            params["directions"] = {str(decision): ways for decision, ways in self.directions.items()}
        if self.groups is not None:
            params["groups"] = {name: list(map(str, columns)) for name, columns in self.groups.items()}
        if isinstance(self.class_weight, Mapping):
            params["class_weight"] = {str(name): float(weight) for name, weight in self.class_weight.items()}
        if not isinstance(params["random_state"], int):
            params["random_state"] = None
        names = plain(getattr(self, "feature_names_in_", None))
        own = {"params": params, "features": self._features, "feature_names": names}
        path = Path(path)
        is_file = path.is_file() or (path.suffix and not path.is_dir())
        write = write_rules if is_file else write_model
        write(path, self._reasons, own)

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
        reasons, stored = read_rules(Path(path))
        params = stored["params"]
        if reasons.bands is not None:
            params["bands"] = {name: np.inf if edge is None else edge for name, edge in reasons.bands.items()}
        explainer = cls.of(reasons, stored["features"]).set_params(**params)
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy leaves the black box behind, which may be large or not picklable."""
        return {name: value for name, value in super().__getstate__().items() if name != "_ask"}

    def _fit(self, X: Any, decisions: Any, black_box: Model | None, sample_weight: Any) -> None:
        names = ("max_bits", "max_rules", "max_conditions", "test_share", "min_right")
        limits = checked_options(RuleExplainer, {name: getattr(self, name) for name in names}, "")
        test_share, min_right, seed = limits.pop("test_share"), limits.pop("min_right"), self._seed()
        bands = None if self.bands is None else name_bands(self.bands)
        frame = self._frame(X, reset=True)
        real, weights = (
            read_decisions(X, decisions, len(frame), bands),
            read_weights(X, sample_weight, len(frame)),
        )
        if not weights.all():
            frame, real, weights = (
                frame[weights > 0].reset_index(drop=True),
                real[weights > 0],
                weights[weights > 0],
            )
        labels, classes = find_classes(real)
        split = [drawn_by_weight(part, weights) for part in split_rows(len(frame), test_share, seed)]
        examples = Examples.of_frame(frame, labels.tolist(), classes, split)

        train_box = test_box = None
        if black_box is not None:
            self._ask = Asker(black_box, form_of(X), labels.tolist(), bands)
            train_box, test_box = (BlackBox(frame.iloc[part], classes[part], self._ask) for part in split)
            check_black_box(examples, train_box, seed)
        factors = fit_factors(
            examples, FactorOptions(self.wording, self.directions, self.groups, min_right, seed), train_box
        )
        rules = fit_rules(
            examples, RuleOptions(**limits, class_weight=self.class_weight, seed=seed), train_box
        )
        label = str(getattr(decisions, "name", None) or "decision")
        reasons = Reasons.tested_on(examples, rules, factors, test_box)
        if label not in (reading.name for reading in reasons.schema.readings):
            as_given = (real, labels, classes) if bands is None else (decisions, labels, None)
            readings = [*reasons.schema.readings, stored_decisions(label, *as_given)]
            reasons = replace(reasons, schema=replace(reasons.schema, readings=readings), label=label)
        self._set(replace(reasons, bands=bands), labels)
        warn_of_unpredicted(reasons.rules)

    def _audit_for_a_page(self, X: Any, decisions: Any, by: Any) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """The audit, and with `by` how often each group is given each factor."""
        scores = self.audit(X, decisions, by)
        if by is None:
            return scores, None
        with warnings.catch_warnings(action="ignore", category=RatexpWarning):  # the audit has given them
            rows = self._read(X)
            classes, groups = self._classes(X, decisions, len(rows)), read_groups(X, by, len(rows))
        return scores, self._reasons.use_by_group(rows, classes, groups)

    def _classes(self, X: Any, decisions: Any, rows: int) -> np.ndarray:
        """The place of each row's real decision in `classes_`, or -1."""
        real = read_decisions(X, decisions, rows, self._reasons.bands)
        return match_classes(real, self._reasons.rules.decisions)

    def _seed(self) -> int:
        """`random_state` as a number, which means what `seed` and `data.seed` do in a run."""
        generator = check_random_state(self.random_state)  # refuses what is no seed
        return int(self.random_state if isinstance(self.random_state, Integral) else generator.randint(2**31))

    def _set(self, reasons: Reasons, labels: np.ndarray) -> None:
        """Make these the fitted rules. `labels` are their decisions, in the type that the user gave."""
        self._reasons, self.classes_, self.rules_ = reasons, labels, reasons.table()
        self.factors_ = reasons.use_table()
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

    def _read(self, X: Any, for_factors: bool = True) -> Rows:
        """X's values in the columns that the rules test, and those that the factors do."""
        check_is_fitted(self)
        names = self._reasons.columns if for_factors else self._reasons.rules.columns
        return self._reasons.read(self._frame(X, reset=False), names)


def _index_of(X: Any, rows: int) -> pd.Index:
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(rows)
