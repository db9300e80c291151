"""The principal factors, against models whose true reasons are known."""

import calendar
import json
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratexp import InputError, RatexpWarning, RuleExplainer
from ratexp.rules import explainer as estimator
from ratexp.rules.conditions import Condition, Rows
from ratexp.rules.factors import NOTHING, Card, Factor

slow = pytest.mark.slow
SLOPES = pd.Series({"debt": 3.0, "pay": -2.0, "late": 1.5, "cards": 1.0, "tenure": -1.0})
WAYS = {"debt:high", "pay:low", "late:high", "cards:high", "tenure:low"}


def table(rows, seed=0):
    """Five measures, a twin of the first, and two columns of noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)).round(2), columns=[*SLOPES.index, "noise"])
    twin = (frame["debt"] + 0.3 * rng.normal(size=rows)).round(2)
    return frame.assign(twin=twin, home=rng.choice(["rent", "own", "boat"], rows))


def risk(rows):
    return rows[SLOPES.index].to_numpy(float) @ SLOPES.to_numpy()


def lender(rows):
    return np.where(risk(rows) > 4.5, "decline", "approve")


def fit(frame, decisions, black_box=None, **options):
    """Factors depend on no budget, so the search for rules is skipped."""
    return RuleExplainer(max_rules=1, **options).fit(frame, decisions, black_box)


NEW = table(4000, seed=1)
DECLINED = NEW[lender(NEW) == "decline"]
DECLINES = ["decline"] * len(DECLINED)


@pytest.fixture(scope="module")
def additive():
    frame = table(3000)
    with pytest.warns(RatexpWarning, match="No rule predicts"):
        return fit(frame, lender(frame), lender)


LIMITS = st.sampled_from([None, 0.0, 1.0, 2.0])
CONDITIONS = st.one_of(
    st.builds(
        Condition, st.sampled_from("abcd"), LIMITS, LIMITS, *[st.sampled_from([(), (1.0,), (-7.0,)])] * 2,
        st.booleans(), st.booleans(),
    ),
    st.builds(
        Condition, st.just("t"), values=st.sampled_from([(), ("x",), ("x", "y")]), missing=st.booleans(),
        negated=st.booleans(),
    ),
)  # fmt: skip


@settings(max_examples=40)
@given(st.lists(st.lists(CONDITIONS, min_size=1, max_size=3), max_size=12))
def test_citing_equals_a_walk_down_the_card(tested):
    rng, numbers = np.random.default_rng(0), [-np.inf, -7, 0, 0.5, 1, 1.5, 2, 9, np.inf, np.nan]
    values = {name: rng.choice(numbers, 60) for name in "abcd"}
    rows = Rows(values | {"t": rng.choice(["x", "y", "z", ""], 60).astype(object)}, 60)
    card = Card("no", (), tuple(Factor(first, 1, "", "", "", tuple(rest)) for first, *rest in tested))
    meets = [rows.meeting(conditions) for conditions in tested]
    cited = card.cite(rows, np.arange(60))
    for row, places in enumerate(cited.places.tolist()):
        first_by_column = {}
        for place, conditions in enumerate(tested):
            if meets[place][row]:
                first_by_column.setdefault(conditions[0].column, place)
        given = [cited.factors[place] for place in places if place != NOTHING]
        assert given == [card.factors[place] for place in first_by_column.values()][:4]


@slow
@pytest.mark.parametrize("black_box", [None, lender])
def test_an_additive_model_gets_its_own_terms_in_their_order(black_box, additive):
    explainer = additive if black_box else fit(frame := table(6000), lender(frame))
    factors = explainer.factors(DECLINED, DECLINES)
    assert set(factors["code"]) == WAYS
    strongest = (DECLINED[SLOPES.index] * SLOPES).idxmax(axis=1)
    assert (factors.query("rank == 1")["column"] == strongest).mean() > 0.8
    assert set(explainer.factors_.query("decision == 'approve'")["code"]).isdisjoint(WAYS)


@slow
def test_a_reason_is_its_factors_and_its_record_holds_on_new_rows(additive, holds):
    reasons, factors = additive.explain(DECLINED, DECLINES), additive.factors(DECLINED, DECLINES)
    by_row = factors.groupby(level=0)
    assert list(factors) == ["rank", "column", "code", "condition", "words", "points"]
    assert (factors["points"] > 0).all() and (by_row["points"].diff().dropna() <= 0).all()
    assert (factors["rank"] == by_row.cumcount() + 1).all() and factors["rank"].max() == 4
    assert reasons["reason"].tolist() == ("if " + by_row["condition"].agg(" and ".join)).tolist()
    assert reasons["codes"].tolist() == by_row["code"].agg("; ".join).tolist()
    assert reasons["code"].tolist() == by_row["code"].first().tolist()
    assert set(factors["code"]) <= set(additive.rules_["code"]) and additive.rules_["code"].is_unique
    is_declined = lender(NEW) == "decline"
    met = np.array([holds(reason, NEW) for reason in reasons["reason"][:150]])
    assert met[np.arange(150), DECLINED.index[:150]].all()
    assert reasons["right"][:150].mean() == pytest.approx(
        np.mean((met & is_declined).sum(1) / met.sum(1)), abs=0.05
    )


@slow
def test_codes_outlive_a_refit(additive):
    other = fit(frame := table(3000, seed=2), lender(frame), lender)
    codes, others = (each.explain(DECLINED, DECLINES)["code"] for each in (additive, other))
    assert (codes == others).mean() > 0.85


@slow
def test_a_column_that_is_not_read_is_never_cited_in_a_large_table():
    frame = table(32_000).assign(copy=lambda rows: rows["debt"])[["copy", "twin", "debt", "pay"]]

    def model(rows):
        return rows["debt"] - rows["pay"] > 1.5

    explainer = RuleExplainer(max_rules=3).fit(frame, model(frame), model)
    assert set(explainer.factors_["column"]) == {"debt", "pay"}
    assert not explainer.rules_["reason"].str.contains("copy|twin").any()


@slow
@pytest.mark.parametrize(("has_box", "overridden"), [(False, 0), (True, 0), (False, 0.02)])
def test_the_reason_in_a_policy_of_clauses_is_the_clause_that_fired(has_box, overridden):
    def clauses(rows):
        is_indebted = (rows["debt"] > 0.5) & (rows["home"] == "rent")
        is_stretched = (rows["pay"] <= 0) & (rows["cards"] > 0.3) & (rows["tenure"] <= -0.2)
        fired = {"debt home": is_indebted, "late": rows["late"] > 1.6, "cards pay tenure": is_stretched}
        return pd.DataFrame(fired)

    def policy(rows):
        return clauses(rows).any(axis=1)

    frame = table(4000)
    decisions = policy(frame) ^ (np.random.default_rng(5).random(4000) < overridden)
    explainer, fired = fit(frame, decisions, policy if has_box else None), clauses(NEW)
    once = NEW[fired.sum(axis=1) == 1]
    cited = (
        explainer.factors(once, policy(once))["column"].groupby(level=0).agg(lambda c: " ".join(sorted(c)))
    )
    assert (cited.reindex(once.index) == fired.idxmax(axis=1)[once.index]).mean() > 0.97


@slow
@pytest.mark.parametrize("has_box", [False, True])
def test_a_clause_does_not_cite_that_an_earlier_one_failed(has_box):
    def clauses(rows):
        return {
            "flag:yes": ("fraud", rows["flag"] == "yes"),
            "debt:high": ("decline", rows["debt"] > 1.3),
            "late:high; cards:high": ("decline", (rows["late"] > 1) & (rows["cards"] > 0.2)),
            "pay:low; home:rent": ("review", (rows["pay"] <= -0.8) & (rows["home"] == "rent")),
            "debt:high ": ("review", rows["debt"] > 0.8),
        }

    def policy(rows):
        decisions, fired = zip(*clauses(rows).values(), strict=True)
        return np.select(fired, decisions, "approve")

    frame, new = (
        rows.assign(flag=np.where(rows["noise"] > 1.8, "yes", "no")).drop(columns="noise")
        for rows in (table(4000), NEW)
    )
    reasons = fit(frame, policy(frame), policy if has_box else None).explain(new, policy(new))
    for decision in ("fraud", "decline", "review"):
        own = {codes.strip() for codes, (of, _) in clauses(new).items() if of == decision}
        assert set(reasons["codes"][policy(new) == decision].dropna()) == own
    assert reasons["code"].notna().mean() > 0.99


@slow
def test_a_clause_with_several_cases_cites_the_rows_own():
    frame = table(1500).assign(state=np.random.default_rng(0).choice(list("ABCDEFGHIJ"), 1500))
    frame["pay"] = frame["pay"].mask(frame.index % 5 == 0)
    is_declined = frame["state"].isin(list("ACEG")) & ~(frame["pay"] > 0)
    factors = fit(frame, is_declined).factors(frame[is_declined], is_declined[is_declined])
    assert set(factors["code"]) == {"pay:low", "pay:missing", "state:A", "state:C", "state:E", "state:G"}
    assert frame["pay"][factors.query("code == 'pay:low'").index].notna().all()


@slow
def test_a_knockout_beside_a_score_is_cited_alone():
    def model(rows):
        return (lender(rows) == "decline") | (rows["noise"] > 1.5)

    explainer, declined = fit(frame := table(4000), model(frame)), NEW[model(NEW)]
    reasons = explainer.explain(declined, model(declined))
    assert set(reasons["codes"][declined["noise"] > 1.52]) == {"noise:high"}
    assert set(reasons["code"][declined["noise"] < 1.48].dropna()) <= WAYS
    assert reasons["code"].notna().mean() > 0.99
    knocked_out = NEW[NEW["noise"] > 1.52]
    assert explainer.factors(knocked_out, [False] * len(knocked_out)).empty


@slow
def test_a_slope_that_turns_with_another_column_and_a_valley():
    def model(rows):
        return np.where(rows["home"] == "rent", 1, -1) * rows["debt"] + 0.6 * rows["pay"] ** 2 > 1.8

    explainer, declined = fit(frame := table(4000), model(frame), model), NEW[model(NEW)]
    factors = explainer.factors(declined, model(declined)).join(declined)
    on_debt, on_pay = factors.query("column == 'debt'"), factors.query("column == 'pay'")
    assert len(on_debt) > 100 and ((on_debt["code"] == "debt:high") == (on_debt["home"] == "rent")).all()
    assert len(on_pay) > 100 and ((on_pay["code"] == "pay:high") == (on_pay["pay"] > 0)).all()


@slow
def test_where_only_a_gap_counts_no_range_is_cited():
    def model(rows):
        return rows["debt"] + rows["pay"] + 2 * rows["noise"].isna() > 1.5

    frame = table(1500).assign(noise=lambda rows: rows["noise"].mask(rows.index % 4 == 0))
    use = fit(frame, model(frame), model).factors_.query("column == 'noise'")
    assert use["direction"].tolist() == ["not missing", "missing"]


@slow
def test_noisy_decisions_still_get_their_factors():
    frame = table(3000).drop(columns="twin")
    noisy = frame["debt"] - frame["pay"] + 2 * np.random.default_rng(3).logistic(size=3000) > 1.5
    assert set(fit(frame, noisy).factors_.query("decision")["code"]) == {"debt:high", "pay:low"}


@slow
def test_noise_gives_no_factor():
    frame = table(2000)
    explainer = fit(frame, np.random.default_rng(3).random(2000) < 0.3)
    assert explainer.factors(NEW, [True] * len(NEW)).empty and explainer.factors_.empty


@slow
def test_bands_of_a_score():
    frame, bands = table(1500), {"safe": -3, "fair": 3, "risky": np.inf}
    explainer = RuleExplainer(max_rules=3, bands=bands).fit(frame, risk(frame), risk)
    use, audit = explainer.factors_, explainer.audit(NEW, risk(NEW)).set_index("decision")
    assert set(use.query("decision == 'risky'")["code"]) == WAYS
    assert set(use.query("decision == 'safe'")["code"]).isdisjoint(WAYS)
    assert (audit["coverage"] > 0.9).all() and (audit["hold"][["safe", "risky"]] > 0.7).all()
    real = np.array(list(bands))[np.digitize(risk(NEW), [-3, 3], right=True)]
    assert explainer.score(NEW, risk(NEW)) == np.mean(explainer.predict(NEW) == real)


@slow
def test_a_decision_between_two_others_cites_nothing_that_helped_and_claims_to_get_that_far(holds):
    frame, names = table(3000), np.array(["approve", "review", "decline"])
    usual = fit(frame, names[np.digitize(risk(frame), [1, 5])])
    declared = fit(frame, names[np.digitize(risk(frame), [-5, -1])], directions={"review": {"debt": "high"}})
    for explainer in (usual, declared):
        assert set(explainer.factors_.query("decision == 'review'")["code"]) == WAYS
    is_review = np.digitize(risk(NEW), [1, 5]) == 1
    reasons = usual.explain(NEW, ["review"] * len(NEW))
    met = np.array(
        [holds(reason, NEW) for reason in reasons["reason"][is_review].head(100) if reason[:3] == "if "]
    )
    as_far = np.mean((met & (risk(NEW) > 1)).sum(axis=1) / met.sum(axis=1))
    assert reasons["right"][is_review].mean() == pytest.approx(as_far, abs=0.05) and as_far > 0.8
    assert reasons["code"][is_review].notna().mean() > 0.98
    assert reasons["code"][(risk(NEW) < -2) | (risk(NEW) > 9)].isna().mean() > 0.97


@slow
def test_a_rare_decision_among_the_best_rows_takes_no_reason_from_the_others():
    frame = table(3000)
    is_checked = (frame["pay"] > 1) & (frame["noise"] > 1.5) & (frame["cards"] + frame["late"] < 0)
    decisions = np.where(is_checked, "check", lender(frame))
    reasons = fit(frame, decisions).explain(frame, decisions)
    assert reasons["reason"].str.contains("another decision").mean() < 0.01


@slow
def test_decisions_in_no_order_cite_all_that_sets_them_apart():
    frame = table(2000)
    corners = 2 * (frame["debt"] + frame["late"] > 0.3) + (frame["pay"] + frame["cards"] > 0.3)
    codes = fit(frame, corners).factors_.query("decision == 2 and cited > 0.2")["code"]
    assert set(codes) == {"debt:high", "late:high", "pay:low", "cards:low"}


@slow
@pytest.mark.parametrize("limit", [4.5, None])
def test_twins_that_the_rows_cannot_tell_apart_are_both_named(limit):
    """In a score, and in a hard clause."""
    frame = table(1500).drop(columns="twin").assign(debt=lambda rows: rows["debt"].round().clip(-2, 2))
    frame.insert(0, "grade", frame["debt"].map(lambda grade: f"g{'edcba'[int(grade)]}"))
    is_declined = frame["debt"] > 1 if limit is None else risk(frame) > limit
    declined = frame[frame["debt"] > 1], is_declined[frame["debt"] > 1]
    factors = fit(frame, is_declined).factors(*declined).query("column in ['debt', 'grade']")
    assert len(factors) > 50
    for text in ("code", "condition", "words"):
        assert (factors[text].str.contains("debt") & factors[text].str.contains("grade")).all()
    banned = fit(frame, is_declined, directions={True: {"grade": []}}).factors(*declined)
    assert not banned["condition"].str.contains("debt|grade").any()
    grouped = fit(frame, is_declined, groups={"debts": ["debt", "grade"]}).factors(*declined)
    assert "debts" in set(grouped["words"]) and not grouped["condition"].str.contains("twin").any()


@slow
def test_a_number_for_each_category_is_its_twin_in_whatever_order():
    frame = table(1500).assign(number=lambda rows: rows["home"].map({"own": 1, "rent": 2, "boat": 3}))
    is_declined = frame["debt"] * np.where(frame["home"] == "rent", 2, 0.5) + frame["late"] > 1.5
    words = fit(frame, is_declined).factors_.query("column in ['home', 'number']")["words"]
    assert len(words) and words.str.contains("its twin").all()


@slow
def test_a_correlated_column_does_not_fill_in_for_a_branch():
    def model(rows):
        short = 1 - 2 * rows["debt"] + rows["late"] - rows["pay"]
        return np.where(rows["debt"] < -0.3, short, 2 * rows["cards"] - rows["tenure"] - rows["debt"]) > 2.5

    explainer = fit(frame := table(6000), model(frame))
    assert set(explainer.factors_["column"]) == set(SLOPES.index)
    assert explainer.explain(NEW[SLOPES.index], model(NEW))["code"].notna().mean() > 0.95


@slow
@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda rows: risk(rows) > 4, r'gives "False" to [\d,]+ of|gives "True" to'),
        (lambda rows: (risk(rows) > 4.5) | (rows["noise"] > 1.7), "not what made these decisions"),
        (lambda rows: (risk(rows) > 4.5) | (rows["noise"] > 2.7), r'rows had "True" if noise > 2\.[67]'),
    ],
)
def test_a_box_with_another_cut_off_or_without_an_overlay_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        fit(NEW, policy(NEW), lambda rows: risk(rows) > 4.5)


@slow
@pytest.mark.parametrize(("black_box", "overridden"), [(None, 0), (None, 0.02), (lender, 0.003)])
def test_a_manual_override_gets_no_reason(black_box, overridden):
    frame = table(3000)
    is_declined = (lender(frame) == "decline") ^ (np.random.default_rng(4).random(3000) < overridden)
    explainer = fit(frame, np.where(is_declined, "decline", "approve"), black_box)
    for rows, decision in ((NEW[risk(NEW) < -0.5], "decline"), (NEW[risk(NEW) > 8], "approve")):
        reasons = explainer.explain(rows, [decision] * len(rows))
        assert reasons["code"].isna().mean() > (0.8 if overridden > 0.01 else 0.9)
        assert reasons["right"].isna().equals(reasons["code"].isna())
        assert reasons["reason"].mode()[0] == "the row clearly points to another decision"
    assert explainer.explain(DECLINED, DECLINES)["code"].notna().mean() > 0.99


@slow
def test_high_is_high():
    def model(rows):
        return rows["debt"] + 2 * (rows["pay"] > -0.8) > 3

    explainer = fit(frame := table(2000), model(frame), model)
    high = explainer.factors(NEW, model(NEW)).query("words == 'pay is high'")
    assert (NEW["pay"][high.index] > -0.1).all()
    is_declined = (NEW["pay"] > -0.8) & (NEW["debt"] > 1)
    words = fit(NEW, is_declined).explain(NEW, is_declined)["words"][is_declined]
    assert set(words) == {"debt is high; pay is not low"}


@slow
@pytest.mark.parametrize("names", [list("ABCDEFGHIJKL"), calendar.month_abbr[1:]])
def test_a_number_whose_effect_depends_on_one_of_many_categories(names):
    rng = np.random.default_rng(0)
    frame = table(4000).assign(month=rng.choice(names, 4000), day=rng.integers(1, 31, 4000))

    def is_busy(rows):
        return (rows["day"] + 7 * rows["month"].map(names.index)) % 30 < 6

    def model(rows):
        return 3 * is_busy(rows) + 0.4 * rows[SLOPES.index].sum(axis=1) > 3.5

    declined = frame[model(frame) & is_busy(frame)]
    first_two = fit(frame, model(frame), model).factors(declined, model(declined)).query("rank <= 2")
    assert first_two["column"].isin(["month", "day"]).mean() > 0.85


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_column_of_yes_and_no_has_one_code(seed):
    frame = table(600, seed)[["debt", "noise"]]
    frame["flag"] = np.where(frame.pop("noise") > 1.2, "yes", "no")
    codes = RuleExplainer().fit(frame, frame["debt"] + 2 * (frame["flag"] == "yes") > 1.5).rules_
    assert "flag:yes" in set(codes["code"]) and not codes["reason"].str.contains("flag is not").any()


@slow
def test_a_group_fills_one_place_with_the_sum_of_its_points(additive, holds):
    wording = {"habits": {"any": {"code": "H", "words": "Your habits"}}}
    frame, members = table(3000), ["late", "cards", "tenure"]
    explainer = fit(frame, lender(frame), lender, groups={"habits": members}, wording=wording)
    factors, apart = explainer.factors(DECLINED, DECLINES), additive.factors(DECLINED, DECLINES)
    habits = factors.query("column == 'habits'")
    assert set(factors["column"]) == {"debt", "pay", "habits"} and habits.index.is_unique
    assert set(zip(habits["code"], habits["words"], strict=True)) == {("H", "Your habits")}
    assert (factors.groupby(level=0)["points"].diff().dropna() <= 0).all()
    whole = apart[apart.groupby(level=0)["rank"].transform("max") < 4]  # no member lost its place
    sums = whole.query("column in @members").groupby(level=0)["points"].sum()
    assert len(sums) > 50 and (habits["points"].reindex(sums.index) == sums).mean() > 0.9
    assert all(holds(f"if {condition}", NEW)[row] for row, condition in habits["condition"][:40].items())


@slow
def test_directions_wording_and_min_right(tmp_path):
    options = {
        "directions": {"decline": {"pay": "high", "late": [], "debt": "high"}},
        "wording": {
            "debt": {"high": {"code": "D1", "words": "Your debts are high"}},
            "cards": {"any": "Cards"},
        },
    }
    frame = table(3000)
    free = fit(frame, lender(frame), **options)
    factors = free.factors(DECLINED, DECLINES)
    assert not {"pay", "late"} & set(factors["column"])
    assert {("D1", "Your debts are high"), ("cards:high", "Cards")} <= set(
        zip(factors["code"], factors["words"], strict=True)
    )

    fit(frame, lender(frame), min_right=0.7, **options).save(tmp_path / "rules.json")
    strict = RuleExplainer.load(tmp_path / "rules.json")
    before, after = free.explain(DECLINED, DECLINES), strict.explain(DECLINED, DECLINES)
    is_weak = before["right"] < 0.7
    assert 0.05 < is_weak.mean() < 0.95 and after["code"][is_weak].isna().all()
    assert after["words"][~is_weak].equals(before["words"][~is_weak])
    weak = strict.audit(DECLINED, DECLINES).set_index("decision")["weak"]
    assert weak["decline"] == pytest.approx(is_weak.sum() / before["code"].count())
    assert strict.get_params()["wording"] == options["wording"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directions": {"debt": "high"}}, "mapping of mappings"),
        ({"directions": {"refuse": {"debt": "high"}}}, 'names "refuse"'),
        ({"directions": {"decline": {"debt": "up"}}}, 'the direction "up"'),
        ({"wording": {"debts": {"high": "Debts"}}}, 'names "debts"'),
        ({"wording": {"home": {"Rent": "You rent"}}}, 'Choose among .*"rent"'),
        ({"wording": {"debt": {"high": {"text": "Debts"}}}}, "wording has"),
        ({"min_right": 60}, "min_right=60"),
        ({"min_right": 0.6, "test_share": 0}, "needs held-out rows"),
        ({"black_box": risk}, "gives none of the decisions"),
        ({"black_box": lambda rows: np.zeros((len(rows), 2))}, "as predict_proba does. .* model.predict"),
        ({"groups": {"money": "debt"}}, "a list of columns"),
        ({"groups": {"money": ["debts"]}}, 'groups names "debts"'),
        ({"groups": {"money": ["debt"], "load": ["debt"]}}, 'puts "debt" in "money", "load"'),
        ({"groups": {"pay": ["debt"]}}, "name of a column outside it"),
        ({"groups": {"money": ["debt"]}, "wording": {"debt": {"high": "Debts"}}}, "has one wording"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(NEW[:100], lender(NEW[:100]), **options)


@slow
def test_the_audit_gives_hold_as_it_is_defined(additive):
    audit = additive.audit(NEW.assign(sex=["f", "m"] * 2000), lender(NEW), by="sex").query(
        "decision == 'decline'"
    )
    is_cited = additive.factors(DECLINED, DECLINES).pivot(columns="column", values="rank").notna()
    is_cited = is_cited.reindex(columns=SLOPES.index, fill_value=False)
    others = (NEW[SLOPES.index].sample(len(DECLINED), random_state=seed).to_numpy() for seed in range(10))
    kept = [lender(DECLINED[SLOPES.index].where(is_cited, cells)) == "decline" for cells in others]
    assert np.average(audit["hold"], weights=audit["rows"]) == pytest.approx(np.mean(kept), abs=0.02)
    copied = pickle.loads(pickle.dumps(additive))
    assert "hold" in copied.scores_ and "hold" not in copied.audit(NEW, lender(NEW))
    assert "hold" in copied.audit(NEW, lender(NEW), black_box=lender)


@slow
def test_the_page_stands_alone_and_keeps_text_as_text(additive, tmp_path):
    groups = ["<script>", "$x^$"] * 2000
    additive.report(tmp_path / "page.html", NEW.assign(debt=NEW["debt"] * 100), lender(NEW), by=groups)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("data:image/png", "debt is high", "&lt;script&gt;", "have drifted"))
    factors = additive.factors(NEW[::2], lender(NEW[::2]))
    share = np.sum(factors["code"] == "pay:low") / np.sum(lender(NEW[::2]) == "decline")
    additive.report(tmp_path / "groups.html", NEW, lender(NEW), by=["even", None] * 2000)
    by_group = (tmp_path / "groups.html").read_text(encoding="utf-8").split("Which factors each group")[-1]
    shown = re.search(r"pay is low</t.><td[^>]*>([\d.]+)%", by_group)[1]
    assert float(shown) == pytest.approx(100 * share, abs=0.6) and "missing (" in by_group
    assert "<script>" not in page and ".csv" not in page and ".pdf" not in page
    with pytest.raises(InputError, match="html"):
        additive.report(tmp_path / "data.csv")


@slow
@pytest.mark.parametrize("problem", [InputError, KeyboardInterrupt])
def test_a_fit_that_fails_changes_nothing(problem, monkeypatch):
    def fail(*_):
        raise problem

    explainer = fit(cells := NEW[["debt", "pay"]][:300].to_numpy(), cells[:, 0] > 0)
    before = dict(vars(explainer))
    monkeypatch.setattr(estimator, "fit_rules", fail)
    with pytest.raises(problem):
        explainer.fit(NEW[:300], lender(NEW[:300]), lender)
    assert vars(explainer).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(explainer).items())


@slow
def test_weights_decide_between_two_populations():
    frame, is_first = NEW[["debt", "pay"]][:1500], np.arange(1500) < 500
    decisions = np.where(is_first, frame["debt"] > 0, frame["pay"] > 0)
    for weights in (np.where(is_first, 1, 0), np.where(is_first, 100.0, 1)):
        explainer = RuleExplainer(max_bits=1.1).fit(frame, decisions, sample_weight=weights)
        assert explainer.score(frame, decisions, weights) > 0.95
        assert explainer.scores_["rows"].sum() < 130  # the light rows add little evidence


@slow
@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_a_black_box_gets_rows_of_the_type_that_it_knows(library):
    frame = NEW[:400].assign(count=pd.array([1, None, 3, 4] * 100, "Int64"))
    rows = pa.table(frame) if library == "arrow" else pytest.importorskip("polars").from_pandas(frame)

    def model(given):
        assert type(given) is type(rows) and given.schema == rows.schema
        return given["debt"].to_numpy() > 0.5

    audit = fit(rows, model(rows), model).audit(rows, model(rows), by="home")
    assert set(audit["group"]) == {"rent", "own", "boat"} and (audit["hold"] > 0.99).all()


@slow
def test_a_rule_that_only_means_otherwise_says_so():
    frame = pd.DataFrame(np.random.default_rng(0).integers(100, size=(4000, 8))).add_prefix("score")
    decisions = frame.sum(axis=1) > 445
    explainer = RuleExplainer(max_bits=1).fit(frame, decisions)
    commonest = explainer.rules_.loc[explainer.rules_["share"].idxmax()]
    guess = np.mean(decisions == commonest["decision"])
    assert commonest["reason"] == "if no other rule applies" or commonest["right_alone"] > guess + 0.05


@slow
def test_what_is_saved_is_plain_and_gives_the_same_factors(additive, tmp_path):
    additive.save(tmp_path / "rules.json")
    json.loads((tmp_path / "rules.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    loaded = RuleExplainer.load(tmp_path / "rules.json")
    pd.testing.assert_frame_equal(loaded.explain(NEW, lender(NEW)), additive.explain(NEW, lender(NEW)))
    pd.testing.assert_frame_equal(loaded.factors_, additive.factors_)
