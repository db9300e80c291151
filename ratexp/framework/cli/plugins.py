"""`ratexp plugins`."""

from __future__ import annotations

import argparse

from ratexp.errors import RatexpError
from ratexp.framework.plugins.discovery import Plugin, config_groups, find_plugins, options_of, refuse_clashes
from ratexp.framework.plugins.scaffold import KINDS, new_plugin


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
    width = max(len(plugin.name) for plugin in plugins)
    for plugin in plugins:
        commands = plugin.declared("commands")
        offers = [*options_of(plugin, config_groups(plugins))]
        offers += [f"ratexp {name}" for name in commands] if isinstance(commands, dict) else []
        if offers or plugin.origin != "built-in":  # the other built-in options are in conf/
            print(f"{plugin.name:{width}}  {plugin.origin:9}  {', '.join(offers) or 'no options'}")
        if plugin.origin != "built-in" and (problem := _problem(plugin)):
            print(f"{'':{width}}  broken: {problem}")
    refuse_clashes(plugins)
    return 0


def _problem(plugin: Plugin) -> str | None:
    from ratexp.framework.plugins.components import import_everything

    try:
        import_everything(plugin)
    except RatexpError as error:
        return str(error)
    return plugin.problem
