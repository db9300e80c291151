"""Errors that the command line shows as one short message, without a traceback."""

import errno


class RatexpError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(RatexpError, ValueError):
    """An argument, option or file that cannot be used as given."""


class MissingData(InputError):
    """The data's source is not there. A finished run does not need it, since its folder has a copy."""


class MissingModel(RatexpError):
    """A run's model cannot be rebuilt here. Its states and results are still whole."""


class RatexpWarning(UserWarning):
    """Something that the user should know about a run that goes on. Reports repeat it."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. Not a KeyboardInterrupt, which Lightning turns into an exit of its own."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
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
