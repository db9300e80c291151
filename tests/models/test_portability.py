"""Other CPUs, a cache that cannot be written, and the GPU."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from ratexp.contracts import Training
from ratexp.errors import InputError
from ratexp.models.dbn import DBN, SupervisedDBN
from ratexp.models.engines import batched, gpu
from ratexp.models.learner import reconstruction_error
from tests.models.machines import clusters, same_weights

pytestmark = pytest.mark.slow
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ONE_EPOCH = """
import hashlib
import numpy as np
from ratexp.contracts import Samples, Training
from ratexp.models.engines.fast.engine import FastEngine
from ratexp.models.learner import Learner, untrained
from ratexp.models.recipe import Recipe

# Real-valued rows and sampled chains take both the dense and the sparse sums.
inputs, recipe = Samples.of(np.random.default_rng(0).random((530, 300)) ** 3), Recipe()
learner = Learner(1, inputs, None, Training(), "", *untrained(inputs, 70, None, recipe, 0, 1))
engine = FastEngine(learner, recipe, 2)
engine.start_epoch([learner.next_shuffle()], recipe.rates(530, 1))
engine.run(range(6))
digest = hashlib.sha256(engine.space.weights.tobytes()).hexdigest()
"""


def test_a_cpu_without_extensions_and_without_a_cache_gives_the_same_bits(tmp_path):
    (tmp_path / "file").touch()
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    there = subprocess.run(
        [sys.executable, "-c", ONE_EPOCH + "print(digest)"],
        env=os.environ | plain,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    here = {}
    exec(ONE_EPOCH, here)
    assert (there.stdout.strip(), there.stderr) == (here["digest"], "")


def test_encoding_needs_numpy_only(tmp_path):
    model = DBN([8], epochs=1)
    model.fit(clusters(), Training())
    model.save(tmp_path)
    script = """
import pathlib, sys
from ratexp.models.dbn import DBN
model = DBN([8])
model.load(pathlib.Path(sys.argv[1]))
model.decode(1, model.encode([[0] * 40])[0])
assert not {"torch", "numba", "pytorch_lightning"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(InputError, match=r"no CUDA GPU.*trainer=cpu"):
        DBN([8]).fit(clusters(), Training(accelerator="gpu", engine="batched"))


def test_a_recorded_block_replays_like_the_code(monkeypatch):
    """As a CUDA graph does, a trace freezes every Python value and refuses to read a tensor's."""

    def traced(work, state):
        before = [tensor.clone() for tensor in state]
        with gpu._tensor_cores():
            trace = make_fx(lambda: work())()
        for tensor, saved in zip(state, before, strict=True):
            tensor.copy_(saved)
        return trace

    monkeypatch.setattr(batched, "_MOST_STEPS_AT_ONCE", 2)
    eager, replayed = (SupervisedDBN([9], 2, weight_decay=0.1, label_weight=2) for _ in range(2))
    eager.fit(clusters(), Training(engine="batched"))
    monkeypatch.setattr(batched, "replayed", traced)
    replayed.fit(clusters(), Training(engine="batched"))
    assert same_weights(eager, replayed)
    assert torch.get_float32_matmul_precision() == "highest"


def has_learnt_the_clusters(model, data):
    """Whether the first layer rebuilds rows about as well as their prototypes do.

    With 5% of the bits flipped, those leave a squared error of 0.0475. An untrained layer leaves 0.19.
    """
    return reconstruction_error(model.rbms[0], data.test) < 0.06


@needs_gpu
@pytest.mark.parametrize("engine", ["batched", "reference"])
@pytest.mark.parametrize("make", [DBN, lambda *options: SupervisedDBN(*options, method="cd", label_weight=2)])
def test_the_gpu_learns_and_repeats_itself(engine, make):
    data, models = clusters(rows=4030), [make([16, 8], 3, 20) for _ in range(2)]
    for model in models:
        model.fit(data, Training(accelerator="gpu", engine=engine))
    assert same_weights(*models)
    assert has_learnt_the_clusters(models[0], data)


@needs_gpu
def test_seeds_train_together_on_the_gpu(tmp_path):
    data, training = clusters(rows=4030), Training(accelerator="gpu", engine="batched")
    trainings = [replace(training, seed=seed, checkpoints=tmp_path / str(seed)) for seed in range(3)]
    DBN([16, 8], 3, 20).fit_together(data, trainings)
    first_weights = []
    for one in trainings:
        model = DBN([16, 8], 3, 20)
        model.fit(data, one)
        first_weights.append(model.rbms[0].weights)
        assert has_learnt_the_clusters(model, data)
    assert len(np.unique(first_weights, axis=0)) == 3
