"""Reasons as SQL, for a table that is stored as the training table was.

`dialects` spells names, texts and casts for one engine, `columns` tests a condition on a column as it is
stored, `doubts` finds the cells that Python may read otherwise, and `queries` puts those tests together into
rules and ranked factors.
"""
