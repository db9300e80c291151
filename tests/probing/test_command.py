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
save_file = pytest.importorskip("safetensors.torch").save_file
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace", "figures")]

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
    assert "lines.txt has changed" in ratexp(*command, code=1).err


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
    command = [
        "probe",
        "network=small",
        "checkpoint=last.ckpt",
        "inputs=rows.npy",
        *QUICK,
        "hydra.run.dir=run",
    ]
    ratexp(*command)
    assert have_the_same_states(load_run("run"), probe(module, rows, analysis=[]))
    Path("plugins/own_networks/__init__.py").write_text(source.replace("9", "8"))
    torch.save({}, "last.ckpt")
    assert "own_networks has changed, last.ckpt has changed" in ratexp(*command, code=1).err


def test_a_folders_weights_are_loaded_under_a_compilers_prefix_and_any_that_a_layer_lacks_are_refused(ratexp):
    module, tokens = save_bert("bert", 0), RNG.integers(1, 35, (30, 6), dtype=np.int16)
    np.save("tokens.npy", tokens)
    weights = {
        name: each for name, each in module.state_dict(prefix="_orig_mod.").items() if "pool" not in name
    }
    save_file(weights, "bert/model.safetensors")
    ratexp("probe", "network=bert", "inputs=tokens.npy", *QUICK, "hydra.run.dir=run")
    assert have_the_same_states(load_run("run"), probe(module, tokens.astype(int), analysis=[]))

    del weights["_orig_mod.encoder.layer.1.attention.self.query.bias"]
    save_file(weights, "bert/model.safetensors")
    error = ratexp("probe", "network=bert", "inputs=tokens.npy", *QUICK, code=1).err
    assert "'encoder.layer.1'" in error and "not loaded" in error and "query.bias" in error


def test_a_checkpoint_may_have_another_head_but_no_other_blocks(ratexp):
    def saved(name, **options):
        module = timm.create_model("resnet10t", channels=(8, 8, 16, 16), **options)
        torch.save(module.state_dict(prefix="model._orig_mod."), name)
        return module

    arguments = {"model_args": {"channels": [8, 8, 16, 16]}, "safe_serialization": True}
    timm.models._hub.save_for_hf(saved("own.pt", num_classes=2), "resnet", **arguments)
    tuned, _ = saved("tuned.pt", num_classes=5), saved("deeper.pt", layers=(1, 2, 1, 1))
    np.save("rows.npy", rows := RNG.normal(size=(30, 3, 16, 16)))
    command = ["probe", "network=resnet", "inputs=rows.npy", *QUICK]
    ratexp(*command, "checkpoint=tuned.pt", "hydra.run.dir=run")
    assert have_the_same_states(load_run("run"), probe(tuned, rows, analysis=[]))
    assert "not loaded" in ratexp(*command, "checkpoint=tuned.pt", "layers=[layer4,fc]", code=1).err
    assert "no place for layer2.1" in ratexp(*command, "checkpoint=deeper.pt", code=1).err


def test_an_array_of_sounds_gets_its_networks_preparation_and_a_mask(ratexp):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    convolutions = {"conv_dim": (6,), "conv_stride": (5,), "conv_kernel": (10,)}
    config = transformers.Wav2Vec2Config(**sizes, **convolutions, num_conv_pos_embedding_groups=2)
    module, extractor = transformers.Wav2Vec2Model(config), transformers.Wav2Vec2FeatureExtractor()
    module.save_pretrained("speech"), extractor.save_pretrained("speech")
    sounds = [RNG.integers(1, 9000, length, dtype=np.int16) for length in RNG.integers(30, 100, 30)]
    np.save("sounds.npy", [np.pad(sound, (0, 100 - len(sound))) for sound in sounds])
    ratexp("probe", "network=speech", "inputs=sounds.npy", *QUICK, "hydra.run.dir=run")
    options = {"padding": "max_length", "max_length": 100, "return_attention_mask": True}
    batch = extractor([sound / 2**15 for sound in sounds], sampling_rate=16000, **options)
    assert have_the_same_states(load_run("run"), probe(module, batch.convert_to_tensors("pt"), analysis=[]))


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
    Path("empty.txt").write_text(" \n\n")
    pd.DataFrame({"text": TEXTS, "kind": ["a", "b", "", "b"] * 25}).to_csv("gaps.csv", index=False)
    Path("custom").mkdir()
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    Path("custom/config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    Path("custom/own.py").write_text("open('it_ran', 'w').close()")
    for arguments, message in (
        (["network=custom", "inputs=lines.txt"], "needs its own code"),
        (["network=plugins", "inputs=lines.txt"], "a folder with a config.json"),
        (["network=custom", "inputs=gone.txt"], "does not exist"),
        (["network=custom", "inputs=empty.txt"], "empty.txt holds no texts"),
        (["network=custom", "inputs=gaps.csv", "labels=kind"], "25 of the 100 rows have an empty label"),
        (["network=custom", "inputs=lines.txt", "components=0"], "greater than or equal to 1"),
        (["inputs=lines.txt"], "network needs a value"),
        (["network=custom", "inputs=lines.txt", "encoding=utf-32"], "Name its encoding"),
        (["network=custom", "inputs=lines.txt", "layers=[0,1.10]"], "in quotes"),
        (["network=custom", "inputs=lines.txt", "pool=max"], "'mean', 'first', 'last' or 'none'"),
    ):
        assert message in ratexp("probe", *arguments, *QUICK, code=1).err
    assert not Path("it_ran").exists()
