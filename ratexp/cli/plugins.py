"""`ratexp plugins`."""

from __future__ import annotations

import argparse

from ratexp.errors import RatexpError
from ratexp.plugins.discovery import Plugin, find_plugins, refuse_clashes
from ratexp.plugins.scaffold import KINDS, new_plugin


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "ratexp plugins", description="List the plugins and check that each imports."
    )
    new = parser.add_subparsers(dest="action").add_parser("new", help="write a working plugin into plugins/")
    new.add_argument("name")
    new.add_argument("--kind", choices=KINDS, required=True)
    arguments = parser.parse_args(argv)

    if arguments.action == "new":
        folder = new_plugin(arguments.name, arguments.kind)
        group, _ = KINDS[arguments.kind]
        print(f"Wrote {folder}.\nRun:   ratexp train {group}={arguments.name}\nTest:  pytest {folder}")
        return 0
    plugins = find_plugins()
    width = max((len(plugin.name) for plugin in plugins), default=0)
    for plugin in plugins:
        print(f"{plugin.name:{width}}  {plugin.origin:9}  {', '.join(plugin.options) or 'no options'}")
        if problem := _problem(plugin):
            print(f"{'':{width}}  broken: {problem}")
    refuse_clashes(plugins)
    return 0


def _problem(plugin: Plugin) -> str | None:
    from ratexp.plugins.components import import_target, targets_in

    try:
        for file in plugin.options.values():
            for target in targets_in(file):
                import_target(target)
    except RatexpError as error:
        return str(error)
    return plugin.problem
