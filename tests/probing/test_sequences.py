"""Masks, pooling and restoring, on real architectures and on modules as people write them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import ratexp
from ratexp import InputError
from ratexp.plots.layers import pair_name
from ratexp.probing.arguments import Signature
from ratexp.probing.batches import GivenRows
from ratexp.probing.modules import blocks_of, untrained_copy
from ratexp.probing.taps import Taps

timm, transformers = map(pytest.importorskip, ("timm", "transformers"))
pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
TEXTS = [torch.tensor(RNG.integers(1, 50, size)) for size in RNG.integers(2, 9, 40)]
LENGTHS = torch.tensor([len(text) for text in TEXTS])
LABELS = torch.arange(40) % 2
REDUCE = {"mean": lambda x: x.mean(0), "first": lambda x: x[0], "last": lambda x: x[-1]}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


def padded(width, texts=TEXTS):
    ids = pad_sequence(texts, batch_first=True)
    ids = nn.functional.pad(ids, (0, max(0, width - ids.shape[1])))
    return ids, (ids != 0).long()


def padded_on_the_left(width):
    ids = torch.stack([nn.functional.pad(text, (width - len(text), 0)) for text in TEXTS])
    return ids, (ids != 0).long()


def activations(module, inputs, layer, pool="mean"):
    taps, signature = Taps(module, [layer], pool), Signature(module)
    with taps.attached(0):
        rows = [taps.read(signature.bind(each))[0] for each in GivenRows(inputs, 16, "inputs").batches()]
    return np.concatenate(rows)


def one_by_one(forward, pool="mean"):
    """Each text's pooled output when it is given alone, with no padding."""
    return pytest.approx(
        torch.stack([REDUCE[pool](forward(text[None])[0]) for text in TEXTS]).numpy(), abs=2e-5
    )


def distilbert():
    config = transformers.DistilBertConfig(vocab_size=50, dim=12, n_layers=2, n_heads=2, hidden_dim=16)
    return transformers.DistilBertModel(config).eval()


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=50, n_embd=12, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0, pad_token_id=0
    )
    return transformers.GPT2Model(config).eval()


@pytest.mark.parametrize("pool", REDUCE)
@pytest.mark.parametrize(("make", "layer"), [(distilbert, "transformer.layer.1"), (gpt2, "ln_f")])
def test_any_padding_and_any_form_give_the_activations_of_each_text_alone(make, layer, pool):
    module = make()
    expected = one_by_one(lambda ids: module(ids).last_hidden_state, pool)
    names = ("input_ids", "attention_mask")
    for inputs in (
        transformers.BatchEncoding(dict(zip(names, padded(12), strict=True))),  # as long as it is wide
        {name: part.tolist() for name, part in reversed([*zip(names, padded(9), strict=True)])},
        padded(16),  # as long as a batch
        TensorDataset(*padded(32), LABELS),
        TensorDataset(*padded(32)),
        DataLoader(TEXTS, 3, collate_fn=lambda texts: padded(0, texts)),
        padded(11)[0],  # the config names the padding token
        padded_on_the_left(11),
    ):
        assert activations(module, inputs, layer, pool) == expected


def test_a_block_that_runs_again_and_again_gives_the_default_layers():
    sizes = {"embedding_size": 4, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
    albert = transformers.AlbertModel(transformers.AlbertConfig(vocab_size=50, num_hidden_layers=3, **sizes))
    one_block = nn.Sequential(nn.Embedding(50, 8), nn.Sequential(nn.Linear(8, 4), nn.ReLU()))
    for module, expected in (
        (albert, [f"encoder.albert_layer_groups.0.albert_layers.0#{call}" for call in (1, 2, 3)]),
        (one_block, ["0", "1.0"]),
    ):
        assert [layer.name for layer in ratexp.probe(module, padded(9)[0], analysis=[]).layers] == expected


@pytest.mark.parametrize("pool", ["mean", "none"])
def test_the_states_do_not_depend_on_the_padding(pool):
    module, own_longest = distilbert(), DataLoader(TEXTS, 3, collate_fn=lambda texts: padded(0, texts))
    first, *others = (
        ratexp.probe(module, rows, pool=pool, analysis=[]) for rows in (padded(18), padded(32), own_longest)
    )
    assert first.tables["layers"]["submodule"].tolist() == ["transformer.layer.0", "transformer.layer.1"]
    for run in others:
        assert all(np.array_equal(a.train, b.train) for a, b in zip(first.layers, run.layers, strict=True))


class Tagger(nn.Module):
    """Ids to an embedding, and through `body`, which is given the further arguments."""

    def __init__(self, inner, body, padding_idx=None):
        super().__init__()
        self.embed, self.inner, self.body = nn.Embedding(50, 8, padding_idx), inner, body
        self.eval()

    def forward(self, ids, extra):
        return self.body(self.inner, self.embed(ids), extra)


def encoder(batch_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first).eval()


@pytest.mark.parametrize("pool", REDUCE)
def test_masks_and_lengths_under_any_name_and_on_either_side(pool):
    module = Tagger(nn.Linear(8, 5), lambda inner, x, _: inner(x))
    expected = one_by_one(lambda ids: module(ids, None), pool)
    ids, mask = padded(10)
    for parts in ((ids, mask), (ids, mask == 0), (ids, LENGTHS), padded_on_the_left(10)):
        assert activations(module, TensorDataset(*parts, LABELS), "inner", pool) == expected
    module.embed.padding_idx = 0
    assert activations(module, TensorDataset(ids, torch.randn(40)), "inner", pool) == expected


def test_lengths_reach_a_packing_module_and_are_not_the_labels():
    def body(lstm, x, lengths):
        return lstm(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))

    module, inputs = Tagger(nn.LSTM(8, 4), body), TensorDataset(padded(10)[0], LENGTHS, LABELS)
    expected = one_by_one(lambda ids: [module.inner(module.embed(ids[0]))[0]], "last")
    assert activations(module, inputs, "inner", "last") == expected
    assert ratexp.probe(module, inputs, ["inner"], analysis=[]).dataset.label_names == ("0", "1")


