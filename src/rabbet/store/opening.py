"""Opens a store by its path or URL. A process has one `Store` object for each."""

import atexit
import os
import re
import threading
import weakref
from pathlib import Path

from rabbet.arguments import check_type
from rabbet.errors import StoreError
from rabbet.sandbox import store_files
from rabbet.store.backends import pausing
from rabbet.store.backends.database import Database
from rabbet.store.backends.sqlite import SQLite
from rabbet.store.store import Store

KEPT_OPEN = 3
"""How many recently used stores keep their connections. Each takes up to nine descriptors."""

_lock = threading.Lock()
_stores: weakref.WeakValueDictionary[str | Path, Store] = weakref.WeakValueDictionary()
_recent: dict[Store, None] = {}


def open_store(target: str | Path | Store | None = None) -> Store:
    """Open a store.

    The first call for a target opens it, and creates or migrates it; later ones cost a `stat`.

    Args:
        target: A file's path, a `postgresql://` URL or an open store. By default RABBET_STORE, or
            else the user's own store.
    """
    place = locate(target)
    pausing.handle_ctrl_z()
    with _lock:
        store = _stores.get(place)
        if store and store.database.replaced():
            _recent.pop(store, None)
            store.close()
            store = None
        if store is None:
            store = _stores[place] = Store(place, _database(place))
        _recent.pop(store, None)
        _recent[store] = None
        if len(_recent) > KEPT_OPEN:
            oldest = next(iter(_recent))
            del _recent[oldest]
            oldest.close(wait=False)
    return store


def default_path() -> Path:
    """The user's own store."""
    import platformdirs

    return platformdirs.user_data_path("rabbet") / "runs.db"


def locate(target: str | Path | Store | None = None) -> str | Path:
    """The file or the URL that `open_store` would open."""
    if isinstance(target, Store):
        return target.place
    is_place = isinstance(target, str | os.PathLike | None)
    check_type("store", target, is_place, "a path, a URL or a Store")
    target = target or os.environ.get("RABBET_STORE", "").strip() or default_path()
    if url := re.match(r"([A-Za-z][\w+.-]*)://", str(target)):
        if url[1] in ("postgresql", "postgres"):
            return str(target)
        raise StoreError(f"a store is a file's path or a postgresql:// URL, not a {url[0]} URL")
    if target == ":memory:":
        raise StoreError(
            "a store cannot be in memory; name a file, in a temporary folder if need be"
        )
    try:
        return Path(target).expanduser().resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise StoreError(f"{str(target)!r} cannot be a store's path: {error}") from error


def _database(place: str | Path) -> Database:
    if isinstance(place, Path):
        store_files.add(place)
        return SQLite(place)
    try:
        from rabbet.store.backends.postgres import Postgres
    except ImportError as error:
        raise StoreError(
            'a PostgreSQL store needs the `postgres` extra: run pip install ".[postgres]" '
            "in your clone of Rabbet"
        ) from error
    return Postgres(place)


def _reset_lock() -> None:
    """Another thread may have held the lock at the fork, and the child has no such thread."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_lock)


@atexit.register
def _close_all() -> None:
    """Closing folds SQLite's log into the file, which can then be copied alone."""
    for store in list(_stores.values()):
        store.close()
