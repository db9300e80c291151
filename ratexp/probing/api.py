"""Making a Run from the layers of any PyTorch module."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from ratexp import analyze, save_run
from ratexp.contracts import Dataset, Layer, Run, Training
from ratexp.contracts.alignment import in_column_order, in_row_order
from ratexp.errors import InputError, MissingModel
from ratexp.probing.arguments import as_labels
from ratexp.probing.batches import GivenRows, Inputs
from ratexp.probing.files import check_labels, labels_alone
from ratexp.probing.named import NamedNetwork
from ratexp.probing.states import Pool, ProbedRows, ProbeOptions
from ratexp.toolkit import check_ahead, checked_options, collected_warnings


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
    if not isinstance(unrelated, nn.Module | Run | None):
        raise InputError(f"unrelated must be a module or its probed run, not a {type(unrelated).__name__}.")

    train, test = GivenRows(inputs, options.batch_size, "inputs"), None
    if test_inputs is not None:
        test = GivenRows(in_column_order(test_inputs, inputs), options.batch_size, "test_inputs")
    labels = in_row_order(labels, inputs, "labels")
    test_labels = in_row_order(test_labels, test_inputs, "test_labels")
    given_labels = _given_labels(train, labels, test, test_labels)
    if "controls" in asked:
        for rows in filter(None, (train, test)):
            rows.make_repeatable()

    run = _probed_run(module, (train, test), given_labels, options, unrelated)
    run = analyze(run, asked, overrides=overrides)
    return run if folder is None else save_run(run, folder, overrides)


def _probed_run(
    module: nn.Module, inputs: Inputs, labels: list[np.ndarray], options: ProbeOptions, unrelated: Any
) -> Run:
    """Read a module, and return the run with no analyses yet. `labels` is from `_given_labels`."""
    kind = type(module).__name__
    settings: dict[str, Any] = {"pool": options.pool, "components": options.components}
    model = NamedNetwork(kind, layers=options.layers, **settings)
    with collected_warnings() as warned:
        probed = model.read_given(module, inputs, options.seed)
    dataset = _dataset(probed, labels)
    if unrelated is not None:
        is_run = isinstance(unrelated, Run)
        model.set_unrelated(_layers_on_the_same_rows(unrelated, dataset) if is_run else unrelated, inputs)

    weights = model.record["weights_hash"]
    described = {"given": kind, "weights_hash": weights[:12], "layers": probed.names, **settings}
    return replace(
        Run.of(_no_model, dataset, model, Training(options.seed)),
        config={"seed": options.seed, "data": {"given": "inputs"}, "model": described},
        name=f"probe of {kind} {weights[:6]} on inputs {probed.inputs_hash[:6]}",
        choices={"data": "inputs", "model": kind},
        warnings=list(warned),
    )


def _given_labels(
    inputs: GivenRows, labels: Any, test_inputs: GivenRows | None, test_labels: Any
) -> list[np.ndarray]:
    """The labels that were given apart from the batches, checked as far as is possible before reading.

    The list is empty, or has one array for `inputs`, or also a second for `test_inputs`.
    """
    needs_test_labels = labels is not None and test_inputs is not None
    if needs_test_labels != (test_labels is not None):
        raise InputError(
            "With test_inputs, give both labels and test_labels or neither. Without, only labels."
        )
    given = []
    for source, values in ((inputs, labels), (test_inputs, test_labels)):
        if source is None or (array := as_labels(values)) is None:
            continue
        if source.is_shuffled:
            raise InputError(
                f"The DataLoader in {source.name} changes the order of its rows, so separate labels cannot "
                "be matched to them. Let it yield (inputs, labels), or make it with shuffle=False."
            )
        check_labels(array, source.rows)
        given.append(array)
    return given


def _dataset(probed: ProbedRows, given: list[np.ndarray]) -> Dataset:
    """The labels as a data set. `given` is from `_given_labels`: if empty, the batches' targets serve."""
    test_rows = int(probed.held_out.sum())
    sizes = [len(probed.held_out) - test_rows, test_rows]
    for array, rows in zip(given, sizes if len(given) == 2 else [sum(sizes)], strict=False):
        check_labels(array, rows)
    labels = np.concatenate(given) if given else probed.targets
    return labels_alone(probed.held_out, labels, {"hash": probed.inputs_hash})


def _layers_on_the_same_rows(other: Run, dataset: Dataset) -> tuple[Layer, ...]:
    """Another run's layers. Its inputs may be prepared otherwise, so only its rows and labels are checked."""
    own, theirs = ([len(each.train_samples), len(each.test_samples)] for each in (dataset, other.dataset))
    labels = dataset.train_labels, other.dataset.train_labels
    if own != theirs or (all(each is not None for each in labels) and np.any(labels[0] != labels[1])):
        raise InputError("The unrelated run must be a probe of the same rows, in the same order.")
    return other.layers


def _no_model() -> NoReturn:
    """Stands in for making a model to train, which analyses then do without."""
    raise MissingModel("A probed module was not trained here.")
