"""What a page follows: the whole store, one run, or one conversation."""

from msgspec import Struct

from rabbet.store import Store

LATEST_TURNS = 5
"""A conversation's earlier turns do not change, unless more than these are in its queue."""


class Subject(Struct, frozen=True):
    run: str | None = None
    conversation: str | None = None

    async def pulse(self, store: Store, *, is_watching: bool = False) -> str:
        """`is_watching` asks whoever holds its runs for the replies in flight."""
        runs = [self.run] if self.run else []
        if self.conversation:
            latest = await store.runs(conversation=self.conversation, limit=LATEST_TURNS)
            runs = [each.run for each in latest]
        if is_watching:
            for run in runs:
                await store._ask_for_drafts(run)
        return "".join([await store.pulse(run) for run in runs]) or await store.pulse()
