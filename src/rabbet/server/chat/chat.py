"""`Chat`: one user's chat with one program. Each of its turns is a run.

The store is the record. From a client it takes only the newest message and decisions on waits.
"""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from rabbet.agent import Agent
from rabbet.durable.facts import OVER, Delivered, Resumed
from rabbet.errors import Refused, StoreError
from rabbet.events import new_run_id
from rabbet.models import ToolSpec, UserMessage
from rabbet.runtime.takeover import StoredRun
from rabbet.server.auth import Caller
from rabbet.server.chat.events import Event, stable_id
from rabbet.server.chat.messages import input_of, message_in
from rabbet.server.chat.turns import Turn, follow_events, reader_for, stored_turn
from rabbet.server.service import Service
from rabbet.store import RunHeld, RunSummary

LONGEST_HISTORY = 200
"""The turns that a page which loads a chat is given."""
USER_SUFFIX = "-user"
"""In a loaded chat, a user's message has its run's id and this."""


class Chat:
    def __init__(self, service: Service, caller: Caller, name: str, id: str) -> None:
        self.program = service.program(name)
        self._service = service
        self._store = service.store
        self._caller = caller
        self._id = caller.own(id)
        self._is_agent = isinstance(self.program, Agent)
        # Only an agent has conversations, so a tag holds the other programs' turns together.
        self._filter: dict[str, Any] = (
            {"conversation": self._id} if self._is_agent else {"tags": {"chat": self._id}}
        )

    async def runs(self, limit: int) -> list[RunSummary]:
        """Newest first."""
        found = await self._store.runs(name=self.program.name, limit=limit, **self._filter)
        return [run for run in found if run.resumable and self._caller.may_see(run)]

    async def latest(self) -> RunSummary | None:
        return next(iter(await self.runs(1)), None)

    async def turn(self, run: str) -> RunSummary | None:
        """The run with this id, if it is one of this chat's."""
        found = await self._service.find(run, self._caller)
        if found is None or found.name != self.program.name:
            return None
        chat = found.conversation if self._is_agent else found.tags.get("chat")
        return found if chat == self._id else None

    async def turn_for(self, id: str | None, message: UserMessage) -> RunSummary | None:
        """The newest turn that answers a message. Another tab may have added others since."""
        return (await self._attempts(id, message))[0]

    async def _attempts(
        self, id: str | None, message: UserMessage
    ) -> tuple[RunSummary | None, str]:
        """A message's newest run, and the id for its next. Every server finds the same."""
        newest = None
        if id and id.endswith(USER_SUFFIX) and (loaded := await self.turn(id[: -len(USER_SUFFIX)])):
            launched = (await StoredRun.find(self._store, loaded.run)).launched
            newest = loaded if message_in(launched).text == message.text else None
        files = [hashlib.blake2b(each.data).hexdigest() for each in message.media]
        asked = stable_id(self._id, self.program.name, id or new_run_id(), message.text, files)
        attempt = 0
        while found := await self._service.find(stable_id(asked, attempt), self._caller):
            newest, attempt = found, attempt + 1
        return newest, stable_id(asked, attempt)

    async def send(
        self, id: str | None, message: UserMessage, tools: Sequence[ToolSpec], *, again: bool
    ) -> str:
        """The run that answers a message. One that is sent twice has one run, unless `again`."""
        earlier, run = await self._attempts(id, message)
        if earlier and await self._serves(earlier, again):
            return earlier.run
        options = {"client_tools": tools, **self._filter} if self._is_agent else {}
        tags = {**self._caller.tags, **self._filter.get("tags", {})}
        input, media = input_of(self.program, message)
        await self._service.begin(
            self.program,
            input,
            self._filter,
            shows_more=True,
            run_id=run,
            tags=tags,
            **media,
            **options,
        )
        return run

    async def _serves(self, run: RunSummary, again: bool) -> bool:
        """Whether a message that is sent again gets this run of it, which is retried if need be."""
        if run.status == "failed":
            return await self.retry(run)
        return not again or await self.has_news(run)

    async def retry(self, run: RunSummary) -> bool:
        """Go on with a turn that failed, so that what its tools did is not done again."""
        if run.status != "failed" or (run.error and run.error.kind == "blocked"):
            return False
        try:
            await self._service.resume(run.run)
        except RunHeld:
            pass
        except Refused:  # A later message has come, say.
            return False
        return True

    async def has_news(self, run: RunSummary) -> bool:
        """Whether a client that reconnects has anything to get. A run may end while none reads."""
        if run.status == "stopped":
            return False
        if run.status not in OVER:
            return True
        marks = await self._store.read_keys(run.run, [""], [Resumed, Delivered])
        return not (marks and isinstance(marks[-1].fact, Delivered))

    async def stop(self) -> None:
        """Stop the turn in hand, and those that queue behind it."""
        for run in await self.runs(LONGEST_HISTORY):
            if run.status not in OVER:
                with suppress(Refused):  # It has just ended.
                    await self._service.get(run.run).stop()

    async def events(self, run: str, after: int = 0) -> AsyncGenerator[list[Event], None]:
        """The turn's events as they come. Once all are sent, the turn is marked as delivered."""
        reader = reader_for(self.program, run, after, partial=True)
        async with aclosing(follow_events(self._service, run, reader)) as batches:
            async for batch in batches:
                yield batch
        if reader.ended and reader.ended.status in ("done", "failed"):
            with suppress(StoreError):  # At worst, the client is sent it again.
                await self._store.append(run, [Delivered("")], None)

    async def history(self) -> list[Turn]:
        runs = reversed(await self.runs(LONGEST_HISTORY))
        return [await stored_turn(self._service, self.program, run.run) for run in runs]
