"""Making a Run from the layers of any PyTorch module."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveInt

from ratexp.api.runs import save_run
from ratexp.contracts import Run
from ratexp.options import checked_options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import nn


def probe(
    module: nn.Module,
    inputs: Any,
    layers: Sequence[str] = (),
    labels: ArrayLike | None = None,
    *,
    components: int | None = None,
    test_inputs: Any = None,
    test_labels: ArrayLike | None = None,
    analysis: Sequence[str] = ("mu_fit", "tradeoff", "relevance"),
    batch_size: int = 256,
    seed: int = 0,
    folder: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> Run:
    """Read the states of a PyTorch module's layers, and analyse them as a trained run's.

    A row's state in a layer is the pattern of its positive activations. The module runs in eval mode on its
    own device, a batch at a time, and is left as it was. The run keeps states and labels, and neither the
    inputs nor the module.

    Parameters
    ----------
    module : torch.nn.Module
        Any network.
    inputs : tensor, array, DataLoader or iterable of batches
        Rows of any shape and scale. A batch is a tensor, a pair of a tensor and its labels, or a dict of the
        module's keyword arguments, with any labels under ``"labels"``.
    layers : sequence of str
        Submodules, as `named_modules` names them, shallowest first. ``"relu#2"`` is the second call of one
        that runs several times. A wrong name, or none, gives an error that lists the names.
    labels : array_like, optional
        A class for each row, in place of any that come with the batches.
    components : int, optional
        A coarser state for each layer that has more units than this: the signs of so many principal
        components, fitted on training rows. The table and figure ``components`` then compare other values.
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
    >>> run = probe(network, X, layers=["1", "2"], components=6, analysis=[])
    >>> run.tables["probed"]
       layer submodule  units    signs_of
    0      1         1     64  components
    1      2         2      4       units
    """
    from ratexp.config.calls import analysis_call
    from ratexp.jobs.analyze import analyze_in_memory
    from ratexp.probing.run import probed_run
    from ratexp.store import RunFolder

    names = [layers] if isinstance(layers, str) else layers
    given = {"layers": names, "components": components, "batch_size": batch_size, "seed": seed}
    options = checked_options(_options, given, "")
    if folder is not None:
        RunFolder(folder).refuse_any_files()
    asked = [analysis] if isinstance(analysis, str) else list(analysis)
    request = analysis_call("probe", list(dict.fromkeys(["probe", *asked])), {}, overrides)
    run, record = probed_run(module, inputs, labels, test_inputs, test_labels, **options)

    # A run keeps only the records that its analyses return, so this one is handed to `analysis=probe`.
    describe = request.analyses["probe"]
    with_record = replace(describe, run=lambda run: describe.run(run.with_tables({}, {"probe": record})))
    run = analyze_in_memory(run, {**request.analyses, "probe": with_record})
    return run if folder is None else save_run(run, folder, overrides)


def _options(
    layers: Sequence[str],
    components: Annotated[int, Field(ge=1, le=256)] | None,
    batch_size: PositiveInt,
    seed: Annotated[int, Field(ge=0, lt=2**32)],
) -> None:
    """The plain options of `probe`, as a signature to check them against."""
