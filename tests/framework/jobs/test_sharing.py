"""A sweep's jobs reuse each other's work, and that changes no number."""

import itertools
import random
import re
import shutil
import tempfile
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from joblib import cpu_count

import ratexp as api
from ratexp.errors import InputError, RatexpWarning
from ratexp.framework.plugins.inputs import Watch
from ratexp.framework.store.sharing import counting_reuse, sharing_in
from ratexp.models import engines
from ratexp.models.dbn import DBN, SupervisedDBN
from ratexp.toolkit import shared

pytestmark = pytest.mark.slow

SWEEP = ("train", "-m", "tracking.enabled=false", "trainer.progress=false")
STAGED = (*SWEEP, "experiment=quick", "model=staged", "hydra.sweep.dir=sweep")
PLUGIN = {
    "__init__.py": """
        import os, warnings
        from pathlib import Path
        import numpy as np
        from ratexp import Report
        from ratexp.errors import RatexpWarning
        from ratexp.toolkit import shared

        class Staged:
            def __init__(self, depth: int):
                self.depth, self.unsaved = depth, 0

            def fit(self, dataset, training):
                def first_stage():
                    print("computing", flush=True)
                    if os.environ.pop("STAGED_DIES", None):
                        os._exit(9)
                    warnings.warn("The first stage is rough.", RatexpWarning)
                    shift = int(Path("shift" + ".txt").read_text())
                    return {"order": np.random.default_rng(training.seed + shift).permutation(dataset.width)}

                self.order = shared("stage", [dataset, training.seed], first_stage)["order"]
                self.unsaved = 7

            def encode(self, samples):
                return [samples[:, self.order[: 8 - layer]] for layer in range(self.depth)]

            def save(self, folder):
                np.save(folder / "order.npy", self.order)

            def load(self, folder):
                self.order = np.load(folder / "order.npy")

        class Listed(Staged):
            def __init__(self, sizes: list[int]):
                super().__init__(sum(sizes))

        class Other(Staged):
            pass

        class Spoiling(Staged):
            def fit(self, dataset, training):
                training.log(1, 1, {"ones": dataset.train.sum(), "process": os.getpid()})
                dataset.train_samples.stored[:] = 0
                self.order = np.arange(dataset.width)
                ballast[:] = ballast or [np.ones(50_000_000)]

        ballast = []  # 400 MB that stay, as a library's do

        def peek(run, times: int):
            return Report({"unsaved": times * run.model.unsaved})
        """,
    "conf/model/staged.yaml": "{_target_: staged.Staged, depth: 1}",
    "conf/model/other.yaml": "{_target_: staged.Other, depth: 1}",
    "conf/model/spoiling.yaml": "{_target_: staged.Spoiling, depth: 1}",
    "conf/analysis/peek.yaml": "peek: {_target_: staged.peek, times: 1}",
}


@pytest.fixture
def staged(workspace):
    for name, text in PLUGIN.items():
        file = workspace / "plugins" / "staged" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))
    Path("shift.txt").write_text("0")


def assert_equal_runs(job, alone):
    assert job.curves == alone.curves
    assert job.warnings == alone.warnings
    for own, other in zip(job.layers, alone.layers, strict=True):
        assert np.array_equal(own.patterns(own.train), other.patterns(other.train))
        assert np.array_equal(own.patterns(own.test), other.patterns(other.test))
    assert job.tables.keys() == alone.tables.keys()
    for name, table in alone.tables.items():
        pd.testing.assert_frame_equal(job.tables[name], table, check_exact=True)


# For each key, values of which a sweep has one, or two that must not be mistaken for each other.
VALUES = {
    "model": ["dbn", "supervised_dbn"],
    "model.widths": ["[8,6]", "[8,6,4]", "[8,5]", "[6,6]"],
    "model.epochs": [1, 2],
    "model.learning_rate": [0.1, 0.05],
    "model.states": ["threshold", "sample", "probability"],
    "model.rate_schedule": ["linear", "constant"],
    "model.init_scale": ["null", 4],
    "model.snapshots": ["null", "[0,1]"],
    "data.samples": [500, 600],
    "data.seed": [0, 1],
    "trainer.engine": ["fast", "reference", "batched"],
    "seed": [0, 1],
}


