import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from ratexp.analyses.mu_fit import mu_fit
from ratexp.analyses.relevance import relevance
from ratexp.analyses.tradeoff import tradeoff
from ratexp.framework.core import describe_run
from ratexp.framework.figures.style import handed_over, label_decades, panels, paper_style, render_figure
from ratexp.testing import example_run


def sample():
    with paper_style():
        figure, (labelled, bare) = panels(2)
        labelled.set(xscale="log", xlim=(0.01, 1000), xlabel="μ → λ", ylabel="share", title="A title")
        label_decades(labelled.xaxis)
        bare.plot([0, 1], [0, 12345], label="a line")
        figure.legend(loc="outside right center")
    return figure


@pytest.mark.slow
def test_a_figure_is_saved_as_savefig_would_with_its_font_embedded(tmp_path):
    figure = pickle.loads(pickle.dumps(sample()))
    for kind, content in render_figure(figure).items():
        (tmp_path / f"quick.{kind}").write_bytes(content)
    with paper_style():
        sample().savefig(tmp_path / "plain.png")
    assert np.array_equal(imread(tmp_path / "quick.png"), imread(tmp_path / "plain.png"))
    assert {"10⁻²", "1", "10²"} <= {label.get_text() for label in figure.axes[0].get_xticklabels()}
    pdf = (tmp_path / "quick.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.slow
def test_a_plain_figure_that_is_handed_over_shows_in_a_notebook_and_saves_fonts_for_a_journal(tmp_path):
    figure = Figure((1, 1))
    figure.text(0, 0, "a plugin's")
    handed_over(figure).savefig(tmp_path / "mine.pdf")
    pdf = (tmp_path / "mine.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert type(figure) is Figure
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_default_figures_can_be_sent_to_another_process():
    run = example_run()
    for report in (describe_run(run), mu_fit(run), tradeoff(run), relevance(run)):
        assert pickle.loads(pickle.dumps(report.plots)).keys() == report.plots.keys()
