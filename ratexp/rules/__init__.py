"""Rules that a person can read: learning, scoring and applying them. Nothing here knows of runs.

The search works on numbered bins (`grid`, `kernels`, `counting`, `growing`, `ranking`, `moves`, `search` and
`supporting`). `learning` and `vocabulary` turn its results into named `conditions` in a `ruleset`, which is
all that applying rules needs. `explainer` is the estimator, and `rulebook` what a run stores.
"""
