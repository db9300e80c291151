"""How the work under way was started: its command line, and the commit of the user's code."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ratexp.framework.hiding import forget_revealed
from ratexp.framework.masking import masked_argument

_SECONDS_FOR_GIT = 5


@dataclass(frozen=True)
class Origin:
    """A command with its secrets masked, and the working folder's commit if it is in git."""

    command: str | None = None
    commit: str | None = None
    is_dirty: bool = False


_origin = Origin()


def begin_command(words: Sequence[str]) -> None:
    """Note the command line that starts now. From here on, edited plugins count as they are on disk."""
    _begin(shlex.join(map(masked_argument, words)))


def begin_call(function: str) -> None:
    """As `begin_command`, for a call from Python. A script's own arguments are not ours to record."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    _begin(f"ratexp.{function}() in {Path(script).name if script else 'Python'}")


def current_origin() -> Origin:
    return _origin


def adopt_origin(origin: Origin) -> None:
    """Make this the origin of all that the process does next, as a sweep's worker does with its sweep's."""
    global _origin
    _origin = origin


@cache
def git_standing(file: Path) -> Literal["tracked", "ignored", "untracked"]:
    """What git makes of a file. One in no repository is untracked."""
    with suppress(OSError, subprocess.SubprocessError):
        listing = ("-C", str(file.parent), "--literal-pathspecs", "ls-files")
        if _git(*listing, file.name):
            return "tracked"
        if not _git(*listing, "--others", "--exclude-standard", file.name):
            return "ignored"
    return "untracked"


def _begin(command: str) -> None:
    """Note a command with the commit here. Of untracked files, only scripts and plugins make that dirty."""
    from ratexp.framework.plugins.inputs import forget_edited_code

    forget_edited_code()
    forget_revealed()
    git_standing.cache_clear()
    try:
        commit = _git("rev-parse", "HEAD")
        edited = _git("status", "--porcelain", "--untracked-files=no")
        untracked = _git("ls-files", "--others", "--exclude-standard", ":(glob)*.py", "plugins/*.py")
    except (OSError, subprocess.SubprocessError):
        adopt_origin(Origin(command))
    else:
        adopt_origin(Origin(command, commit, bool(edited or untracked)))


def _git(*arguments: str) -> str:
    """What git prints. Raises if it is missing, fails or hangs."""
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS_FOR_GIT)
    return os.fsdecode(done.stdout).strip()
