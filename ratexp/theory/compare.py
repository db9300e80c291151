"""Is one decision process just another, sharpened? One mu for all rows, over the same outcomes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from ratexp.errors import InputError
from ratexp.theory.checks import by_label
from ratexp.theory.family import LN2, UNDERFLOW
from ratexp.theory.row_escorts import RowEscorts

_BLOCK_VALUES = 2**17  # so many probabilities are worked on at once
_SUM_TOLERANCE = 1e-4  # admits a long softmax in single precision
_NO_CHANGE = 1e-12  # nats
_WHY_NO_FIT = {
    "infinite": "p gives weight to an outcome that q rules out, by a zero or a mask, so D(p||q) is "
    "infinite and no mu fits. If q's zeros come from rounding, compare logits. If q is the one that was "
    "cut short, swap the two.",
    "too_flat": "In every row q's possible outcomes are equally likely, so all its escorts are the same.",
}


@dataclass(frozen=True)
class Comparison:
    """A fit of p = q^mu / Z with one mu for all rows. Entropies and divergences are means, in bits a row.

    Attributes
    ----------
    status : {"ok", "infinite", "too_flat"}
        "infinite": p gives weight where q has none. "too_flat": q is uniform in every row. The fields from
        `mu` on are None unless it is "ok".
    rows : int
    divergence : float
        D(p||q).
    bits_saved : float
        H[q] - H[p].
    mu : float
        Maximum likelihood, from 0 to infinity. The temperature is 1 / mu, so above 1 p is the sharper.
    interval : tuple of float
        Its 95% interval. It is None with a single row or group, and where mu is infinite.
    residual : float
        D(p||escort).
    explained : float
        1 - residual / divergence. It is 1 where p equals q.
    explained_interval : tuple of float
        Its 95% interval.
    above_curve : float
        D(p||q) less the least distortion that is possible at p's entropy.

    Examples
    --------
    >>> ratexp.compare([[1.0, 0.0]], [[0.5, 0.5]]).status
    'infinite'
    """

    status: Literal["ok", "infinite", "too_flat"]
    rows: int
    divergence: float
    bits_saved: float
    mu: float | None = None
    interval: tuple[float, float] | None = None
    residual: float | None = None
    explained: float | None = None
    explained_interval: tuple[float, float] | None = None
    above_curve: float | None = None

    def __str__(self) -> str:
        return "\n".join(f"{name:<16} {value}" for name, value in self._shown().items())

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in self._shown().items())
        return f"<table>{''.join(rows)}</table>"

    def _shown(self) -> dict[str, str]:
        """The result in words, by the name of each line."""
        facts = {"bits saved": f"{self.bits_saved:z.3f} a row", "rows": f"{self.rows:,}"}
        if self.status != "ok":
            return {"no fit": _WHY_NO_FIT[self.status], **facts}
        mu, explained = f"{self.mu:.3f}", f"{self.explained:.1%} of the change"
        if self.interval:
            mu += " (95%: {:.3f} to {:.3f})".format(*self.interval)
        if self.explained_interval:
            explained += " (95%: {:.1%} to {:.1%})".format(*self.explained_interval)
        return {
            "mu": mu,
            "explained": explained,
            "change": f"{self.divergence:.3f} bits a row, of which the escort leaves {self.residual:.3f}",
            "above the curve": f"{self.above_curve:.3f} bits a row",
            **facts,
        }


def compare(q: Any, p: Any, logits: bool = False, groups: Any = None) -> Comparison:
    """Fit p = q^mu / Z to two models' decisions for the same rows: is p just q at another temperature?

    Parameters
    ----------
    q, p : array, tensor, DataFrame or iterable of batches
        The first model's probabilities and the second's, of shape (rows, outcomes) or (texts, tokens,
        outcomes). Every row counts, so leave padding out, as in ``scores[mask]``. Two streams are read once,
        in step. Two DataFrames, also as batches, are matched by their index and their columns.
    logits : bool, default False
        Whether both hold logits or log-probabilities. -inf rules an outcome out, and so does a mask such as
        -1e9: any logit 750 or more below its row's best, whose probability is 0 in double precision.
    groups : array_like or iterable of batches, optional
        A label for each row, or for each text. Rows with one label count as one piece of evidence in the
        intervals. By default each row, or each text, is a group of its own.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> fit = ratexp.compare([[0.7, 0.2, 0.1], [0.5, 0.3, 0.2]], [[0.9, 0.1, 0], [0.6, 0.4, 0]])
    >>> round(fit.mu, 6), round(fit.explained, 6), round(fit.above_curve, 6)
    (2.062882, 0.53722, 0.057007)
    """
    escorts = RowEscorts()
    measured, text_lengths, row_names = [], [], []
    may_be_probabilities = {"q": logits, "p": logits}
    for q_batch, p_batch, index in _batch_pairs(q, p):
        row_names.append(index)
        *leading, outcomes = q_batch.shape
        text_lengths.append(np.full(leading[0] if leading else 1, math.prod(leading[1:])))
        q_rows, p_rows = q_batch.reshape(-1, outcomes), p_batch.reshape(-1, outcomes)
        step = max(1, _BLOCK_VALUES // outcomes)
        for start in range(0, len(q_rows), step):
            gaps = {}
            for name, rows in (("q", q_rows), ("p", p_rows)):
                values = _as_doubles(rows[start : start + step])
                may_be_probabilities[name] = may_be_probabilities[name] and _are_like_probabilities(values)
                gaps[name] = _gaps(values, logits, name)
            escorts.add(gaps["q"])
            measured.append(_measures(gaps["q"], gaps["p"]))
    if not measured:
        raise InputError("q and p have no rows. An iterator that was used before may be empty.")
    if doubtful := [name for name, may_be in may_be_probabilities.items() if may_be]:
        raise InputError(
            f"{doubtful[0]} holds probabilities, perhaps rounded, and logits=True was given. Give logits for "
            "both models, or drop logits=True. If these are logits, subtract 1 from each: it changes nothing."
        )
    groups = _in_row_order(groups, row_names)
    return _fit(escorts, np.hstack(measured), _group_numbers(groups, np.concatenate(text_lengths)))


def _fit(escorts: RowEscorts, measured: np.ndarray, group: np.ndarray) -> Comparison:
    """The result, from every row's `_measures` and the number of its group."""
    p_gap, divergence, q_entropy, p_entropy = measured
    saved = float((q_entropy - p_entropy).mean())
    fit = Comparison("ok", len(group), float(divergence.mean()) / LN2, saved / LN2)
    if math.isinf(fit.divergence):
        return replace(fit, status="infinite")
    if not escorts.moments(0).variance.any():
        return replace(fit, status="too_flat")
    if divergence.mean() < _NO_CHANGE:
        return replace(fit, mu=1.0, interval=(1.0, 1.0), residual=0.0, explained=1.0, above_curve=0.0)

    # The likelihood is greatest where the escorts' mean gap is p's. `gain` is D(p||q) - D(p||escort).
    mu = escorts.mu_with_mean_gap(float(p_gap.mean()))
    best = escorts.moments(mu)
    gain = escorts.moments(1).log_z - best.log_z + (0 if math.isinf(mu) else (mu - 1) * p_gap)
    explained = float(np.clip(gain.sum() / divergence.sum(), 0, 1))
    # At equal entropy, two distortions differ by their mean gaps.
    optimal = escorts.moments(escorts.mu_with_entropy(float(p_entropy.mean())))
    return replace(
        fit,
        mu=mu,
        interval=_interval(mu, p_gap - best.mean, best.variance, group, math.inf),
        residual=(1 - explained) * fit.divergence,
        explained=explained,
        explained_interval=_interval(explained, gain - explained * divergence, divergence, group, 1),
        above_curve=max(0.0, float((optimal.mean - p_gap).mean())) / LN2,
    )


