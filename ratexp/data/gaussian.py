"""Yes-or-no decisions made from Gaussian features, after XAI-Bench (Liu et al., 2021)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.special import ndtr

from ratexp.contracts import Dataset
from ratexp.data.generated import check_size, draw_rows

_REFERENCE_ROWS = 200_000
# Each is an f(x), from features of shape (rows, 4 or more) to a number for each row.
_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x[:, :4] @ np.array([4, 3, 2, 1]),
    "additive": lambda x: np.sin(x[:, 0]) + np.abs(x[:, 1]) + x[:, 2] ** 2 + np.exp(-x[:, 3]),
    "piecewise": lambda x: (
        np.sign(x[:, 0])
        + np.array([-2, -1, 1, 2])[np.digitize(x[:, 1], [-0.5, 0, 0.5])]
        + np.floor(2 * np.cos(np.pi * x[:, 2]))
    ),
}


def gaussian_decisions(
    samples: PositiveInt = 30_000,
    test_samples: PositiveInt = 5_000,
    features: Annotated[int, Field(ge=4, le=1000)] = 20,
    thresholds: Annotated[int, Field(ge=1, le=100)] = 3,
    rho: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    mixture: bool = False,
    rule: Literal["linear", "additive", "piecewise"] = "linear",
    noise: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.01,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Yes-or-no decisions made from Gaussian features, which become threshold bits.

    x ~ N(0, (1 - rho) I + rho 11'), and the decision is "yes" where f(x) - E[f] + noise >= 0.

    Parameters
    ----------
    samples, test_samples : int
        The numbers of training and held-out rows.
    features : int
        Only the first four move the decision.
    thresholds : int
        The bits for each feature. They cut its distribution into equally likely parts.
    rho : float
        The correlation between any two features.
    mixture : bool
        Draw x from an equal mixture of two such Gaussians, with means +1 and -1.
    rule : {"linear", "additive", "piecewise"}
        The function f.
    noise : float
        The standard deviation of the noise.
    seed : int
        Draws the rows.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> gaussian_decisions(100, 20, features=4).feature_names[:4]
    ('x1 > -0.67', 'x1 > 0', 'x1 > 0.67', 'x2 > -0.67')
    """
    width = features * thresholds
    check_size(samples + test_samples, width)

    def draw_features(count: int, columns: int, rng: np.random.Generator) -> np.ndarray:
        """An array of shape (count, columns). A part that a row's columns share makes their correlation."""
        shared = math.sqrt(rho) * rng.normal(size=(count, 1))
        if mixture:
            shared += rng.choice([-1, 1], size=(count, 1))
        return shared + math.sqrt(1 - rho) * rng.normal(size=(count, columns))

    # E[f] is a property of the family, so its estimate does not move with `seed`.
    reference = draw_features(_REFERENCE_ROWS, 4, np.random.default_rng(0))
    centre = 0 if rule == "linear" else _RULES[rule](reference).mean()
    cuts = _quantiles(np.arange(1, thresholds + 1) / (thresholds + 1), mixture)

    def draw(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """So many rows' bits, of shape (count, width), and their decisions."""
        x = draw_features(count, features, rng)
        decision = _RULES[rule](x) - centre + noise * rng.normal(size=count) >= 0
        return (x[:, :, None] > cuts).reshape(count, width), decision

    test_rng, train_rng = np.random.default_rng(seed).spawn(2)
    train, train_labels = draw_rows(lambda count: draw(count, train_rng), samples, width)
    test, test_labels = draw_rows(lambda count: draw(count, test_rng), test_samples, width)
    names = [f"x{feature} > {cut:g}" for feature in range(1, features + 1) for cut in cuts]
    return Dataset(train, test, train_labels, test_labels, feature_names=names, label_names=["no", "yes"])


def _quantiles(levels: np.ndarray, mixture: bool) -> np.ndarray:
    """One feature's quantiles, rounded so that the bits' names state them exactly."""
    grid = np.linspace(-6, 6, 12_001)
    cdf = (ndtr(grid - 1) + ndtr(grid + 1)) / 2 if mixture else ndtr(grid)
    return np.interp(levels, cdf, grid).round(2) + 0.0  # adding 0 turns -0 into 0
