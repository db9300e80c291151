"""Contrasts against SciPy, and what the answer claims for them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ratexp import InputError
from ratexp.framework.comparing.contrasts import holm
from tests import made_up

COLUMNS = ["value", "baseline", "layer", "n", "paired", "difference", "low", "high", "p_value"]


def runs(depth, values, seeds=None, **options):
    """A job for each value, which is its `knots` in layer 2 and, doubled, its `score`."""
    options = {"model.depth": depth, **{f"model.{key}": value for key, value in options.items()}}
    return [
        made_up.run(seed=seed, options=options, metrics={"score": 2 * value}, mine={"knots": [np.nan, value]})
        for seed, value in zip(seeds or range(len(values)), values, strict=True)
    ]


def as_scipy(test):
    return pytest.approx([*test.confidence_interval(), test.pvalue])


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_are_scipy_s_paired_and_welch_intervals(count):
    rng = np.random.default_rng(count)
    base, shared, apart = rng.normal(size=count), rng.normal(size=count), 3 * rng.normal(size=count + 2)
    sweep = made_up.sweep(*runs(4, base), *runs(5, shared), *runs(6, apart, range(50, 52 + count)))
    table = sweep.contrast("model.depth", "knots")
    assert list(table) == COLUMNS and table[
        ["value", "baseline", "layer", "n", "paired"]
    ].to_numpy().tolist() == [
        ["5", "4", 2, count, True],
        ["6", "4", 2, count, False],
    ]
    paired, welch = table[["low", "high", "p_value"]].to_numpy().tolist()
    assert paired == as_scipy(stats.ttest_rel(shared, base))
    assert welch == as_scipy(stats.ttest_ind(apart, base, equal_var=False))
    single = sweep.contrast("model.depth", "score", baseline=5).iloc[0]
    assert pd.isna(single["layer"]) and single["difference"] == pytest.approx(2 * np.mean(base - shared))


def test_the_other_keys_are_held_equal_and_a_missing_value_is_counted():
    jobs = [*runs(4, [1, 2, 3], rate=0.1), *runs(5, [2, 3.5, np.nan], rate=0.1)]
    sweep = made_up.sweep(*jobs, *runs(4, [10, 20, 30], rate=0.2), *runs(5, [20, 31, 39], rate=0.2))
    table = sweep.contrast("model.depth", "knots")
    assert table[["model.rate", "n", "difference"]].to_numpy().tolist() == [["0.1", 2, 1.25], ["0.2", 3, 10]]
    for call, named in (
        (("model.dept",), "model.rate"),
        (("model.depth", "nots"), "knots"),
        (("model.depth", "knots", 7), "4 and 5"),
    ):
        with pytest.raises(InputError, match=named):
            sweep.contrast(*call)


def test_the_answer_states_what_holds_up_with_its_size():
    base = np.array([1.0, 5, 9, 2, 7])
    gaps = np.array([0.11, 0.12, 0.13, 0.12, 0.12])
    said = " ".join(made_up.sweep(*runs(4, base + gaps), *runs(5, base)).findings)
    assert "makes 2 comparisons. The difference is statistically significant in 2 of them." in said
    assert "With model.depth=4, knots in layer 2 is 0.120 higher than with model.depth=5" in said
    assert "(95% interval 0.111 to 0.129). That compares the same 5 seeds on both sides, and none of" in said


def test_the_answer_claims_nothing_that_holds_only_alone_and_says_what_could_hide():
    gaps = np.array([0.02, 0.05, 0.12, 0.18, 0.22])
    assert 0.025 < stats.ttest_1samp(gaps, 0).pvalue < 0.05
    said = " ".join(made_up.sweep(*runs(4, gaps), *runs(5, np.zeros(5))).findings)
    assert "significant in none" in said and "would be significant alone" in said
    assert f"as large as {stats.ttest_1samp(gaps, 0).confidence_interval().high:.3f} in knots" in said


def test_one_seed_gives_no_interval_and_says_how_to_add_seeds():
    sweep = made_up.sweep(*runs(4, [1.0]), *runs(5, [3.0]))
    (row,) = sweep.contrast("model.depth", "knots").itertuples()
    assert (row.n, row.difference) == (1, 2) and np.isnan([row.low, row.high, row.p_value]).all()
    assert "To add seeds" in " ".join(sweep.findings)


def test_rounding_noise_is_no_difference():
    said = " ".join(made_up.sweep(*runs(4, [0.3, 0.3, 0.3]), *runs(5, [0.1 + 0.2] * 3)).findings)
    assert "significant in none" in said


def test_holm_s_correction():
    corrected = holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.5]))
    assert corrected.tolist() == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.5], nan_ok=True)


def test_a_clear_difference_in_one_number_does_not_hide_what_is_open_in_another():
    def jobs(depth, gap):
        options = {"model.depth": depth}
        return [
            made_up.run(
                seed=seed, options=options, mine={"clear": [np.nan, depth + x / 100], "open": [np.nan, x]}
            )
            for seed, x in enumerate(gap * np.array([-1.0, 0.5, 2]))
        ]

    said = " ".join(made_up.sweep(*jobs(4, 0), *jobs(5, 1)).findings)
    assert "clear in layer 2 is 1.005 higher" in said and "as large as 4.226 in open" in said
