"""What `analysis=adequacy` stored in run folders of formats 1 and 2, as today's record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratexp.tables.migrations import current_encoding, stored_label_names

if TYPE_CHECKING:
    from ratexp.rules.ruleset import RuleSet
    from ratexp.tables import Encoding


def result(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of an analyses/NAME.json in the run folder `folder`, with its record in today's layout."""
    record = content["records"].get("rules")
    if not isinstance(record, dict) or record.keys() - {"ranges"} != {"layers", "target", "encoding"}:
        return content
    tables = content["tables"]
    if "ranges" not in record:  # format 1, whose rules all predict
        count = len(tables["rules"][0]["values"])
        tables = tables | {
            "rules": [*tables["rules"], {"name": "predicts", "type": "bool", "values": [True] * count}]
        }
    layers = [_scores(layer, record["target"]) for layer in record["layers"]]
    current = {"target": record["target"], "layers": layers, "reasons": _reasons(record, folder)}
    return content | {"tables": tables, "records": content["records"] | {"rules": current}}


def _scores(layer: Mapping[str, Any], target: float) -> dict[str, Any]:
    """A layer's scores. In format 1, fidelity alone decided whether it reached the target."""
    scores = {name: layer[name] for name in ("layer", "bits", "fidelity", "standard_error", "conditions")}
    by_fidelity = "" if layer["fidelity"] >= target else "falls below the target"
    return scores | {"shortfall": layer.get("shortfall", by_fidelity)}


def _reasons(record: Mapping[str, Any], folder: Path) -> list[dict[str, Any]] | None:
    """Each layer's rules in the stored form of `Reasons`, or None if the data were no table."""
    from ratexp.rules.reasons import Reasons
    from ratexp.rules.ruleset import RuleSet
    from ratexp.tables.schema import UsualRange

    if (encoding := current_encoding(record["encoding"], folder)) is None:
        return None
    ranges = {name: UsualRange(*usual) for name, usual in record.get("ranges", {}).items()}
    readings = [replace(reading, usual=ranges.get(reading.name)) for reading in encoding.schema.readings]
    schema = replace(encoding.schema, readings=readings)
    stored = []
    for layer in record["layers"]:
        if "ranges" in record:
            rules = RuleSet.from_json(layer["rules"])
        else:
            rules = _rules_of_paths(layer["rules"], encoding, stored_label_names(folder))
        stored.append(Reasons(rules, schema, layer.get("scores", ()), schema.label).to_json())
    return stored


def _rules_of_paths(
    old: Sequence[Mapping[str, Any]], encoding: Encoding, decisions: Sequence[str]
) -> RuleSet:
    """Format 1's rules, which were tests of bits. They never overlapped, so each has one record."""
    from ratexp.rules.ruleset import Rule, RuleSet
    from ratexp.rules.vocabulary import Vocabulary

    described = Vocabulary(encoding.columns).conditions_of_paths([rule["path"] for rule in old])
    rules = []
    for rule, conditions in zip(old, described, strict=True):
        record = rule["right"], rule["tested"]
        rules.append(Rule(conditions, rule["decision"], True, rule["share"], *record, *record))
    return RuleSet(rules, decisions or sorted({rule.decision for rule in rules}))
