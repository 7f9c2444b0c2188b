"""The conversations that the store's runs are turns of."""

from msgspec import Struct

from rabbet.store.backends.database import Connection
from rabbet.store.journal.summary import RunSummary
from rabbet.store.views import queries

_LATEST = """
SELECT conversation, count(*) FROM runs WHERE conversation IS NOT NULL {only}
GROUP BY conversation ORDER BY max(started) DESC, conversation LIMIT ? OFFSET ?
"""
_FIRST_INPUT = "SELECT input FROM runs WHERE conversation = ? ORDER BY started, run LIMIT 1"
_LAST_RUN = "SELECT run FROM runs WHERE conversation = ? ORDER BY started DESC, run DESC LIMIT 1"


class ConversationSummary(Struct, frozen=True):
    id: str
    turns: int
    opening: str
    """The start of its first message."""
    last: RunSummary


def latest(db: Connection, limit: int, skipped: int, text: str | None) -> list[ConversationSummary]:
    """Those with the newest last turns, newest first. With `text`, some turn must have it."""
    has, values = queries.having_text(db, text or "")
    only = f"AND conversation IN (SELECT conversation FROM runs WHERE {has})" if values else ""
    found = []
    for id, turns in db.execute(_LATEST.format(only=only), (*values, limit, skipped)):
        [(opening,)], [(last,)] = db.execute(_FIRST_INPUT, (id,)), db.execute(_LAST_RUN, (id,))
        found.append(ConversationSummary(id, turns, opening, queries.summarise(db, last)))
    return found
