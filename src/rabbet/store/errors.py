"""The errors by which the store refuses a request. Each is a `StoreError`."""

from rabbet.errors import Refused, StoreError


class UnknownRun(StoreError):
    """No run or eval has this id, or several begin with this prefix."""


class RunHeld(StoreError):
    """A live process holds the run.

    Args:
        message: What to tell a person.
        host: The machine that the process is on.
        pid: Its process id.
    """

    def __init__(self, message: str, host: str = "", pid: int = 0) -> None:
        super().__init__(message)
        self.host = host
        self.pid = pid


class RunExists(Refused, StoreError):
    """The store already has a run with this id."""


class NotWaiting(StoreError):
    """The wait was never opened, is over, or has its answer already."""


def no_such_run(run: str) -> UnknownRun:
    return UnknownRun(f"there is no run {run!r} in this store; `rabbet runs` lists them")
