"""What counts as a change to what a step read."""

import json
import os
import random
import shutil
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import ratexp
from ratexp.framework import files
from ratexp.framework.plugins import discovery, sources
from ratexp.framework.plugins.inputs import forget_edited_code
from ratexp.framework.plugins.objects import inputs_of_object
from ratexp.framework.store.code import code_of

UNTRACKED = "tracking.enabled=false"
ROWS = np.random.default_rng(0).random((200, 40)) < 0.5
# Each "N = 1", and the 1 in each other file, is an input that moves a result.
FILES = {
    "plugins/mine/__init__.py": "from .model import Model\nfrom .parts.report import report\n",
    "plugins/mine/model.py": '''
        """A model."""
        import functools, importlib, json
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        import numpy as np, pyarrow.csv
        import afar
        from beside import N as BESIDE

        HERE = Path(__file__).parent
        ON_IMPORT = int((HERE / ("on_import" + ".txt")).read_text())

        @functools.cache
        def settings():
            return json.loads(Path("settings" + ".json").read_text())

        def unseen(file):
            return int(pyarrow.csv.read_csv(file).column_names[0])

        class Model:
            def __init__(self, start: str, shards: str):
                self.start, self.shards, self.n = start, shards, settings()

            def fit(self, dataset, training):
                from .late import N as LATE

                chosen = importlib.import_module("mine." + "chosen").N
                pooled = ThreadPoolExecutor().submit(np.loadtxt, "pooled" + ".txt").result()
                from_files = unseen(self.start) + unseen(f"{self.shards}/0.csv") + unseen("literal.csv")
                self.n += afar.N + BESIDE + ON_IMPORT + LATE + chosen + int(pooled) + from_files  # the sum
                Path("kept.txt").write_text(kept := Path("kept.txt").read_text())
                self.n += int(kept) + len(list(Path("found").glob("*.txt")))
                with open("fits.log", "a") as log:
                    log.write("fit\\n")

            def encode(self, samples):
                return [samples[:, : self.n], samples[:, :2]]

            def save(self, folder):
                np.save(folder / "n.npy", self.n)

            def load(self, folder):
                self.n = int(np.load(folder / "n.npy"))
        ''',
    "plugins/mine/parts/__init__.py": "",
    "plugins/mine/late.py": "N = 1\n",
    "plugins/mine/chosen.py": "N = 1\n",
    "plugins/mine/on_import.txt": "1",
    "plugins/mine/parts/report.py": """
        import pandas as pd
        from ratexp import Report
        N = 1

        def report(run):
            cost = pd.read_csv("costs" + ".csv", header=None).iloc[0, 0]
            return Report({"cost": cost + N + run.model.n})
        """,
    "plugins/mine/conf/model/mine.yaml": "_target_: mine.Model\nstart: start.csv\nshards: shards\n",
    "plugins/mine/conf/analysis/report.yaml": "report:\n  _target_: mine.report\n",
    "found/a.txt": "",
    "plugins/beside.py": "N = 1\n",
    "../elsewhere/afar.py": "N = 1\n",
    **dict.fromkeys(
        ["settings.json", "pooled.txt", "kept.txt", "start.csv", "shards/0.csv", "literal.csv", "costs.csv"],
        "1\n",
    ),
}
INPUTS = [name for name, text in FILES.items() if "N = 1" in text or text.strip() == "1"]
OF_THE_ANALYSIS = ("plugins/mine/parts/report.py", "costs.csv")


@pytest.fixture
def plugin(monkeypatch):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))
    monkeypatch.syspath_prepend(Path("../elsewhere").resolve())
    forget_edited_code()
    yield
    sources.forget_modules()


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def train(folder=None, seed=0):
    return ratexp.train(ROWS, "mine", ["report"], seed, folder, [UNTRACKED])


@pytest.mark.filterwarnings("ignore:The analysis report runs again")
def test_after_any_edit_a_repeat_is_refused_or_equals_a_fresh_run(plugin):
    rng, first = random.Random(0), train("run")
    for name in rng.sample(INPUTS, len(INPUTS)):
        before, number = Path(name).read_text(), rng.randint(2, 9)
        edit(name, "1", str(number))
        if name in OF_THE_ANALYSIS:
            assert train("run").metrics == train().metrics == {"cost": first.metrics["cost"] + number - 1}
        else:
            with pytest.raises(ratexp.RatexpError, match=Path(name.removesuffix("/0.csv")).stem):
                train("run")
        Path(name).write_text(before)
    fits = Path("fits.log").read_text()
    assert train("run").metrics == first.metrics and Path("fits.log").read_text() == fits


