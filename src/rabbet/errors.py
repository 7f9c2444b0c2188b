"""The base of Rabbet's exceptions, and those that several packages raise."""

from typing import Any


class RabbetError(Exception):
    """The base of every error that Rabbet raises on purpose, apart from those for bad arguments."""


class Refused(RabbetError):
    """A run cannot be started, resumed, answered or stopped as asked. The message says why."""


class Blocked(RabbetError):
    """Raise it in a middleware to fail the run with the kind `blocked`, for the reason given."""


class StoreError(RabbetError):
    """The store could not be read or written. The message names the cause and the cure."""


class LeaseLost(StoreError):
    """Another process has taken the run over, so this one may no longer write to it."""

    @classmethod
    def of(cls, run: str) -> "LeaseLost":
        """The error for one run, with the usual message.

        Args:
            run: The run's id.
        """
        return cls(
            f"this process no longer holds run {run}: another took it over, or it was let go; "
            f"`rabbet show {run}` says how it stands"
        )


class RunFailure(RabbetError):
    """A run failed. `kind` is one of `rabbet.events.FailureKind`."""

    kind: Any
    message: str
