"""analysis=dynamics, from the config to its table. test_recipes.py checks the snapshots themselves."""

import pytest

import ratexp
from ratexp.analyses.dynamics import dynamics
from ratexp.testing import example_dataset, example_run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("model", ["dbn", "mlp"])
def test_selecting_the_analysis_makes_the_model_take_snapshots(model):
    options = [
        "model.widths=[8,6]",
        "model.epochs=4",
        "analysis.dynamics.epochs=[0,2,9]",
        "trainer.threads=1",
    ]
    run = ratexp.train(example_dataset(), model, ["dynamics"], overrides=options)
    table = run.tables["dynamics"]
    assert table["layer"].tolist() == [1, 1, 1, 2, 2, 2] and table["epoch"].tolist() == [0, 2, 4] * 2
    last = table[table["epoch"] == 4]
    assert last["resolution"].tolist() == pytest.approx(run.tables["layers"]["resolution"].tolist())
    assert last["mu"].iloc[1] == pytest.approx(run.tables["pairs"]["mu"].iloc[0], nan_ok=True)
    assert "no snapshot after the epochs [1]" in dynamics(run, epochs=[1, 2]).findings[-1]


def test_a_run_without_snapshots_is_told_what_to_do():
    report = dynamics(example_run())
    assert not report.tables and "train again with analysis=dynamics" in report.findings[0]