def test_a_further_file_in_a_folder_that_the_model_searched_is_a_change(plugin):
    train("run")
    Path("found/.hidden").touch()
    train("run")
    Path("found/b.txt").touch()
    with pytest.raises(ratexp.RatexpError, match=r"found/\* has changed"):
        train("run")


def test_a_plugin_beside_the_bundled_ones_is_the_user_s_own(plugin, monkeypatch):
    Path("plugins/ratexp_shipped/conf").mkdir(parents=True)
    Path("plugins/ratexp_shipped/__init__.py").touch()
    monkeypatch.setattr(discovery, "BUNDLED", Path("plugins").resolve())  # as in a checkout
    origins = {each.name: each.origin for each in discovery.find_plugins()}
    assert (origins["mine"], origins["ratexp_shipped"]) == ("local", "bundled")
    assert "literal.csv" in train("run").inputs["model"]["files"]
    assert Path("run/code/plugins/mine/model.py").exists()


@pytest.mark.slow
def test_the_job_that_compiles_the_loops_has_the_same_code_as_the_next(spawn):
    from ratexp.data.table.example import loans

    loans(300).to_csv("loans.csv", index=False)
    table = ("data=table", "data.path=loans.csv", "data.label=decision", "model=rules", "analysis=[]")
    sweep = spawn("train", "-m", *table, "seed=0,1", "hydra/launcher=basic", "hydra.sweep.dir=s", UNTRACKED)
    assert sweep.wait() == 0, sweep.output()
    assert ratexp.load_run("s/0").code == ratexp.load_run("s/1").code


def test_comments_and_a_move_are_no_change(plugin, monkeypatch):
    first = train("run")
    edit("plugins/mine/model.py", "# the sum", "# all of them\n\n")
    edit("plugins/mine/model.py", "A model.", "Ours.")
    moved = shutil.copytree(Path.cwd(), Path.cwd().with_name("moved"), symlinks=True)
    monkeypatch.chdir(moved)
    sources.forget_modules()
    assert train("run").code == first.code and Path("fits.log").read_text() == "fit\n"


def test_jobs_that_read_the_same_have_one_code_and_a_sweep_is_held_to_it(plugin, ratexp):
    sweep = ("train", "-m", "model=mine", "analysis=report", "data.samples=300", "seed=0,1", UNTRACKED)
    ratexp(*sweep, "hydra.sweep.dir=s")
    ratexp("analyze", "run=s/1", "analysis=report", UNTRACKED)
    manifests = [json.loads(Path(f"s/{job}/manifest.json").read_text()) for job in "01"]
    results = [json.loads(Path(f"s/{job}/analyses/report.json").read_text()) for job in "01"]
    assert manifests[0]["inputs"] == manifests[1]["inputs"] and results[0]["code"] == results[1]["code"]
    edit("settings.json", "1", "2")
    assert "settings.json has changed" in ratexp(*sweep, "hydra.sweep.dir=s", code=1).err
    assert "code:     settings.json has changed" in ratexp("rerun", "s/1", UNTRACKED).out


def test_an_analysis_follows_those_before_it(ratexp):
    train = ("train", "experiment=quick", "analysis=[echo,relevance]", UNTRACKED, "hydra.run.dir=run")
    ratexp(*train)
    ratexp("analyze", "run=run", "analysis=echo", "analysis.echo.text=other", UNTRACKED)
    assert "relevance runs again, since the results of echo have changed" in ratexp(*train).err
    assert "already finished" in ratexp(*train).out


def test_what_comes_with_ratexp_counts_until_it_is_upgraded(monkeypatch):
    def repeat():
        data = ratexp.Dataset(ROWS, ROWS, ROWS[:, 0], ROWS[:, 0])
        return ratexp.train(data, "tree", [], folder="run", overrides=[UNTRACKED, "model.leaves=[2]"])

    repeat()
    (tree,) = (module for module in sources.loaded.values() if module.name == "ratexp_tree")
    monkeypatch.setitem(vars(tree), "hash", "as after an edit")
    with pytest.raises(ratexp.RatexpError, match="own source has changed"):
        repeat()
    monkeypatch.setattr(ratexp, "__version__", "99")
    assert repeat().layers


def test_a_built_in_model_does_not_rest_on_the_analyses_or_the_framework():
    names = {module.name for module in sources.modules_of(["ratexp.DBN"])[0]}
    assert "ratexp.models.engines.fast.gibbs" in names and "ratexp.analyses.mu_fit" not in names
    assert not any("framework" in name for name in names)
    assert "sklearn" in code_of({"_target_": "sklearn.tree.DecisionTreeClassifier"}).versions


