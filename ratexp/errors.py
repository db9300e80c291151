"""Errors that the command line shows as one short message, without a traceback."""


class RatexpError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(RatexpError, ValueError):
    """An argument, option or file that cannot be used as given."""


class RatexpWarning(UserWarning):
    """Something that the user should know about a run that goes on. Reports repeat it."""
