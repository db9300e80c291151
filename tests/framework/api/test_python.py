"""The Python door: the same jobs as the commands, with objects going in and coming out."""

import io
import os
import pickle
import re
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from ratexp import (
    DBN,
    Dataset,
    InputError,
    RatexpError,
    RatexpWarning,
    analyze,
    load_run,
    load_runs,
    save_run,
    train,
)
from ratexp.data.synthetic import hierarchy
from ratexp.data.table.example import loans

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
UNTRACKED = ["tracking.enabled=false"]
DATA = hierarchy(samples=2000, test_samples=300, bits=24)


class Prefix:
    """As a notebook would define it: no plugin offers this class."""

    def __init__(self, widths=(8, 5), hook=None):
        self.widths, self.hook = widths, hook

    def fit(self, dataset, training):
        self.order = np.random.default_rng(training.seed).permutation(dataset.width)
        if self.hook:
            self.hook()

    def encode(self, samples):
        return [samples[:, self.order[:width]] for width in self.widths]

    def save(self, folder):
        np.save(folder / "order.npy", self.order)

    def load(self, folder):
        self.order = np.load(folder / "order.npy")


@pytest.fixture
def notebook(monkeypatch):
    """Makes Prefix a class of a loaded module, and gives the function that forgets it."""
    module = type(sys)("notebook")
    module.Prefix = Prefix
    monkeypatch.setitem(sys.modules, "notebook", module)
    monkeypatch.setattr(Prefix, "__module__", "notebook")
    return lambda: monkeypatch.delattr(module, "Prefix")


def assert_same_tables(left, right):
    assert list(left.tables) == list(right.tables)
    for name, table in left.tables.items():
        pd.testing.assert_frame_equal(table, right.tables[name], check_exact=True)
    assert (left.findings, left.metrics) == (right.findings, right.metrics)


def pixels(figure):
    picture = io.BytesIO()
    figure.savefig(picture, format="raw", dpi=40)
    return picture.getvalue()


@pytest.mark.real_figures
def test_python_and_the_command_line_give_identical_tables_and_share_a_folder(ratexp, workspace):
    options = ["data.samples=3000", "data.bits=32", "model.epochs=2"]
    before = dict(os.environ)
    network = DBN(np.array([12, 8]), batch_size=20)
    run = train("synthetic", network, ["mu_fit"], seed=3, overrides=options)
    assert [path.name for path in workspace.iterdir()] == ["plugins"]
    assert not {name for name in os.environ.keys() - before.keys() if name.startswith("MLFLOW")}
    assert repr(run.model) == "DBN(widths=[12, 8], epochs=2, batch_size=20)" != repr(network)

    command = ("train", *options, "model.widths=[12,8]", "model.batch_size=20", "analysis=mu_fit", "seed=3")
    ratexp(*command, *UNTRACKED, "hydra.run.dir=typed")
    stored = load_run("typed")
    assert_same_tables(run, stored)
    assert stored.config == run.config
    assert pixels(stored.figure("mu_fit")) == pixels(run.figure("mu_fit"))

    save_run(run, "saved", UNTRACKED)
    assert "already finished" in ratexp(*command, *UNTRACKED, "hydra.run.dir=saved").out
    for file in Path("typed").rglob("*.csv"):
        assert file.read_bytes() == Path("saved", *file.parts[1:]).read_bytes()
    with pytest.raises(InputError, match="is in use"):
        save_run(run, "typed")


def test_a_dataframe_is_read_as_its_file_is(ratexp):
    frame = loans(600)
    frame.to_csv("loans.csv", index=False)
    options = ["data.label=decision", "model.leaves=[8,2]", *UNTRACKED]
    with pytest.warns(RatexpWarning, match="applicant_id"):
        run = train(frame, "tree", ["adequacy"], folder="frame", overrides=options)
    assert any("applicant_id" in warning for warning in run.warnings)
    table = ("data=table", "data.path=loans.csv", "model=tree", "analysis=adequacy")
    ratexp("train", *table, *options, "hydra.run.dir=file")
    for name in ("layers", "adequacy", "rules"):
        pd.testing.assert_frame_equal(run.tables[name], load_run("file").tables[name])
    assert ratexp("explain", "frame", "loans.csv").out == ratexp("explain", "file", "loans.csv").out


def test_an_array_of_pictures_has_a_fifth_held_out():
    pictures = DATA.train.reshape(-1, 4, 6)
    dataset = train(pictures, Prefix(), []).dataset
    assert (len(dataset.train), len(dataset.test), dataset.image_shape) == (1600, 400, (4, 6))
    assert sorted(map(bytes, [*dataset.train, *dataset.test])) == sorted(map(bytes, DATA.train))


