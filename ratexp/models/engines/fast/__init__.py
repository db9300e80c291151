"""The CPU engine: sparse sums and dense products of 16-bit weights, compiled by Numba for the CPU at hand.

It takes the steps of `reference.update`. A binary row times a matrix is the sum of the matrix's rows for the
units that are on, so rows are kept as lists of those units, and weights as int16s that add up quickly.

Each file uses only those before it:

- `arithmetic`: sums, the sigmoid and random numbers, on vectors of 64 numbers;
- `workspace`: the arrays that the kernels work on, and the words that describe them. Read it first;
- `dense`, `gibbs` and `labels`: the kernels, each a part of one update;
- `schedule`: the order of those parts, and how threads share them;
- `engine`: the class that Python calls.

`thresholding` and `probabilities` use the same sums to pass rows up through a finished RBM.
"""
