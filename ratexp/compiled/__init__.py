"""Numba tooling for the inner loops: compiling with a cache on disk, vectors and bit tricks."""
