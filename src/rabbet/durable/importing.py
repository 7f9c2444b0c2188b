"""Keeping a user's file from starting runs while it is imported only to find a program in it."""

from contextvars import ContextVar

being_imported: ContextVar[str | None] = ContextVar("rabbet_being_imported", default=None)


class RunAtImport(BaseException):
    """It is no `Exception`, so that the file's own `try` does not hide it."""


def refuse_while_importing() -> None:
    if being_imported.get():
        raise RunAtImport
