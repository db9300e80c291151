import re
import shlex
from pathlib import Path

import pytest

from ratexp import load_sweep

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_reasons_that_it_shows_come_from_its_example():
    blocks = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    (example,) = (block for block in blocks if "RuleExplainer" in block)
    exec(example, names := {})
    given = {
        f"| {row.decision} | {row.reason} | {row.right:.2f} | {row.tested} |"
        for row in names["reasons"].itertuples()
    }
    shown = re.findall(r"^\| \w+ \| if .*", README, re.MULTILINE)
    assert shown and set(shown) <= given
    right, tested = shown[0].strip("| ").split(" | ")[-2:]
    assert f"tested on {tested} other" in README and f"right for {float(right):.0%} of them" in README


@pytest.mark.slow
def test_its_sweep_gives_the_contrast_and_takes_its_plugin(workspace, ratexp, capfd):
    small = ["data.samples=300", "model.widths=[12,8,6]", "model.batch_size=150", "analysis=[]"]
    sweep, analyze = (shlex.split(line) for line in re.findall(r"^ratexp (.*study.*)$", README, re.M))
    ratexp(
        *(word.replace("range(5)", "0,1") for word in sweep),
        *small,
        "trainer.threads=1",
        "tracking.enabled=false",
    )
    code, shown = re.search(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", README).groups()
    exec(code, {})
    printed = capfd.readouterr().out.splitlines()  # the network is smaller here, so its digits differ
    assert [line.split()[0] for line in printed] == [line.split()[0] for line in shown.splitlines()]

    for name, text in re.findall(r"^`(plugins/\S+)`\n\n```\w+\n(.*?)```", README, re.S | re.M):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    ratexp(*analyze, "tracking.enabled=false")
    study = load_sweep("study")
    assert study.tables["means"]["top_share"].between(0, 1).all()
    assert "top_share" in set(study.tables["contrasts"]["metric"])
    assert "top_share_by_layer" in study.figure_names
