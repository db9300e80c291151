"""What the commands that read a table and write a CSV have in common."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ratexp.errors import InputError

if TYPE_CHECKING:
    from ratexp.tables import Source


def add_table_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help=f"{what}: CSV, TSV, Parquet, xlsx, .npy or .npz"
    )
    group = parser.add_argument_group("reading the file")
    group.add_argument("--sheet", metavar="NAME", help="the worksheet, where a workbook has several")
    group.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="e.g. cp1252 (default: UTF-8)")
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="needed only where 1,234 could be either"
    )
    parser.add_argument("--force", action="store_true", help="replace an output file that exists")


def source_of(args: argparse.Namespace) -> Source:
    from ratexp.tables import Source

    return Source(args.file, args.sheet, args.encoding, args.decimal, option_style="--{} {}")


def check_outputs(
    args: argparse.Namespace, *outputs: Path | None, suffixes: tuple[str, ...] = (".csv",)
) -> None:
    """Refuse, before any work, to write over the input, or over any file without --force."""
    for path in filter(None, outputs):
        if path.exists() and args.file.exists() and path.samefile(args.file):
            raise InputError(f"{path} is the input file. Choose another name for the output.")
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise InputError(f"{path} must be the name of a file that ends in {' or '.join(suffixes)}.")
        if path.exists() and not args.force:
            raise InputError(f"{path} exists already. Choose another name, or add --force to replace it.")
