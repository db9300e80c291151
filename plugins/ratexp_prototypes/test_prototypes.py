import io

import numpy as np
import pandas as pd
import pytest

import ratexp
from ratexp.contracts import Dataset, Run
from ratexp_prototypes import prototypes

ROWS = np.repeat([[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]], [30, 10, 5], axis=0)


class FirstBit:
    def fit(self, dataset, training):
        pass

    def encode(self, samples):
        return [samples[:, 0] > 0]


@pytest.mark.parametrize("image_shape", [None, (2, 2)])
def test_a_prototype_is_the_mean_of_its_rows(image_shape):
    data = Dataset(ROWS, ROWS, feature_names=["a", "b", "c", "$x^$"], image_shape=image_shape)
    report = prototypes(Run.fit(FirstBit, data), min_count=5)
    plot, table = report.plots["prototype_means"], report.tables["prototypes"]
    assert plot.data[list(data.feature_names)].to_numpy().tolist() == [[1, 0, 0.75, 0], [0, 1, 0, 0]]
    assert table["share"].tolist() == pytest.approx([40 / 45, 5 / 45])
    assert "b: 1.00 (all rows: 0.11)" in table["distinctive_features"][1]
    plot.figure.savefig(io.BytesIO())


def test_states_of_a_few_rows_are_not_shown():
    run = Run.fit(FirstBit, Dataset(ROWS, ROWS))
    assert prototypes(run).tables["prototypes"]["state"].tolist() == [0]
    assert prototypes(run, min_count=41).findings[0].startswith("No state holds 41")


def test_a_tables_cell_is_quoted_only_where_a_rule_quotes_it():
    table = pd.DataFrame({"x": ["Zyx", "own"] * 300})
    run = Run.fit(FirstBit, ratexp.train(table, ratexp.DBN([2], epochs=1), analysis=[]).dataset)
    report = prototypes(run.with_tables({"rules": pd.DataFrame({"reason": ['if x is "own"']})}))
    assert list(report.plots["prototype_means"].data)[2:] == ["x is (value of bit 0)", 'x is "own"']
    assert "Zyx" not in report.tables["prototypes"].to_csv()
    assert "own" not in prototypes(run).tables["prototypes"].to_csv()


@pytest.mark.slow
def test_a_probed_runs_states_are_shown_by_their_labels():
    import torch

    labels = np.array(["a"] * 24 + ["b"] * 21)
    rows, network = ROWS.astype("float32"), torch.nn.Sequential(torch.nn.Identity())
    run = ratexp.probe(network, rows, ["0"], labels=labels, test_inputs=rows, test_labels=labels, analysis=[])
    assert prototypes(run).tables["prototypes"]["labels"].tolist() == ["a: 80%; b: 20%", "b: 100%"]
