"""Comparing any set of runs as the jobs of one sweep.

`gathering` reads the jobs, and `settings` finds the keys that set them apart. They make the `Jobs` that
plugins are given, with their means and `contrasts`. `summary` joins all that is said of them into one result.
`listing` gives the plain tables of `ratexp ls` and `ratexp.load_runs`.
"""
