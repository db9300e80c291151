"""`ratexp explain RUN FILE`: a reason for each row of a table, from a run's rules."""

from __future__ import annotations

import argparse
import math
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.cli.table_options import add_table_arguments, check_outputs, source_of
from ratexp.errors import InputError

if TYPE_CHECKING:
    from ratexp.rules.rulebook import LayerRules, Rulebook


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    check_outputs(args, args.output)

    from ratexp.files import spreadsheet_safe, write_csv
    from ratexp.rules.reasons import count_agreement, give_reasons, needed_columns
    from ratexp.tables import Encoding, read_table

    book = _load_rulebook(args.run)
    if book.encoding is None:
        raise InputError(
            f"{args.run} was not trained on a table, so it cannot read one. Train with data=table."
        )
    rules, encoding = _choose(book, args.layer, args.max_entropy), Encoding.from_json(book.encoding)
    wanted = [column.name for column in needed_columns(rules, encoding)]
    table = read_table(source_of(args), wanted)
    reasons = give_reasons(rules, encoding, table)
    if args.output is None:
        spreadsheet_safe(reasons).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        write_csv(args.output, reasons)

    summary = [f"Explained {len(reasons):,} rows with layer {rules.layer}: {rules}."]
    if encoding.label is not None and (label := table.find(encoding.label)) is not None:
        agree, decided = count_agreement(reasons, table, label)
        summary.append(f"The reasons imply the file's own decision in {agree:,} of {decided:,} rows.")
    if args.output is not None:
        summary.append(f"Wrote {args.output}")
    print(*summary, sep="\n", file=sys.stderr)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ratexp explain",
        description="Write as CSV each row's reason, the decision that it implies, and how often that "
        "was right on held-out rows. Reasons approximate a model, and are no claim of legal compliance.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a run with data=table")
    add_table_arguments(parser, "the rows to explain")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--layer", type=int, metavar="N", help="use this layer's rules")
    choice.add_argument(
        "--max-entropy", type=float, metavar="BITS", help="use the best rules within this budget"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="default: standard output")
    return parser


def _load_rulebook(folder: Path) -> Rulebook:
    from ratexp.rules.rulebook import Rulebook
    from ratexp.store import load_run

    records = load_run(folder).records
    if "rules" not in records:
        raise InputError(
            f"{folder} has no rules. If it was trained with data=table and a data.label, add them with: "
            f"ratexp analyze {shlex.quote(f'run={folder}')} analysis=adequacy"
        )
    return Rulebook.from_json(records["rules"])


def _choose(book: Rulebook, layer: int | None, max_entropy: float | None) -> LayerRules:
    from ratexp.rules.rulebook import most_faithful

    if layer is not None:
        if not 1 <= layer <= len(book.layers):
            raise InputError(
                f"This run's layers are numbered 1 to {len(book.layers)}, so there is no {layer}."
            )
        return book.layers[layer - 1]
    if max_entropy is None:
        return book.chosen
    within = [rules for rules in book.layers if rules.bits <= max_entropy + 1e-9]
    if not within:
        least = math.ceil(1e4 * (min(rules.bits for rules in book.layers) - 1e-9)) / 1e4  # so that it fits
        raise InputError(f"No layer's rules fit in {max_entropy:g} bits. The briefest take {least:.4f}.")
    return most_faithful(within)
