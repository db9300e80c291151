"""`ratexp probe`, on networks that are saved in folders or come from a plugin."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from ratexp import load_run, probe

timm, transformers = map(pytest.importorskip, ("timm", "transformers"))
pytestmark = pytest.mark.slow

QUICK = ["analysis=[]", "tracking.enabled=false"]
WORDS = [f"w{number}" for number in range(30)]
RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.choice(WORDS, size)) for size in RNG.integers(1, 9, 100)]


def save_bert(folder, seed):
    torch.manual_seed(seed)
    config = transformers.BertConfig(
        vocab_size=35, hidden_size=12, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16
    )
    module = transformers.BertModel(config)
    module.save_pretrained(folder)
    Path(folder, "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
    return module


def have_the_same_states(first, second):
    pairs = zip(first.layers, second.layers, strict=True)
    return all(np.array_equal(one.train, other.train) and one.name == other.name for one, other in pairs)


def test_a_folder_on_texts_is_pythons_probe_and_is_held_to_its_weights_and_inputs(ratexp):
    module = save_bert("bert", 0)
    Path("lines.txt").write_bytes(("\ufeff" + "\r\n\r\n".join(TEXTS)).encode())
    command = ["probe", "network=bert", "inputs=lines.txt", *QUICK, "hydra.run.dir=run"]
    assert "encoder.layer.1" in ratexp(*command).out
    tokens = transformers.AutoTokenizer.from_pretrained("bert")(TEXTS, padding="max_length", max_length=20)
    assert have_the_same_states(load_run("run"), probe(module, tokens, analysis=[]))
    assert load_run("run").name == "probe of bert on lines.txt, seed 0"

    ratexp("analyze", "run=run", "analysis=controls", "tracking.enabled=false")
    assert "untrained" in set(pd.read_csv("run/controls.csv")["control"])
    ratexp("rerun", "run", "hydra.run.dir=again", "tracking.enabled=false")
    assert have_the_same_states(load_run("run"), load_run("again"))
    assert "already finished" in ratexp(*command).out
    save_bert("bert", 1)
    assert "has changed" in ratexp(*command, code=1).err
    save_bert("bert", 0)
    Path("lines.txt").write_text("\n".join(TEXTS[::-1]))
    assert "have changed" in ratexp(*command, code=1).err


def test_a_sweep_of_networks_and_pooling_has_one_report_and_one_parent(ratexp, tracked):
    save_bert("early", 0), save_bert("late", 1)
    pd.DataFrame({"Stars": RNG.integers(2, size=100), "Review": TEXTS}).to_csv(
        "reviews.csv", index=False, encoding="utf-16"
    )
    swept = ["network=early,late", "pool=mean,last", "inputs=reviews.csv", "labels=stars", "encoding=utf-16"]
    ratexp("probe", "-m", *swept, "analysis=[]", "hydra.sweep.dir=sweep")
    summary = pd.read_csv("sweep/summary.csv")
    assert summary.groupby(["model.network", "model.pool"])["resolution"].sum().nunique() > 2
    assert load_run("sweep/3").dataset.label_names == ("0", "1")
    parents = [run.data.tags.get("mlflow.parentRunId") for run in tracked()[1].values()]
    assert len(parents) == 5 and len(set(parents)) == 2


def test_timm_on_a_folder_of_pictures_and_on_their_array(ratexp):
    module = timm.create_model("resnet10t", channels=(8, 8, 16, 16), num_classes=2)
    timm.models._hub.save_for_hf(
        module, "resnet", model_args={"channels": [8, 8, 16, 16]}, safe_serialization=True
    )
    pixels = RNG.integers(256, size=(30, 20, 24, 3), dtype=np.uint8)
    np.save("pixels.npy", pixels)
    for number, picture in enumerate(pixels):
        (folder := Path("pets", ("cat", "dog")[number // 15])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{number:02}.png")
    for inputs in ("pets", "pixels.npy"):
        ratexp("probe", "network=resnet", f"inputs={inputs}", "size=32", *QUICK, f"hydra.run.dir=of_{inputs}")
    assert have_the_same_states(load_run("of_pets"), load_run("of_pixels.npy"))
    assert load_run("of_pets").dataset.label_names == ("cat", "dog")


def test_a_plugins_network_with_a_trainers_checkpoint(ratexp):
    (conf := Path("plugins/own_networks/conf/networks")).mkdir(parents=True)
    (conf / "small.yaml").write_text("_target_: own_networks.small\nwidth: 20")
    source = "from torch.nn import *\nsmall = lambda width: Sequential(Linear(5, width), Linear(width, 9))"
    Path("plugins/own_networks/__init__.py").write_text(source)
    module, rows = nn.Sequential(nn.Linear(5, 20), nn.Linear(20, 9)), RNG.normal(size=(100, 5))
    torch.save({"epoch": 3, "state_dict": module.state_dict(prefix="net.")}, "last.ckpt")
    np.save("rows.npy", rows)
    ratexp("probe", "network=small", "checkpoint=last.ckpt", "inputs=rows.npy", *QUICK, "hydra.run.dir=run")
    assert have_the_same_states(load_run("run"), probe(module, rows, analysis=[]))


def test_a_probe_from_python_takes_a_name_and_tags_and_is_not_rerun(ratexp):
    overrides = ["tracking.enabled=false", "tracking.name=first", "tracking.tags.team=vision"]
    for folder in (None, "run"):
        run = probe(
            nn.Linear(5, 3), RNG.normal(size=(30, 5)), analysis=[], folder=folder, overrides=overrides
        )
        assert (run.name, run.tags) == ("first", {"team": "vision"})
    assert "Repeat that call" in ratexp("rerun", "run", code=1).err


def test_mistakes_are_named_and_a_networks_own_code_is_not_run(ratexp):
    Path("lines.txt").write_text("\n".join(TEXTS))
    Path("custom").mkdir()
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    Path("custom/config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    Path("custom/own.py").write_text("open('it_ran', 'w').close()")
    for arguments, message in (
        (["network=custom", "inputs=lines.txt"], "needs its own code"),
        (["network=plugins", "inputs=lines.txt"], "a folder with a config.json"),
        (["network=custom", "inputs=gone.txt"], "does not exist"),
        (["inputs=lines.txt"], "network needs a value"),
        (["network=custom", "inputs=lines.txt", "encoding=utf-32"], "Name its encoding"),
        (["network=custom", "inputs=lines.txt", "layers=[0,1.10]"], "in quotes"),
        (["network=custom", "inputs=lines.txt", "pool=max"], "'mean', 'first', 'last' or 'none'"),
    ):
        assert message in ratexp("probe", *arguments, *QUICK, code=1).err
    assert not Path("it_ran").exists()
