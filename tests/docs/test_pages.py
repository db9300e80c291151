import re
from pathlib import Path

import pytest

import ratexp
import ratexp.contracts
import ratexp.testing
import ratexp.toolkit

DOCS = Path(__file__).parents[2] / "docs"
TASKS = {
    ("adding seeds", "add seeds", "how do I add a seed"): "sweeps.html#add-seeds",
    ("comparing two settings", "compare settings"): "sweeps.html#compare-two-settings",
    ("writing a plugin", "write plugins"): "plugins.html#writing-a-plugin",
    ("probing a network", "probe my network"): "networks.html#probing-a-network",
    ("repeating a run", "repeat run"): "repeating.html#repeating-a-run",
}


def test_the_api_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api*.md"))
    listed = set(re.findall(r"^::: \S+\.(\w+)$", pages, re.MULTILINE))
    assert {*ratexp.__all__, *ratexp.contracts.__all__, *ratexp.testing.__all__} <= listed
    assert all(name in pages for name in ratexp.toolkit.__all__)


def test_a_checkout_s_reader_is_led_to_the_file_of_each_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api*.md"))
    for name in set(ratexp.__all__) - set(ratexp.contracts.__all__):
        file = getattr(ratexp, name).__module__.replace(".", "/")
        assert re.search(rf"`{name}`.*\(\.\./{file}\.py\)", pages), name


def test_the_concepts_page_has_the_true_escorts():
    page = (DOCS / "concepts.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d.*) \|$", page, re.MULTILINE)
    assert rows
    for mu, *shown in (map(float, row.split("|")) for row in rows):
        best = ratexp.rationalize([0.7, 0.2, 0.1], mu=mu)
        assert shown == pytest.approx([*best.p, best.entropy, best.distortion], abs=0.005)


@pytest.mark.slow
def test_the_manual_is_searched_from_the_disk(browser, tmp_path):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config
    from playwright.sync_api import expect

    build(load_config(str(DOCS.parent / "mkdocs.yml"), site_dir=str(tmp_path)))
    with browser.new_context(offline=True, viewport={"width": 1100, "height": 500}) as context:
        page = context.new_page()
        page.goto((tmp_path / "development.html").as_uri())  # the last in the sidebar
        box = page.locator("nav").get_by_label("Search docs")
        expect(box).to_be_in_viewport()
        box.fill("mu")
        box.press("Enter")
        found = page.locator("article a")
        expect(found.first).to_have_attribute("href", "glossary.html#mu")
        for queries, wanted in TASKS.items():
            for query in queries:
                page.locator("#mkdocs-search-query").fill(query)
                first_three = found.evaluate_all("all => all.slice(0, 3).map(x => x.getAttribute('href'))")
                assert any(link.startswith(wanted) for link in first_three), (query, first_three)
        page.locator("#mkdocs-search-query").fill("tracking.uri: (password")
        found.filter(has_text="MLflow").first.click()
        expect(page).to_have_url(re.compile("mlflow.html#"))
