"""The flags and help of the commands that take Hydra overrides."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ratexp.framework.plugins.discovery import all_options, find_plugins

if TYPE_CHECKING:
    from ratexp.framework.config.composer import Composer


def parse_arguments(
    argv: list[str], program: str, description: str, groups: Sequence[str], first: str | None = None
) -> argparse.Namespace:
    """Parse the flags and overrides. Help lists the options of `groups`. `first` names a leading argument."""
    parser = argparse.ArgumentParser(
        program,
        usage=" ".join(filter(None, [program, first, "[-m] [key=value ...]"])),
        description=description,
        epilog=_group_options(groups) if groups and {"-h", "--help"} & set(argv) else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if first:
        parser.add_argument("first", metavar=first, help="a folder, or an MLflow run id")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the config, with every key"
    )
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in the interpolations")
    parser.add_argument("-p", "--package", help="with --cfg, print this part alone")
    parser.add_argument("-i", "--info", nargs="?", const="all", help="print how Hydra composed the config")
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="a further folder of config groups")
    return parser.parse_intermixed_args(argv)


def shown_if_asked(composer: Composer, arguments: argparse.Namespace) -> bool:
    """Answer --cfg or --info, and say whether one was asked."""
    if arguments.cfg:
        composer.show_config(arguments.cfg, arguments.package, arguments.resolve)
    elif arguments.info:
        composer.show_info(arguments.info)
    return bool(arguments.cfg or arguments.info)


def _group_options(groups: Sequence[str]) -> str:
    offered = [option.split("=") for option in sorted(all_options(find_plugins()))]
    lines = [f"  {group:11} {', '.join(name for g, name in offered if g == group)}" for group in groups]
    return "\n".join(["config groups, plugins included (choose with group=option):", *lines])