def test_a_large_file_is_hashed_again_only_once_it_is_touched(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    file, reads, sha256 = Path("weights"), [], files.sha256
    monkeypatch.setattr(files, "sha256", lambda path: reads.append(path) or sha256(path))
    file.write_bytes(bytes(2_000_000))
    assert (first := files.content_hash(file)) == files.content_hash(file) and len(reads) == 1
    file.write_bytes(b"x" * 2_000_000)
    os.utime(file, (0, 0))
    assert files.content_hash(file) != first


NOTEBOOK = """
import threading
OFFSET, NOTES = {2}, {"width": 3}

class Model:
    k = 1
    def fit(self, dataset, training):
        NOTES["fitted"] = True
    def encode(self, samples):
        return [samples[:, : self.k + len(OFFSET) + NOTES["width"]]]
    def save(self, folder): ...
    def load(self, folder): ...

m = Model()
"""


@pytest.mark.parametrize(
    "edits",
    [
        ("", "m.k = 3"),
        ("", "OFFSET.add(1)"),
        ("", "NOTES['width'] = 4"),
        ["Model.lock = threading.Lock()"] * 2,
    ],
)
def test_a_notebook_s_model_is_finished_only_if_it_is_known_to_be_the_same(edits):
    def train(cell):
        notebook = {"__name__": "__main__"}
        exec(NOTEBOOK + cell, notebook)
        return ratexp.train(ROWS, notebook["m"], [], folder="run", overrides=[UNTRACKED])

    train(edits[0])
    if not edits[0]:
        train("# A remark.")
    with pytest.raises(ratexp.RatexpError, match=r"has changed|different config"):
        train(edits[1])


CELL = """
SCALE, SETTINGS, calls = 2, {"shift": 1}, []

def helper(x):
    'Scaled.'
    return x * SCALE

class Base:
    width = 4

class Model(Base):
    @staticmethod
    def encode(x, power=2):
        calls.append(x)
        if x:
            x += SETTINGS["shift"]
        x -= 1
        return [helper(each) ** power for each in (x, x)]
"""


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("        x -= 1", "\n        # less one\n        x -= (\n 1)", False),
        ("Scaled.", "Times the scale.", False),
        ("[]", "[1, 2]", True),
        ("        x -= 1", "            x -= 1", True),
        ("x * SCALE", "x + SCALE", True),
        ("= 2, {", "= 3, {", True),
        ('{"shift": 1}', '{"shift": 0}', True),
        ("width = 4", "width = 5", True),
        ("power=2", "power=3", True),
        ("** power", "* power", True),
    ],
)
def test_a_notebook_s_class_is_known_by_all_that_it_uses(old, new, is_change):
    fingerprints = set()
    for cell in (CELL, CELL.replace(old, new)):
        notebook = {"__name__": "__main__"}
        exec(cell, notebook)
        fingerprints.add(inputs_of_object(notebook["Model"]).code)
    assert len(fingerprints) == 1 + is_change


SETTINGS_CELL = """
import dataclasses, enum, pathlib, types
import numpy as np, pandas as pd

@dataclasses.dataclass
class Config:
    rate: float = 0.1

class Plain:
    def __init__(self, size):
        self.size, self.itself = size, self

Kind = enum.Enum("Kind", "A B")
rng = np.random.default_rng(0)
loop = []
loop.append(loop)
SETTING = {}

def make():
    class Model:
        def fit(self):
            return SETTING, rng.random(), loop
    return Model
"""


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("Config({})", (1, 2)),
        ("Plain({})", (1, 2)),
        ("types.SimpleNamespace(rate={})", (1, 2)),
        ("Kind.{}", "AB"),
        ("np.{}", ("tanh", "sin")),
        ("pathlib.Path('{}')", "ab"),
        ("range({})", (1, 2)),
        ("np.zeros({})", ((2, 3), (3, 2))),
        ("pd.DataFrame(dict(a=['x', '{}'], b=1))", "yz"),
        ("{}", ([[1], [2, 3]], [[1, 2], [3]])),
        ("__import__('torch').full([2], {}, requires_grad=True)", (1.0, 2.0)),
        ("__import__('torch').nn.Dropout({})", (0.1, 0.2)),
        ("__import__('torch').{}", ("relu", "tanh")),
    ],
)
def test_a_notebook_s_settings_count_in_whatever_form_they_are_kept(setting, values):
    def fingerprint(value):
        notebook = {"__name__": "__main__"}
        exec(SETTINGS_CELL.format(setting.format(value)), notebook)
        return inputs_of_object(notebook["make"]()).code

    assert fingerprint(values[0]) == fingerprint(values[0]) != fingerprint(values[1])
