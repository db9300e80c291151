import numpy as np
import pandas as pd
import pytest

from tests import made_up

HOLDS, ROUGHLY, FAILS, UNKNOWN = "holds", "holds approximately", "fails", "cannot tell"


def pairs(by_rank, by_parent, **more):
    status = ["undersampled" if word == UNKNOWN else "ok" for word in by_rank]
    numbers = dict.fromkeys(["mu", "mu_low", "mu_high"], np.nan)
    return pd.DataFrame(
        {"status": status, "verdict": by_rank, "verdict_by_parent": by_parent, **numbers, **more}
    )


def said_of(table, controls):
    tables = {} if controls is None else {"controls": controls.assign(deep=2)}
    run = made_up.run([4] * (len(table) + 1), pairs=table, **tables)
    return run.results[1].shown.answers[0].text


@pytest.mark.parametrize(
    ("by_rank", "by_parent", "word"),
    [
        ([HOLDS, HOLDS], [HOLDS, HOLDS], "Yes"),
        ([HOLDS, ROUGHLY], [HOLDS, HOLDS], "Roughly, yes"),
        ([HOLDS, HOLDS], [FAILS, FAILS], "In part"),
        ([HOLDS, UNKNOWN], [HOLDS, UNKNOWN], "In part"),
        ([HOLDS, FAILS, FAILS], [FAILS] * 3, "Mostly not"),
        ([HOLDS, FAILS, FAILS, UNKNOWN], [UNKNOWN] * 4, "Mostly not, where it can be tested"),
        ([FAILS, UNKNOWN], [FAILS, UNKNOWN], "Not where it can be tested"),
        ([FAILS, UNKNOWN], [FAILS, FAILS], "No"),
        ([UNKNOWN], [UNKNOWN], "These data cannot tell"),
    ],
)
def test_the_first_words_say_no_more_than_the_verdicts(by_rank, by_parent, word):
    said = said_of(pairs(by_rank, by_parent), None)
    assert said.startswith(f"{word}. Each layer sorts the rows of data into groups, called states.")
    assert ("be judged." in said and "may help" in said) == (UNKNOWN in by_rank)


def probed(statuses, resolution, seed=0):
    table = pairs([UNKNOWN] * 2, [UNKNOWN] * 2, mu_all_ranks=1.2, explained_all_ranks=[0.87, 0.4])
    layers = {"signs_of": "components"}
    return made_up.run(
        [6] * 3, seed, resolution=resolution, layers=layers, pairs=table.assign(status=statuses)
    )


def test_a_probes_answer_quotes_only_pairs_with_a_fit_and_names_the_ceiling():
    flat = probed(["too_flat", "undersampled"], [5.9, 5.5, 3]).results[1].shown.answers[0].text
    assert "accounts for" not in flat and "cannot pass 6 bits. In 2 of 3 layers it is within 10%" in flat
    fitted = probed(["too_flat", "ok"], [5, 4, 3]).results[1].shown.answers[0].text
    assert "accounts for 40% of the change in the 1 pair" in fitted and "ceiling" not in fitted


def test_a_sweep_of_probes_that_cannot_be_judged_says_why_and_what_to_change():
    statuses = (["too_flat", "too_flat"], ["undersampled", "too_few_states"])
    runs = [probed(each, [6, 6, 6], seed) for seed, each in enumerate(statuses)]
    said = made_up.summary(*runs).result.shown.answers[0].text
    assert "In 2 of them, the states are about equally common" in said
    assert "Using more components and more rows may help" in said and "In 6 of 6 layers" in said


def test_a_pair_that_holds_is_doubted_if_a_simple_rival_beats_it():
    def said(account):
        rivals = pd.DataFrame({"deep": 2, "account": ["escort", account], "excess": [0, -0.1], "error": 0.01})
        run = made_up.run([4, 4], pairs=pairs([HOLDS], [FAILS]), mu_rivals=rivals)
        return run.results[1].shown.answers[0].text

    assert "(layers 1→2), simply cutting off the rare states fits" in said("cut-off")
    assert "Even where" not in said("own counts")


def test_a_head_can_refute_the_escort_but_not_prove_it():
    table = pairs([UNKNOWN] * 3, [UNKNOWN] * 3, verdict_head=[HOLDS, FAILS, None])
    said = said_of(table, None)
    assert "holds" not in said and "The prediction fails for 1 pair. The other 2 cannot be judged." in said
    assert "There, most rows lie in states that are too rare" in said


@pytest.mark.parametrize(
    ("control", "verdict", "mu", "said"),
    [
        ("random_merge", ROUGHLY, 1.2, "holds there too (random merge)"),
        ("random_merge", FAILS, 1.2, "holds in none of them"),
        ("random_merge", UNKNOWN, None, "No control could be fitted"),
        ("thinned", HOLDS, 1.2, "No control could be fitted"),
    ],
)
def test_a_fit_that_holds_is_set_against_the_controls(control, verdict, mu, said):
    controls = pd.DataFrame({"control": ["trained", control], "verdict": [HOLDS, verdict], "mu": [1.3, mu]})
    assert said in said_of(pairs([HOLDS], [HOLDS]), controls)
    assert "None has been run" in said_of(pairs([HOLDS], [HOLDS]), None)
