"""Rules that a person can read. Those of one layer never overlap, and together they cover every row."""
