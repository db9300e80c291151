"""Whether layers are escorts of the layers below them, said from the verdicts alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ratexp.analyses.verdicts import RIVALS, better_rivals, fails, holds, parent_verdicts, shape_verdicts
from ratexp.contracts import Answer, Report, Result, by_layer
from ratexp.contracts.result import tables_of
from ratexp.toolkit import counted, joined, percent

QUESTION = "Does each layer compress the one before it in the way that theory says is best?"
PREDICTION = (
    "Each layer sorts the rows of data into groups, called states. The theory predicts that the next layer "
    "makes common states commoner and rare ones rarer, by raising each state's share of the rows to the "
    "same power, called mu. The higher mu is, the more the common states gain."
)
BACKGROUND = (
    "A layer compresses the data when its rows crowd into fewer states, so that its entropy falls. Of all "
    "ways to reach a lower entropy, the predicted one stays closest to the layer before, which is why the "
    "theory calls it best. It is known as an escort. For each pair of layers, ratexp found the mu that fits "
    "best, and measured how much of the real change between the two layers that escort reproduces."
)
_NOT_CONTROLS = ("trained", "thinned")  # a thinned pair is the trained model's, on fewer rows
_NAMED_PAIRS = 4
# For each status: why a pair cannot be judged, and what would help a trained model and a probe.
_CAUSES = {
    "undersampled": (
        "most rows lie in states that are too rare to measure",
        "more rows or narrower layers",
        "fewer components or more rows, a few thousand at least,",
    ),
    "too_few_states": (
        "a layer has too few common states to show a shape",
        "somewhat wider layers or more rows",
        "more components and more rows",
    ),
    "too_flat": (
        "the states are about equally common, so that no power would change them",
        "more rows",
        "more components and more rows",
    ),
    "ok": ("the evidence is too weak either way", "more rows", "more rows"),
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
    answer = _answer(layers, controls, figures, _rivals(pairs, tables_of(own).get("mu_rivals")))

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
    return _answer(summary, controls, ["headline", "explained", "by_layer"])


def _answer(
    layers: pd.DataFrame, controls: pd.DataFrame | None, figures: list[str], doubts: Sequence[str] = ()
) -> Answer:
    """The first test's outcome, then the stricter test's, and then how far to trust them.

    `layers` has a row for each layer of a run, or of each `job` of a sweep. `controls` is as for `_controls`,
    and `doubts` are further sentences on the pairs that hold.
    """
    pairs = layers.dropna(subset="verdict")
    by_rank, by_parent = _tallies(pairs)
    holds_somewhere = by_rank.holds.any() or by_parent.holds.any()
    sentences = [f"{_in_a_word(pairs)}.", PREDICTION, *_by_rank(pairs), *_causes(pairs)]
    details = [*_by_parent(pairs), *([] if holds_somewhere else _all_ranks(pairs))]
    advice = [*_ceiling(layers), *doubts, *(_controls(controls) if holds_somewhere else [])]
    command = "ratexp analyze run={folder} analysis=controls" if controls is None and by_rank.judged else ""
    return Answer(QUESTION, sentences, BACKGROUND, figures, further=[*details, "", *advice], next=command)


def _rivals(pairs: pd.DataFrame, rivals: pd.DataFrame | None) -> list[str]:
    """A sentence on the pairs that hold, and that a simpler account still describes clearly better."""
    if rivals is None:
        return []
    holding, better = pairs[holds(shape_verdicts(pairs))], better_rivals(rivals)
    better = better[better["deep"].isin(holding["deep"])]
    if better.empty:
        return []
    rival = better["account"].iloc[0]
    where = _named(holding[holding["deep"].isin(better.loc[better["account"] == rival, "deep"])])
    return [f"Even where the prediction holds{where}, {RIVALS[rival]} fits the next layer better."]


def _ceiling(layers: pd.DataFrame) -> list[str]:
    """Sentences on the probed layers that are near the most entropy that their components allow."""
    if "signs_of" not in layers:
        return []
    coded = layers[layers["signs_of"] == "components"]
    full = coded[coded["resolution"] >= _NEAR_CEILING * coded["width"]]
    if full.empty:
        return []
    bits = " to ".join(dict.fromkeys(f"{width:.0f}" for width in full["width"].agg(["min", "max"])))
    return [
        f"A state is made of the signs of {bits} principal components here, so a layer's entropy cannot pass "
        f"{bits} bits. In {len(full):,} of {counted(layers['signs_of'].count(), 'layer')} it is within "
        f"{percent(1 - _NEAR_CEILING, 0)} of that ceiling, and so says little about the network."
    ]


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
    return f" ({'' if 'submodule' in pairs else 'layers '}{joined(names, _NAMED_PAIRS)})"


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


def _by_rank(pairs: pd.DataFrame) -> list[str]:
    """Sentences on how many pairs were tested, and how many got each verdict in overall shape."""
    tally, _ = _tallies(pairs)
    where = f", from the sweep's {counted(pairs['job'].nunique(), 'job')}" if "job" in pairs else ""
    tested = f"That was tested on {counted(len(pairs), 'pair')} of adjacent layers{where}."
    return [tested, f"The prediction {_outcomes(pairs, tally)}."] if tally.judged else [tested]


def _outcomes(pairs: pd.DataFrame, tally: _Tally) -> str:
    """For how many pairs the prediction holds and fails, as a clause. It names those that hold."""
    parts = []
    if holding := int(tally.holds.sum()):
        parts.append(
            f"holds at least approximately for {counted(holding, 'pair')}{_named(pairs[tally.holds])}"
        )
    if failing := int(tally.fails.sum()):
        parts.append(f"fails for {counted(failing, 'pair')}")
    return joined(parts)


def _causes(pairs: pd.DataFrame) -> list[str]:
    """Sentences on the pairs that cannot be judged: for each cause, their number and what would help."""
    tally, _ = _tallies(pairs)
    counts = pairs.loc[~(tally.holds | tally.fails), "status"].value_counts()
    if counts.empty:
        return []
    is_probe = pairs.reindex(columns=["signs_of"])["signs_of"].notna().any()
    sentences = [f"The other {counts.sum():,} cannot be judged." if tally.judged else "None can be judged."]
    for status, count in counts.items():
        cause, for_model, for_probe = _CAUSES[str(status)]
        sentences.append(f"There, {cause}." if len(counts) == 1 else f"In {count:,} of them, {cause}.")
        sentences.append(f"Using {for_probe if is_probe else for_model} may help.")
    return sentences


def _by_parent(pairs: pd.DataFrame) -> list[str]:
    """Sentences on how the two tests differ, and on the verdicts state by state."""
    tests = (
        "This first test looks only at the overall shape: it sets one layer's commonest state against the "
        "next layer's commonest, and so on down. "
        "A stricter test goes state by state, and follows each one's rows into the next layer."
    )
    if "verdict_by_parent" not in pairs:  # format 1
        return [tests, "It was not made here, and analysis=mu_fit adds it."]
    tally = _Tally.of(parent_verdicts(pairs))
    if not tally.judged:
        return [tests, "It can judge no pair here, since it needs many states with many rows each."]
    others = ["It can judge no others."] if tally.judged < len(pairs) else []
    return [tests, f"In that test, the prediction {_outcomes(pairs, tally)}.", *others]


def _controls(controls: pd.DataFrame | None) -> list[str]:
    """Sentences on whether the escort also holds in the controls, where it should not.

    A row is one fit of a run, or several jobs' fits. `mu_jobs` counts those that could be made, and `holding`
    those that hold.
    """
    doubt = (
        "A good fit may have nothing to do with learning. Controls check that, by repeating the test where "
        "the prediction should fail, such as on an unrelated network."
    )
    if controls is None or "holding" not in controls:
        return [doubt, "None has been run yet."]
    controls = controls[~controls["control"].isin(_NOT_CONTROLS)]
    if holding := list(controls.loc[controls["holding"] > 0, "control"].str.replace("_", " ").unique()):
        return [doubt, f"It holds there too ({', '.join(holding)}), so a good fit alone shows little."]
    if fitted := int(controls["mu_jobs"].sum()):
        return [doubt, f"It holds in none of them, over {counted(fitted, 'pair')} of layers."]
    return [doubt, "No control could be fitted, and controls.csv says why."]


def _all_ranks(pairs: pd.DataFrame) -> list[str]:
    """A sentence on the share explained when even the rarest states are fitted, if any mu is above 1.

    That fit is biased, so it describes these rows and gives no verdict. It describes nothing where the states
    are too few or too even, nor in a probe's undersampled pair, whose few states differ by chance.
    """
    if "explained_all_ranks" not in pairs:
        return []
    is_probed = pairs.reindex(columns=["signs_of"])["signs_of"].notna()
    is_described = (pairs["status"] == "ok") | ((pairs["status"] == "undersampled") & ~is_probed)
    shares = pairs.loc[is_described & (pairs["mu_all_ranks"] > 1), "explained_all_ranks"].dropna()
    if shares.empty:
        return []
    span = " to ".join(dict.fromkeys(percent(share, 0) for share in (shares.min(), shares.max())))
    return [
        f"If even the rarest states are counted, the prediction accounts for {span} of the change in the "
        f"{counted(len(shares), 'pair')} where mu is above 1. Rare states bias that figure, so it is no test."
    ]