@st.composite
def grids(draw):
    swept = ["model.widths", draw(st.sampled_from([key for key in VALUES if key != "model.widths"]))]
    return {key: draw(st.permutations(values))[: 1 + (key in swept)] for key, values in VALUES.items()}


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(grid=grids())
@example(grid={"model.widths": ["[8,6]", "[8,6,4]"], "trainer.engine": ["fast", "reference"]})
@example(grid={"model.widths": ["[8,6,4]", "[8,6]", "[8,5,4]"], "model.states": ["probability", "sample"]})
def test_each_job_of_a_sweep_equals_a_run_on_its_own(ratexp, grid):
    grid = {"model": ["dbn"], "data.samples": [500], "model.epochs": [1], "seed": [0]} | grid
    folder = tempfile.mkdtemp(dir=".")
    typed = [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]
    ratexp(*SWEEP, *typed, "analysis=[]", f"hydra.sweep.dir={folder}")

    for number, values in enumerate(itertools.product(*grid.values())):
        own = dict(zip(grid, values, strict=True))
        model, seed = own.pop("model"), own.pop("seed")
        alone = api.train("synthetic", model, [], seed, overrides=[f"{key}={x}" for key, x in own.items()])
        job = api.load_run(f"{folder}/{number}")
        assert_equal_runs(job, alone)
        for rbm, other in zip(job.model.rbms, alone.model.rbms, strict=True):
            assert all(map(np.array_equal, rbm.arrays().values(), other.arrays().values()))


def test_no_layer_is_taken_for_one_that_differs_in_a_single_option():
    rows = np.random.default_rng(0).random((300, 12)) < 0.4
    labels = np.arange(300) % 2
    first = {"rows": rows, "labels": labels, "seed": 0, "engine": "fast", "widths": [6], "epochs": 1}
    changes = {"rows": rows[::-1], "labels": 1 - labels, "seed": 1, "engine": "reference", "widths": [5]}
    changes |= {"epochs": 2, "batch_size": 50, "learning_rate": 0.2, "method": "cd", "gibbs_steps": 2}
    changes |= {"weight_decay": 0.1, "states": "sample", "label_weight": 1, "init_scale": 2, "snapshots": [1]}
    changes |= {"rate_schedule": "late", "reconstruction": "probability"}
    assert changes.keys() >= SupervisedDBN([1]).get_params().keys()

    def fit(rows, labels, seed, engine, **options):
        dataset = api.Dataset(rows, rows, labels, labels)
        SupervisedDBN(**options).fit(dataset, api.Training(seed, engine=engine, threads=1))

    with counting_reuse(Path()) as reused, sharing_in(Path()), Watch({"_target_": "ratexp.models.dbn.DBN"}):
        for options in (first, *(first | {key: value} for key, value in changes.items()), first):
            fit(**options)
    assert reused == {"layer": 1}


def test_a_network_that_begins_a_finished_one_passes_no_row_up(ratexp, monkeypatch):
    passed = []

    def spy(rbm, *arguments):
        passed.append(len(rbm.hidden_bias))
        return passed_up(rbm, *arguments)

    passed_up = engines.passed_up
    monkeypatch.setattr(engines, "passed_up", spy)
    command = [*SWEEP, "data.samples=500", "model.epochs=1", "analysis=[]", "hydra/launcher=basic"]
    ratexp(*command, "model.widths=[8,6,4]")
    for_the_deepest, passed[:] = list(passed), []
    assert "3 encoded layers, 3 layers" in ratexp(*command, "model.widths=[8,6,4],[8,6],[8]").out
    assert passed == for_the_deepest


