"""The explainer: learning, applying, measuring and saving rules that a person can read.

There is one path, for `RuleExplainer` and for runs alike, and it works on a table's values.

- Fitting rules: `fitting.fit_rules` chooses where columns may be cut (`vocabulary`), and has a `learning`
  object run the `search`. The result is a `ruleset` of predicting rules, each with named `conditions`.
- Fitting factors: `fitting.fit_factors` gives each decision its `cards`: its hard `clauses`, and a
  `scorecard` from a `regression`. That is fitted to mixtures which the `black_box` decides, or else to real
  rows in the columns that are `needed`. `phrasing` names the results, which are `factors`, and plain data.
- Applying: `reasons.Reasons` joins rules and factors to the schema that reads new rows. It gives reasons,
  audits (`scoring`) and `sql`, and `saving` has its one stored form.
- Doors: `explainer` is the estimator, and `layers` finds and scores the rules of a run's layers.
"""
