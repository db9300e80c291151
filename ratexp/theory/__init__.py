"""The mathematics, on plain arrays, with NumPy and SciPy only."""