def test_a_network_with_reused_layers_has_their_curves_warning_and_checkpoints():
    rows = np.ones((200, 12), bool)  # so every layer collapses

    def fit(widths, checkpoints):
        points, network = [], DBN(widths, epochs=2, snapshots=[0, 2])
        training = api.Training(0, Path(checkpoints), log=lambda *point: points.append(point))
        with pytest.warns(RatexpWarning, match="collapsed") as caught:
            network.fit(api.Dataset(rows, rows), training)
        return points, [str(each.message) for each in caught], network.rbms[-1].weights.tolist()

    with counting_reuse(Path()) as reused, sharing_in(Path()), Watch({"_target_": "ratexp.models.dbn.DBN"}):
        fit([6, 4], "first")
        on_top = fit([6, 4, 3], "second")
    assert reused == {"layer": 2}
    assert {file.name for file in Path("second").iterdir()} == {f"layer-{n}.npz" for n in (1, 2, 3)}
    assert on_top == fit([6, 4, 3], "alone") == fit([6, 4, 3], "second")


def test_a_model_that_is_wrongly_declared_stacked_is_refused(ratexp, staged):
    Path("plugins/staged/plugin.yaml").write_text("components: {staged.Listed: {stacked: sizes}}")
    Path("plugins/staged/conf/model/listed.yaml").write_text("{_target_: staged.Listed, sizes: [1]}")
    command = (*SWEEP, "experiment=quick", "model=listed", "hydra/launcher=basic")
    assert "2 encoded layers" in ratexp(*command, "model.sizes=[1,1,1],[1,1]").out
    assert "Remove the trait stacked" in ratexp(*command, "model.sizes=[1],[2]", code=1).err


def test_a_model_that_spoils_its_rows_leaves_the_next_job_s_whole(ratexp, staged):
    ratexp(*STAGED, "model=spoiling", "seed=range(3)", "hydra/launcher=basic")
    runs = [api.load_run(f"sweep/{job}") for job in range(3)]
    assert {run.curves[0]["ones"] for run in runs} == {api.load_run("sweep/0").dataset.train.sum()}


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_the_workers_that_started_early_do_all_jobs(staged, spawn):
    sweep = spawn(*STAGED, "model=spoiling", "seed=range(4)")
    assert sweep.wait() == 0, sweep.output()
    workers = int(re.search(r"(\d+) jobs at a time", sweep.output())[1])
    assert len({api.load_run(f"sweep/{job}").curves[0]["process"] for job in range(4)}) <= workers


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_the_layer_during_which_a_process_does_its_imports_is_shared_too(spawn, engine):
    job = ("data.samples=500", "model.epochs=1", "analysis=[]", f"trainer.engine={engine}")
    sweep = spawn("train", "-m", *job, "model.widths=[8],[8,6]", "hydra/launcher=basic")
    assert sweep.wait() == 0 and re.search(r"Reused: .*\b1 layer", sweep.output()), sweep.output()


def test_layers_fits_and_controls_are_reused_and_equal_those_of_a_sweep_that_shares_nothing(ratexp):
    command = [*SWEEP, "data.samples=1000", "model.epochs=1", "model.widths=[8,6]", "seed=0,1"]
    command += ["analysis=[controls,relevance]", "analysis.controls.kinds=[unrelated_network]"]
    command += ["analysis.controls.min_count=10,5"]
    out = ratexp(*command, "hydra.sweep.dir=shared").out
    assert "Reused:  2 baselines, 2 control networks, 3 data sets, 2 layers, 4 power laws, " in out
    assert "power laws, 2 quick fits and 2 trained models" in out
    assert "Reused" not in ratexp(*command, "hydra.sweep.dir=apart", "trainer.share=false").out
    for job in range(4):
        one, other = api.load_run(f"shared/{job}"), api.load_run(f"apart/{job}")
        assert_equal_runs(one, other)
        assert one.inputs == other.inputs
        assert [each.code for each in one.results] == [each.code for each in other.results]


def test_a_plugin_shares_a_stage_across_commands_with_its_warnings_and_its_inputs(ratexp, staged):
    out = ratexp(*STAGED, "model.depth=2,3", "analysis=mu_fit").out
    assert out.count("computing") == 1
    assert "Reused:  1 data set, 1 pair fit, 2 quick fits and 1 stage" in out
    assert "computing" not in ratexp(*STAGED, "model.depth=1", "analysis=mu_fit").out

    first, last = api.load_run("sweep/0"), api.load_run("sweep/2")
    assert last.warnings == ["The first stage is rough."]
    assert last.code == first.code and "shift.txt" in last.inputs["model"]["files"]
    assert ratexp("rerun", "sweep", "tracking.enabled=false").out.count("computing") == 1

    shutil.move("sweep/1", "moved")
    shutil.rmtree("sweep")
    moved = api.load_run("moved")
    assert np.array_equal(moved.model.order, first_order(moved.dataset.width, 0))


