import re

import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_links_lead_from_a_sweep_to_a_job_and_back(visit, sweep):
    page = visit(sweep)
    expect(page.locator("#answer")).to_contain_text("loans.csv")
    expect(page.locator("#answer")).to_contain_text("a decision tree")
    expect(page.locator("header")).to_contain_text("Warning from every job")
    page.locator("#jobs").get_by_role("link", name="job 1", exact=True).click()
    expect(page).to_have_url((sweep / "1" / "report.html").as_uri())
    page.get_by_role("link", name="Job 1 of sweep").click()
    expect(page).to_have_url((sweep / "report.html").as_uri())


@pytest.mark.parametrize("folder", [".", "0"])
def test_every_link_leads_somewhere_and_every_column_is_defined(visit, sweep, folder):
    page = visit(sweep / folder)
    targets = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    ids = page.locator("[id]").evaluate_all("parts => parts.map(part => '#' + part.id)")
    assert len(ids) == len(set(ids)) and len(targets) > 10
    assert [to for to in targets if to not in ids and not (sweep / folder / to.split("#")[0]).is_file()] == []
    assert "No glossary.yaml" not in page.content()


def test_a_named_decisions_rules_are_found_in_each_size(visit, sweep, odd_decision):
    page, rules = visit(sweep / "0"), pd.read_csv(sweep / "0" / "rules.csv").query("predicts")
    page.get_by_role("link", name="All rules").click()
    shown = page.locator("#rules .sentences tbody tr:visible td:nth-child(2)")
    chosen = rules[rules["layer"] == rules["layer"][0]]
    assert shown.all_inner_texts() == chosen["reason"].tolist()

    page.get_by_label(odd_decision).check()
    page.get_by_label("layer 2").check()
    wanted = rules[(rules["layer"] == 2) & (rules["decision"] == odd_decision)]
    assert len(wanted) and shown.all_inner_texts() == wanted["reason"].tolist()
    assert page.locator("#rules .by-size:visible tr:visible td:first-child").all_inner_texts() == [
        odd_decision
    ] * (len(wanted) + 1)


def test_users_text_stays_text(visit, sweep, odd_decision):
    for folder in (sweep, sweep / "0"):
        page = visit(folder)
        assert page.locator("main script, td b, img:not([src^='data:'])").count() == 0
        assert all(text in page.locator("main").inner_text() for text in (odd_decision, "<b>income"))


def test_a_term_opens_its_definition_where_the_reader_is(visit, sweep):
    page = visit(sweep / "0")
    definition = page.get_by_text("Rows that were kept out of training")
    expect(definition).not_to_be_in_viewport()
    page.locator(".answer").get_by_role("button", name="held-out rows").click()
    expect(definition).to_be_in_viewport()
    assert page.evaluate("scrollY") == 0


def test_the_contents_work_in_a_sandbox_such_as_mlflows(browser, sweep):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        host = "<iframe sandbox=allow-scripts width=900 height=600></iframe>"
        page.route("http://127.0.0.1/", lambda route: route.fulfill(body=host, content_type="text/html"))
        page.goto("http://127.0.0.1/")  # answered above, so no connection is made
        show = "(frame, text) => frame.src = URL.createObjectURL(new Blob([text], {type: 'text/html'}))"
        page.locator("iframe").evaluate(show, (sweep / "report.html").read_text(encoding="utf-8"))
        report = page.frame_locator("iframe")
        expect(report.get_by_text("links to other pages and files do not open")).to_be_visible()
        report.get_by_role("link", name="Words used").click()
        expect(report.get_by_role("heading", name="Words used")).to_be_in_viewport()
        assert report.get_by_role("link", name="job 1").count() == 0


def test_a_narrow_screen_wraps_rules_enlarges_figures_and_keeps_a_first_column(visit, sweep):
    page = visit(sweep / "0", width=390)
    cells = page.locator("#answer tbody tr").first.locator("td")
    decision, reason = cells.nth(0).bounding_box(), cells.nth(1).bounding_box()
    assert decision["y"] == reason["y"] and decision["x"] < reason["x"] < reason["x"] + reason["width"] <= 390

    picture = page.locator("img").first
    assert picture.bounding_box()["width"] < 390
    picture.click()
    assert picture.bounding_box()["width"] > 700

    wide = page.locator("#analysis-adequacy .scroll").first
    first, second = (wide.locator("td").nth(place) for place in (0, 1))
    before = first.bounding_box()["x"]
    wide.evaluate("table => table.scrollLeft = 400")
    assert second.bounding_box()["x"] < 0 < first.bounding_box()["x"] == before
    for each in (page, visit(sweep, width=390)):
        assert each.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_readers_colour_scheme_is_followed(visit, sweep, scheme):
    page = visit(sweep / "0", scheme=scheme)
    greens = "part => ['backgroundColor', 'color'].map(key => +getComputedStyle(part)[key].split(',')[1])"
    for part in ("body", ".warning", "th", "#overview td"):
        paper, ink = page.locator(part).first.evaluate(greens)
        assert (ink - paper if scheme == "dark" else paper - ink) > 150


def test_a_sweep_shows_the_rules_that_its_answer_compares_and_links_to_their_size(visit, sweep):
    page = visit(sweep)
    budget = float(re.search(r"within ([\d.]+) bits", page.locator(".answer").first.inner_text())[1])
    scores = pd.read_csv(sweep / "0" / "adequacy.csv").query(f"rule_bits <= {budget}")
    best = scores.loc[scores["rule_fidelity"].idxmax()]
    expect(page.locator("#rules h3").first).to_contain_text(f"of {best['rule_bits']:.1f} bits")
    page.locator("#rules").get_by_role("link").first.click()
    expect(page.locator("#rules .by-size:visible h3").first).to_have_text(f"Layer {best['layer']:.0f}")


def test_a_choice_of_size_and_decision_has_an_address(visit, sweep):
    page = visit(sweep / "0")
    for choice in ("#size-1", "#decision-1"):
        page.locator(choice).check()
    address = page.url
    page.goto((sweep / "report.html").as_uri())
    page.goto(address)
    assert page.locator(".browser :checked").evaluate_all("all => all.map(x => x.id)") == [
        "size-1",
        "decision-1",
    ]
    expect(page.locator("#size-1")).to_be_in_viewport()
