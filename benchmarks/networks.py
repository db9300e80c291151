"""The hypothesis in pretrained networks' layers, and between two models' decisions.

    python benchmarks/networks.py [layers] [decisions] [--texts FOLDER]

It needs the extra `networks`, MNIST in RATEXP_DATA, and the files of Debian's package `fortunes`.
The models are downloaded by name. It prints the tables of docs/results.md.
"""

from __future__ import annotations

import argparse
import copy
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

import ratexp
from ratexp.data.mnist import mnist

ROWS = 4000  # for each probe
PASSAGES, PASSAGE_TOKENS = 100, 24
ANSWERS, ANSWER_TOKENS = 32, 40
TOPICS = ("fortunes", "literature", "people", "platitudes", "science", "wisdom", "work", "computers")
TOPICS += ("art", "definitions", "education", "food", "humorists", "miscellaneous", "politics", "zippy")


def sayings(folder: Path) -> list[str]:
    """The distinct fortunes on these topics, each one line without its source, in a fixed random order."""
    entries = (entry for topic in TOPICS for entry in (folder / topic).read_text("utf-8").split("\n%\n"))
    texts = sorted({" ".join(entry.split("\n\t\t--")[0].split()) for entry in entries})
    return [text for text in np.random.default_rng(0).permutation(texts).tolist() if text.isprintable()]


def probe_rows(network: str, unrelated: str, path: Path, *options: str) -> Iterator[str]:
    """A table's row for the network and for each of its controls."""
    overrides = [f"data.path='{path}'", f"model.network={network}", f"model.unrelated={unrelated}", *options]
    run = ratexp.train("inputs", "probe", ["probe", "controls"], overrides=overrides)
    table = run.tables["controls"]
    shown = ["control", "deep", "status", "mu", "mu_low", "mu_high", "explained", "verdict"]
    for each in (run.tables["layers"], run.tables["components"], table[[*shown, "verdict_by_parent"]]):
        print(each.round(2).to_string(), end="\n\n")
    for control, pairs in table[table["control"] != "thinned"].groupby("control", sort=False):
        words = pairs["verdict"].str.removesuffix(" approximately")
        counts = ", ".join(str((words == word).sum()) for word in ("holds", "fails", "cannot tell"))
        fitted = pairs[pairs["status"] == "ok"]
        sharpest = "none fitted"
        if len(fitted):
            pair = fitted.loc[fitted["mu"].idxmax()]
            name = run.layers[pair["deep"] - 1].name
            interval = f"{pair['mu_low']:.2f} to {pair['mu_high']:.2f}"
            sharpest = f"{pair['mu']:.2f} ({interval}), {pair['explained']:.0%}, in `{name}`"
        yield f"| {network} | {control} | {counts} | {sharpest} |"


