"""The explainer: learning, applying, measuring and saving rules that a person can read.

There is one path, for `RuleExplainer` and for runs alike, and it works on a table's values.

- Fitting: `fitting.fit_rules` chooses where columns may be cut (`vocabulary`), and has a `learning` object
  run the `search`. The result is a `ruleset` of rules, each with named `conditions`.
- Applying: `reasons.Reasons` joins those rules to the schema that reads new rows. It gives reasons, audits
  (`scoring`, `drift`) and `sql`, and `saving` has its one stored form.
- Doors: `explainer` is the estimator, and `layers` finds and scores the rules of a run's layers.
"""
