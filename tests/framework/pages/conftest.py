from contextlib import chdir

import pytest

from ratexp.data.table.example import loans
from ratexp.framework.cli import main


@pytest.fixture(scope="session")
def odd_decision():
    return "</style><img src=x onerror=alert(1)> & state"


@pytest.fixture(scope="session")
def sweep(tmp_path_factory, odd_decision):
    """Two trees on a table, in a folder whose name breaks careless links."""
    folder = tmp_path_factory.mktemp("pages")
    rows = (
        loans(3000).replace({"decision": {"decline": odd_decision}}).rename(columns={"income": "<b>income"})
    )
    rows.to_csv(folder / "loans.csv", index=False)
    table = ["data=table", "data.path=loans.csv", "data.label=decision", "analysis=adequacy"]
    trees = ["model=tree", "model.leaves=[400,16,4],[64,8]", "tracking.enabled=false"]
    with chdir(folder):
        assert main(["train", "-m", *table, *trees, "hydra.sweep.dir=sweep"]) == 0
    return (folder / "sweep").rename(folder / "my #1 sweep")


@pytest.fixture
def visit(browser):
    """Open a folder's page with no network. It may load nothing but pages, and log no error."""
    contexts, problems = [], []

    def open_page(folder, width=1200, scheme="light"):
        screen = {"viewport": {"width": width, "height": 800}, "color_scheme": scheme}
        contexts.append(browser.new_context(offline=True, **screen))
        page = contexts[-1].new_page()
        page.on(
            "request", lambda each: each.url.split("#")[0].endswith("report.html") or problems.append(each)
        )
        page.on("console", lambda message: problems.append(message.text))
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
