"""Whether layers are escorts of the layers below them, said from the verdicts alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ratexp.analyses.verdicts import FAILS_ON_ITS_HEAD, fails, holds, parent_verdicts, shape_verdicts
from ratexp.contracts import Answer, Report, Result, by_layer
from ratexp.contracts.result import tables_of
from ratexp.toolkit import counted, joined, percent

QUESTION = "Does each layer compress the one below it in the way that theory says is best?"
BACKGROUND = (
    "Each layer of a model sorts the rows of data into groups, called states. Theory says that the best way "
    "to shorten such a description is an escort: common states become commoner and rare ones rarer, by a "
    "power called mu. That was tested for each layer and the next, first in overall shape (how common the "
    "states are, whichever they may be), and then state by state."
)
_NOT_CONTROLS = ("trained", "thinned")  # a thinned pair is the trained model's, on fewer rows
_UNLEARNED = "Where the theory fits, a model that learned nothing might do as well"
_NAMED_PAIRS = 4
_CAUSES = {
    "undersampled": "their states are too rare to measure",
    "too_few_states": "they have too few states",
    "too_flat": "their states are about equally common",
    "ok": "the evidence is too weak",
}
_REMEDIES_OF_A_PROBE = {
    "undersampled": "give more rows, a few thousand at least, or fewer components",
    "too_few_states": "give more rows and more components, so that more states are common",
    "too_flat": "give more components, with the rows to count their states",
    "ok": "give more rows",
}
_NEAR_CEILING = 0.9  # of the bits that a probe's components allow


class _Tally(NamedTuple):
    """For each pair, whether the escort holds at least approximately, and whether it fails."""

    holds: pd.Series
    fails: pd.Series

    @classmethod
    def of(cls, verdicts: pd.Series) -> _Tally:
        return cls(holds(verdicts), fails(verdicts))

    @property
    def judged(self) -> int:
        """How many pairs do one or the other."""
        return int((self.holds | self.fails).sum())


def conclude(results: Sequence[Result]) -> Report:
    """The answer, the headlines and the brief table of a run with `analysis=mu_fit`."""
    own = [result for result in results if result.target is None or result.target.startswith("ratexp.")]
    layers, controls = by_layer(own), tables_of(own).get("controls")
    if "verdict" not in layers or layers["verdict"].isna().all():
        return Report()
    pairs, verdicts = layers.dropna(subset="verdict"), shape_verdicts(layers)
    if controls is not None and "verdict" in controls:
        controls = controls.assign(holding=holds(controls["verdict"]), mu_jobs=controls["mu"].notna())
    figures = ["headline_controls", "headline", "mu_fit"]
    sentences, further = _sentences(pairs, controls), _of_probes(layers)
    answer = Answer(QUESTION, sentences, BACKGROUND, figures, further=further, next=_next_step(controls))

    means = pairs.reindex(columns=["explained", "explained_all_ranks", "explained_by_parent", "mu"]).mean()
    judged = verdicts.dropna()
    headlines = {"share_holding": holds(judged).mean(), "share_failing": fails(judged).mean()}
    headlines |= means.add_prefix("mean_").to_dict()
    headlines |= {"pairs_fitted": pairs["mu"].count(), "pairs_holding": holds(judged).sum()}

    ends = zip(layers["mu_low"], layers["mu_high"], strict=True)
    intervals = [f"{low:.3f} to {high:.3f}" if pd.notna(low) else None for low, high in ends]
    overview = pd.DataFrame({"layer": layers["layer"], "95% interval": intervals, "verdict": verdicts})
    return Report(headlines, {"overview": overview}, answer=answer)


def sweep_answer(summary: pd.DataFrame, controls: pd.DataFrame | None) -> Answer | None:
    """The answer for all the pairs of all the jobs, if any was judged, from the sweep's tables."""
    if "verdict" not in summary or summary["verdict"].isna().all():
        return None
    pairs = summary.dropna(subset="verdict")
    sentences = _sentences(pairs, controls, f" in {counted(pairs['job'].nunique(), 'job')}")
    figures = ["headline", "explained", "by_layer"]
    further = [*_of_probes(summary), *_with_depth(pairs)]
    return Answer(QUESTION, sentences, BACKGROUND, figures, further=further, next=_next_step(controls))


def _next_step(controls: pd.DataFrame | None) -> str:
    return "ratexp analyze run={folder} analysis=controls" if controls is None else ""


