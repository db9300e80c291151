"""Numba tooling for the inner loops. It knows nothing of networks or rules.

- `compiling`: turning Python functions into machine code, with a cache on disk;
- `simd`: a vector of 64 numbers as a value in compiled code;
- `intrinsics`: single operations that Numba lacks, such as listing a word's set bits;
- `products`: the inner loop of a product of int16 matrices.

The last three emit LLVM's instructions through llvmlite. See `simd.primitive` for how to read them.
"""
