"""The commands `ratexp explain`, which gives each row of a table its reason, and `ratexp export`."""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.errors import InputError
from ratexp.tables.arguments import add_table_arguments, check_outputs, source_of

if TYPE_CHECKING:
    import pandas as pd

    from ratexp.rules.layers import LayerRules
    from ratexp.rules.reasons import ExplainedFile

_MOST_DECISIONS = 20  # in the summary, unless --by asks for the whole audit
_AUDIT_FORMS = {
    "coverage": ".1%",
    "conditions": ".1f",
    "right": ".0%",
    "weak": ".0%",
    "precision": ".0%",
    "recall": ".0%",
}
_SQL_OPTIONS = ("decision_column", "dialect", "table")


def explain(argv: list[str]) -> int:
    args = _explain_parser().parse_args(argv)
    check_outputs(args, args.output)

    from ratexp.rules.loading import open_rules
    from ratexp.rules.reasons import warn_of_unpredicted
    from ratexp.toolkit import spreadsheet_safe, write_csv

    chosen = open_rules(args.run, args.layer, args.max_entropy)
    explained = chosen.reasons.explain_file(source_of(args), args.by)
    warn_of_unpredicted(chosen.reasons.rules, f"No rule of layer {chosen.layer}")
    if args.output is None:
        spreadsheet_safe(explained.reasons).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        write_csv(args.output, explained.reasons)
    print(*_summary(chosen, explained), sep="\n", file=sys.stderr)
    if explained.audit is not None and explained.audit["rows"].any():
        # Standard output holds only the reasons, unless they went to a file and an audit was asked for.
        print(_audit(explained.audit), file=sys.stdout if args.by and args.output else sys.stderr)
    if args.output is not None:
        print(f"Wrote {args.output}", file=sys.stderr)
    return 0


def add_rule_arguments(parser: argparse.ArgumentParser) -> None:
    """The run, and the choice among its layers."""
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a run with data=table")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--layer", type=int, metavar="N", help="use this layer's rules")
    choice.add_argument(
        "--max-entropy", type=float, metavar="BITS", help="use the best rules within this budget"
    )


def _explain_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ratexp explain",
        description="Write as CSV each row's reason, and how often that was right on held-out rows. If the "
        "file has the column of decisions, each reason is the principal factors of the row's own. Reasons "
        "approximate a model, and are no claim of legal compliance.",
    )
    add_rule_arguments(parser)
    add_table_arguments(parser, "the rows to explain")
    parser.add_argument("--by", metavar="COLUMN", help="audit each decision in each group of this column")
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="default: standard output")
    return parser


def _summary(rules: LayerRules, explained: ExplainedFile) -> list[str]:
    """Lines that say which rules were used and, if the file has decisions, how many rows got a reason."""
    from ratexp.tables.text import listing

    reasons = explained.reasons
    if explained.audit is None:
        scores = [row for row in rules.reasons.scores if row["precision"] is not None][:_MOST_DECISIONS]
        lines = [f"Explained {len(reasons):,} rows with layer {rules.layer}: {rules}."]
        for score in scores:
            decision = listing([str(score["decision"])])
            lines.append(f"Where they predict {decision}, they are right on {score['precision']:.0%}.")
        return lines
    decided, given = (reasons["decision"] != "").sum(), reasons["code"].notna().sum()
    return [
        f"{given:,} rows got a reason for their own decision, and {len(reasons) - given:,} got none.",
        f"The rules of layer {rules.layer} alone imply the file's own decision "
        f"in {explained.agreed:,} of {decided:,} rows.",
    ]


def _audit(audit: pd.DataFrame) -> str:
    """The decisions that occur, with each figure and its interval in one cell."""
    audit = audit[(audit["rows"] > 0) | audit["precision"].notna()]
    shown = audit.filter(["decision", "group", "rows"]).replace({"group": {"": "(missing)"}})
    for name, form in _AUDIT_FORMS.items():
        figures = audit.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy().tolist()
        shown[name] = [_with_interval(value, low, high, form) for value, low, high in figures]
    return shown.to_string(index=False, max_rows=None if "group" in audit else _MOST_DECISIONS)


def _with_interval(value: float, low: float, high: float, form: str) -> str:
    """A figure in the format `form`, and its interval if it has one. NaN gives a dash."""
    if math.isnan(value):
        return "-"
    return f"{value:{form}}" if math.isnan(low) else f"{value:{form}} ({low:{form}}-{high:{form}})"


def export(argv: list[str]) -> int:
    args = _export_parser().parse_args(argv)
    output, is_sql = args.output, args.output.suffix.lower() == ".sql"
    if output.suffix.lower() not in (".sql", ".json", ""):
        raise InputError(f"{output} must end in .sql or .json, or have no suffix for an MLflow model.")
    for_sql = {name: value for name in _SQL_OPTIONS if (value := getattr(args, name)) is not None}
    if for_sql and not is_sql:
        flag = "--" + next(iter(for_sql)).replace("_", "-")
        raise InputError(f"{flag} is for SQL. Give an output that ends in .sql.")
    if output.exists() and not args.force:
        raise InputError(f"{output} exists already. Choose another name, or add --force to replace it.")

    from ratexp.rules.loading import load_explainer
    from ratexp.toolkit import atomic, write_text

    explainer = load_explainer(args.run, args.layer, args.max_entropy)
    if is_sql:
        write_text(output, explainer.to_sql(**for_sql) + "\n")
    elif output.is_file() and output.suffix:  # --force replaces it, whatever it holds
        with atomic(output) as partial:
            explainer.save(partial)
    else:
        explainer.save(output)
    print(f"Wrote {output}", file=sys.stderr)
    return 0


def _export_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ratexp export", description="Write a run's rules for use elsewhere."
    )
    add_rule_arguments(parser)
    parser.add_argument(
        "output", type=Path, metavar="OUTPUT", help="NAME.sql, NAME.json, or a folder for an MLflow model"
    )
    parser.add_argument(
        "--decision-column", metavar="NAME", help="in SQL, give the code for the real decision in this column"
    )
    parser.add_argument(
        "--dialect",
        metavar="ENGINE",
        help="sqlite (default), postgres, duckdb, mysql, spark, bigquery or snowflake",
    )
    parser.add_argument(
        "--table",
        metavar="NAME",
        help="in SQL, write a query of this table, with the ranked codes and their words",
    )
    parser.add_argument("--force", action="store_true", help="replace an output that exists")
    return parser
