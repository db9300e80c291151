import math

import pytest

from ratexp.framework.tracking.metrics import NO_VALUE, run_points, sweep_points
from tests import made_up

NAN = math.nan


def run(mu, verdicts, seed=0, depth=3, metrics=None, **more):
    pairs = {"status": "ok", "mu": mu, "mu_low": mu, "mu_high": mu, "verdict": verdicts, **more}
    return made_up.run([8, 4, 2], seed, {"model.depth": depth}, metrics, [5.0, 3.0, 1.5], pairs=pairs)


FIRST = [1.0, 2.0], ["holds", "fails"]
SECOND = [1.2, NAN], ["holds approximately", "cannot tell"]


def last_values(points):
    """What MLflow's tables show: each key's last step with a value."""
    return {key: (step, value) for key, step, value in sorted(points) if math.isfinite(value)}


def test_a_run_s_headlines_do_not_depend_on_its_last_fitted_layer():
    shown = last_values(run_points(run(*FIRST).results))
    assert {key.partition("/")[2]: value for key, (_, value) in shown.items() if "headline/" in key} == {
        "mean_mu": 1.5,
        "pairs_fitted": 2,
        "pairs_holding": 1,
        "share_holding": 0.5,
        "share_failing": 0.5,
        "deepest_resolution": 1.5,
    }
    assert shown["mu"] == shown["by_layer/mu"] == (3, 2.0)


def test_a_parent_shows_a_mean_and_its_spread_from_one_layer():
    shown = last_values(sweep_points(made_up.summary(run(*FIRST), run(*SECOND, seed=1)).result))
    assert shown["mu"] == (2, pytest.approx(1.1))  # only one job has a mu in layer 3
    assert shown["mu_sd"] == (2, pytest.approx(0.2 / 2**0.5))
    assert shown["headline/mean_mu"][1] == pytest.approx((1.5 + 1.2) / 2)
    assert shown["headline/mean_mu_sd"][1] == pytest.approx(0.3 / 2**0.5)


def test_a_parent_shows_its_settings_at_one_layer_and_with_their_headlines():
    shown = last_values(sweep_points(made_up.summary(run(*FIRST), run(*SECOND, depth=4)).result))
    assert shown["setting_means/mu/model.depth 3"] == (3, 2.0)
    assert shown["setting_means/mu/model.depth 4"] == (3, NO_VALUE)
    assert shown["setting_means/headline/mean_mu/model.depth 4"] == (0, 1.2)


def test_no_count_is_among_the_first_five_numbers_that_the_ui_would_draw_as_percentages():
    explained = dict.fromkeys(["explained", "explained_all_ranks", "explained_by_parent"], 0.6)
    points = run_points(run(*FIRST, metrics={"pairs_holding": 1}, **explained).results)
    drawn = [key for key, _, value in points if 0 <= value <= 1][:5]
    assert all(key.startswith(("headline/share_", "headline/mean_explained")) for key in drawn)


@pytest.mark.slow
def test_headlines_come_before_the_curves_that_were_sent_during_training(ratexp, tracked, monkeypatch):
    monkeypatch.setattr("ratexp.framework.jobs.mirror._SECONDS_BETWEEN_CURVE_UPLOADS", 0)
    ratexp("train", "experiment=quick")
    client, runs = tracked()
    (run,) = runs.values()
    keys = list(client.get_run(run.info.run_id).data.metrics)
    assert keys[0] == "headline/deepest_resolution" and keys[-1].startswith("train/")