def _of_probes(layers: pd.DataFrame) -> list[str]:
    """Sentences on the probed layers: how many are near their ceiling, and how to judge more of the pairs."""
    if "signs_of" not in layers:
        return []
    sentences = []
    probed = layers.dropna(subset="signs_of")
    coded = probed[probed["signs_of"] == "components"]
    if len(full := coded[coded["resolution"] >= _NEAR_CEILING * coded["width"]]):
        bits = " to ".join(dict.fromkeys(f"{width:.0f}" for width in full["width"].agg(["min", "max"])))
        sentences.append(
            f"The components set a ceiling on a layer's entropy, here {bits} bits. In {len(full):,} of "
            f"{counted(len(probed), 'layer')} it is within {percent(1 - _NEAR_CEILING, 0)} of that, "
            "and so says little about the network."
        )
    pairs = probed.dropna(subset="verdict")
    tally, _ = _tallies(pairs)
    if 2 * tally.judged < len(pairs):
        cause = str(pairs.loc[~(tally.holds | tally.fails), "status"].mode()[0])
        sentences.append(f"To judge more pairs, {_REMEDIES_OF_A_PROBE[cause]}.")
    return sentences


def _with_depth(pairs: pd.DataFrame) -> list[str]:
    """A sentence that compares each job's first and last mu, if any job has two."""
    mus = pairs.dropna(subset="mu").groupby("job")["mu"].agg(["first", "last", "size"]).query("size > 1")
    if mus.empty:
        return []
    return [
        f"In {counted(len(mus), 'job')}, mu could be fitted at several depths. The deepest mu is higher than "
        f"the shallowest in {(mus['last'] > mus['first']).sum():,} of them, and they average "
        f"{mus['last'].mean():.2f} and {mus['first'].mean():.2f}."
    ]


def _sentences(pairs: pd.DataFrame, controls: pd.DataFrame | None, where: str = "") -> list[str]:
    """The whole answer. `where` is as for `_by_rank`, and `controls` as for `_controls`."""
    by_rank, by_parent = _tallies(pairs)
    last = _controls(controls) if by_rank.holds.any() or by_parent.holds.any() else _all_ranks(pairs)
    return [each for each in (_by_rank(pairs, where), _by_parent(pairs), last) if each]


def _tallies(pairs: pd.DataFrame) -> tuple[_Tally, _Tally]:
    """The verdicts in overall shape, with states matched by rank, and state by state, matched by parent."""
    return _Tally.of(shape_verdicts(pairs)), _Tally.of(parent_verdicts(pairs))


def _named(pairs: pd.DataFrame) -> str:
    """These pairs in brackets after a space, or "" if there are none. In a sweep, each has its jobs counted.

    A probed network's pair is named by its deeper `submodule`, as in the figures.
    """
    if pairs.empty:
        return ""
    names = pd.Series([f"{row.shallow:.0f}→{row.deep:.0f}" for row in pairs.itertuples()], pairs.index)
    if "submodule" in pairs:
        names = ("into " + pairs["submodule"].dropna().astype(str)).combine_first(names)
    if "job" in pairs:
        by_depth = names.iloc[pairs["deep"].argsort(kind="stable")]
        jobs = by_depth.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        names = pd.Series([f"{name} in {counted(n, 'job')}" for name, n in jobs.items()])
    return f" ({joined(names, _NAMED_PAIRS)})"


def _in_a_word(pairs: pd.DataFrame) -> str:
    """The answer's first words, from "Yes" to "No", weighing the verdicts by rank and by parent."""
    by_rank, by_parent = _tallies(pairs)
    if by_rank.holds.all() and by_parent.holds.all():
        exact = (pairs[["verdict", "verdict_by_parent"]] == "holds").all(axis=None)
        return "Yes" if exact else "Roughly, yes"
    holding, failing = by_rank.holds | by_parent.holds, by_rank.fails | by_parent.fails
    if not holding.any() and failing.all():
        return "No"
    if holding.any():
        if holding.sum() >= (by_rank.fails & ~holding).sum():
            return "In part"
        return "Mostly not" if (failing & ~holding).mean() > 0.5 else "Mostly not, where it can be tested"
    return "Not where it can be tested" if by_rank.judged or by_parent.judged else "These data cannot tell"


