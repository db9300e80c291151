from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from benchmarks import calibration, planted
from ratexp.errors import InputError
from ratexp.theory.escort import escort
from ratexp.theory.fit import fit_mu, fit_mu_paired, point_fit
from ratexp.theory.population import Population
from ratexp.theory.ranks import MatchedRanks
from ratexp.theory.rivals import held_out_scores
from ratexp.theory.verdict import verdict

ZIPF = planted.zipf(3000, 1.2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sampled(rng, *distributions):
    return [rng.multinomial(planted.SAMPLES, p) for p in distributions]


@pytest.mark.slow
def test_a_small_calibration(rng):
    cells = [
        calibration.outcomes(calibration.independent_fits(q, escort(q, mu), 12, rng), mu)
        for q in (planted.zipf(10**5, 1.2), planted.log_normal(100, 1))
        for mu in calibration.MUS
    ]
    assert all(len(cell) == 12 and abs(cell[:, 0].mean()) <= 0.015 for cell in cells)
    _, covered, rejected, _ = np.concatenate(cells).mean(axis=0)
    assert covered >= 0.9
    assert rejected <= 0.1


def test_a_geometric_layer_is_rejected(rng):
    fits = calibration.independent_fits(ZIPF, planted.geometric(3000, 0.9), 2, rng)
    assert all(fit.p_value <= 0.05 for fit in fits)


@pytest.mark.slow
@pytest.mark.parametrize("mapping", [planted.fixed_map, planted.random_map])
def test_the_paired_fit_covers_a_planted_map_and_does_not_reject_it(rng, mapping):
    q = planted.zipf(10_000)
    fits = calibration.paired_fits(mapping(q, escort(q, 1.1)), 5, rng)
    bias, covered, rejected, _ = calibration.outcomes(fits, 1.1).mean(axis=0)
    assert abs(bias) < 0.005 and covered >= 0.8 and rejected == 0
    assert all(fit.interval[1] - fit.interval[0] < 0.02 for fit in fits)


def test_the_paired_test_rejects_a_ripple(rng):
    assert fit_mu_paired(*planted.random_map(ZIPF, planted.rippled(ZIPF, 1.3, 0.2))(rng)).p_value == 0.005


@pytest.mark.parametrize(("first", "second"), [(2.6, 2.0), (2.0, 2.6), (3.0, 1.5)])
def test_two_ising_temperatures_give_their_ratio(rng, first, second):
    spins = (2 * (np.arange(2**16)[:, None] >> np.arange(16) & 1) - 1).reshape(-1, 4, 4)
    energy = -(spins * (np.roll(spins, 1, axis=1) + np.roll(spins, 1, axis=2))).sum(axis=(1, 2))
    q, p = (special.softmax(-energy / temperature) for temperature in (first, second))
    np.testing.assert_allclose(escort(q, first / second), p)
    fit = fit_mu(*sampled(rng, q, p))
    assert fit.interval[0] <= first / second <= fit.interval[1]
    assert fit.interval[1] - fit.interval[0] < 0.06 * fit.mu


def test_the_correction_removes_the_bias_of_sorting(rng):
    q = planted.log_normal(1000, 0.25)
    fits = [point_fit(*sampled(rng, q, escort(q, 2))) for _ in range(10)]
    assert np.mean([fit.mu_uncorrected for fit in fits]) < 1.9
    assert np.mean([fit.mu for fit in fits]) == pytest.approx(2, rel=0.015)


def test_the_uncorrected_fit_agrees_with_a_general_optimiser(rng):
    shallow, deep = (-np.sort(-k) for k in sampled(rng, ZIPF, planted.geometric(40, 0.8)))
    q = shallow[shallow >= 10]
    p = np.pad(deep, (0, len(q) - len(deep)))
    best = optimize.minimize_scalar(lambda mu: stats.entropy(p, q**mu, base=2), bounds=(0, 5))
    fit = point_fit(shallow, deep)
    assert (fit.mu_uncorrected, fit.residual) == pytest.approx((best.x, best.fun), abs=1e-4)
    assert fit.explained == pytest.approx(1 - best.fun / stats.entropy(p, q, base=2))
    assert abs(fit.mu_slope - fit.mu) > 0.1


def test_all_estimators_agree_on_a_huge_sample_of_a_true_escort(rng):
    q = planted.zipf(200)
    fit = fit_mu(rng.multinomial(10**12, q), rng.multinomial(10**11, escort(q, 1.7)))
    assert (fit.mu, fit.mu_entropy, fit.mu_slope, *fit.interval) == pytest.approx((1.7,) * 5, abs=1e-3)
    assert fit.above_curve < 1e-6


def test_order_unseen_states_and_resampling_change_no_estimate(rng):
    shallow, deep = sampled(rng, ZIPF, escort(ZIPF, 1.3))
    fit = fit_mu(shallow, deep, seed=3)
    assert fit_mu(rng.permutation(shallow), [0, 0, *deep[::-1]], seed=3) == fit
    assert fit_mu(shallow, deep, seed=4).interval != fit.interval
    assert point_fit(shallow, deep) == replace(fit, interval=None, p_value=None)


@pytest.mark.parametrize(
    ("shallow", "deep", "status"),
    [
        ([1] * 5000, [100] * 50, "undersampled"),
        ([*range(10, 60), *[1] * 2000], [100] * 37, "undersampled"),
        ([900, 50, 30, 20], [990, 10], "too_few_states"),
        (range(10, 200), [19_855], "too_few_states"),
        (np.random.default_rng(0).poisson(60, 1000), range(10, 350), "too_flat"),
        ([500] * 12 + [20] * 30, [550] * 12, "too_flat"),
    ],
)
def test_without_evidence_there_is_no_number(shallow, deep, status):
    fit = fit_mu(shallow, deep)
    given = {field for field, value in asdict(fit).items() if value is not None}
    assert fit.status == status
    assert given == {"status", "resolved", "samples", "shallow_mass", "deep_mass", "bits_saved"}
    assert verdict(fit).word == "cannot tell"


@pytest.mark.parametrize(
    ("p", "word", "reason"),
    [
        (escort(ZIPF, 1.3), "holds", "accounts for 99"),
        (planted.rippled(ZIPF, 1.3, 0.3), "holds approximately", "of the change, under 95%"),
        (escort(ZIPF, 0.7), "fails", "below 1"),
        (planted.geometric(3000, 0.5), "fails", "bits, over 0.10"),
        (planted.tail_removed(ZIPF, 1.05), "fails", "hold more than the escort"),
        (planted.merged_at_random(ZIPF, 700), "fails", "below 1"),
        (np.full(3000, 1 / 3000), "fails", "below 1"),
        (escort(ZIPF, 1.015), "cannot tell", "noise"),
    ],
)
def test_verdicts_on_planted_pairs(rng, p, word, reason):
    found = verdict(fit_mu(*sampled(rng, ZIPF, p)))
    assert found.word == word
    assert reason in found.reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"explained": 0.79999}, "the escort accounts for 79.9% of the change, under 80%"),
        (
            {"explained_with_tail": 0.5},
            "the escort accounts for 50.0% of the change with the unresolved ranks, under 80%",
        ),
        ({"residual": 0.10001}, "the escort leaves 0.101 bits, over 0.10"),
        ({"bits_saved": -0.1}, "no compression is clear, as H[s] does not fall"),
        ({"interval": (0.9, 1.4)}, "no compression is clear, as mu's interval includes 1"),
    ],
)
def test_a_reason_names_the_one_limit_that_was_missed(change, reason):
    ranks = np.arange(1, 21)
    exact = replace(point_fit(20_000 // ranks, 40_000 // ranks**2), interval=(1.9, 2.1), p_value=0.005)
    assert verdict(exact).word == "holds"
    assert verdict(replace(exact, **change)) == ("fails", reason)


def test_a_layer_that_copies_the_one_below_is_no_compression(rng):
    states = planted.sampler(ZIPF)(rng)
    fit = fit_mu_paired(states, -states)
    assert fit.mu == pytest.approx(1)
    assert verdict(fit) == ("cannot tell", "there is no clear compression to account for")


@pytest.mark.parametrize(
    ("p", "winner"),
    [
        (escort(ZIPF, 1.4), "escort"),
        (planted.cut_off(ZIPF, 40), "cut-off"),
        (planted.geometric(3000, 0.9), "geometric"),
    ],
)
def test_the_true_account_wins_on_held_out_samples(rng, p, winner):
    shallow, deep = sampled(rng, ZIPF, p)
    rank_of = np.argsort(np.argsort(-deep))
    held_out = rank_of[planted.sampler(p, 10_000)(rng)]
    *scores, own = held_out_scores(MatchedRanks.of(shallow, deep), point_fit(shallow, deep).mu, held_out)
    best = min(scores, key=lambda score: score.loss)
    assert best.account == winner
    assert best.loss == pytest.approx(own.loss, abs=0.01)


def test_a_population_redraws_counts_like_those_it_came_from(rng):
    counts = -np.sort(-planted.counts_of(planted.sampler(planted.zipf(10**6, 0.8))(rng)))
    redrawn = Population.behind(counts).draw(rng, 20, 20_000)
    for least in (2, 3, 10):
        assert (redrawn >= least).sum(axis=1).mean() == pytest.approx((counts >= least).sum(), rel=0.08)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="deep_counts must be whole numbers"):
        fit_mu([3, 2], [0.6, 0.4])
    with pytest.raises(InputError, match="resamples"):
        fit_mu([3, 2], [5], resamples=5)
    with pytest.raises(InputError, match="Use fit_mu"):
        verdict(point_fit(range(200), range(200)))
