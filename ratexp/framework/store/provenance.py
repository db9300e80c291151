"""The circumstances of a command as a folder records them: its origin, its packages and its machine."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from joblib import cpu_count

import ratexp
from ratexp.framework.plugins.inputs import Inputs
from ratexp.framework.plugins.origin import current_origin
from ratexp.framework.store.manifest import Commit, Provenance

_LIBRARIES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "numba", "torch", "torchvision", "pytorch-lightning"),
    *("matplotlib", "hydra-core", "mlflow"),
)
_ALIASES = ("sklearn", "pytorch_lightning", "hydra")  # the modules of some of those
_IF_IMPORTED = ("timm", "transformers", "optuna")


def provenance_here(threads: int | None = None, steps: Iterable[Inputs] = ()) -> Provenance:
    """The circumstances now. `threads` is the limit in force, and `steps` name further libraries."""
    imported = [name for name in _IF_IMPORTED if name in sys.modules]
    libraries = [
        name for step in steps if step.has_users_code for name in step.versions if name not in _ALIASES
    ]
    versions = {name: version_of(name) for name in ("ratexp", "python", *_LIBRARIES, *imported, *libraries)}
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    origin = current_origin()
    return Provenance(
        command=origin.command,
        git=Commit(commit=origin.commit, dirty=origin.is_dirty) if origin.commit else None,
        versions={name: number for name, number in versions.items() if number},
        platform=platform.platform(),
        threads=threads or (int(allowed) if allowed.isdecimal() else cpu_count()),
    )


def version_of(name: str) -> str | None:
    """The version here of Python, or of a package by its own name or its module's. None if it has none."""
    if name in ("ratexp", "python"):
        return ratexp.__version__ if name == "ratexp" else platform.python_version()
    return _installed_version(name) or getattr(sys.modules.get(name), "__version__", None)


@cache
def _installed_version(package: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(package)
    return None
