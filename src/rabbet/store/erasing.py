"""Finding all that the store has under a tag, and deleting it."""

from msgspec import Struct

from rabbet.agent.facts import Prompted
from rabbet.store import pruning, tags
from rabbet.store.backends.database import Connection, marks
from rabbet.store.journal import entries
from rabbet.store.tags import Tag

_OWN = "tag = ? AND value = ?"
# A rerun has its source's input, and copies of its turns, whatever its own tags are.
_RUNS = f"""
WITH RECURSIVE found (run) AS (
    SELECT run FROM runs WHERE run IN (
        SELECT run FROM run_tags WHERE name = ? AND value = ?
        UNION SELECT id FROM tag_links WHERE {_OWN} AND kind = 'run'
    ) OR conversation IN (SELECT id FROM tag_links WHERE {_OWN} AND kind = 'conversation')
    UNION SELECT runs.run FROM runs JOIN found ON runs.rerun_of = found.run
)
SELECT run FROM found ORDER BY run
"""


class Erased(Struct, frozen=True):
    """What `erase` deleted.

    Attributes:
        runs: The ids of the runs.
        conversations: The ids of the conversations.
        memories: The number of memories.
    """

    runs: list[str]
    conversations: list[str]
    memories: int


def find(db: Connection, tag: Tag) -> Erased:
    runs = [run for (run,) in db.execute(_RUNS, tag * 3)]
    linked = f"SELECT id FROM tag_links WHERE {_OWN} AND kind = 'conversation'"
    conversations = {id for (id,) in db.execute(linked, tag)}
    # Before format 3, only its journal said which conversations a workflow had used.
    launched = "SELECT run FROM run_tags WHERE name = ? AND value = ?"
    for (run,) in db.execute(
        f"SELECT run FROM runs WHERE kind != 'agent' AND run IN ({launched})", tag
    ):
        facts = (entry.fact for entry in entries.scan(db, run, [Prompted]))
        own = (f for f in facts if isinstance(f, Prompted) and f.tags.get(tag[0], tag[1]) == tag[1])
        conversations.update(fact.conversation for fact in own)
    return Erased(runs, sorted(filter(None, conversations)), _count_memories(db, tag))


def _count_memories(db: Connection, tag: Tag) -> int:
    sql = f"SELECT count(*) FROM memories WHERE {_OWN} AND forgotten_by IS NULL"
    return int(db.execute(sql, tag)[0][0])


def delete_runs(db: Connection, runs: list[str]) -> None:
    """Whoever still holds one can then write no more."""
    db.lock(runs)
    among = f"run IN ({marks(runs)})"
    pruning.remove(db, dict(db.execute(f"SELECT run, started FROM runs WHERE {among}", runs)))
    db.execute(f"DELETE FROM eval_results WHERE {among}", runs)
    db.execute(f"DELETE FROM conversations WHERE {among}", runs)


def note_conversations(db: Connection, tag: Tag, conversations: list[str]) -> None:
    """So that they are found again, if erasing is cut off after the runs have gone."""
    for id in conversations:
        tags.link(db, [tag], "conversation", id)


def delete_rest(db: Connection, tag: Tag) -> int:
    """Gives the number of memories that went."""
    memories = _count_memories(db, tag)
    for table in ("memories", "tag_spend"):
        db.execute(f"DELETE FROM {table} WHERE {_OWN}", tag)
    return memories
