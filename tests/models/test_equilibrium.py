import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

from ratexp.contracts import Samples
from ratexp.models import likelihood
from ratexp.models.equilibrium import draw_hidden
from ratexp.models.rbm import RBM


@pytest.mark.parametrize("labels", [0, 3])
@pytest.mark.parametrize("exact", [True, False])
def test_draws_follow_the_rbm_and_not_the_rows(exact, labels, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = [(6, 3), 6, 3] + ([(labels, 3), labels] if labels else [])
    rbm = RBM(*(rng.normal(0, 0.7, shape) for shape in shapes))
    expected = 20_000 * softmax(likelihood.hidden_log_scores(rbm))
    if not exact:
        monkeypatch.setattr(likelihood, "MAX_EXACT_TERMS", 0)
    draw = draw_hidden(rbm, Samples.of(np.ones((5, 6))), 20_000, 30, rng)
    assert (draw.probes is None) == exact
    assert chisquare(np.bincount(draw.states @ [1, 2, 4], minlength=8), expected).pvalue > 0.001