@pytest.mark.parametrize("batch_first", [True, False])
def test_torchs_encoder_with_a_padding_mask(batch_first):
    def turned(x):
        return x if batch_first else x.transpose(0, 1)

    module = Tagger(encoder(batch_first), lambda e, x, pad: turned(e(turned(x), src_key_padding_mask=pad)))
    expected = one_by_one(lambda ids: module(ids, None))
    ids, mask = padded(10)
    vectors, is_padding = module.embed(ids), mask == 0
    assert activations(module, TensorDataset(ids, is_padding), "inner.layers.1") == expected
    assert activations(module.inner, TensorDataset(vectors, is_padding, LABELS), "layers.1") == expected
    as_it_takes_them = [{"src": turned(vectors), "src_key_padding_mask": is_padding}]
    assert activations(module.inner, as_it_takes_them, "layers.1") == expected
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: activations(nn.Embedding(50, 4), TensorDataset(*padded(9), LABELS), ""),
            "forward takes input",
        ),
        (lambda: activations(nn.Embedding(50, 4), TensorDataset(*padded(9)), ""), "forward takes input"),
        (lambda: activations(gpt2(), TensorDataset(padded(9)[0], LENGTHS, LABELS), "ln_f"), "as a dict"),
        (
            lambda: activations(gpt2(), [{"input_ids": TEXTS[0], "attention_mask": TEXTS[0]}], ""),
            "first axis",
        ),
        (
            lambda: activations(gpt2(), {"input_ids": [text.tolist() for text in TEXTS]}, "ln_f"),
            "padding=True",
        ),
        (
            lambda: ratexp.probe(encoder(False), [torch.randn(5, 9, 8)]),
            "which axis holds the rows",
        ),
        (
            lambda: activations(Tagger(nn.Conv1d(8, 4, 3), lambda c, x, _: c(x.mT)), padded(9), "inner"),
            "no single mask fits the 7 positions",
        ),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_a_decoder_does_not_get_its_encoders_mask():
    config = transformers.T5Config(vocab_size=50, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    module, (ids, mask) = transformers.T5Model(config).eval(), padded(9)
    batch = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": ids}
    expected = module(**batch).last_hidden_state.mean(1).numpy()
    assert activations(module, batch, "decoder.final_layer_norm") == pytest.approx(expected, abs=2e-5)
    assert activations(module, batch, "encoder") == one_by_one(lambda ids: module.encoder(ids)[0])


def test_a_transformer_that_installs_hooks_while_probed_behaves_as_before():
    module = distilbert()
    ids, mask = padded(9)
    ratexp.probe(
        module, {"input_ids": ids, "attention_mask": mask, "output_hidden_states": True}, analysis=[]
    )
    assert len(module(ids, mask, output_hidden_states=True).hidden_states) == 3
    activations(module, padded(9), "transformer.layer.0")
    assert len(module(ids, mask, output_hidden_states=True).hidden_states) == 3


def test_a_compiled_module_that_has_run():
    plain, rows = nn.Sequential(nn.Linear(4, 6), nn.Tanh()), torch.randn(16, 4)
    compiled = torch.compile(plain, backend="eager")
    compiled(rows)
    for name in ("0", "_orig_mod.0"):
        assert activations(compiled, rows, name) == pytest.approx(plain[0](rows).numpy())


@pytest.mark.parametrize(
    ("name", "options", "blocks", "positions"),
    [
        ("resnet10t", {"channels": (8, 8, 16, 16)}, [f"layer{n}.0" for n in (1, 2, 3, 4)], (2, 3)),
        (
            "convnext_atto",
            {"dims": (8, 8, 16, 16), "depths": (1, 1, 1, 1)},
            [f"stages.{n}" for n in range(4)],
            (2, 3),
        ),
        (
            "vit_tiny_patch16_224",
            {"img_size": 32, "depth": 2, "embed_dim": 12},
            ["blocks.0", "blocks.1"],
            (1,),
        ),
        (
            "swin_tiny_patch4_window7_224",
            {"img_size": 32, "embed_dim": 12, "depths": (1, 1), "num_heads": (1, 2), "window_size": 4},
            ["layers.0", "layers.1"],
            (1, 2),
        ),
    ],
)
def test_pictures_are_pooled_over_their_positions_in_any_layout(name, options, blocks, positions):
    module, pictures = timm.create_model(name, num_classes=3, **options).train(), torch.randn(20, 3, 32, 32)
    before = copy.deepcopy(module.state_dict())
    assert blocks_of(module) == blocks
    pooled = activations(module, pictures, blocks[0])
    assert module.training and all(
        torch.equal(before[key], each) for key, each in module.state_dict().items()
    )
    outputs = []
    module.get_submodule(blocks[0]).register_forward_hook(lambda _, __, output: outputs.append(output))
    module.eval()(pictures)
    assert pooled == pytest.approx(outputs[0].mean(positions).numpy(), abs=1e-5)


def test_a_convolution_over_time_has_its_channels_first():
    module, signals = nn.Sequential(nn.Conv1d(2, 6, 1), nn.ReLU()), torch.randn(20, 2, 6)
    assert activations(module, signals, "1") == pytest.approx(module(signals).mean(2).numpy(), abs=1e-6)


def test_an_untrained_copy_keeps_no_weights_and_changes_none():
    module = gpt2()
    for weights in module.parameters():
        weights += torch.randn_like(weights)
    before, twin = copy.deepcopy(module.state_dict()), untrained_copy(module, 0).state_dict()
    assert all(torch.equal(each, before[key]) for key, each in module.state_dict().items())
    assert not any(torch.equal(each, before[key]) for key, each in twin.items())


def mlp():
    return nn.Sequential(nn.Linear(6, 40), nn.Tanh(), nn.Linear(40, 40), nn.Tanh(), nn.Linear(40, 40))


def test_controls_on_a_stream_and_later_on_a_run(tmp_path):
    module, rows = mlp(), torch.randn(1500, 6)
    at_once = ratexp.probe(module, iter(rows.split(100)), unrelated=mlp(), analysis=[]).tables["controls"]
    assert {"trained", "untrained", "random_merge", "unrelated_network"} <= set(at_once["control"])
    run = ratexp.probe(module, rows, analysis=[])
    later = ratexp.analyze(run, "controls", kinds=["untrained"]).tables["controls"]
    untrained = [
        table[table["control"] == "untrained"]["deep_resolution"].tolist() for table in (at_once, later)
    ]
    assert untrained[0] == untrained[1] != later[later["control"] == "trained"]["deep_resolution"].tolist()

    stored = ratexp.save_run(pickle.loads(pickle.dumps(run)), tmp_path / "run", ["tracking.enabled=false"])
    analysed = ratexp.analyze(stored, "controls", kinds=["untrained"], overrides=["tracking.enabled=false"])
    assert "no longer in memory" in analysed.findings[-1]
    loaded = ratexp.load_run(tmp_path / "run").layers[1]
    assert loaded.name == "2" and np.array_equal(
        loaded.neighbours[6].train, run.layers[1].neighbours[6].train
    )


def test_short_names_tell_blocks_apart():
    assert pair_name("transformer.layer.2", "transformer.layer.3") == "…layer.2 → …layer.3"
    assert pair_name("h.0.attention.self", "h.1.attention.self") == "…0.attention.self → …1.attention.self"
    assert pair_name("layer1.0", "fc") == "layer1.0 → fc"


def test_the_record_tells_inputs_and_weights_apart():
    module, rows = mlp(), torch.randn(100, 6)
    runs = [ratexp.probe(*each, analysis=[]) for each in ((module, rows), (module, -rows), (mlp(), rows))]
    hashes = [run.dataset.digest() for run in runs]
    assert len({run.name for run in runs}) == 3 and hashes[0] == hashes[2] != hashes[1]
    assert runs[0].config["model"] == runs[1].config["model"] != runs[2].config["model"]
    assert ratexp.probe(module, rows, batch_size=7, analysis=[]).name == runs[0].name


def test_labels_follow_a_shuffled_frames_index():
    frame = pd.DataFrame(RNG.normal(size=(200, 3)), index=RNG.permutation(200) + 1000)
    labels = (frame[0] > 0).sample(frac=1, random_state=0)
    run = ratexp.probe(nn.Identity(), frame, [""], labels, analysis=["adequacy"])
    assert run.tables["adequacy"]["fidelity"][0] == 1
