"""The tutorials' code, run as it stands."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from ratexp import RatexpWarning
from ratexp.framework.cli import main

ROOT = Path(__file__).parents[2]
SMALL = ["data.samples=2000", "model.widths=[24,16,8]", "model.epochs=2", "model.batch_size=20"]
pytestmark = pytest.mark.slow


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def assert_same_columns(shown, printed):
    """The terminal leaves out the columns of mu if no pair of layers has one."""
    header = next(line for line in printed.splitlines() if line.startswith("layer  ")).split()
    wanted = shown.splitlines()[0].split()
    assert header in (wanted, [word for word in wanted if word not in ("mu", "95%", "interval")])


def test_from_make_run_to_a_figure(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (make_run,) = re.findall(r"^run:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    save = Figure.savefig

    def run(line):
        if "FOLDER" in line:
            (folder,) = Path("outputs").iterdir()
            line = line.replace("FOLDER", folder.name)
        _, script, *arguments = shlex.split(make_run if line == "make run" else line)
        command = Path(script).stem
        with monkeypatch.context() as patch:  # drawing is most of a small run's time, so commands save blanks
            patch.setattr(Figure, "savefig", lambda _, *args, **kw: save(Figure((0.1, 0.1)), *args, **kw))
            assert main([command, *arguments, *SMALL * (command == "train"), "tracking.enabled=false"]) == 0

    names = {}
    for language, block in blocks("tutorial-figure.md"):
        if language == "sh":
            for line in block.splitlines():
                if not line.endswith("/activate"):
                    run(line)
        elif language == "python":
            exec(block, names)
        else:  # the network is smaller here, so only the columns can be compared
            assert_same_columns(block, capfd.readouterr().out)
    pyplot.close(names["figure"])

    for file in ("figure-1.pdf", "figure-2.pdf", "outputs/seeds/figures/headline.pdf"):
        assert Path(file).read_bytes().startswith(b"%PDF")
    curves = [bars.lines[0].get_ydata() for bars in names["axes"].containers]
    assert [len(shares) for shares in curves] == [2, 2]
    assert all(0 <= share <= 1 for shares in curves for share in shares)


def test_from_a_dataframe_to_deployed_reasons(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    with pytest.warns(RatexpWarning) as caught:
        for language, block in blocks("tutorial-reasons.md"):
            if language == "python":
                exec(block, names)
            else:
                assert capsys.readouterr().out == block

    notices = [str(warning.message) for warning in caught]
    assert sum('No rule predicts "refer to fraud team"' in notice for notice in notices) == 2
    assert any("The rows have drifted" in notice and '"income"' in notice for notice in notices)
    assert "debt_ratio is high" in Path("reasons.html").read_text(encoding="utf-8")


def test_from_a_hub_name_to_a_figure(tmp_path, monkeypatch, capfd):
    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    save, names = Figure.savefig, {}
    for language, block in blocks("tutorial-network.md"):
        if language == "python":
            exec(block, names)
        elif language == "text":
            assert_same_columns(block, capfd.readouterr().out)
        elif block.startswith("ratexp"):
            small = ["max_rows=200", "size=8", "analysis=mu_fit"] * block.startswith("ratexp probe")
            with monkeypatch.context() as patch:
                patch.setattr(Figure, "savefig", lambda _, *a, **kw: save(Figure((0.1, 0.1)), *a, **kw))
                assert main([*shlex.split(block)[1:], *small, "tracking.enabled=false"]) == 0

    assert len(names["sentences"]) > 3200 and Path("minilm.pdf").read_bytes().startswith(b"%PDF")
    assert "untrained" in set(names["run"].tables["controls"]["control"])
    assert names["figure"].axes[0].get_xticklabels()[-1].get_text().endswith("layer.5")
