"""Making a Run from the layers of any PyTorch module."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ratexp import analyze, save_run
from ratexp.contracts import Run
from ratexp.probing.states import Pool, ProbeOptions
from ratexp.toolkit import check_ahead, checked_options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import nn


def probe(
    module: nn.Module,
    inputs: Any,
    layers: Sequence[str] = (),
    labels: ArrayLike | None = None,
    *,
    pool: Pool | None = "mean",
    components: int | Literal["auto"] | None = "auto",
    unrelated: nn.Module | Run | None = None,
    test_inputs: Any = None,
    test_labels: ArrayLike | None = None,
    analysis: Sequence[str] = ("mu_fit", "tradeoff", "relevance"),
    batch_size: int = 256,
    seed: int = 0,
    folder: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> Run:
    """Read the states of a PyTorch module's layers, and analyse them as a trained run's.

    A row's state in a layer is a pattern of signs: of its pooled activations, or of their first principal
    components. The module runs in eval mode on its own device, a batch at a time, and is left as it was. The
    run stores states and labels, and neither the inputs nor the module.

    Parameters
    ----------
    module : torch.nn.Module
        Any network.
    inputs : tensor, array, tokenizer's output, DataLoader or iterable of batches
        Rows of any shape and scale. A batch is a tensor, a tuple of the module's arguments and then any
        labels, or a dict of its keyword arguments, with any labels under ``"labels"``.
    layers : sequence of str, optional
        Submodules, as `named_modules` names them, shallowest first. ``"relu#2"`` is the second call of one
        that runs several times. By default, the module's blocks.
    labels : array_like, optional
        A class for each row, in place of any that come with the batches.
    pool : {"mean", "first", "last", "none"}, default "mean"
        How a layer's positions, such as tokens or pixels, are reduced. Padding is always left out.
    components : int, "auto" or None, default "auto"
        A layer with more units than this gets the signs of so many principal components, fitted on training
        rows. "auto" goes by the number of rows, and keeps a verdict only if one component fewer and one more
        give it too. None keeps each unit's sign.
    unrelated : torch.nn.Module or Run, optional
        Another network for ``analysis=controls``, which it adds. If it takes other inputs, as with another
        tokenizer, probe it on the same rows first and give that run.
    test_inputs, test_labels : optional
        Held-out rows. Without them, a fixed random fifth of `inputs` is held out.
    analysis : sequence of str, default ("mu_fit", "tradeoff", "relevance")
        The names of `analysis` options. Those that need only states and labels apply.
    batch_size : int, default 256
        Rows in a forward pass, where the inputs do not come in batches.
    seed : int, default 0
        Decides the resampling, the rows that components are fitted on, and a DataLoader's shuffling.
    folder : str or pathlib.Path, optional
        A new folder in which to keep the run, as `save_run` does. With no folder, nothing is written.
    overrides : sequence of str, optional
        The `analysis` and `tracking` keys, as in ``["tracking.enabled=false"]``.

    Returns
    -------
    Run

    Examples
    --------
    >>> from torch import nn
    >>> network = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 4))
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> run = probe(network, X, layers=["1", "2"], analysis=[])
    >>> run.tables["probed"]
       layer submodule  units    signs_of
    0      1         1     64  components
    1      2         2      4       units
    """
    from ratexp.probing.run import probed_run

    given = {
        "layers": [layers] if isinstance(layers, str) else layers,
        "pool": "none" if pool is None else pool,
        "components": components,
        "batch_size": batch_size,
        "seed": seed,
    }
    options = ProbeOptions(**checked_options(ProbeOptions, given, ""))
    asked = ["probe", analysis] if isinstance(analysis, str) else ["probe", *analysis]
    if unrelated is not None:
        asked.append("controls")
    asked = list(dict.fromkeys(asked))
    check_ahead(asked, overrides, folder)
    run = probed_run(
        module, inputs, labels, test_inputs, test_labels, options, unrelated, has_controls="controls" in asked
    )
    run = analyze(run, asked, overrides=overrides)
    return run if folder is None else save_run(run, folder, overrides)
