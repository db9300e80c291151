"""Errors that the command line shows as one short message, without a traceback."""

import errno
from typing import Any


class RatexpError(Exception):
    """A failure whose message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     ratexp.entropy([0.5, 0.4])
    ... except ratexp.RatexpError as error:
    ...     print(error)
    p sums to 0.9, not 1. For counts or weights, divide by their sum.
    """


class InputError(RatexpError, ValueError):
    """An argument, option or file that cannot be used as given. It is a ValueError too.

    Examples
    --------
    >>> ratexp.DBN([8, 0])
    Traceback (most recent call last):
    ratexp.errors.InputError: model.widths=[8, 0] is not allowed: it should be greater than or equal to 1.
    """


class MissingData(InputError):
    """The data's source is not there. A finished run does not need it, since its folder has a copy."""


class MissingModel(RatexpError):
    """A run's model cannot be rebuilt here. Its states and results are still whole."""


class ChangedCode(RatexpError):
    """The user's code is no longer that which made a run, so its old and new results must not meet."""


class RatexpWarning(UserWarning):
    """Something that the user should know about a run that goes on. Reports and `Run.warnings` repeat it.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ratexp.RatexpWarning):
    ...     warnings.warn("Half of the rows are alike.", ratexp.RatexpWarning)
    """


class AnalysisFailed(RatexpError):
    """An analysis failed after training. `run` is the Run with everything else, so that nothing is lost."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. Not a KeyboardInterrupt, which Lightning turns into an exit of its own."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
        self.exit_code = 128 + signal_number


def describe(error: BaseException) -> str:
    """Any failure as one short message."""
    if isinstance(error, RatexpError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer samples, narrower layers or fewer workers."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Earlier results are intact: free some space and try again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return f"{type(error).__name__}: {error}"


def notes_of(error: BaseException) -> list[str]:
    """The notes of an error or of its cause. They quote the user's cells, and are shown but never kept."""
    notes = getattr(error, "__notes__", [])
    return notes or (notes_of(error.__cause__) if error.__cause__ else [])
