import re
from pathlib import Path

import pytest

import ratexp
import ratexp.contracts
import ratexp.testing
import ratexp.toolkit

DOCS = Path(__file__).parents[2] / "docs"


def test_the_api_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api*.md"))
    listed = set(re.findall(r"^::: \S+\.(\w+)$", pages, re.MULTILINE))
    assert {*ratexp.__all__, *ratexp.contracts.__all__, *ratexp.testing.__all__} <= listed
    assert all(name in pages for name in ratexp.toolkit.__all__)


def test_the_concepts_page_has_the_true_escorts():
    page = (DOCS / "concepts.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d.*) \|$", page, re.MULTILINE)
    assert rows
    for mu, *shown in (map(float, row.split("|")) for row in rows):
        best = ratexp.rationalize([0.7, 0.2, 0.1], mu=mu)
        assert shown == pytest.approx([*best.p, best.entropy, best.distortion], abs=0.005)
