"""The base of Rabbet's exceptions, and those that several packages raise."""


class RabbetError(Exception):
    """The base of every error that Rabbet raises on purpose, apart from those for bad arguments."""


class Refused(RabbetError):
    """A run cannot be started, resumed, answered or stopped as asked. The message says why."""


class StoreError(RabbetError):
    """The store could not be read or written. The message names the cause and the cure."""


class LeaseLost(StoreError):
    """Another process has taken the run over, so this one may no longer write to it."""
