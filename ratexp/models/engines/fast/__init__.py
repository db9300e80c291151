"""The CPU engine: sparse sums of 16-bit weights, compiled by Numba for the CPU at hand."""