def test_a_notebook_s_model_makes_an_ordinary_run_that_opens_without_its_class(ratexp, tracked, notebook):
    run = train(DATA, Prefix(), ["mu_fit"], folder="run")
    (mirrored,) = tracked()[1].values()
    assert (mirrored.info.status, mirrored.data.params["model.widths"]) == ("FINISHED", "[8, 5]")
    assert np.array_equal(load_run("run").model.order, run.model.order)
    with pytest.raises(InputError, match=r"model.widths was \[8, 5\] and is now \[4\]"):
        train(DATA, Prefix([4]), ["mu_fit"], folder="run")
    with pytest.raises(InputError, match="data have changed"):
        train(Dataset(DATA.test, DATA.train), Prefix(), ["mu_fit"], folder="run")

    notebook()
    ratexp("analyze", "run=run", "analysis=[controls,adequacy,generation]", "analysis.controls.min_count=5")
    stored = load_run("run")
    assert {"controls", "adequacy"} <= stored.tables.keys() and len(load_runs("run")) == 2
    assert all(stored.figure(name).axes for name in stored.figure_names)
    with pytest.raises(RatexpError, match=r"notebook\.Prefix, which no built-in or plugin offers"):
        _ = stored.model


def test_a_model_whose_arguments_cannot_be_recorded_is_not_taken_for_another(notebook):
    run = train(DATA, Prefix(hook=int), [], folder="run", overrides=UNTRACKED)
    assert analyze(run, "echo", overrides=UNTRACKED).model.hook is int
    with pytest.raises(InputError, match="different config"):
        train(DATA, Prefix(hook=float), [], folder="run", overrides=UNTRACKED)
    with pytest.raises(RatexpError, match="could not be recorded"):
        _ = load_run("run").model


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ({"overrides": ["model.widht=[3]"]}, ["model.widht=[3]"]),
        ({"seed": -1}, ["seed=-1"]),
        ({"analysis": ["mu_fti"]}, ["analysis=[mu_fti]"]),
        ({"model": "tree", "overrides": "model.leaves=[2,4]"}, ["model=tree", "model.leaves=[2,4]"]),
    ],
)
def test_both_doors_give_the_same_error(ratexp, call, arguments):
    with pytest.raises(InputError) as error:
        train("synthetic", **call)
    assert ratexp("train", *arguments, code=1).err == f"error: {error.value}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": DATA.train * 255.0}, r"must lie in \[0, 1\]"),
        ({"data": [0, 1, 1]}, "a row for each"),
        ({"model": Prefix}, "not its class"),
        ({"model": object()}, "is no model"),
        ({"overrides": ["data.samples=5"]}, "give a ratexp.Dataset"),
        ({"overrides": ["hydra.run.dir=x"]}, "folder="),
        ({"data": "mnist", "overrides": ["experiment=label_cost"]}, "is a sweep"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_folder(arguments, message):
    with pytest.raises(InputError, match=message):
        train(**{"data": DATA, "folder": "run"} | arguments)
    assert not Path("run").exists()


def test_an_analysis_is_added_with_its_options_and_a_failure_loses_nothing():
    run = train(DATA, Prefix(), [])
    first = analyze(run, "echo", text="<b>$x$")
    assert "echo" not in run.tables and first.metrics["<b>$x$"] == 1
    assert analyze(first, "echo").findings == first.findings
    assert "<b>$x$" not in first._repr_html_() and "&lt;b&gt;$x$" in first._repr_html_()
    with pytest.raises(InputError, match=r"Did you mean analysis\.echo\.text"):
        analyze(run, "echo", txet="a")
    with pytest.raises(InputError, match="It has: distributions"):
        run.figure("mu_fit")
    with pytest.raises(RatexpError, match="The analysis echo failed") as error:
        train(DATA, Prefix(), ["echo", "tradeoff"], overrides=["analysis.echo.fail=true"])
    assert "tradeoff" in error.value.run.tables


@pytest.mark.real_figures
def test_a_run_can_be_pickled_and_its_figures_are_live():
    for folder in (None, "run"):
        run = train(DATA, DBN([6, 4], epochs=1), [], folder=folder, overrides=UNTRACKED)
        copy = pickle.loads(pickle.dumps(run))
        assert_same_tables(run, copy)
        assert np.array_equal(copy.train_again(copy.dataset).rbms[0].weights, run.model.rbms[0].weights)
    figure = copy.figure("distributions")
    assert isinstance(figure, Figure) and len(figure.axes[0].lines) == 2
    figure.axes[0].set_title("Mine")
    figure.savefig("mine.pdf")
    assert b"/Type3" not in Path("mine.pdf").read_bytes()
    assert pixels(figure) != pixels(copy.figure("distributions"))


def test_runs_and_sweeps_make_one_table(ratexp):
    quick = ("train", "experiment=quick", *UNTRACKED)
    ratexp(*quick, "-m", "model.widths=[10,8],[9,8,6]", "hydra.sweep.dir=all/sweep")
    ratexp(*quick, "model.fail=raise", "hydra.run.dir=all/failed", code=1)
    ratexp(*quick, "seed=1", "model.widths=[10,8]", "trainer.threads=1", "hydra.run.dir=all/one")
    assert len(analyze("all/sweep", "echo", overrides=UNTRACKED)) == 2
    with pytest.warns(RatexpWarning, match="all/failed is left out"):
        table = load_runs("all/sweep", Path("all"), load_run("all/one"))
    assert list(table.columns[:7]) == ["run", "name", "folder", "seed", "model.widths", "layer", "width"]
    assert table.groupby(["seed", "model.widths"])["width"].agg(list).to_dict() == {
        (0, "[10,8]"): [10, 8],
        (0, "[9,8,6]"): [9, 8, 6],
        (1, "[10,8]"): [10, 8],
    }
    assert table["hello"].notna().tolist() == [True] * 5 + [False] * 2
    assert table["resolution"][:2].tolist() == load_run("all/sweep/0").tables["layers"]["resolution"].tolist()
    with pytest.raises(InputError, match="nowhere is not a folder"):
        load_runs("nowhere")


def test_ctrl_c_ends_one_call_and_spoils_no_other(notebook, tracked):
    class Impatient(Prefix):
        presses = [signal.SIGINT]  # noqa: RUF012

        def fit(self, dataset, training):
            if self.presses:
                signal.raise_signal(self.presses.pop())
            super().fit(dataset, training)

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(DATA, Impatient(), [], folder="run")
    assert [run.info.status for run in tracked()[1].values()] == ["KILLED"]
    assert signal.getsignal(signal.SIGINT) is handler
    assert len(train(DATA, Impatient(), [], folder="run").tables["layers"]) == 2
    assert [run.info.status for run in tracked()[1].values()] == ["FINISHED"]


def test_ctrl_c_waits_for_an_import_to_end(monkeypatch):
    Path("slow_library.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nis_whole = True\n")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(KeyboardInterrupt):
        train(DATA, Prefix(hook=lambda: __import__("slow_library")), [])
    assert sys.modules.pop("slow_library").is_whole


def test_another_thread_can_train_and_the_caller_s_warning_filters_count():
    with ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(train, DATA, Prefix(), []).result().layers) == 2
    constant = Dataset(np.zeros((20, 9)), np.zeros((2, 9)))
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("ignore", RatexpWarning)
        assert "Layer 1 collapsed" in train(constant, Prefix(), []).warnings[0]
    assert not [each for each in shown if each.category is RatexpWarning]


