"""Choosing the store for code that runs inside a turn, such as a tool or a middleware."""

from pathlib import Path

from rabbet.durable.scope import Scope
from rabbet.store.opening import open_store
from rabbet.store.recorder import current_recorder
from rabbet.store.store import Store


def store_for(scope: Scope | None, named: str | Path | None = None) -> Store:
    """The one that is named, or else the run's own, that of `record()`, or the default one."""
    if named:
        return open_store(named)
    if scope and isinstance(scope.store, Store):
        return scope.store
    recorder = current_recorder()
    return recorder.store if recorder else open_store()
