"""Runs, sweeps and records any data, model and analysis, and knows none of them by name.

Plugins do not import this package. They get what they need of it from `ratexp.toolkit`.
"""
