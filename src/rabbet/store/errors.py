"""The store's refusals. Each is a `StoreError`, so one `except` covers them all."""

from rabbet.errors import StoreError


class UnknownRun(StoreError):
    """No run or eval has this id, or several begin with this prefix."""


class RunHeld(StoreError):
    """A live process holds the lease."""

    def __init__(self, message: str, host: str = "", pid: int = 0) -> None:
        super().__init__(message)
        self.host = host
        self.pid = pid


class NotWaiting(StoreError):
    """The wait was never opened, is over, or has its answer already."""


def no_such_run(run: str) -> UnknownRun:
    return UnknownRun(f"there is no run {run!r} in this store; `rabbet runs` lists them")
