"""Store a small project as the installed release writes it: `python make_project.py ARCHIVE.tar.xz`.

Run it once, on the commit that releases a format. The archive says that the project lay in /project.
"""

import json
import signal
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from ratexp import RuleExplainer, probe, save_run
from ratexp.data.table.example import loans
from ratexp.framework.cli import main
from ratexp.framework.plugins.discovery import CONF
from ratexp.models.learner import Learner

TABLE = "data=table data.path=loans.csv data.label=decision"
NETWORK = "model.widths=[12,8,6] model.epochs=6 model.batch_size=10 trainer.progress=false"
RULES = "model=rules model.max_bits=[3,1.5]"
SMALL = "data.samples=2000 data.test_samples=300 data.bits=24"
EVERY_ANALYSIS = (
    "analysis=[mu_fit,tradeoff,relevance,controls,generation,prototypes] analysis.generation.samples=50"
)
COMMANDS = {
    "rules": f"train {TABLE} model=tree model.leaves=[16,4] analysis=adequacy hydra.run.dir=rules",
    "searched": f"train {TABLE} {NETWORK} analysis=adequacy hydra.run.dir=searched",
    "analysed": f"train {SMALL} {NETWORK} {EVERY_ANALYSIS} hydra.run.dir=analysed",
    "sweep": f"train -m seed=0,1 {SMALL} {NETWORK} analysis=mu_fit hydra.sweep.dir=sweep",
    "own_rules": f"train {TABLE} {RULES} analysis=adequacy hydra.run.dir=own_rules",
    "half_trained": f"train {TABLE} {NETWORK} analysis=adequacy hydra.run.dir=half_trained",
}


def write_table():
    """With a mostly-zero column, a staff number and a region "NA", whose reading is likeliest to change."""
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(800) < 0.08, rng.integers(100, 20_000, 800), 0)
    numbers = np.sort(rng.choice(1200, 800, replace=False))
    table = loans(800).assign(gain=gain, EmployeeNumber=numbers, region=rng.choice(["EU", "AS", "NA"], 800))
    table.loc[(table["region"] == "NA") & (table["home"] == "rent"), "decision"] = "review"
    table.to_csv("loans.csv", index=False)


def save_explainers():
    """One saved from Python and one exported from a run, each with the reasons and the SQL that it gave."""
    rows = pd.read_csv("loans.csv", keep_default_na=False, na_values=[""])
    RuleExplainer().fit(rows.drop(columns="decision"), rows["decision"]).save("explainer.json")
    assert main(["export", "own_rules", "exported_model"]) == 0
    for name in ("explainer.json", "exported_model"):
        explainer, stem = RuleExplainer.load(name), Path(name).stem
        explainer.explain(rows).to_csv(f"{stem}_implied.csv", index=False)
        explainer.explain(rows, rows["decision"]).to_csv(f"{stem}_reasons.csv", index=False)


def save_probe():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Linear(6, 4))
    save_run(probe(network, torch.randn(600, 8), layers=["0", "1"]), "probed")


def stop_in_layer_two(learner, epoch, log=Learner.log):
    log(learner, epoch)
    if (learner.layer, epoch) == (2, 3):
        signal.raise_signal(signal.SIGTERM)


def forget_place(place):
    for file in Path().rglob("*"):
        if file.suffix in (".json", ".yaml"):
            text = file.read_text().replace(place, "/project")
            file.write_text(text.replace(str(CONF.parent), "/ratexp"))
    with closing(sqlite3.connect("mlflow.db")) as database:
        for table, column in (
            ("experiments", "artifact_location"),
            ("runs", "artifact_uri"),
            ("tags", "value"),
        ):
            database.execute(f"update {table} set {column} = replace({column}, ?, '/project')", [place])
        database.commit()
        database.execute("vacuum")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(".lock") else member


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as place, chdir(place):
        write_table()
        for name in ("rules", "searched", "own_rules", "analysed", "sweep"):
            assert main(COMMANDS[name].split()) == 0
        pd.read_csv("loans.csv", dtype=str, na_filter=False).drop(columns="decision").to_csv(
            "new.csv", index=False
        )
        for name in ("rules", "searched", "own_rules"):
            assert main(["explain", name, "new.csv", "-o", f"{name}_reasons.csv"]) == 0
            assert main(["explain", name, "loans.csv", "-o", f"{name}_real_reasons.csv"]) == 0
        save_explainers()
        save_probe()
        with patch.object(Learner, "log", stop_in_layer_two):
            assert main(COMMANDS["half_trained"].split()) == 128 + signal.SIGTERM
        Path("commands.json").write_text(json.dumps(COMMANDS, indent=1))
        forget_place(place)
        with tarfile.open(archive, "w:xz") as packed:
            for entry in sorted(Path().iterdir()):
                packed.add(entry, filter=anonymous)
