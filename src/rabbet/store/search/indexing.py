"""Brings the index up to date with the journals. Readers do this, so that runs need not.

Taking a run's lease marks the run `unsettled`, and `indexed_to` is the last of its facts that the
index has. The mark goes once the run is over, has no holder and is wholly indexed.
"""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from rabbet.durable.facts import OVER
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection, Passage, marks
from rabbet.store.backends.text_index import grams_of
from rabbet.store.journal import entries, leases, rollups, summary
from rabbet.store.journal.summary import LAST_FACT
from rabbet.store.search.texts import passages, texts_of

# What one transaction takes is bounded, so that live runs can write in between.
_MOST_RUNS = 200
_MOST_CHARACTERS = 250_000

_SETTLED = f"status IN {OVER} AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.run = runs.run)"


class _Progress(Struct, frozen=True):
    """The passages of a run's facts after `after`, up to `through`."""

    run: str
    started: float
    after: int
    through: int
    passages: list[Passage]


async def catch_up(reader: Channel, writer: Channel) -> None:
    """Index all that was written before the call. It writes nothing if there is nothing new."""
    behind = await reader.submit(_behind)
    while behind:
        some = behind[-_MOST_RUNS:]
        if read := await reader.submit(partial(_read, behind=some)):
            await writer.submit(partial(_write, read=read))
        reached = {each.run: each.through for each in read}
        left = [(run, last) for run, last in some if reached.get(run, 0) < last]
        behind[-_MOST_RUNS:] = left if read else []  # With none read, all have been deleted.


def _behind(db: Connection) -> list[tuple[str, int]]:
    """The runs that need work, each with the `seq` at which its journal now ends."""
    return db.execute(
        f"SELECT run, {LAST_FACT} FROM runs WHERE unsettled = 1 "
        f"AND (indexed_to < {LAST_FACT} OR {_SETTLED})"
    )


def _read(db: Connection, behind: Sequence[tuple[str, int]]) -> list[_Progress]:
    ids, room, found = [run for run, _ in behind], _MOST_CHARACTERS, []
    for run, started, after, conversation in db.execute(
        f"SELECT run, started, indexed_to, conversation FROM runs WHERE run IN ({marks(ids)})", ids
    ):
        texts: dict[str, None] = {}
        if not after:
            tags = db.execute("SELECT name, value FROM run_tags WHERE run = ?", (run,))
            texts = dict.fromkeys([run, conversation or "", *map("=".join, tags)])
        through = after
        for entry in entries.scan(db, run, after=after):
            new = dict.fromkeys(text for text in texts_of(entry.fact) if text not in texts)
            texts |= new
            through, room = entry.seq, room - sum(map(len, new))
            if room <= 0:
                break
        theirs = [(run, text, grams_of(text)) for text in passages(texts)]
        found.append(_Progress(run, started, after, through, theirs))
        if room <= 0:
            break
    return found


def _write(db: Connection, read: list[_Progress]) -> None:
    ids = [each.run for each in read]
    db.lock(ids)
    among = f"run IN ({marks(ids)})"
    # Since it was read, another process may have indexed a run or erased it.
    now = set(db.execute(f"SELECT run, started, indexed_to FROM runs WHERE {among}", ids))
    fresh = [each for each in read if (each.run, each.started, each.after) in now]
    db.text_index.add(db, [passage for each in fresh for passage in each.passages])
    sql = "UPDATE runs SET indexed_to = ? WHERE run = ?"
    db.execute_many(sql, [(each.through, each.run) for each in fresh])
    whole = f"{among} AND indexed_to = {LAST_FACT}"
    # A killed run never added itself to the overview, and an older format added less.
    uncounted = db.execute(f"SELECT run FROM runs WHERE {whole} AND {rollups.UNCOUNTED}", ids)
    for run in sorted({run for (run,) in uncounted} - leases.held_runs(db, ids)):
        rollups.count(db, summary.load(db, run).summary(), entries.scan(db, run))
    db.execute(f"UPDATE runs SET unsettled = 0 WHERE {whole} AND {_SETTLED}", ids)
