"""`ratexp export RUN OUTPUT`: a run's rules as SQL, as JSON or as an MLflow model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ratexp.cli.explain import add_rule_arguments
from ratexp.errors import InputError

_SQL_OPTIONS = ("decision_column", "dialect", "table")


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    output, is_sql = args.output, args.output.suffix.lower() == ".sql"
    if output.suffix.lower() not in (".sql", ".json", ""):
        raise InputError(f"{output} must end in .sql or .json, or have no suffix for an MLflow model.")
    for_sql = {name: value for name in _SQL_OPTIONS if (value := getattr(args, name)) is not None}
    if for_sql and not is_sql:
        flag = "--" + next(iter(for_sql)).replace("_", "-")
        raise InputError(f"{flag} is for SQL. Give an output that ends in .sql.")
    if output.exists() and not args.force:
        raise InputError(f"{output} exists already. Choose another name, or add --force to replace it.")

    from ratexp.api.explain import load_explainer
    from ratexp.files import atomic, write_text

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


def _parser() -> argparse.ArgumentParser:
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
