"""The fits over all ranks, on the head alone and by parent."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from benchmarks import calibration, planted
from ratexp.errors import InputError
from ratexp.theory.all_ranks import fit_all_ranks
from ratexp.theory.escort import above_curve, escort
from ratexp.theory.fit import fit_head, fit_mu_paired
from ratexp.theory.information import kl_divergence, mutual_information
from ratexp.theory.parents import fit_by_parent, point_fit_by_parent
from ratexp.theory.verdict import verdict

ZIPF = planted.zipf(3000, 1.2)
SPARSE = planted.zipf(500_000, 0.75)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def by_optimiser(q, p):
    best = optimize.minimize_scalar(lambda mu: stats.entropy(p, q**mu, base=2), bounds=(0, 8))
    return pytest.approx((best.x, 1 - best.fun / stats.entropy(p, q, base=2)), abs=1e-4)


def test_all_ranks_agree_with_a_general_optimiser(rng):
    shallow, deep = (planted.counts_of(states) for states in planted.merging_map(SPARSE, 2000)(rng))
    q, p = np.sort(shallow)[::-1], np.pad(np.sort(deep)[::-1], (0, len(shallow) - len(deep)))
    fit = fit_all_ranks(shallow, deep)
    assert (fit.mu, fit.explained) == by_optimiser(q, p)


@pytest.mark.parametrize(
    ("shallow", "deep", "mu", "explained"),
    [
        ([1, 1, 1, 1], [3, 1], None, 0),
        ([1, 1], [1, 1], None, None),
        ([3, 1], [3, 1], 1, None),
        ([3, 1], [4], None, 1),
        ([8, 4], [8, 2, 1, 1], 2, 1),
    ],
    ids=["uniform q", "all alone in both", "a copy", "collapsed", "more states above"],
)
def test_all_ranks_give_no_number_where_there_is_none(shallow, deep, mu, explained):
    fit = fit_all_ranks(shallow, deep)
    assert (fit.mu, fit.explained) == pytest.approx((mu, explained))


def test_the_fit_by_parent_agrees_with_a_table_of_the_pairs(rng):
    shallow = rng.permutation(200)[planted.sampler(planted.zipf(200), 5000)(rng)]
    deep = np.where(rng.random(5000) < 0.7, shallow // 2, rng.integers(150, size=5000))
    q = pd.Series(shallow).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    sent = pd.crosstab(shallow, deep).loc[q.index]
    q = q[q >= 10]
    p = sent.sum().groupby(sent.idxmax()).sum().reindex(q.index, fill_value=0)
    fit = point_fit_by_parent(shallow, deep)
    assert (fit.mu, fit.explained) == by_optimiser(q.to_numpy(), p.to_numpy())


def test_a_random_map_has_exactly_the_planted_margins(rng):
    q, p = planted.zipf(10), planted.geometric(6, 0.5)
    for states, chances in zip(planted.random_map(q, p)(rng), (q, p), strict=True):
        assert stats.chisquare(np.bincount(states), chances * len(states)).pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "q"), [(fit_by_parent, ZIPF), (fit_head, SPARSE)], ids=["parent", "head"])
def test_a_planted_escort_is_recovered(rng, fit, q):
    fits = calibration.paired_fits(planted.random_map(q, escort(q, 1.3)), 4, rng, partial(fit, resamples=100))
    bias, covered, rejected, _ = calibration.outcomes(fits, 1.3).mean(axis=0)
    assert abs(bias) < 0.02 and covered >= 0.75 and rejected == 0
    assert all(verdict(each).word.startswith("holds") for each in fits)


def test_an_escort_by_rank_fails_by_parent_if_other_states_are_sharpened(rng):
    states = planted.random_map(ZIPF, planted.dealt_anew(ZIPF, 1.3))(rng)
    assert verdict(fit_mu_paired(*states)).word == "holds"
    assert verdict(fit_by_parent(*states)).word == "fails"


def test_states_of_nearly_equal_rates_are_described_by_parent_but_not_judged(rng):
    q = planted.log_normal(1000, 0.5)
    fit = fit_by_parent(*planted.random_map(q, escort(q, 2))(rng))
    assert (fit.status, fit.interval, verdict(fit).word) == ("too_noisy", None, "cannot tell")
    assert fit.mu == pytest.approx(2, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("p", "reason"),
    [(planted.rippled(SPARSE, 1.3, 0.6), "under 80%"), (planted.tail_removed(SPARSE, 1.3), "hold more than")],
)
def test_the_head_refutes_what_is_no_escort(rng, p, reason):
    states = planted.random_map(SPARSE, p)(rng)
    assert fit_mu_paired(*states).status == "undersampled"
    found = verdict(fit_head(*states))
    assert found.word == "fails" and reason in found.reason


def test_a_short_head_gets_no_verdict():
    states = np.r_[np.repeat(np.arange(50), 500 // np.arange(1, 51)), np.arange(50, 9000)]
    assert verdict(fit_head(states, states // 2)) == (
        "cannot tell",
        "the head has 50 resolved ranks, under 150",
    )


def test_two_series_of_probabilities_are_matched_by_label():
    p, q = (pd.Series(list(text)).value_counts(normalize=True) for text in ("aaab", "bbbbbcca"))
    assert kl_divergence(p, q) == pytest.approx(stats.entropy([3, 1, 0], [1, 5, 2], base=2))
    assert kl_divergence(q, p) == np.inf
    assert above_curve(p, q) == pytest.approx(above_curve([0.75, 0.25, 0], [1 / 8, 5 / 8, 2 / 8]))
    assert kl_divergence(p, [0.75, 0.25]) == 0
    with pytest.raises(InputError, match="labels of different kinds"):
        kl_divergence(p, pd.Series([0.75, 0.25]))
    with pytest.raises(InputError, match="some of them repeat"):
        kl_divergence(p, pd.Series([0.75, 0.25], index=["a", "a"]))


def test_two_series_of_samples_are_paired_by_label(rng):
    states = pd.Series(np.repeat(np.arange(40), 400 // np.arange(1, 41)))
    deep = (states // 2).sample(frac=1, random_state=rng)
    for function in (mutual_information, fit_mu_paired, fit_by_parent):
        assert function(states, deep) == function(states.to_numpy(), states.to_numpy() // 2)
    with pytest.raises(InputError, match="different samples"):
        mutual_information(states, deep.set_axis(deep.index + 1))
