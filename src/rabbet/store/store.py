"""`Store`: an open database, with its threads. What it can do is in `rabbet.store.methods`."""

from pathlib import Path

from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Database
from rabbet.store.blobs import Blobs
from rabbet.store.conversations import StoredConversations
from rabbet.store.journal import leases
from rabbet.store.memories import Memories
from rabbet.store.methods.evals import EvalMethods
from rabbet.store.methods.journal import JournalMethods
from rabbet.store.methods.runs import RunMethods
from rabbet.store.methods.tags import TagMethods
from rabbet.store.watcher import Watcher


class Store(JournalMethods, RunMethods, EvalMethods, TagMethods):
    """Runs, evals and conversations. Get one from `open_store`, and use it from any event loop.

    Args:
        place: What `open_store` was given. Unlike `target`, it may hold a password.
        database: The SQLite file or the PostgreSQL database.
    """

    def __init__(self, place: str | Path, database: Database) -> None:
        self.place = place
        self.target = database.target
        self.database = database
        self.writer = Channel(database, writes=True)
        self.keeper = leases.LeaseHolder(self.writer)
        self._reader = Channel(database, writes=False)
        self._watcher = Watcher(self._reader, self.writer)
        self.conversations = StoredConversations(self._reader, self.writer, self.keeper)
        self.blobs = self.parcels = Blobs(self._reader, self.writer)
        self._memories = Memories(self._reader, self.writer)
        self.writer.use(lambda db: None)  # A store that cannot be used says so at once.

    def __repr__(self) -> str:
        return f"Store({self.target!r})"

    def close(self, *, wait: bool = True) -> None:
        """Finish what is queued, end the threads and close the files. A later use reopens them.

        Args:
            wait: Whether to return only once that is done.
        """
        self.keeper.rest()
        self._reader.rest(wait=wait)
        self.writer.rest(wait=wait)
