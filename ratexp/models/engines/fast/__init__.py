"""The CPU engine: sparse sums and dense products of 16-bit weights, compiled by Numba for the CPU at hand."""
