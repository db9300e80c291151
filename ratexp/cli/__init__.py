"""The `ratexp` command. Each subcommand's module is imported only when it is asked for."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module

import ratexp
from ratexp.errors import InputError, Interrupted, describe, notes_of
from ratexp.interrupts import interruptible
from ratexp.notices import printed_warnings
from ratexp.process import collect_rarely

COMMANDS = {
    "train": "train a model, analyse its layers and record the run (-m: a sweep)",
    "probe": "read a pretrained network's layers on your inputs, and record the run (-m: a sweep)",
    "analyze": "add analyses to a stored run or sweep, with no retraining",
    "rerun": "train a stored run or sweep again from its record",
    "figures": "write PDFs of the figures of a sweep's jobs",
    "rationalize": "the best short explanation of a table of outcomes",
    "explain": "a trained run's reason for each row of a table",
    "export": "write a run's rules as SQL, JSON or an MLflow model",
    "ui": "browse the runs in MLflow",
    "upload": "send a run or sweep folder to MLflow",
    "plugins": "list the plugins, or write a new one",
}
_TAKE_OVERRIDES = ("train", "probe", "analyze", "rerun")


def main(argv: list[str] | None = None, program: str | None = None) -> int:
    """Run a subcommand and return its exit code. `program` is how the user started it, for messages."""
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
        print(f"error: {describe(error)}", *notes_of(error), sep="\n", file=sys.stderr)
        return 1


def _dispatch(command: str, arguments: list[str], program: str | None) -> int:
    if command in ("-h", "--help"):
        print(f"usage: ratexp COMMAND [--help]\n\n{ratexp.__doc__}\n")
        print("\n".join(f"  {name:12} {summary}" for name, summary in COMMANDS.items()))
        return 0
    if command == "--version":
        print(ratexp.__version__)
        return 0
    if command not in COMMANDS:
        raise InputError(f"There is no command {command!r}. Choose one of: {', '.join(COMMANDS)}.")
    run = import_module(f"ratexp.cli.{command}").main
    return run(arguments, program or f"ratexp {command}") if command in _TAKE_OVERRIDES else run(arguments)
