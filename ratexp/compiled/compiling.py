"""How kernels are compiled, and kept on disk between runs.

Compiled code here releases the GIL, checks no index, and cannot allocate an array.
"""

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
    """Decorate a function that only compiled code calls. It is compiled with its caller."""
    return _njit(function, no_cpython_wrapper=True, forceinline=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `kernel`, but the function is pasted into its caller before either is compiled.

    That shortens compiling, since each level of calls optimises those below it again.
    """
    return numba.njit(function, inline="always")


def compiled(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function` as machine code that Python can call, with arguments of exactly the types in `example`.

    An array's type includes its dtype, its number of axes, and whether it is contiguous and writeable.
    """
    signature = tuple(numba.typeof(argument) for argument in example)
    return _compiled_once(function, signature)


@cache
def _compiled_once(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    """`_load_or_compile`, once in each process, and in a thread of its own.

    LLVM calls back into Python, where an exception from a signal handler, such as Ctrl-C's, would be dropped.
    Only the main thread runs such handlers.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_load_or_compile, function, signature).result()


def _load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    """The machine code for a tuple of Numba types, from Numba's cache on disk if it is there."""
    # Numba names its cache files after the function, and would notice neither a change in another file nor
    # two kinds of CPU writing at once. So the name gets a digest of both.
    function.__qualname__ = f"{function.__name__}_{_build_digest(function, signature)}"
    try:
        return _njit(signature, cache=True)(function)
    except Exception:  # no folder to write to, a full disk or a damaged cache; any other error comes again
        return _njit(signature)(function)


def _build_digest(function: Callable[..., Any], signature: tuple[Any, ...]) -> str:
    """12 hex digits that change with the types, Numba, the CPU, or any source here or beside the function."""
    folders = (Path(__file__).parent, Path(inspect.getfile(function)).parent)
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]
    cpu = cpu_target.target_context.codegen().magic_tuple()
    build = (sources, str(signature), numba.__version__, cpu)
    return hashlib.sha256(repr(build).encode()).hexdigest()[:12]
