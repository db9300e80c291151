"""People in a table stay in the run's data file, whatever the model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ratexp.data.table.example import loans

pytestmark = pytest.mark.slow

MODELS = {
    "rules": "model.max_bits=[3]",
    "tree": "model.leaves=[64]",
    "dbn": "model.widths=[4] model.epochs=1",
    "supervised_dbn": "model.widths=[4] model.epochs=1",
    "mlp": "model.widths=[4] model.epochs=1",
}
PLANTED = re.compile(rb"(?i)zyx[a-j]{2}|qwv\d+@|7319\d{5}|4471-\d\d|987654")


def customers(rows=600):
    """Loans of 90 people who return. Two of their columns have names that give nothing away."""
    rng = np.random.default_rng(0)
    who = rng.integers(90, size=rows)
    names = np.array([f"Zyx{first}{second}" for first in "abcdefghi" for second in "abcdefghij"])
    frame = loans(rows).assign(
        surname=names[who],
        field_1=[f"qwv{person}@example.org" for person in who],
        field_2=731_900_000 + 1009 * who,
        field_3=[f"4471-{person + 10}-202" for person in who],
        field_4=names[rng.integers(40, size=rows)],  # no test can tell these from products. They are noise
    )
    frame.loc[5, "income"] = 987_654
    frame.loc[::50, "field_4"] = frame["field_4"].str.upper()
    return frame


def leaks(said):
    """The files, other than the table and a run's copy of it, that hold something planted."""
    files = [file for file in Path().rglob("*") if file.is_file() and file.name not in ("in.csv", "data.npz")]
    assert Path("mlflow.db") in files and any(file.name == "report.html" for file in files)
    found = {str(file): PLANTED.search(file.read_bytes()) for file in files if file.suffix != ".npz"}
    found["the terminal"] = PLANTED.search(said.encode())
    return {name: match[0] for name, match in found.items() if match}


def test_no_person_reaches_mlflow_a_page_or_an_export(ratexp):
    customers().to_csv("in.csv", index=False)
    said = ""
    for model, options in MODELS.items():
        data = "data=table data.path=in.csv data.label=decision analysis=[adequacy,prototypes]"
        said += ratexp("train", *f"{data} model={model} {options} hydra.run.dir={model}".split()).err
        for export in (f"{model}.json", f"{model}.sql", f"{model}_model"):
            said += ratexp("export", model, export).err
        assert len(pd.read_csv(f"{model}/rules.csv")) > 1
    assert leaks(said) == {}


def test_a_refused_cell_is_shown_only_on_the_terminal(ratexp):
    frame = customers().astype({"income": str})
    frame.loc[7, "income"] = "ask Zyxaa"
    frame.to_csv("in.csv", index=False)
    options = ["data=table", "data.path=in.csv", "data.label=decision", "model=rules"]
    assert "Zyxaa" in ratexp("train", *options, code=1).err
    assert 'line 9: "income"' in ratexp("train", "-m", *options, "seed=0,1", code=1).err
    files = [file for file in Path().rglob("*") if file.is_file() and file.name != "in.csv"]
    assert [str(file) for file in files if PLANTED.search(file.read_bytes())] == []
