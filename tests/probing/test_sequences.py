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
from ratexp.framework.figures.layers import pair_name
from ratexp.probing.batches import GivenRows
from ratexp.probing.modules import blocks_of, untrained_copy
from ratexp.probing.reading import Activations
from ratexp.probing.states import ProbeOptions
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
    taps = Taps(module)
    read = Activations(taps, ProbeOptions([layer], pool))
    with taps.attached(0):
        read.read(GivenRows(inputs, 16, "inputs"))
    return np.concatenate(list(read.of_layer(0)))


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
            lambda: activations(Tagger(nn.Linear(8, 4), lambda f, x, _: f(x[:, 2:])), padded(9), "inner"),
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


class Dense(nn.Module):
    """As in DenseNet, a block whose last convolution gives only some of its channels."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)

    def forward(self, maps):
        return torch.cat([maps, self.conv(maps)], dim=1)


class Turned(nn.Linear):
    def forward(self, maps):
        return super().forward(maps.movedim(1, -1)).movedim(-1, 1)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (Dense, (5, 8)),
        (Dense, (8, 8)),
        (Dense, (11, 11)),
        (lambda: nn.Sequential(nn.Upsample((8, 8)), Dense()), (5, 5)),  # nothing grows with the input
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 1), nn.LayerNorm([8, 6, 6])), (6, 6)),
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 1), nn.LayerNorm(6)), (6, 6)),
        (lambda: nn.Sequential(Turned(3, 8)), (8, 8)),  # only what grows tells the axes apart
    ],
)
def test_the_channels_are_kept_where_a_side_is_as_long_as_they_are_many(make, shape):
    module, pictures = make(), torch.randn(20, 3, *shape)
    assert activations(module, pictures, "") == pytest.approx(module(pictures).mean((2, 3)).numpy(), abs=1e-5)


def test_a_network_that_adapts_to_small_pictures_is_read_at_its_own_size():
    sizes = {"embed_dim": 4, "depths": [2], "num_heads": [1], "window_size": 4, "image_size": 32}
    module, pictures = (
        transformers.SwinModel(transformers.SwinConfig(**sizes)).eval(),
        torch.randn(4, 3, 32, 32),
    )
    expected = module(pictures).last_hidden_state.mean(1).numpy()
    assert activations(module, pictures, "layernorm") == pytest.approx(expected, abs=1e-5)


SMALL = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
SMALL_PICTURES = SMALL | {"image_size": 16, "patch_size": 4}


def test_a_masked_autoencoder_is_refused_until_it_hides_nothing():
    module = transformers.ViTMAEModel(transformers.ViTMAEConfig(**SMALL_PICTURES))
    pictures = torch.randn(4, 3, 16, 16).repeat(8, 1, 1, 1)
    with pytest.raises(InputError, match="other values each time"):
        ratexp.probe(module, pictures)
    module.config.mask_ratio = 0.0
    assert [len(layer.counts) for layer in ratexp.probe(module, pictures, analysis=[]).layers] == [4, 4]


def test_a_layer_that_mixes_the_rows_is_refused_and_one_before_it_is_read():
    module = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6, track_running_stats=False))
    rows = torch.randn(32, 4)
    with pytest.raises(InputError, match="depend on the other rows"):
        activations(module, rows, "1")
    assert activations(module, rows, "0") == pytest.approx(module[0](rows).numpy(), abs=1e-6)


def test_clip_is_read_by_the_tower_that_fits_the_inputs():
    words = SMALL | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    module = transformers.CLIPModel(transformers.CLIPConfig(text_config=words, vision_config=SMALL_PICTURES))
    pictures = torch.randn(20, 3, 16, 16)
    expected = module.vision_model(pictures).last_hidden_state.mean(1).numpy()
    for inputs in (pictures, {"pixel_values": pictures}):
        assert activations(module, inputs, "vision_model.encoder.layers.1") == pytest.approx(
            expected, abs=1e-5
        )
    alone = one_by_one(lambda ids: module.text_model(ids).last_hidden_state)
    assert activations(module, padded(9), "text_model.final_layer_norm") == alone
    names = [layer.name for layer in ratexp.probe(module, pictures, analysis=[]).layers]
    assert names == ["vision_model.encoder.layers.0", "vision_model.encoder.layers.1"]
    with pytest.raises(InputError, match="different towers"):
        ratexp.probe(module, {"pixel_values": pictures, "input_ids": padded(9)[0][:20]})


def test_whisper_is_read_by_its_encoder_and_without_the_padded_frames():
    sizes = {"d_model": 8, "num_mel_bins": 5, "max_source_positions": 8, "vocab_size": 9, "pad_token_id": 0}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 8}
    module = transformers.WhisperModel(transformers.WhisperConfig(**sizes)).eval()
    spectrograms, mask = torch.randn(40, 5, 16), (torch.arange(16) < 2 * LENGTHS[:, None]).long()
    frames = module.encoder(spectrograms).last_hidden_state
    assert activations(module, spectrograms, "encoder") == pytest.approx(frames.mean(1).numpy(), abs=1e-5)
    real = torch.stack([row[:length].mean(0) for row, length in zip(frames, LENGTHS, strict=True)])
    assert activations(module, (spectrograms, mask), "encoder") == pytest.approx(real.numpy(), abs=1e-5)


@pytest.mark.parametrize("pool", ["mean", "last"])
def test_a_sounds_mask_is_scaled_to_its_frames(pool):
    convolutions = {"conv_dim": (6, 6), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    config = transformers.Wav2Vec2Config(
        **SMALL, **convolutions, num_conv_pos_embedding_groups=2, feat_extract_norm="layer"
    )
    module = transformers.Wav2Vec2Model(config).eval()
    sounds = [torch.randn(length) for length in RNG.integers(30, 200, 12)]
    values = pad_sequence(sounds, batch_first=True)
    batch = {"input_values": values, "attention_mask": (values != 0).long()}
    for layer, frames_of in (
        ("feature_extractor.conv_layers.1", lambda sound: module.feature_extractor(sound).mT),
        ("encoder.layers.1", lambda sound: module(sound).last_hidden_state),
    ):
        alone = torch.stack([REDUCE[pool](frames_of(sound[None])[0]) for sound in sounds])
        assert activations(module, batch, layer, pool) == pytest.approx(alone.numpy(), abs=2e-5)


def test_a_mask_follows_a_convolution_and_a_pooling():
    inner = nn.Sequential(nn.Conv1d(8, 4, 2, padding="valid"), nn.MaxPool1d(1, stride=2))
    module = Tagger(inner, lambda convolve, x, _: convolve(x.mT))
    assert activations(module, padded(9), "inner") == one_by_one(lambda ids: module(ids, None).mT)


def test_an_untrained_copy_seeds_no_gpu_that_it_does_not_use(monkeypatch):
    reseeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    first, again, other = (untrained_copy(nn.Linear(3, 3), seed).weight for seed in (1, 1, 2))
    assert not reseeded and torch.equal(first, again) and not torch.equal(first, other)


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
