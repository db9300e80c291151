"""How kernels are compiled, and kept on disk between runs."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target

# Kernels allocate nothing, so they need no reference counts, which would be atomic operations in every loop.
_njit: Any = partial(numba.njit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return _njit(function, no_cpython_wrapper=True, forceinline=True)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that is pasted into its caller, since each level of calls optimises those below it again."""
    return numba.njit(function, inline="always")


def compiled(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function` as machine code, for arguments of the example's types."""
    return _compiled(function, tuple(map(numba.typeof, example)))


@cache
def _compiled(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    # LLVM calls back into Python, where an exception from a signal handler would be dropped.
    # Only the main thread runs such handlers.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_load_or_compile, function, signature).result()


def _load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    # Numba names its cache files after the function, and would notice neither a change in another file nor
    # two kinds of CPU writing at once.
    folders = (Path(__file__).parent, Path(inspect.getfile(function)).parent)
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]
    built_for = (
        sources,
        str(signature),
        numba.__version__,
        cpu_target.target_context.codegen().magic_tuple(),
    )
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(built_for).encode()).hexdigest()[:12]}"
    try:
        return _njit(signature, cache=True)(function)
    except Exception:  # no folder to write to, a full disk or a damaged cache; any other error comes again
        return _njit(signature)(function)
