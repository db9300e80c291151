"""What the commands that read a table and write a CSV have in common."""

from __future__ import annotations

import argparse
import csv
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
    group.add_argument("--encoding", metavar="NAME", help="e.g. cp1252 (default: as in training, or UTF-8)")
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="needed only where 1,234 could be either"
    )
    group.add_argument(
        "--dates", choices=("dmy", "mdy", "ymd"), help="needed only where 01/02/2024 could be either"
    )
    group.add_argument(
        "--header",
        type=_header,
        metavar="WHICH",
        help="true or false: whether there is a row of names; or the names, as in income,home",
    )
    group.add_argument(
        "--missing",
        type=_listed,
        metavar="LIST",
        help="what marks a missing cell, as in NA,-999, or [] for nothing but an empty one",
    )
    parser.add_argument("--force", action="store_true", help="replace an output file that exists")


def source_of(args: argparse.Namespace) -> Source:
    from ratexp.tables import Source

    return Source(
        args.file,
        args.sheet,
        args.encoding,
        args.decimal,
        "--{} {}",
        args.header,
        args.missing,
        dates=args.dates,
    )


def _listed(text: str) -> list[str]:
    """Items between commas. Brackets are allowed, so that a list is typed as it is for training."""
    items = text.strip().removeprefix("[").removesuffix("]")
    return [item.strip() for item in next(csv.reader([items], skipinitialspace=True))]


def _header(text: str) -> bool | list[str]:
    return {"true": True, "false": False}.get(text.lower(), _listed(text))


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
