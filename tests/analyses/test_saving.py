import pickle

import numpy as np
import pytest
from fontTools import subset
from matplotlib.image import imread

from ratexp.analyses.layers import describe_layers
from ratexp.analyses.mu_fit import mu_fit
from ratexp.analyses.relevance import relevance
from ratexp.analyses.tradeoff import tradeoff
from ratexp.plots.saving import render_figure
from ratexp.plots.style import label_decades, panels, paper_style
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
    figure, load_font = pickle.loads(pickle.dumps(sample())), subset.load_font
    for kind, content in render_figure(figure).items():
        (tmp_path / f"quick.{kind}").write_bytes(content)
    with paper_style():
        sample().savefig(tmp_path / "plain.png")
    assert np.array_equal(imread(tmp_path / "quick.png"), imread(tmp_path / "plain.png"))
    assert {"10⁻²", "1", "10²"} <= {label.get_text() for label in figure.axes[0].get_xticklabels()}
    pdf = (tmp_path / "quick.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert subset.load_font is load_font


@pytest.mark.slow
def test_the_default_figures_can_be_sent_to_another_process():
    run = example_run()
    for report in (describe_layers(run, []), mu_fit(run), tradeoff(run), relevance(run)):
        assert pickle.loads(pickle.dumps(report.plots)).keys() == report.plots.keys()