def test_a_caller_s_own_hydra_is_left_alone():
    from hydra import compose, initialize_config_dir, version

    Path("mine.yaml").write_text("answer: 42")
    with initialize_config_dir(str(Path.cwd()), job_name="mine", version_base="1.2"):
        train(DATA, Prefix(), [])
        config = compose("mine", return_hydra_config=True)
        assert (config.answer, config.hydra.job.name, str(version.getbase())) == (42, "mine", "1.2")


def test_importing_changes_no_environment_variable_and_loads_nothing_heavy():
    code = (
        "import os, sys; before = dict(os.environ); import ratexp, ratexp.framework.tracking.mirror;"
        "[getattr(ratexp, name) for name in ratexp.__all__ if name not in ('RuleExplainer', 'probe')];"
        "assert dict(os.environ) == before; assert not {'torch', 'mlflow', 'hydra'} & set(sys.modules)"
    )
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "KMP"))}
    assert subprocess.run([sys.executable, "-c", code], env=bare, check=False).returncode == 0


def test_the_readme_s_example_runs_in_a_jupyter_kernel(workspace):
    from nbclient import NotebookClient
    from nbformat import v4

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    (example,) = (block for block in blocks if "ratexp.train(" in block)
    cells = [v4.new_code_cell(code) for code in (example, "run")]
    NotebookClient(v4.new_notebook(cells=cells), timeout=None, startup_timeout=600).execute()
    shown = [cell.outputs[-1]["data"] for cell in cells]
    assert "image/png" in shown[0]
    assert "<table" in shown[1]["text/html"] and "escort" in shown[1]["text/html"]
    printed = "".join(output.get("text", "") for output in cells[0].outputs)
    assert "layer 3/3" in printed and "Warning" not in printed
    assert [path.name for path in workspace.iterdir()] == ["plugins"]
