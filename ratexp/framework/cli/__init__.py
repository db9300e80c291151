"""The `ratexp` command. Each subcommand's module is imported only when it is asked for."""

from __future__ import annotations

import io
import os
import sys
from pkgutil import resolve_name

import ratexp
from ratexp.errors import InputError, Interrupted, describe, notes_of
from ratexp.framework.interrupts import interruptible
from ratexp.framework.masking import masked_message
from ratexp.framework.notices import printed_warnings
from ratexp.framework.plugins.commands import COMMANDS, declared_commands, run_command
from ratexp.framework.process import collect_rarely


def main(argv: list[str] | None = None, program: str | None = None) -> int:
    """Run a subcommand and return its exit code. `program` names a script that stands for it."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_rarely()
    try:
        with interruptible(), printed_warnings():
            return _dispatch(command, arguments, program)
    except Interrupted as interruption:
        print("\nInterrupted.", *getattr(interruption, "__notes__", ()), file=sys.stderr)
        return interruption.exit_code
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {masked_message(describe(error))}", *notes_of(error), sep="\n", file=sys.stderr)
        return 1


def _dispatch(command: str, arguments: list[str], program: str | None) -> int:
    if command == "--version":
        print(ratexp.__version__)
        return 0
    if command in COMMANDS:
        run = resolve_name(f"{__name__}.{COMMANDS[command][0]}")
        return run(arguments, program) if program else run(arguments)

    declared = declared_commands()
    summaries = {name: summary for name, (_, summary) in COMMANDS.items()}
    summaries |= {name: offers[0].help for name, offers in declared.items() if name not in summaries}
    if command in ("-h", "--help"):
        print(f"usage: ratexp COMMAND [--help]\n\n{ratexp.__doc__}\n")
        print("\n".join(f"  {name:12} {summary}" for name, summary in summaries.items()))
        return 0
    if command not in declared:
        raise InputError(f"There is no command {command!r}. Choose one of: {', '.join(summaries)}.")
    return run_command(command, declared[command], arguments)
