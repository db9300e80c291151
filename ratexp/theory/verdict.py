"""Is the deep layer a compression of the shallow one by an escort? The answer in words.

The limits were set on planted pairs, which benchmarks/calibration.py replays.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from ratexp.errors import InputError
from ratexp.theory.fit import MuFit
from ratexp.theory.parents import ParentFit
from ratexp.theory.ranks import HEAD, MIN_STATES, MOST_SAMPLES

Word = Literal["holds", "holds approximately", "fails", "cannot tell"]


class Verdict(NamedTuple):
    """What a fit says about the hypothesis.

    Attributes
    ----------
    word : {"holds", "holds approximately", "fails", "cannot tell"}
    reason : str
        Why. It names each limit that kept the fit from a better word.

    Examples
    --------
    >>> verdict(ratexp.fit_mu([1] * 100, [50, 50]))
    Verdict(word='cannot tell', reason='the resolved states hold 0.0% of the samples, under half')
    """

    word: Word
    reason: str


class Limits(NamedTuple):
    """For one verdict: the least share explained, the most residual in bits, and the most stray mass."""

    explained: float
    residual: float
    excess_mass: float


class _Evidence(NamedTuple):
    """What the rule weighs, whichever way the states were matched."""

    interval: tuple[float, float]
    explained: float
    residual: float
    p_value: float
    saves_bits: bool = True
    excess_mass: float = 0.0
    mass_noise: float = 0.0
    counts_tail: bool = False  # whether `explained` is the share with the unresolved ranks

    @property
    def stray_mass(self) -> float:
        """The share of samples by which the resolved ranks' mass is off, beyond what noise explains."""
        return abs(self.excess_mass) - self.mass_noise


HOLDS = Limits(explained=0.95, residual=0.02, excess_mass=0.02)
APPROXIMATE = Limits(explained=0.80, residual=0.10, excess_mass=0.05)
NOISE_LEVEL = 0.01  # a misfit with a larger p-value is not held against the escort
ROUNDING = 1e-6
_NO_FIT = {
    "too_few_states": f"a layer has under {MIN_STATES} resolved states, and so few fit anything",
    "too_flat": "the shallow layer's common states are about equally likely, so all its escorts look alike",
    "too_noisy": "counting noise is too large a part of the differences between the shallow layer's states",
}


def verdict(fit: MuFit | ParentFit) -> Verdict:
    """Judge a fit by the size of its misfit.

    Parameters
    ----------
    fit : MuFit or ParentFit
        From `fit_mu`, `fit_mu_paired`, `fit_head` or `fit_by_parent`.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> ranks = np.arange(1, 21)
    >>> verdict(ratexp.fit_mu(20_000 // ranks, 40_000 // ranks**2)).word
    'holds'
    >>> verdict(ratexp.fit_mu(40_000 // ranks**2, 20_000 // ranks)).reason
    'mu is below 1, so the common states get flatter instead of sharper'
    """
    if fit.status != "ok":
        return Verdict("cannot tell", _why_no_fit(fit))
    evidence = _evidence(fit)
    if evidence.interval[1] < 1 - ROUNDING:
        return Verdict("fails", "mu is below 1, so the common states get flatter instead of sharper")
    if evidence.stray_mass > APPROXIMATE.excess_mass:
        return Verdict("fails", _stray_mass(evidence, APPROXIMATE))

    missed = _missed(evidence, HOLDS)
    if not missed:
        left = f"leaves {evidence.residual:.3f} bits"
        return Verdict("holds", f"the escort accounts for {evidence.explained:.1%} of the change and {left}")
    missed_widely = _missed(evidence, APPROXIMATE)
    if not missed_widely:
        return Verdict("holds approximately", f"short of a plain 'holds': {missed}")
    if evidence.p_value < NOISE_LEVEL:
        return Verdict("fails", missed_widely)
    if _no_compression(evidence):
        return Verdict("cannot tell", "there is no clear compression to account for")
    return Verdict("cannot tell", f"sampling noise could cause the misfit: {missed_widely}")


def _evidence(fit: MuFit | ParentFit) -> _Evidence:
    """What `verdict` weighs of a fit whose status is ok. Of two shares explained, the lower counts."""
    if fit.interval is None or fit.p_value is None or fit.residual is None:
        raise InputError("A verdict needs an interval and a p-value. Use fit_mu in place of point_fit.")
    if isinstance(fit, ParentFit):
        explained = 1.0 if fit.explained is None else fit.explained
        return _Evidence(fit.interval, explained, fit.residual, fit.p_value)
    assert fit.explained is not None and fit.explained_with_tail is not None and fit.excess_mass is not None
    return _Evidence(
        fit.interval,
        min(fit.explained, fit.explained_with_tail),
        fit.residual,
        fit.p_value,
        saves_bits=fit.bits_saved > 0,
        excess_mass=fit.excess_mass,
        mass_noise=1 / math.sqrt(fit.samples),  # two standard errors of a share
        counts_tail=fit.explained_with_tail < fit.explained - ROUNDING,
    )


def _missed(evidence: _Evidence, limits: Limits) -> str:
    """Name every limit that the fit misses. Figures are rounded away from the limit, never onto it."""
    missed = [_no_compression(evidence)]
    if evidence.explained < limits.explained:
        share = math.floor(1000 * evidence.explained) / 1000
        tail = " with the unresolved ranks" if evidence.counts_tail else ""
        missed.append(
            f"the escort accounts for {share:.1%} of the change{tail}, under {limits.explained:.0%}"
        )
    if evidence.residual > limits.residual:
        bits = math.ceil(1000 * evidence.residual) / 1000
        missed.append(f"the escort leaves {bits:.3f} bits, over {limits.residual:.2f}")
    if evidence.stray_mass > limits.excess_mass:
        missed.append(_stray_mass(evidence, limits))
    return "; ".join(filter(None, missed))


def _no_compression(evidence: _Evidence) -> str:
    """Why the deep layer is not clearly a compression of the shallow one, or "" if it is."""
    if evidence.interval[0] <= 1 + ROUNDING:
        return "no compression is clear, as mu's interval includes 1"
    return "" if evidence.saves_bits else "no compression is clear, as H[s] does not fall"


def _stray_mass(evidence: _Evidence, limits: Limits) -> str:
    """The reason to give where the resolved ranks' mass is off by more than these limits allow."""
    return (
        f"the resolved ranks hold {'more' if evidence.excess_mass > 0 else 'less'} than the escort would put "
        f"there, by {abs(evidence.excess_mass):.1%} of the samples, over {limits.excess_mass:.0%}"
    )


def _why_no_fit(fit: MuFit | ParentFit) -> str:
    """The reason to give for a fit whose status is not ok."""
    if isinstance(fit, MuFit) and fit.status == "undersampled":
        return f"the resolved states hold {fit.shallow_mass:.1%} of the samples, under half"
    if isinstance(fit, MuFit) and fit.shallow_mass < MOST_SAMPLES.mass and fit.resolved < HEAD.ranks:
        return f"the head has {fit.resolved} resolved ranks, under {HEAD.ranks}"
    return _NO_FIT[fit.status]
