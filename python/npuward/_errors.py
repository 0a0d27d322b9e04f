"""The ways in which training stops early."""

import signal

# What a shell reports for SIGTERM. A run that was asked to stop must not look finished.
TERMINATED_STATUS = 128 + signal.SIGTERM


class FatalError(RuntimeError):
    """No restart can help, as when the committed checkpoint cannot be read."""


class GroupError(RuntimeError):
    """A peer or the store went away, or this generation has been superseded."""


class Interrupted(BaseException):
    """Unwinds the user's function for a recovery, past any `except Exception`."""
