"""What is kept by tag besides runs: spend, and which conversations and runs had a tagged turn."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from rabbet.agent.facts import Paid, spend_of
from rabbet.arguments import check_type
from rabbet.durable.journal import Fact
from rabbet.durable.options import checked_tags
from rabbet.events import Spend, Tokens
from rabbet.store.backends.database import Connection
from rabbet.store.codec import plain

Tag = tuple[str, str]
"""A name and a value."""

_PROCESS = os.urandom(6).hex()
_COUNTS = ("prompt", "completion", "cached", "cache_write", "reasoning", "usd", "unpriced")
_ADD = (
    "INSERT INTO tag_spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (tag, value, minute, writer) DO UPDATE SET "
    + ", ".join(f"{name} = tag_spend.{name} + excluded.{name}" for name in _COUNTS)
)
_SUM = (
    f"SELECT {', '.join(f'coalesce(sum({name}), 0)' for name in _COUNTS)} "
    "FROM tag_spend WHERE tag = ? AND value = ? AND minute >= ?"
)


def one_tag(tags: Mapping[str, str]) -> Tag:
    check_type("tag", tags, isinstance(tags, Mapping), 'a dict of one tag, as in {"user": "u1"}')
    if len(tags) != 1:
        raise ValueError(f'give one tag, as in {{"user": "u1"}}; {len(tags)} were given')
    [(name, value)] = checked_tags(tags).items()
    return name, value


def lock_name(tag: Tag) -> str:
    return f"tag {tag[0]}={tag[1]}"


def link(
    db: Connection, tags: Iterable[Tag], kind: Literal["run", "conversation"], id: str
) -> None:
    """Note that a turn with these tags is in a run or a conversation, so that erasing finds it."""
    sql = "INSERT INTO tag_links VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    db.execute_many(sql, [(*tag, kind, plain(id)) for tag in tags])


def add_spend(
    db: Connection, facts: Iterable[tuple[float, Fact]], run_tags: Mapping[str, str] = {}
) -> None:
    """Count each request among the facts, which come with their times, under its turn's tags."""
    for time, fact in facts:
        if isinstance(fact, Paid) and fact.usage and (run_tags or fact.tags):
            spend = spend_of([fact])
            used = spend.tokens
            counts = (used.prompt, used.completion, used.cached, used.cache_write, used.reasoning)
            # Each process adds to rows of its own, so that no two wait for each other.
            writer = f"{_PROCESS}/{os.getpid()}"
            row = (int(time // 60), writer, *counts, spend.usd, int(spend.partial))
            db.execute_many(_ADD, [(*tag, *row) for tag in {**run_tags, **fact.tags}.items()])


def spent(db: Connection, tag: Tag, since: float) -> Spend:
    [(*tokens, usd, unpriced)] = db.execute(_SUM, (*tag, int(since // 60)))
    return Spend(Tokens(*map(int, tokens)), float(usd), bool(unpriced))