def test_two_models_of_one_module_do_not_get_each_other_s_stage(ratexp, staged):
    sweep = (*SWEEP, "experiment=quick", "model=staged,other", "hydra/launcher=basic")
    assert ratexp(*sweep).out.count("computing") == 2


@pytest.mark.parametrize("draw", [random.random, np.random.random, lambda: torch.rand(1).item()])
def test_work_that_moves_a_global_generator_is_done_by_each_job(draw):
    with counting_reuse(Path()) as reused, sharing_in(Path()), Watch(None):
        first, second = (shared("draw", [], lambda: {"number": draw()}) for _ in range(2))
        for _ in range(2):
            shared("constant", [], lambda: {"number": 1})
    assert first != second and reused == {"constant": 1}


def first_order(width, shift):
    return np.random.default_rng(shift).permutation(width)


def test_an_entry_that_is_damaged_gone_or_outdated_is_made_again(ratexp, staged):
    ratexp(*STAGED, "model.depth=1")
    for entry in Path("sweep/.shared").glob("*.npz"):
        content = bytearray(entry.read_bytes())
        content[content.rfind(b"\x93NUMPY") + 200] ^= 1  # within the last array
        entry.write_bytes(content)
    assert "computing" in ratexp(*STAGED, "model.depth=2").out
    shutil.rmtree("sweep/.shared")
    assert "computing" in ratexp(*STAGED, "model.depth=3").out

    for job in range(3):
        shutil.rmtree(f"sweep/{job}")  # which leaves the entries alone to know what was read
    Path("shift.txt").write_text("1")
    assert "computing" in ratexp(*STAGED, "model.depth=3").out
    run = api.load_run("sweep/2")
    assert np.array_equal(run.model.order, first_order(run.dataset.width, 1))


def test_a_reused_model_has_all_that_its_fit_leaves(ratexp, staged):
    assert "1 trained model" in ratexp(*STAGED, "analysis=peek", "analysis.peek.times=1,2").out
    assert api.load_run("sweep/1").metrics == {"unsaved": 14}
    assert Path("sweep/1/data.npz").samefile("sweep/0/data.npz")


def test_a_job_that_dies_while_it_holds_an_entry_blocks_nobody(ratexp, staged, spawn, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("STAGED_DIES", "1")
        assert spawn(*STAGED, "model.depth=1,2", "hydra/launcher=basic").wait() == 9
    assert ratexp(*STAGED, "model.depth=1,2").out.count("computing") == 1


def test_a_later_seed_has_the_main_figures_until_the_rest_are_asked_for(ratexp):
    def pictures(job):
        return {file.stem for file in Path(f"sweep/{job}/figures").glob("*.png")}

    command = (*SWEEP, "experiment=quick", "analysis=[tradeoff,mu_fit]", "hydra.sweep.dir=sweep")
    ratexp(*command, "seed=0")
    ratexp(*command, "seed=1")
    assert pictures(0) == set(api.load_run("sweep/0").figure_names) > pictures(1)
    assert {"headline", "distributions"} <= pictures(1) <= {"headline", "distributions", "tradeoff"}
    page = Path("sweep/1/report.html").read_text()
    assert "ratexp figures" in page and ".png is missing" not in page

    ratexp("figures", "sweep/1")
    run = api.load_run("sweep/1")
    assert pictures(1) == set(run.figure_names) and Path("sweep/1/figures/mu_fit.csv").exists()
    assert all(caption for result in run.results for caption in result.captions.values())
    assert "ratexp figures" not in Path("sweep/1/report.html").read_text()


def test_what_cannot_be_stored_is_refused_outside_a_sweep_too():
    with pytest.raises(InputError, match="cannot take this DataFrame"):
        shared("table", [], lambda: {"table": pd.DataFrame()})
