"""The errors that users are meant to read. Each message names the place and the remedy."""


class OncokitError(Exception):
    """An expected failure: the command line prints the message alone and exits with `status`."""

    status = 1


class DataError(OncokitError, ValueError):
    """The input cannot give a right answer."""


class UsageError(OncokitError, ValueError):
    """The options are wrong, or ask for something that is not installed."""

    status = 2


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""
