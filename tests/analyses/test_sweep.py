import numpy as np
import pandas as pd
import pytest

from ratexp.analyses.sweep import compare_jobs


def job(model, seed, fidelity, mu, widths=(8, 4)):
    return pd.DataFrame(
        {
            "model": model,
            "seed": str(seed),
            "layer": [1, 2],
            "width": widths,
            "resolution": [5.0 + seed, 3.0],
            "bits": [5.0 + seed, 3.0],
            "fidelity": fidelity,
            "status": [None, "ok" if mu else "undersampled"],
            "mu": [np.nan, mu or np.nan],
        }
    )


def test_the_cost_of_labels_is_paired_by_seed_and_a_missing_mu_is_not_a_zero():
    jobs = [
        job("dbn", 0, 0.5, 1.2),
        job("dbn", 1, 0.7, 1.6),
        job("supervised_dbn", 1, 0.9, None),
        job("supervised_dbn", 0, 0.8, 2.0),
    ]
    tables = compare_jobs(pd.concat(jobs, ignore_index=True), ["model", "seed"]).tables
    cost = tables["label_cost"].set_index("layer").loc[2]
    assert (cost["fidelity"], cost["fidelity_sd"]) == pytest.approx((0.25, np.std([0.3, 0.2], ddof=1)))
    assert (cost["mu"], cost["mu_jobs"]) == pytest.approx((0.8, 1))
    assert tables["means"].query("layer == 2")["mu"].tolist() == pytest.approx([1.4, 2.0])


def test_layers_of_other_widths_are_not_compared():
    jobs = [job("dbn", 0, 0.5, 1.2), job("supervised_dbn", 0, 0.8, 2.0, widths=(9, 5))]
    assert "label_cost" not in compare_jobs(pd.concat(jobs, ignore_index=True), ["model"]).tables


def test_swept_values_stay_text_in_the_figures():
    jobs = [job(r"$x^$", 0, 0.5, 1.2), job("_a", 0, 0.5, 1.3)]
    for plot in compare_jobs(pd.concat(jobs, ignore_index=True), ["model"]).plots.values():
        plot.figure.draw_without_rendering()
        assert len(plot.figure.legends) == 1
