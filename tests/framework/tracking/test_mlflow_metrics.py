import math

import pandas as pd
import pytest

from ratexp.analyses.sweep import compare_jobs
from ratexp.contracts import Report
from ratexp.contracts.result import Result
from ratexp.framework.tracking.metrics import run_points, sweep_points

NAN = math.nan


def layers(mu, verdicts):
    return pd.DataFrame(
        {
            "layer": [1, 2, 3],
            "width": [8, 4, 2],
            "resolution": [5.0, 3.0, 1.5],
            "status": [None, "ok", "ok"],
            "mu": [NAN, *mu],
            "verdict": [None, *verdicts],
            "rule_fidelity": [0.8, 0.9, 0.7],
            "rule_bits": [4.0, 2.5, 1.0],
        }
    )


FIRST = layers([1.0, 2.0], ["holds", "fails"])
SECOND = layers([1.2, NAN], ["holds approximately", "cannot tell"])


def last_values(points):
    """What MLflow's tables show: each key's last step with a value."""
    return {key: (step, value) for key, step, value in sorted(points) if math.isfinite(value)}


def test_a_run_s_headlines_do_not_depend_on_its_last_fitted_layer():
    shown = last_values(run_points([Result.of("layers", Report(tables={"layers": FIRST}), {})]))
    assert {key.partition("/")[2]: value for key, (_, value) in shown.items() if "headline/" in key} == {
        "mean_mu": 1.5,
        "pairs_fitted": 2,
        "pairs_holding": 1,
        "share_holding": 0.5,
        "share_failing": 0.5,
        "deepest_resolution": 1.5,
        "best_rule_fidelity": 0.9,
        "best_rule_bits": 2.5,
    }
    assert shown["mu"] == shown["by_layer/mu"] == (3, 2.0)


def test_a_parent_shows_a_mean_and_its_spread_from_one_layer():
    summary = pd.concat([FIRST.assign(seed="0", job=0), SECOND.assign(seed="1", job=1)], ignore_index=True)
    shown = last_values(sweep_points({**compare_jobs(summary, ["seed"]).tables, "summary": summary}))
    assert shown["mu"] == (2, pytest.approx(1.1))  # only one job has a mu in layer 3
    assert shown["mu_sd"] == (2, pytest.approx(0.2 / 2**0.5))
    assert shown["headline/mean_mu"][1] == pytest.approx((1.5 + 1.2) / 2)
    assert shown["headline/mean_mu_sd"][1] == pytest.approx(0.3 / 2**0.5)


def test_no_count_is_among_the_first_five_numbers_that_the_ui_would_draw_as_percentages():
    explained = dict.fromkeys(["explained", "explained_all_ranks", "explained_by_parent"], 0.6)
    table = FIRST.drop(columns=["rule_fidelity", "rule_bits"]).assign(resolution=0.9, **explained)
    points = run_points([Result.of("layers", Report({"pairs_holding": 1}, {"layers": table}), {})])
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
