"""Holding every library in a benchmark to AVX2, the widest instructions that most laptops have."""

from __future__ import annotations

import os
import subprocess
import sys

import numpy as np

_SETTINGS = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def hold_to_avx2() -> None:
    """Libraries choose their instructions when they load, so this runs the script again and exits."""
    if all(os.environ.get(name) == value for name, value in _SETTINGS.items()):
        return
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    if not {"AVX2", "X86_V3"} & set(found):
        sys.exit("This CPU has no AVX2. Leave out --avx2.")
    wider = " ".join(name for name in found if name.startswith("AVX512") or name == "X86_V4")
    settings = _SETTINGS | {"NPY_DISABLE_CPU_FEATURES": wider}
    sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | settings))
