import re
from pathlib import Path

import pytest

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