def layers(texts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        digits, lines = Path(name, "digits.npz"), Path(name, "lines.txt")
        data = mnist(os.environ["RATEXP_DATA"], threshold=None)
        pixels = (255 * data.test[:ROWS]).round().astype(np.uint8).reshape(-1, 28, 28)
        np.savez(digits, x=pixels, y=data.test_labels[:ROWS])
        lines.write_text("\n".join([text for text in texts if len(text.split()) >= 6][:ROWS]), "utf-8")
        rows = [
            *probe_rows("timm/resnet18.a1_in1k", "facebook/dinov2-small", digits, "model.size=56"),
            *probe_rows(
                "distilbert/distilbert-base-uncased",
                "sentence-transformers/all-MiniLM-L6-v2",
                lines,
                "model.size=12",
            ),
        ]
    print(
        "\n| network | layers | pairs that hold, fail, cannot be told | highest mu, and its share explained |"
    )
    print("| --- " * 4 + "|", *rows, sep="\n", flush=True)


def report(q_name: str, p_name: str, q: Iterable[Tensor], p: Iterable[Tensor]) -> None:
    """Print one row. Each batch holds logits of shape (texts, tokens, outcomes) or (rows, outcomes)."""
    fit = ratexp.compare(q, p, logits=True)
    assert fit.interval and fit.explained_interval
    mu = "{:.2f} ({:.2f} to {:.2f})".format(fit.mu, *fit.interval)
    explained = "{:.2f} ({:.2f} to {:.2f})".format(fit.explained, *fit.explained_interval)
    bits = f"{fit.divergence:.2f} | {fit.bits_saved:z.2f} | {fit.above_curve:.2f}"
    print(f"| {q_name} | {p_name} | {fit.rows:,} | {mu} | {explained} | {bits} |", flush=True)


def language_model(name: str) -> nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def cut_and_distilled(texts: list[str]) -> None:
    tokens = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")(texts)["input_ids"]
    passages = torch.tensor([ids[:PASSAGE_TOKENS] for ids in tokens if len(ids) >= PASSAGE_TOKENS][:PASSAGES])
    gpt2, distilled = (
        [model(batch).logits for batch in passages.split(10)]
        for model in map(language_model, ("openai-community/gpt2", "distilbert/distilgpt2"))
    )
    samplers = {
        "itself at temperature 0.7 (control)": transformers.TemperatureLogitsWarper(0.7),
        "its top 5": transformers.TopKLogitsWarper(5),
        "its top 40": transformers.TopKLogitsWarper(40),
        "its top-p 0.9": transformers.TopPLogitsWarper(0.9),
    }
    for name, sampler in samplers.items():
        report("GPT-2", name, gpt2, (sampler(None, each.flatten(0, 1)).view_as(each) for each in gpt2))
    report("GPT-2", "DistilGPT2", gpt2, distilled)
    report("GPT-2", "itself on another text (control)", gpt2, (each.roll(1, dims=0) for each in gpt2))


def instruction_tuned(texts: list[str]) -> None:
    name = "HuggingFaceTB/SmolLM2-135M"
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"{name}-Instruct", padding_side="left")
    base, tuned = language_model(name), language_model(f"{name}-Instruct")
    short = [text for text in texts if 6 <= len(text.split()) <= 14][:ANSWERS]
    chats = [[{"role": "user", "content": f"Explain this saying: {text}"}] for text in short]
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    torch.manual_seed(0)
    whole = tuned.generate(**prompts, max_new_tokens=ANSWER_TOKENS, do_sample=True, top_k=0)
    start = prompts["input_ids"].shape[1]
    q, p = [], []
    for ids, is_real in zip(whole, prompts["attention_mask"].bool(), strict=True):
        answer = ids[start:]
        has_ended = (answer == tokenizer.eos_token_id).cumsum(0) > 1  # the end token pads too
        answer = answer[~has_ended]
        text = torch.cat([ids[:start][is_real], answer[:-1]])[None]
        for logits, model in ((q, base), (p, tuned)):
            logits.append(model(text, logits_to_keep=len(answer)).logits)
    report("SmolLM2-135M", "its Instruct version, on that one's answers", q, p)


def late_training() -> None:
    data = mnist(os.environ["RATEXP_DATA"], threshold=None)
    rows, labels = torch.tensor(data.train[:10_000]).float(), torch.tensor(data.train_labels[:10_000]).long()
    held_out = torch.tensor(data.test).float()

    def trained(seed: int) -> dict[int, nn.Module]:
        """A 784-128-10 classifier after 32 epochs and after 128."""
        torch.manual_seed(seed)
        network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
        optimiser = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
        kept = {}
        for epoch in range(1, 129):
            for batch in torch.randperm(len(rows)).split(200):
                optimiser.zero_grad()
                with torch.enable_grad():
                    nn.functional.cross_entropy(network(rows[batch]), labels[batch]).backward()
                optimiser.step()
            if epoch in (32, 128):
                kept[epoch] = copy.deepcopy(network)
        return kept

    own, stranger = trained(0), trained(1)
    q = [own[32](held_out)]
    report("a classifier at epoch 32", "itself at epoch 128", q, [own[128](held_out)])
    report("the same", "another seed at epoch 128 (control)", q, [stranger[128](held_out)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["layers", "decisions"])
    parser.add_argument("--texts", type=Path, default=Path("/usr/share/games/fortunes"))
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    fortunes = sayings(arguments.texts)
    if "layers" in arguments.parts:
        layers(fortunes)
    if "decisions" in arguments.parts:
        print(
            "\n| q | p | rows | mu | explained | D(p‖q) | bits saved | above the curve |\n"
            + "| --- " * 8
            + "|"
        )
        with torch.no_grad():
            cut_and_distilled(fortunes)
            instruction_tuned(fortunes)
            late_training()
