"""`ratexp rationalize FILE`: the best explanation of a decision log within a budget."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.errors import InputError
from ratexp.tables.arguments import add_table_arguments, check_outputs, source_of

if TYPE_CHECKING:
    from ratexp.tables.outcomes import Kind

_KINDS: tuple[Kind, ...] = ("counts", "probabilities", "utilities")


def rationalize(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    check_outputs(args, args.output)
    check_outputs(args, args.curve, suffixes=(".csv", ".png", ".pdf"))
    if args.output and args.curve and args.output.resolve() == args.curve.resolve():
        raise InputError("--output and --curve name the same file. Give each its own.")

    from ratexp.analyses.rationalization import explain_outcomes
    from ratexp.tables.outcomes import read_outcomes

    weights = next(((kind, getattr(args, kind)) for kind in _KINDS if getattr(args, kind) is not None), None)
    outcomes = read_outcomes(source_of(args), args.column, weights)
    print(explain_outcomes(outcomes, args.max_entropy, args.max_distortion, args.output, args.curve))
    for path in filter(None, (args.output, args.curve)):
        print(f"Wrote {path}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ratexp rationalize",
        description="Find the simpler distribution of outcomes that stays closest to the real one.",
        epilog="A column headed count, probability or utility is found without being named.",
    )
    add_table_arguments(parser, "a row for each decision, or for each outcome")
    parser.add_argument("--column", metavar="NAME", help="the column of outcomes")
    weights = parser.add_mutually_exclusive_group()
    for kind in _KINDS:
        weights.add_argument(f"--{kind}", metavar="NAME", help=f"the column of the outcomes' {kind}")
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--max-entropy", type=bits, metavar="BITS", help="the most that H[p] may be")
    budget.add_argument("--max-distortion", type=bits, metavar="BITS", help="the most that D(p||q) may be")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="CSV", help="write every outcome's q, p and code"
    )
    parser.add_argument(
        "--curve", type=Path, metavar="FILE", help="write the trade-off as .csv, .png or .pdf"
    )
    return parser


def bits(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"give a number of bits from 0 up, not {text}")
    return value