def _interval(
    estimate: float, score: np.ndarray, slope: np.ndarray, group: np.ndarray, most: float
) -> tuple[float, float] | None:
    """The jackknife's 95% interval, within 0 and `most`, or None where one group holds all the evidence.

    The estimate makes the sum of the rows' `score` zero, and a row's score falls by its `slope` as the
    estimate rises. So one Newton step gives the estimate without each group.
    """
    from scipy.special import stdtrit  # slow to import

    scores, slopes = np.bincount(group, score), np.bincount(group, slope)
    slope_of_others = slopes.sum() - slopes
    if (slope_of_others <= 0).any():
        return None
    pulls = scores / slope_of_others  # how far each group moves the estimate
    freedom = len(pulls) - 1
    error = math.sqrt(freedom * pulls.var())
    if error < _NO_CHANGE:
        return estimate, estimate

    # A few groups often pull far in one direction. Hall's (1992) cubic moves Student's quantiles for that.
    quantiles = stdtrit(freedom, [0.975, 0.025])
    skew = np.mean(((pulls - pulls.mean()) / pulls.std()) ** 3) / (3 * math.sqrt(len(pulls)))
    if abs(skew) > 1e-6:
        quantiles = (np.cbrt(1 + 3 * skew * (quantiles - skew / 2)) - 1) / skew
    # Errors grow with the estimate, so the ends are set on a log scale, which is shifted to admit 0.
    shifted = estimate + error
    low, high = (shifted * np.exp(-quantiles * error / shifted) - error).tolist()
    return max(0.0, low), min(most, high)


