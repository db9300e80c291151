"""Columns in the many forms that tables store them in, and explainers that were fitted on one of them."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

from ratexp import RuleExplainer
from ratexp.framework.cli import main

STEPS = np.arange(240) % 24  # each column below is made from these, and its decision changes with them
DAYS = pd.Timestamp("2022-12-20") + pd.to_timedelta(STEPS, "D")
HOURS = pd.Timestamp("2022-12-31 12:10") + pd.to_timedelta(STEPS, "h")


def texts(pattern, scale=1):
    return pd.Series([pattern.format(step * scale) for step in STEPS.tolist()])


def chosen(*values, dtype=None):
    return pd.Series([values[step * len(values) // 24] for step in STEPS], dtype=dtype)


STORED = {
    "numbers as text": texts(" {}"),
    "thousands": texts("{:,.2f}", 1500.25),
    "money": texts("${:,}", 700),
    "decimal commas": texts("{:.1f} %", 0.5).str.replace(".", ","),
    "markers": texts("{}").mask(STEPS > 17, "?").mask(STEPS == 12, " "),
    "a word": texts("{}").mask(STEPS > 17, "Exempt").mask(STEPS == 3, "exempt "),
    "infinity": pd.Series(STEPS / 3).mask(STEPS > 15, np.inf),
    "decimals": pd.Series([Decimal(step) / 10 for step in STEPS.tolist()]),
    "32 bits": pd.Series(np.float32(0.1) + np.spacing(np.float32(0.1)) * STEPS, dtype=np.float32),
    "17 digits": pd.Series(0.7 + np.spacing(0.7) * STEPS),
    "huge whole numbers": pd.Series(2**60 + 1000 * STEPS + 127),
    "whole numbers with gaps": chosen(1, 2, None, 3, dtype="Int64"),
    "truths with gaps": chosen(True, None, False, dtype="boolean"),
    "numbered categories with gaps": chosen(10**7, None, 2, 3, dtype="category"),
    "fractions as categories": chosen(0.5, 9.5, 10.5, dtype="category"),  # SQLite is given them as text
    "padded codes": chosen("01", "02", "003", "04"),
    "stray case": chosen("rent", "Rent ", "own", "OWN", "Éa b", "éa  b"),
    "yes and no": chosen("yes", "no", None),
    "t and f": chosen("t", "f"),
    "two words for true": chosen("yes", "t", "no"),
    "missing-like words": chosen("NA", None, "None", "EU"),
    "several words": chosen("self employed", "civil_servant", "Dr. med.", "[x]*", "self"),
    "cities": chosen("München", "Gießen", "Essen", "Izmir", "İzmit", "Köln"),
    "other scripts": chosen("Москва", "Омск", "北京市", "北京", "Πάτρας", "Hà Nội"),
    "whole numbers": pd.Series(STEPS * 100),
    "a unit": texts("{} km", 100),
    "ratings": chosen("AA", "aa", "Aa", "B"),
    "bands": chosen("<1", "1-2", "3", "5", "6-9", "10+"),
    "ranks": chosen("NA", "b", None, "B").astype(pd.CategoricalDtype(["NA", "b", "B"], ordered=True)),
    "datetimes": pd.Series(HOURS).mask(STEPS == 20),
    "zoned datetimes": pd.Series(HOURS.tz_localize("Asia/Tokyo")),
    "dates": pd.Series(DAYS.date),
    "dates in Arrow": pd.Series(DAYS.date, dtype="date32[pyarrow]"),
    "dates as text": pd.Series(DAYS.strftime("%Y-%m-%d")).mask(STEPS > 19, "never"),
    "datetimes as text": pd.Series(HOURS.strftime("%Y-%m-%dT%H:%M:%S")),
    "zoned text": pd.Series(HOURS.strftime("%Y-%m-%dT%H:%M:%S+02:00")),
    "dates as digits": pd.Series(DAYS.strftime("%Y%m%d")).astype(int),
    "times": pd.Series(HOURS.time),
}
UNREADABLE = {
    "durations": pd.Series(pd.to_timedelta(STEPS, "D")),
    "full stops for thousands": texts("{:_.2f}", 1500.25).str.replace(".", ",").str.replace("_", "."),
    "parentheses for losses": texts("{}", 7).mask(STEPS < 12, texts("({})", 7)),
    "millions": texts("${:.1f}M", 0.3),
    "debits": texts("{} CR", 7).mask(STEPS < 12, texts("{} DR", 7)),
    "days first": pd.Series(DAYS.strftime("%d/%m/%Y")),
}


def fitted_on(cells):
    frame = pd.DataFrame({"cells": cells, "decision": np.array(["a", "b", "c"])[STEPS // 8]})
    explainer = RuleExplainer(test_share=0).fit(frame[["cells"]], frame["decision"])
    assert explainer.score(frame, frame["decision"]) > 0.6
    return explainer, frame


@cache
def fitted_on_stored(name):
    return fitted_on(STORED[name])


def from_a_run(file, options=()):
    """Train on a file, and open what `ratexp export` writes."""
    run, saved = file.with_name("run"), file.with_name("rules.json")
    data = ["data=table", f"data.path={file}", "data.label=decision", *options]
    rest = ["model=rules", "model.max_bits=[4]", "analysis=[]", "tracking.enabled=false"]
    assert main(["train", *data, *rest, f"hydra.run.dir={run}"]) == 0
    assert main(["export", str(run), str(saved)]) == 0
    return RuleExplainer.load(saved)


def listed(cells):
    return cells.astype(object).where(cells.notna(), None).to_numpy().tolist()
