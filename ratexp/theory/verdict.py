"""Is the deep layer a compression of the shallow one by an escort? The answer in words.

The limits were set on planted pairs, which benchmarks/calibration.py replays.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from ratexp.errors import InputError
from ratexp.theory.fit import MuFit
from ratexp.theory.ranks import MIN_STATES

Word = Literal["holds", "holds approximately", "fails", "cannot tell"]


class Verdict(NamedTuple):
    word: Word
    reason: str


class Limits(NamedTuple):
    explained: float
    residual: float
    excess_mass: float


HOLDS = Limits(explained=0.95, residual=0.02, excess_mass=0.02)
APPROXIMATE = Limits(explained=0.80, residual=0.10, excess_mass=0.05)
NOISE_LEVEL = 0.01  # a misfit with a larger p-value is not held against the escort
ROUNDING = 1e-6


def verdict(fit: MuFit) -> Verdict:
    """Judge a result of `fit_mu` or `fit_mu_paired` by the size of its misfit."""
    if (
        fit.explained is None
        or fit.explained_with_tail is None
        or fit.residual is None
        or fit.excess_mass is None
    ):
        return Verdict("cannot tell", _why_no_fit(fit))
    if fit.interval is None or fit.p_value is None:
        raise InputError("A verdict needs an interval and a p-value. Use fit_mu in place of point_fit.")

    low, high = fit.interval
    if high < 1 - ROUNDING:
        return Verdict("fails", "mu is below 1, so the common states get flatter instead of sharper")
    stray_mass = abs(fit.excess_mass) - 1 / math.sqrt(fit.samples)  # less two standard errors of a share
    if stray_mass > APPROXIMATE.excess_mass:
        side = "more" if fit.excess_mass > 0 else "less"
        return Verdict(
            "fails",
            f"the resolved ranks hold {side} than the escort would put there, "
            f"by {abs(fit.excess_mass):.0%} of the samples",
        )

    explained = min(fit.explained, fit.explained_with_tail)
    misfit = f"the escort accounts for {explained:.1%} of the change and leaves {fit.residual:.3f} bits"
    compresses = low > 1 + ROUNDING and fit.bits_saved > 0
    grades: dict[Word, Limits] = {"holds": HOLDS, "holds approximately": APPROXIMATE}
    for word, limits in grades.items():
        close = fit.residual <= limits.residual and stray_mass <= limits.excess_mass
        if compresses and close and explained >= limits.explained:
            return Verdict(word, misfit)
    if fit.p_value < NOISE_LEVEL:
        return Verdict("fails", misfit if compresses else f"no compression is clear, and {misfit}")
    if compresses:
        return Verdict("cannot tell", f"{misfit}, which sampling noise could cause")
    return Verdict("cannot tell", "there is no clear compression to account for")


def _why_no_fit(fit: MuFit) -> str:
    if fit.status == "undersampled":
        return f"the resolved states hold {fit.shallow_mass:.1%} of the samples, under half"
    if fit.status == "too_few_states":
        return f"a layer has under {MIN_STATES} resolved states, and so few fit anything"
    return "the shallow layer's common states are about equally likely, so all its escorts look alike"