def _measures(q_gaps: np.ndarray, p_gaps: np.ndarray) -> np.ndarray:
    """Of shape (4, rows), in nats: the mean of q's gaps under p, D(p||q), H[q] and H[p]."""
    q_weights, p_weights = np.exp(q_gaps), np.exp(p_gaps)
    q_z, p_z = q_weights.sum(axis=1), p_weights.sum(axis=1)

    def total(weights: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Each row's sum of weight times gap, in which an outcome with no weight counts for nothing."""
        return np.einsum("ij,ij->i", weights, np.where(weights > 0, gaps, 0))

    q_entropy = np.log(q_z) - total(q_weights, q_gaps) / q_z
    p_entropy = np.log(p_z) - total(p_weights, p_gaps) / p_z
    p_gap = total(p_weights, q_gaps) / p_z
    divergence = np.maximum(np.log(q_z) - p_gap - p_entropy, 0)
    return np.stack([p_gap, divergence, q_entropy, p_entropy])


def _as_doubles(rows: Any) -> np.ndarray:
    return np.asarray(rows.detach().cpu().double() if hasattr(rows, "detach") else rows, np.float64)


def _are_like_probabilities(values: np.ndarray) -> bool:
    """Whether rows could be probabilities or percentages, however they were rounded or cut short."""
    if values.min() < 0 or not values.any():
        return False
    return bool(values.max() <= 1 or np.allclose(values.sum(axis=1), 100, rtol=0.05))


def _gaps(values: np.ndarray, logits: bool, name: str) -> np.ndarray:
    """Check rows of shape (rows, outcomes), and give ln(probability / the row's largest)."""
    if not logits:
        off = np.abs(values.sum(axis=1) - 1).max()
        if values.min() < 0 or off > _SUM_TOLERANCE:
            remedy = "For logits, add logits=True."
            if _are_like_probabilities(values):
                remedy = (
                    "Give every outcome on the last axis, from 0 to 1, unrounded and in at least 32 bits."
                )
            raise InputError(
                f"A row of {name} has a negative entry, or does not sum to 1 (off by up to {off:.2g}). "
                f"{remedy}"
            )
        with np.errstate(divide="ignore"):
            values = np.log(values)
    largest = values.max(axis=1, keepdims=True)
    is_all_masked = (largest < UNDERFLOW) & (largest == values.min(axis=1, keepdims=True))
    if not np.isfinite(largest).all() or is_all_masked.any():
        raise InputError(f"A row of {name} has NaN, +inf or no possible outcome. Leave such rows out.")
    gaps = values - largest
    gaps[gaps <= UNDERFLOW] = -np.inf
    return gaps


def _batch_pairs(q: Any, p: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The two models' batches in step, as arrays or tensors of one shape, and q's index if it has one."""
    for q_given, p_given in zip_longest(_batches(q), _batches(p)):
        index = q_given.index if hasattr(q_given, "columns") else None
        q_batch, p_batch = _as_numbers(q_given, "q"), _as_numbers(_in_order_of(q_given, p_given), "p")
        shapes = ["no more rows" if each is None else tuple(each.shape) for each in (q_batch, p_batch)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"q gave {shapes[0]} where p gave {shapes[1]}. Give both the same rows and outcomes, in the "
                "same batches."
            )
        if not shapes[0] or q_batch.shape[-1] < 2:
            raise InputError(
                f"The last axis must hold 2 or more outcomes, but the shape is {shapes[0]}. For the chance x "
                "of a yes, give the columns 1 - x and x. For its logit, give 0 and the logit."
            )
        yield q_batch, p_batch, index


def _batches(given: Any) -> Iterator[Any]:
    """The batches of a stream, or the whole of anything else. Other libraries' tables become DataFrames."""
    for batch in given if _is_stream(given) else [given]:
        if batch is None:
            raise InputError("q and p must hold numbers alone, and one of them is or yields None.")
        yield batch.to_pandas() if hasattr(batch, "to_pandas") and len(batch.shape) <= 2 else batch


def _in_order_of(q: Any, p: Any) -> Any:
    """p with its outcomes and rows in q's order, if both have names. Anything else is matched by position."""
    if hasattr(q, "columns") and hasattr(p, "columns"):
        if set(q.columns) != set(p.columns) or not q.columns.is_unique:
            raise InputError(
                "q and p must name the same outcomes, each once. To match by position, pass .to_numpy()."
            )
        p = p[q.columns]
    return by_label(q, p)[1]


def _in_row_order(groups: Any, indexes: list[Any]) -> Any:
    """A Series of groups in the order of q's rows, if the `indexes` of q's batches name those."""
    if any(index is None for index in indexes):
        return groups
    rows = indexes[0].append(indexes[1:])
    return by_label(rows.to_series(), groups)[1] if rows.is_unique or len(indexes) == 1 else groups


def _as_numbers(batch: Any, name: str) -> Any:
    """A batch as an array. A tensor stays one, to be copied in parts, and so does None for a spent stream."""
    if batch is None or hasattr(batch, "detach"):
        return batch
    try:
        array = np.asarray(None if isinstance(batch, Mapping) else batch)
    except ValueError as error:
        raise InputError(f"The rows of {name} must all have the same outcomes.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold numbers alone, and this {type(batch).__name__} does not. Of a model's "
            "output, give the logits."
        )
    return array


def _is_stream(given: Any) -> bool:
    """Whether it is an iterable of batches. An array, and lists that hold plain values, are one batch."""
    if isinstance(given, list | tuple):
        return bool(given) and len(getattr(given[0], "shape", ())) > 0
    return isinstance(given, Iterable) and not hasattr(given, "shape") and not isinstance(given, Mapping)


def _group_numbers(groups: Any, text_lengths: np.ndarray) -> np.ndarray:
    """Each row's group, numbered from 0. `text_lengths` has the rows in each entry of the first axis."""
    if groups is None:
        labels = np.arange(len(text_lengths))
    else:
        batches = groups if _is_stream(groups) else [groups]
        parts = [np.ravel(each.cpu() if hasattr(each, "cpu") else each) for each in batches]
        labels = np.concatenate(parts or [np.empty(0)])
    if len(labels) == len(text_lengths):
        labels = np.repeat(labels, text_lengths)
    if len(labels) != text_lengths.sum():
        raise InputError(f"groups has {len(labels):,} labels, for {text_lengths.sum():,} rows.")
    if any(label is None or str(label) in ("nan", "<NA>", "NaT") for label in set(labels.tolist())):
        raise InputError("groups has missing labels. Give every row a group.")
    return np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
