"""Folders as released versions wrote them, less their figures and page. Never regenerate one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from ratexp import load_run
from ratexp.contracts import encode_layers
from ratexp.framework.cli import main


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("format_*/")), ids=lambda path: path.name
)
def test_a_released_folder_opens_whole_and_takes_new_analyses(stored, tmp_path):
    run = load_run(stored)
    assert run.dataset.train.shape == (300, 24)
    for kept, encoded in zip(run.layers, encode_layers(run.model, run.dataset), strict=True):
        assert (kept.patterns(kept.test) == encoded.patterns(encoded.test)).all()

    folder = shutil.copytree(stored, tmp_path / "run")
    assert main(["analyze", f"run={folder}", "analysis=adequacy", "tracking.enabled=false"]) == 0
    assert pd.read_csv(folder / "adequacy.csv")["bits"].tolist() == pytest.approx(
        run.tables["layers"]["resolution"].tolist()
    )