def _by_rank(pairs: pd.DataFrame, where: str = "") -> str:
    """The answer in a word, and how many pairs got each verdict by rank. `where` follows "of layers"."""
    tally, _ = _tallies(pairs)
    total = len(pairs)
    on_head = (shape_verdicts(pairs) == FAILS_ON_ITS_HEAD).sum()
    head_note = f" ({on_head:,} of them on the head alone)" if tally.fails.sum() > 1 else " (on its head)"
    outcomes = [
        ("holds at least approximately", tally.holds.sum(), _named(pairs[tally.holds])),
        ("fails", tally.fails.sum(), head_note if on_head else ""),
        ("cannot be judged", total - tally.judged, "" if tally.judged else _cause(pairs)),
    ]
    (first_words, first_count, first_note), *others = (each for each in outcomes if each[1])
    if total == 1:
        which = "the one pair"
    elif others:
        which = f"{first_count:,} of the {total:,} pairs"
    else:
        which = f"{'each' if tally.judged else 'any'} of the {total:,} pairs"
    parts = [f"{first_words} for {which} of layers{where}{first_note}"]
    parts += [f"{words} for {count:,}{note}" for words, count, note in others]
    return f"{_in_a_word(pairs)}. In overall shape, the theory {joined(parts)}."


def _cause(unjudged: pd.DataFrame) -> str:
    """A clause that says why pairs cannot be judged: for the reason that over half share, or else for all."""
    causes = unjudged["status"].map(_CAUSES).value_counts()
    if causes.empty:
        return ""
    if len(causes) > 1 and 2 * causes.iloc[0] > len(unjudged):
        return f", mostly because {causes.index[0]}"
    return f", because {', or '.join(causes.index)}"


def _by_parent(pairs: pd.DataFrame) -> str:
    """A sentence on the verdicts state by state."""
    if "verdict_by_parent" not in pairs:  # format 1
        return "The stricter test, state by state, was not made: analysis=mu_fit adds it."
    tally = _Tally.of(parent_verdicts(pairs))
    start = "Under the stricter test, state by state,"
    holding, judged = int(tally.holds.sum()), tally.judged
    if not judged:
        return f"{start} no pair can be judged."
    outcome = "holds at least approximately" if holding else "fails"
    how_many = holding if 0 < holding < judged else "each"
    which = "the one pair" if judged == 1 else f"{how_many} of the {judged:,} pairs"
    return f"{start} it {outcome} for {which} that can be judged{_named(pairs[tally.holds])}."


def _controls(controls: pd.DataFrame | None) -> str:
    """A sentence on whether the escort also holds in the controls, where it should not.

    A row is one fit of a run, or several jobs' fits. `mu_jobs` counts those that could be made, and `holding`
    those that hold.
    """
    if controls is None or "holding" not in controls:
        return f"{_UNLEARNED}: no control has been run."
    controls = controls[~controls["control"].isin(_NOT_CONTROLS)]
    if holding := list(controls.loc[controls["holding"] > 0, "control"].str.replace("_", " ").unique()):
        return (
            f"The shape also fits where it should not, in a control ({', '.join(holding)}), "
            "so a good fit alone shows little."
        )
    if fitted := int(controls["mu_jobs"].sum()):
        return (
            f"The shape fits in none of the controls, where it should not ({counted(fitted, 'pair')} fitted)."
        )
    return f"{_UNLEARNED}: no control could be fitted."


def _all_ranks(pairs: pd.DataFrame) -> str:
    """A sentence on the share explained when even the rarest states are fitted, or "" if no mu is above 1.

    That fit is biased, so it describes these rows and gives no verdict. It describes nothing where the states
    are too few or too even, nor in a probe's undersampled pair, whose few states differ by chance.
    """
    if "explained_all_ranks" not in pairs:
        return ""
    is_probed = pairs.reindex(columns=["signs_of"])["signs_of"].notna()
    is_described = (pairs["status"] == "ok") | ((pairs["status"] == "undersampled") & ~is_probed)
    shares = pairs.loc[is_described & (pairs["mu_all_ranks"] > 1), "explained_all_ranks"].dropna()
    if shares.empty:
        return ""
    span = " to ".join(dict.fromkeys(percent(share, 0) for share in (shares.min(), shares.max())))
    return (
        f"Fitted over all ranks, which is no test, the theory accounts for {span} of the change in the "
        f"{counted(len(shares), 'pair')} where a layer compresses the one below."
    )
